"""What Spark computes exactly as DuckDB does, under the settings that each query makes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, time

from thalweg.algebra.scalars import Call, Literal
from thalweg.algebra.types import DATE, TIMESTAMP, Family
from thalweg.engines.spark.dialect import numbers
from thalweg.engines.spark.literals import literal, string
from thalweg.engines.sql.dialect import coercion, standard_calls
from thalweg.engines.sql.dialect.allowlist import AllowedCall, AllowList, Families, Spelling
from thalweg.engines.sql.dialect.coercion import MOMENTS, NUMBERS, coerced, value_of
from thalweg.engines.sql.dialect.standard_calls import (
    BOOLEANS,
    DATES,
    INTEGERS,
    TEXTS,
    TIMESTAMPS,
    function,
)

_ALONE = [  # compared only with their own kind
    *(TEXTS, BOOLEANS, DATES, TIMESTAMPS),
    *(frozenset({family}) for family in (Family.FLOAT, Family.TIMESTAMPTZ, Family.BLOB)),
]
ORDERED = NUMBERS.union(*_ALONE)

_DAY = "unix_date(CAST({0} AS DATE))"
_INFINITE_DAY = {DATE: 2**31 - 1, TIMESTAMP: 2**63 // 86_400_000_000}
_DATE_PARTS = {
    **{name: f"{name}({{0}})" for name in ("year", "quarter", "month", "day", "dayofyear")},
    "dayofweek": "(dayofweek({0}) - 1)",
}


def _tests(families: Families) -> list[AllowedCall]:
    return [
        *standard_calls.equalities(families),
        *standard_calls.orderings(families),
        AllowedCall("is distinct from", (families, families), "(NOT ({0} <=> {1}))"),
        AllowedCall("is not distinct from", (families, families), "({0} <=> {1})"),
    ]


def _comparisons() -> Iterator[AllowedCall]:
    for families in (NUMBERS, *_ALONE):
        yield from coerced(_tests(families), numbers.compared, coercion.common_type)
        yield from coerced(standard_calls.choices(families), numbers.convert, coercion.result_type)
    yield from map(_with_a_day, standard_calls.orderings(MOMENTS))
    yield from standard_calls.extremes(ORDERED)
    for name in ("bool_and", "bool_or"):
        yield AllowedCall(name, (BOOLEANS,), function(name))


def _with_a_day(entry: AllowedCall) -> AllowedCall:
    """The constant takes the other side's type, since Spark cannot convert an infinite date."""

    def day(call: Call) -> Literal | None:
        value = value_of(call.args[1])
        if isinstance(value, datetime):
            return Literal(value.date(), DATE) if value.time() == time() else None
        return None if value is None else Literal(f"{value} 00:00:00", TIMESTAMP)

    def spell(call: Call, args: Sequence[str]) -> str:
        constant = day(call)
        assert constant is not None
        return entry.spell(call, [args[0], literal(constant)])

    note = "a date and a timestamp, of which the second is a constant at midnight"
    return replace(entry, spelling=spell, when=lambda call: day(call) is not None, note=note)


def _text() -> Iterator[AllowedCall]:
    two = (TEXTS, TEXTS)
    yield AllowedCall("||", two, standard_calls.infix("||"))
    yield AllowedCall("contains", two, function("contains"))
    for name, spelled in ("starts_with", "startswith"), ("ends_with", "endswith"):
        yield AllowedCall(name, two, function(spelled))
    yield AllowedCall("length", (TEXTS,), function("length"))
    yield AllowedCall("like", two, _like, when=_has_pattern, note="with a constant pattern")
    slices = [("left", 1), ("substring", 1), ("substring", 2), ("substr", 1), ("substr", 2)]
    for name, count in slices:
        arguments = (TEXTS, *[INTEGERS] * count)
        forward, note = coercion.forward_slice, "forward, by constants"
        yield AllowedCall(name, arguments, function(name), when=forward, note=note)


def _has_pattern(call: Call) -> bool:
    return standard_calls.constant(call.args[1])


def _like(call: Call, args: Sequence[str]) -> str:
    pattern = str(value_of(call.args[1])).replace("\\", "\\\\")
    return f"({args[0]} LIKE {string(pattern)})"


def _if_finite(value: str, otherwise: str = "NULL") -> Spelling:
    """DuckDB's infinite dates reach Spark, in files or shipped rows, as the farthest there are."""

    def spell(call: Call, args: Sequence[str]) -> str:
        limit = _INFINITE_DAY[call.args[-1].type]
        finite = f"{_DAY} BETWEEN {1 - limit} AND {limit - 1}"
        template = f"(CASE WHEN {finite} THEN {value} ELSE {otherwise} END)"
        return template.format(args[-1], *args)

    return spell


def _dates() -> Iterator[AllowedCall]:
    for name, value in _DATE_PARTS.items():
        yield AllowedCall(name, (MOMENTS,), _if_finite(value))
    for name in ("hour", "minute", "second"):
        yield AllowedCall(name, (TIMESTAMPS,), _if_finite(f"{name}({{0}})"))
    infinity = f"date_from_unix_date(CAST(sign({_DAY}) AS INT) * {_INFINITE_DAY[DATE]})"
    yield AllowedCall(
        "cast", (TIMESTAMPS,), _if_finite("CAST({0} AS DATE)", infinity), result=DATES
    )
    first_day = "coalesce(trunc(CAST({0} AS DATE), {1}), CAST({0} AS DATE))"  # null for 'day'
    yield AllowedCall(
        "date_trunc",
        (TEXTS, TIMESTAMPS),
        _if_finite(f"CAST({first_day} AS TIMESTAMP_NTZ)", "{0}"),
        when=lambda call: value_of(call.args[0]) in ("year", "quarter", "month", "week", "day"),
        note="to a year, quarter, month, week or day",
    )


ALLOW_LIST = AllowList(
    [*standard_calls.logic(), *_comparisons(), *numbers.entries(), *_text(), *_dates()]
)
