"""The whole allow-list: comparisons and choices, and the entries of each kind of value."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

from thalweg.algebra.scalars import Call, Scalar
from thalweg.algebra.types import DOUBLE, FLOAT, Family, SqlType
from thalweg.engines.postgres.dialect import dates, floats, numbers, strings, variance
from thalweg.engines.postgres.dialect.dates import INSTANTS, TIMES
from thalweg.engines.postgres.dialect.floats import NUMBERS
from thalweg.engines.postgres.dialect.numbers import converted, converts
from thalweg.engines.sql.dialect import standard_calls as common
from thalweg.engines.sql.dialect.allowlist import AllowedCall, AllowList, Families
from thalweg.engines.sql.dialect.standard_calls import (
    BOOLEANS,
    DATES,
    DOUBLES,
    EXACT_NUMBERS,
    TEXTS,
    TIMESTAMPS,
)

_BINARY = (frozenset({Family.UUID}), frozenset({Family.BLOB}))
ORDERED = NUMBERS | BOOLEANS | DATES | TIMESTAMPS | INSTANTS | TIMES | _BINARY[0] | _BINARY[1]
COMPARABLE = ORDERED | TEXTS | {Family.JSON}


@cache
def allow_list(unicode: bool, utc: bool) -> AllowList:
    """Outside UTC, the calendar of an instant depends on each engine's own table of zones."""
    moments = DATES | TIMESTAMPS | (INSTANTS if utc else frozenset())
    return AllowList(
        [
            *common.logic(),
            *_comparisons(moments),
            *_choices(),
            *_aggregates(),
            *numbers.entries(),
            *floats.entries(),
            *variance.entries(),
            *dates.entries(moments),
            *strings.entries(),
            *(strings.unicode_entries() if unicode else ()),
        ]
    )


def _comparisons(moments: Families) -> Iterator[AllowedCall]:
    kinds = [NUMBERS, moments, BOOLEANS, TIMES, *_BINARY]
    if not moments >= INSTANTS:
        kinds.append(INSTANTS)
    for families in kinds:
        yield from map(_between_numbers, common.orderings(families))
    for families in (*kinds, TEXTS):
        distinctions = [
            AllowedCall(name, (families, families), common.infix(name.upper()))
            for name in ("is distinct from", "is not distinct from")
        ]
        yield from map(_between_numbers, [*common.equalities(families), *distinctions])


def _between_numbers(entry: AllowedCall) -> AllowedCall:
    """DuckDB compares numbers as the widest kind among them, where PostgreSQL has its own rules."""

    def spell(call: Call, args: Sequence[str]) -> str:
        target = _inexact_type(call)
        return entry.spell(
            call, [_as(a, sql, target) for a, sql in zip(call.args, args, strict=True)]
        )

    def exact(call: Call) -> bool:
        target = _inexact_type(call)
        return target is None or all(converts(arg, target) for arg in call.args)

    if entry.arguments[0] != NUMBERS:
        return entry
    return replace(entry, spelling=spell, when=exact, note="a float meets no wide decimal")


def _inexact_type(call: Call) -> SqlType | None:
    types = [arg.type for arg in call.args]
    return next((type for type in (DOUBLE, FLOAT) if type in types), None)


def _as(scalar: Scalar, sql: str, target: SqlType | None) -> str:
    return sql if target is None else converted(scalar, sql, target)


def _typed_null(call: Call, args: Sequence[str]) -> str:
    return converted(call.args[0], args[0], call.type)


def _choices() -> Iterator[AllowedCall]:
    yield AllowedCall("cast", (common.NULLS,), _typed_null, result=ORDERED | TEXTS)
    for families in (ORDERED, TEXTS):
        yield from map(_of_one_type, common.choices(families))
    for families in (EXACT_NUMBERS, TEXTS, DATES, TIMESTAMPS):
        yield AllowedCall("nullif", (families, families), common.function("nullif"))
    yield _of_one_type(AllowedCall("nullif", (DOUBLES, NUMBERS), common.function("nullif")))
    for name in ("greatest", "least"):
        yield _of_one_type(AllowedCall(name, (ORDERED, ORDERED), common.function(name), 1, ORDERED))


def _of_one_type(entry: AllowedCall) -> AllowedCall:
    """Every result is converted to the type of the whole."""

    def is_result(call: Call, position: int) -> bool:
        return call.name != "case" or position % 2 == 1 or position == len(call.args) - 1

    def spell(call: Call, args: Sequence[str]) -> str:
        targets = [call.type if is_result(call, i) else None for i in range(len(args))]
        return entry.spell(call, [*map(_as, call.args, args, targets)])

    def exact(call: Call) -> bool:
        results = (arg for i, arg in enumerate(call.args) if is_result(call, i))
        return entry.matches(call) and all(converts(arg, call.type) for arg in results)

    return replace(entry, spelling=spell, when=exact, note="no result loses digits")


def _aggregates() -> Iterator[AllowedCall]:
    yield from common.extremes(NUMBERS - {Family.DECIMAL} | DATES | TIMESTAMPS | INSTANTS | TIMES)
    functions = {"min": "bool_and", "max": "bool_or", "bool_and": "bool_and", "bool_or": "bool_or"}
    for name, spelled in functions.items():
        yield AllowedCall(name, (BOOLEANS,), common.function(spelled))
