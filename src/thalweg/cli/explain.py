"""`thalweg explain`."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Callable
from typing import Any

from thalweg.cli.opening import hints, open_session, read_sql, read_text
from thalweg.cli.progress import Progress
from thalweg.errors import Error
from thalweg.explain import Plan
from thalweg.session.output.export import staged
from thalweg.terminal import LAYOUT, printable


def _why(plan: Plan) -> str:
    reasons = "\n".join(map(str, plan.why_local())) or "Nothing is kept from a source."
    return f"{plan}\n\n{reasons}"


_VIEWS: dict[str | None, Callable[[Plan], str]] = {
    None: str,
    "html": Plan.to_html,
    "json": Plan.to_json,
    "why": _why,
    "memo": Plan.memo_text,
    "graphviz": Plan.memo_graphviz,
    "trace": lambda plan: f"{plan.trace}\n\n{plan.trace.summary()}",
}


def run(given: Namespace) -> None:
    traced: dict[str, Any] = {"trace": True} if given.view == "trace" else {}
    if given.replay is not None:
        if given.sql or given.file or given.analyze:
            raise Error("A dump holds its own SQL and no rows: drop the SQL and --analyze")
        from thalweg import replay

        if not (dump := read_text(given.replay)).lstrip().startswith("{"):
            raise Error(f"{given.replay} is not a dump of a plan")
        _report(replay(dump, **hints(given), **traced), given)
        return
    sql, parameters = read_sql(given), dict(given.param) or None
    with open_session(given) as db:
        with Progress(db):
            plan = db.explain(sql, parameters, analyze=given.analyze, **traced)
        _report(plan, given)


def _report(plan: Plan, given: Namespace) -> None:
    if given.dump is not None:
        _save(plan.dump(values=not given.no_values), given.dump)
    if given.alternatives is None:
        text = _VIEWS[given.view](plan)
    else:
        text = "\n\n".join(_alternatives(plan, given.alternatives, given.analyze))
    if given.output is None:
        print(printable(text, LAYOUT) if sys.stdout.isatty() else text)
    else:
        _save(f"{text}\n", given.output)


def _alternatives(plan: Plan, count: int, analyze: bool) -> list[str]:
    return [
        f"Plan {number}, estimated at {other.cost * 1e3:,.2f} ms\n\n"
        f"{other.analyze() if analyze else other}"
        for number, other in enumerate(plan.alternatives(count), 1)
    ]


def _save(text: str, path: str) -> None:
    with staged(path) as draft:
        draft.write_text(text, "utf-8")
