"""Allow-list entries whose arguments are first brought to one type, as DuckDB brings them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from thalweg.algebra.scalars import Call, Literal, Scalar
from thalweg.algebra.types import DOUBLE, TIMESTAMP, Family, SqlType, decimal
from thalweg.engines.sql.dialect.allowlist import AllowedCall
from thalweg.engines.sql.dialect.standard_calls import DATES, DOUBLES, EXACT_NUMBERS, TIMESTAMPS

NUMBERS = EXACT_NUMBERS | DOUBLES
MOMENTS = DATES | TIMESTAMPS

Convert = Callable[[Scalar, str, SqlType], str]
"""Spells a scalar, given its SQL, as a value of a type that it `widens` to."""


def digits(type: SqlType) -> int:
    """How many decimal digits an exact number may have."""
    return len(str(type.bounds.stop)) if type.bounds else type.precision


def widens(source: SqlType, target: SqlType) -> bool:
    """Whether every engine converts each value of one type to the same value of the other."""
    if source is target or source.family is Family.NULL:
        return True
    if target is DOUBLE:  # DuckDB rounds longer numbers twice
        narrow = source.width <= 8 if source.bounds else 0 < source.precision <= 15
        return narrow or source.family is Family.FLOAT
    if source.family in EXACT_NUMBERS and target.family in EXACT_NUMBERS:
        return source.scale <= target.scale
    return source.family is Family.DATE and target is TIMESTAMP


def holds(source: SqlType, target: SqlType) -> bool:
    """Whether a cast widens and cannot overflow."""
    if source.bounds and target.bounds:
        return source.bounds[0] in target.bounds and source.bounds[-1] in target.bounds
    if source.family in EXACT_NUMBERS and target.family in EXACT_NUMBERS:
        room = digits(target) - target.scale - bool(target.bounds)
        return source.scale <= target.scale and digits(source) - source.scale <= room
    return widens(source, target)


def common_type(call: Call) -> SqlType:
    """The type in which the arguments are compared."""
    types = [arg.type for arg in call.args]
    for wider in (DOUBLE, TIMESTAMP):
        if wider in types:
            return wider
    if types[0].family in EXACT_NUMBERS:
        return decimal(38, max(type.scale for type in types))
    return types[0]


def result_type(call: Call) -> SqlType:
    return call.type


def coerced(
    entries: Iterable[AllowedCall], convert: Convert, target: Callable[[Call], SqlType]
) -> Iterator[AllowedCall]:
    """The entries, over arguments converted to the target type. Conditions stay as they are."""
    return (_coerced(entry, convert, target) for entry in entries)


def _coerced(
    entry: AllowedCall, convert: Convert, target: Callable[[Call], SqlType]
) -> AllowedCall:
    def when(call: Call) -> bool:
        type = target(call)
        return (entry.when is None or entry.when(call)) and all(
            arg.type.family is Family.BOOLEAN or widens(arg.type, type) for arg in call.args
        )

    def spell(call: Call, args: Sequence[str]) -> str:
        type, kept = target(call), (Family.BOOLEAN, Family.NULL)
        converted = [
            sql if arg.type.family in kept else convert(arg, sql, type)
            for arg, sql in zip(call.args, args, strict=True)
        ]
        return entry.spell(call, converted)

    return replace(entry, spelling=spell, when=when, note=entry.note or "no operand loses digits")


def widening_casts(convert: Convert) -> Iterator[AllowedCall]:
    entries = [
        AllowedCall(
            "cast",
            (families,),
            "{0}",
            result=families,
            when=lambda call: holds(call.args[0].type, call.type),
            note="to a type that holds every value",
        )
        for families in (NUMBERS, MOMENTS)
    ]
    return coerced(entries, convert, result_type)


def value_of(scalar: Scalar) -> object:
    """A literal's value. None for any other scalar."""
    return scalar.value if isinstance(scalar, Literal) else None


def nonzero_divisor(call: Call) -> bool:
    return bool(value_of(call.args[1]))


KEEPS_DIGITS = "the result's type keeps every decimal place"


def keeps_digits(call: Call) -> bool:
    """Whether a sum or product is a double, or has all the decimal places of the true result."""
    scales = [arg.type.scale for arg in call.args]
    exact = call.type.scale == (sum(scales) if call.name == "*" else max(scales))
    return call.type is DOUBLE or (call.type.family in EXACT_NUMBERS and exact)


def forward_slice(call: Call) -> bool:
    """Whether a substring has a constant start from 1, and no length or a constant one from 0."""
    values = [value_of(arg) for arg in call.args[1:]]
    least = (1, 0) if call.name != "left" else (0,)
    return all(
        isinstance(value, int) and low <= value < 2**30
        for value, low in zip(values, least, strict=False)
    )
