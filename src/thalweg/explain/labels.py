"""Operators and scalars in a few words."""

from __future__ import annotations

from collections.abc import Iterable

from thalweg.algebra.relations import (
    Aggregate,
    Filter,
    Join,
    Limit,
    Materialize,
    Opaque,
    Project,
    Read,
    Relation,
    Scan,
    SetOperation,
    Sort,
    Subquery,
    Values,
    Window,
    With,
)
from thalweg.algebra.scalars import (
    AggregateCall,
    Assignments,
    Call,
    KeyFilter,
    Scalar,
    SortKey,
    Verbatim,
)
from thalweg.engines.duckdb.dialect import SYNTAX
from thalweg.engines.sql.allowlist import spelled

_MAX_LISTED = 12


def label(operator: Relation) -> tuple[str, str]:
    """The operator's name, and its arguments."""
    match operator:
        case Scan():
            where = f" where {_conditions(operator.predicates)}" if operator.predicates else ""
            return "Scan", f"{operator.table.name}{where}"
        case Filter():
            return "Filter", _conditions(operator.predicates)
        case Project() | Window():
            return type(operator).__name__, _assignments(operator.assignments)
        case Join():
            name = f"{operator.kind.value}{' lateral' if operator.lateral else ''} join"
            return name.capitalize(), _conditions(operator.conditions)
        case Subquery():
            return "Subquery", f"{operator.kind.value} as {operator.column}"
        case Aggregate():
            keys = _listed(text(key) for _, key in operator.keys)
            by = f"by {'grouping sets of ' if operator.sets else ''}{keys}" if keys else ""
            calls = _listed(text(call) for _, call in operator.aggregates)
            return "Partial aggregate" if operator.partial else "Aggregate", f"{calls} {by}".strip()
        case Sort():
            return "Sort", _order(operator.order)
        case Limit():
            offset = f" offset {operator.offset}" if operator.offset else ""
            order = f" by {_order(operator.order)}" if operator.order else ""
            return "Limit", f"{'all' if operator.count is None else operator.count}{offset}{order}"
        case SetOperation():
            return operator.kind.value.capitalize(), ""
        case Materialize() | With() | Read():
            return type(operator).__name__, operator.buffer.name
        case Values():
            return "Values", ""
        case Opaque():
            return "Opaque", operator.label
    return type(operator).__name__, ""


def text(scalar: Scalar) -> str:
    """Close to SQL, but shorter: columns go by their names, and constants have no types."""
    sql = _text(scalar)
    infix = type(scalar) is Call and scalar.name in SYNTAX and sql.startswith("(")
    return sql[1:-1] if infix else sql


def _text(scalar: Scalar) -> str:
    if not isinstance(scalar, Call):
        return repr(scalar)
    if scalar.name == "in":
        return f"({_text(scalar.args[0])} IN ({_listed(map(_text, scalar.args[1:]))}))"
    args = [_text(arg) for arg in scalar.args]
    if isinstance(scalar, KeyFilter):
        operands = args[0] if len(args) == 1 else f"({', '.join(args)})"
        return f"{operands} IN keys of {scalar.key_set.buffer}"
    if isinstance(scalar, Verbatim):
        return scalar.name.format(*args)
    if isinstance(scalar, AggregateCall):
        return f"{scalar.name}({'DISTINCT ' if scalar.distinct else ''}{', '.join(args) or '*'})"
    if scalar.name in SYNTAX:
        return spelled(SYNTAX[scalar.name], scalar, args)
    return f"{scalar.name}({', '.join(args)})"


def _listed(items: Iterable[str]) -> str:
    every = list(items)
    more = f", and {len(every) - _MAX_LISTED:,} more" if len(every) > _MAX_LISTED else ""
    return ", ".join(every[:_MAX_LISTED]) + more


def _conditions(conditions: Iterable[Scalar]) -> str:
    return " AND ".join(_text(c) if getattr(c, "name", "") == "or" else text(c) for c in conditions)


def _assignments(assignments: Assignments) -> str:
    return _listed(text(scalar) for _, scalar in assignments)


def _order(order: Iterable[SortKey]) -> str:
    return _listed(f"{key.column}{' DESC' if key.descending else ''}" for key in order)
