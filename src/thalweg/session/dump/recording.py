"""Write a dump. The query is planned once more, by engines that note what they are asked."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import replace
from importlib.metadata import version
from typing import Any

from thalweg.algebra.relations import Scan, walk
from thalweg.algebra.tables import LOCAL, Field, Statistics, Table
from thalweg.binder import Statement, View
from thalweg.binder.catalog import Resolution
from thalweg.binder.syntax import Reference
from thalweg.binder.tables import pivots
from thalweg.engines.declared.engine import NATIVE, Path
from thalweg.engines.declared.variants import variant_of
from thalweg.engines.interface import capabilities_of
from thalweg.errors import QueryError
from thalweg.explain import Plan
from thalweg.explain.labels import masked
from thalweg.optimizer import RULES, CostModel, Optimization, Settings
from thalweg.session.dump.anonymizing import anonymized
from thalweg.session.dump.codec import FORMAT, VERSION, encode, plain
from thalweg.session.dump.questions import ABILITIES, SAMPLES, Answers, recording
from thalweg.session.planning.planned import Planned


def dump(planned: Planned, values: bool) -> str:
    if planned.statement.open_pivots and not values:
        raise QueryError("The columns of this PIVOT are values from the data: list them with IN")
    kept: list[str] | None = None
    if not values:
        planned, kept = anonymized(planned)
    statement = planned.statement
    listed = pivots.with_values(statement, planned.resolution.catalog)
    read = _fields_read(planned)
    engines = _engines(planned)
    holds_values = bool(statement.open_pivots)
    tables = dict(_other_tables(planned)) | dict(_tables(statement, planned.resolution))
    for (engine, (schema, name)), table in tables.items():
        fields = tuple(_field(field, field in read, values) for field in table.fields)
        holds_values |= any(f.statistics.common or f.statistics.histogram for f in fields)
        seen = any(e.takes_outside_work and e.mirror(table) for e in planned.engines.values())
        files = (f"/{name}",) if seen else ()
        reference = f"({name})" if schema == NATIVE and not values else table.reference
        described = encode(plain(table, reference=reference, fields=fields, files=files))
        engines[engine]["tables"].append({"schema": schema, "name": name, "table": described})
    document = {
        "format": FORMAT,
        "version": VERSION,
        "holds_values_from_the_data": holds_values,
        "constants_kept": "all" if kept is None else kept,
        "written_by": {name: version(name) for name in ("thalweg", "duckdb")},
        "sql": listed.text,
        "parameters": encode(planned.parameters),
        "views": list(dict(_views(statement, planned.resolution)).values()),
        "settings": _settings(planned.settings),
        "engines": engines,
        "lessons": _lessons(planned.optimization),
        "plan": Plan(planned, planned.optimization.plan).shape().splitlines(),
    }
    return masked(_by_section(document))


def _by_section(document: dict[str, Any]) -> str:
    """Laid out for reading, except for the statistics, which would fill thousands of lines."""
    sections = (
        f'"{key}": {json.dumps(value, indent=None if key == "engines" else 1)}'
        for key, value in document.items()
    )
    return "{\n" + ",\n".join(sections) + "\n}\n"


def _engines(planned: Planned) -> dict[str, dict[str, Any]]:
    described: dict[str, dict[str, Any]] = {}
    twins = {}
    for name, engine in planned.engines.items():
        variant = variant_of(engine)
        answers: Answers = {}
        methods = SAMPLES if variant or name == LOCAL else SAMPLES + ABILITIES
        twins[name] = recording(engine, methods, answers)
        described[name] = {
            "kind": engine.kind,
            "dialect": variant,
            "capabilities": capabilities_of(engine),
            "profile": encode(planned.optimization.profiles.get(name, engine.profile)),
            "tables": [],
            "answers": answers,
        }
    Optimization(planned.optimization.query, twins, replace(planned.settings, restraints={}))
    return described


def _lessons(optimization: Optimization) -> dict[str, Any]:
    """What earlier runs have shown, as far as it shaped this plan."""
    settings, known = optimization.settings, optimization.context.estimate.known_sizes
    return {
        "sizes": known.used if known else {},
        "overruns": settings.lessons.overruns if settings.restraints else {},
        "slowness": settings.lessons.slowness,
    }


def _fields_read(planned: Planned) -> set[Field | None]:
    scans = (r for r in walk(planned.optimization.query.relation) if isinstance(r, Scan))
    read = {column.field for scan in scans for column in scan.columns}
    names = {field.name.lower() for field in read if field}
    others = planned.optimization.context.other_tables.values()
    return read | {f for table in others for f in table.fields if f.name.lower() in names}


def _field(field: Field, read: bool, values: bool) -> Any:
    """Statistics are left out of a column that the query does not name."""
    statistics = field.statistics if read else Statistics()
    if not values:
        statistics = replace(statistics, common={}, histogram=())
    return plain(field, statistics=statistics)


def _tables(statement: Statement, known: Resolution) -> Iterator[tuple[tuple[str, Path], Table]]:
    for reference in statement.references:
        target = known[reference].target
        if isinstance(target, View):
            yield from _tables(target.query, known)
        elif target is not None:
            yield (target.engine, _path(reference, target.engine)), target


def _other_tables(planned: Planned) -> Iterator[tuple[tuple[str, Path], Table]]:
    """Those that rules asked for, which they will ask for again in a replay."""
    for (engine, schema, name), table in planned.optimization.context.other_tables.items():
        yield (engine, _folded(engine, schema or "", name)), table


def _path(reference: Reference, engine: str) -> Path:
    if reference.native_sql is not None:
        return NATIVE, reference.native_sql
    *path, name = (part.lower() for part in reference.parts)
    if path and path[0] == ("memory" if engine == LOCAL else engine.lower()):
        del path[0]
    return _folded(engine, ".".join(path), name)


def _folded(engine: str, schema: str, name: str) -> Path:
    is_default = not schema or (engine == LOCAL and schema.lower() == "main")
    return None if is_default else schema.lower(), name.lower()


def _views(statement: Statement, known: Resolution) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each view after those that it reads."""
    for reference in statement.references:
        if isinstance(view := known[reference].target, View):
            yield from _views(view.query, known)
            yield view.name, {"name": view.name, "columns": view.columns, "sql": view.query.text}


def _settings(settings: Settings) -> dict[str, Any]:
    built_in = set(RULES)
    own_model = settings.cost_model is not CostModel
    return {
        "time_zone": str(settings.zone),
        "pushdown": settings.pushdown,
        "disabled_rules": sorted(settings.disabled_rules),
        "pin": settings.pin if isinstance(settings.pin, str | None) else dict(settings.pin),
        "exhaustive": settings.exhaustive,
        "rules": [rule.name for rule in settings.rules if rule not in built_in],
        "cost_model": settings.cost_model.__name__ if own_model else None,
    }
