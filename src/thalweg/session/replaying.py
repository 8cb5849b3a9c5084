"""Plan the query of a dump again, over declared engines."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from thalweg.algebra.spelling import quote
from thalweg.algebra.tables import LOCAL
from thalweg.binder import parse
from thalweg.cascades import Rule
from thalweg.engines.declared import DeclaredEngine, DeclaredLocal
from thalweg.engines.declared.engine import DescribedEngine
from thalweg.errors import QueryError
from thalweg.explain import Plan
from thalweg.optimizer import CostModel
from thalweg.optimizer.history.lessons import Lessons, Overrun, Size, Work
from thalweg.optimizer.history.store import RecordedHistory
from thalweg.secrecy import shown
from thalweg.session.config.options import Options
from thalweg.session.declared import add_local
from thalweg.session.dump.codec import FORMAT, VERSION, decode
from thalweg.session.dump.questions import ABILITIES, SAMPLES, answer_from
from thalweg.session.session import Session
from thalweg.session.shared_state import SharedState


def replay(
    dump: str | os.PathLike[str],
    *,
    rules: Sequence[Rule] = (),
    cost_model: type[CostModel] = CostModel,
    prepare: Callable[[Session], object] = lambda session: None,
    **hints: Any,
) -> Plan:
    """The plan for a dump, given as its text or its file. Hints replace the dump's own.

    A dump names a user's rules and cost model but holds no code, so pass them again.
    `prepare` may define the macros and Python functions that the query calls.
    """
    document = _read(dump)
    try:
        settings = dict(document["settings"])
        _check_supplied(settings.pop("rules"), settings.pop("cost_model"), rules, cost_model)
        options = Options(settings.pop("time_zone"), rules=rules, cost_model=cost_model)
        session = _session(document, options, prepare)
        sql, parameters = str(document["sql"]), decode(document["parameters"])
    except (KeyError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise QueryError(f"The dump is damaged: {error!r}") from None
    with session:
        return session.explain(sql, parameters, analyze=False, **settings | hints)


def _read(dump: str | os.PathLike[str]) -> dict[str, Any]:
    if not isinstance(dump, str | os.PathLike):
        raise QueryError("A dump is given as its text, or as the path of its file")
    try:
        inline = isinstance(dump, str) and dump.lstrip().startswith("{")
        document = json.loads(str(dump) if inline else Path(dump).read_text("utf-8"))
    except OSError as error:
        raise QueryError(f"Cannot read the dump {shown(dump)}: {error.strerror}") from None
    except ValueError as error:
        raise QueryError(f"Cannot read the dump: {error}") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise QueryError("This is not a dump of a plan")
    if (found := document.get("version")) != VERSION:
        raise QueryError(f"The dump has version {found}, and only version {VERSION} can be read")
    return document


def _check_supplied(
    names: list[str], model_name: str | None, rules: Sequence[Rule], model: type[CostModel]
) -> None:
    if missing := sorted(set(names) - {rule.name for rule in rules}):
        raise QueryError(f"The dump was made with the rules {', '.join(missing)}: pass them again")
    if model_name and model is CostModel:
        raise QueryError(f"The dump was made with the cost model {model_name}: pass it again")


def _session(
    document: dict[str, Any], options: Options, prepare: Callable[[Session], object]
) -> Session:
    engines = dict(document["engines"])
    own = engines.pop(LOCAL)
    local = DeclaredLocal(options.time_zone, 1, decode(own["profile"]))
    shared = SharedState(options, local)
    shared.history = RecordedHistory(_lessons(document.get("lessons", {})))
    session = Session(shared, options)
    try:
        answer_from(local, SAMPLES, own["answers"])
        for entry in own["tables"]:
            add_local(local, entry["schema"], entry["name"], decode(entry["table"]))
        for name, described in engines.items():
            session.attach(name, _engine(name, described, local.time_zone))
        prepare(session)
        for view in document["views"]:
            columns = f"({', '.join(map(quote, view['columns']))})" if view["columns"] else ""
            [statement] = parse(f"CREATE VIEW {quote(view['name'])}{columns} AS {view['sql']}")
            session.catalog.create_view(statement)
    except BaseException:
        session.close()
        raise
    return session


def _lessons(recorded: dict[str, Any]) -> Lessons:
    sizes, overruns = recorded.get("sizes", {}), recorded.get("overruns", {})
    return Lessons(
        {digest: Size(float(rows), tuple(operands)) for digest, (rows, operands) in sizes.items()},
        {digest: Overrun(*map(float, seconds)) for digest, seconds in overruns.items()},
        {
            source: {Work(work): float(factor) for work, factor in factors.items()}
            for source, factors in recorded.get("slowness", {}).items()
        },
    )


def _engine(name: str, described: dict[str, Any], time_zone: str) -> DescribedEngine:
    tables = {(t["schema"], t["name"]): decode(t["table"]) for t in described["tables"]}
    dialect, profile = described["dialect"], decode(described["profile"])
    engine: DescribedEngine
    if dialect:
        engine = DeclaredEngine(name, dialect, tables, profile, time_zone, visible=["/"])
    else:  # its answers were recorded, but not its language
        capabilities = described.get("capabilities", ())
        engine = DescribedEngine(name, tables, profile, capabilities, visible=["/"])
    engine.kind = described["kind"]
    answer_from(engine, SAMPLES if dialect else SAMPLES + ABILITIES, described["answers"])
    return engine
