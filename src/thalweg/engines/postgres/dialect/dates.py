"""Allow-list entries for dates and times.

DuckDB takes no part of an infinite date, and counts 1 BC as the year 0.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from thalweg.algebra.scalars import Call, Interval, Literal, Scalar
from thalweg.algebra.types import Family
from thalweg.engines.sql.dialect.allowlist import AllowedCall, Families, Spelling
from thalweg.engines.sql.dialect.coercion import value_of
from thalweg.engines.sql.dialect.standard_calls import DATES, INTEGERS, TEXTS, TIMESTAMPS

INSTANTS = frozenset({Family.TIMESTAMPTZ})
INTERVALS = frozenset({Family.INTERVAL})
TIMES = frozenset({Family.TIME})
_DAY_PARTS = {
    "quarter": "quarter",
    "month": "month",
    "week": "week",
    "weekofyear": "week",
    "day": "day",
    "dayofmonth": "day",
    "dayofweek": "dow",
    "weekday": "dow",
    "isodow": "isodow",
    "dayofyear": "doy",
}
_UNITS = ("year", "quarter", "month", "week", "day", "hour", "minute", "second")
# PostgreSQL's calendar starts in 4713 BC, so a longer step could leave it where DuckDB's goes on.
_MAX_DAYS = 400_000
# `extract` gives a numeric, which is slow to make. But `date_part` takes a date as a timestamp, and
# fails on those that are too far away for one.
_OF_DATE, _OF_TIMESTAMP = "extract({} FROM {{0}})::int8", "date_part('{}', {{0}})::int8"
_YEAR_FROM = "(CASE WHEN isfinite({{0}}) THEN {} + ({{0}} < '0001-01-01')::int4 END)"
_YEAR = _YEAR_FROM.format(_OF_DATE.format("year"))
_DAYS = (
    "CASE WHEN isfinite({0}) THEN ({0} - DATE '1970-01-01')::int8"
    " WHEN {0} > '1970-01-01' THEN 2147483647 WHEN {0} < '1970-01-01' THEN -2147483647 END"
)
_ORDINALS: dict[object, str] = {
    "day": "(CASE WHEN isfinite({0}) THEN {0} - DATE '1970-01-01' END)::int8",
    "month": f"({_YEAR} * 12 + extract(month FROM {{0}})::int8)",
    "year": _YEAR,
}


def _is_short(step: Scalar) -> bool:
    if not isinstance(step, Literal):
        return step.type.family is Family.INTEGER and step.type.width <= 2
    match step.value:
        case Interval(months, days, microseconds):
            return abs(months) * 31 + abs(days) + abs(microseconds) / 86_400e6 <= _MAX_DAYS
        case days:
            return abs(days or 0) <= _MAX_DAYS


def _steps_are_short(call: Call) -> bool:
    return all(_is_short(arg) for arg in call.args if arg.type.family in INTEGERS | INTERVALS)


def _part(part: str) -> Spelling:
    def spell(call: Call, args: Sequence[str]) -> str:
        template = (_OF_DATE if call.args[0].type.family in DATES else _OF_TIMESTAMP).format(part)
        return (_YEAR_FROM.format(template) if part == "year" else template).format(*args)

    return spell


def _has_unit(call: Call) -> bool:
    return value_of(call.args[0]) in _UNITS


def _difference(call: Call, args: Sequence[str]) -> str:
    return f"({_DAYS.format(args[0])} - {_DAYS.format(args[1])})"


def _counts_boundaries(call: Call) -> bool:
    return value_of(call.args[0]) in _ORDINALS


def _boundaries(call: Call, args: Sequence[str]) -> str:
    ordinal = _ORDINALS[value_of(call.args[0])]
    return f"({ordinal.format(args[2])} - {ordinal.format(args[1])})"


def entries(moments: Families) -> Iterator[AllowedCall]:
    """`moments` are the families that both engines place on the calendar alike."""
    timed = moments - DATES
    yield AllowedCall("year", (moments,), _part("year"))
    for name, part in _DAY_PARTS.items():
        yield AllowedCall(name, (moments,), _part(part))
    for part in ("hour", "minute", "second"):
        yield AllowedCall(part, (timed | TIMES,), f"floor(date_part('{part}', {{0}}))::int8")
    units = f"the unit is one of {', '.join(_UNITS)}"
    for name in ("date_trunc", "datetrunc"):
        truncated = "date_trunc({0}, {1}::timestamp)"
        yield AllowedCall(name, (TEXTS, DATES), truncated, 0, TIMESTAMPS, _has_unit, units)
        yield AllowedCall(name, (TEXTS, timed), "date_trunc({0}, {1})", 0, timed, _has_unit, units)
    short = "the step is a constant of at most 1,000 years, or a SMALLINT"
    for operator in "+-":
        days, step = f"({{0}} {operator} {{1}}::int4)", f"({{0}} {operator} {{1}})"
        yield AllowedCall(operator, (DATES, INTEGERS), days, 0, DATES, _steps_are_short, short)
        yield AllowedCall(operator, (moments, INTERVALS), step, 0, timed, _steps_are_short, short)
    yield AllowedCall(
        "+", (INTEGERS, DATES), "({0}::int4 + {1})", 0, DATES, _steps_are_short, short
    )
    yield AllowedCall("-", (DATES, DATES), _difference, result=INTEGERS)
    counted = f"the unit is one of {', '.join(map(str, _ORDINALS))}"
    for name in ("date_diff", "datediff"):
        yield AllowedCall(
            name, (TEXTS, DATES, DATES), _boundaries, when=_counts_boundaries, note=counted
        )
    yield AllowedCall("cast", (timed,), "{0}::date", result=DATES)
    yield AllowedCall("cast", (moments - TIMESTAMPS,), "{0}::timestamp", result=TIMESTAMPS)
    yield AllowedCall("isfinite", (moments | INSTANTS,), "isfinite({0})")
