"""Literals, typed as DuckDB types them, and the conversions that Python can do exactly."""

from __future__ import annotations

from collections.abc import Callable
from datetime import UTC, date, datetime, time
from decimal import Context, Decimal, Inexact, InvalidOperation
from math import isfinite
from typing import Any
from uuid import UUID

from thalweg.algebra import types
from thalweg.algebra.parameters import replayed
from thalweg.algebra.scalars import Literal, Scalar
from thalweg.algebra.types import Family, SqlType

BARE_NULL = Literal(None, types.NULL, bare=True)
_EXACT = Context(prec=80, traps=[Inexact, InvalidOperation])
_MAX_DIGITS = 38

READERS: dict[Family, Callable[[str], Any]] = {
    Family.BOOLEAN: "true".__eq__,
    Family.INTEGER: int,
    Family.DECIMAL: Decimal,
    Family.DOUBLE: float,
    Family.TEXT: str,
    Family.DATE: date.fromisoformat,
    Family.TIME: time.fromisoformat,
    Family.TIMESTAMP: datetime.fromisoformat,
    Family.TIMESTAMPTZ: lambda text: datetime.fromisoformat(text).replace(tzinfo=UTC),
    Family.UUID: UUID,
}
"""How to read what DuckDB prints. Each raises ValueError on what a literal cannot hold."""

_UNAMBIGUOUS = frozenset({Family.INTEGER, Family.DATE, Family.TIMESTAMP, Family.UUID})


def string(text: str) -> Literal:
    return Literal(text, types.VARCHAR, bare=True)


def integer(value: int) -> Literal:
    return Literal(value, _integer_type(value), bare=True)


def _integer_type(value: int) -> SqlType:
    if -(2**31) <= value < 2**31:
        return types.INTEGER
    return types.BIGINT if -(2**63) <= value < 2**63 else types.HUGEINT


def holds(type: SqlType, value: int) -> bool:
    return type.bounds is not None and value in type.bounds


def number(text: str) -> Literal | None:
    """None for one too long for the usual types. The sign plays no part in choosing the type."""
    whole, point, fraction = text.removeprefix("-").partition(".")
    if "e" in text or "E" in text:
        return Literal(value, types.DOUBLE) if isfinite(value := float(text)) else None
    digits = len(whole) + len(fraction)
    if digits > _MAX_DIGITS:
        return None
    if point:
        exact = _EXACT.plus(Decimal(text))  # which has no negative zero
        return Literal(exact, types.decimal(digits, len(fraction)))
    return Literal(int(text), _integer_type(int(whole)), bare=True)


def with_fixed_type(scalar: Scalar) -> Scalar:
    """The same value, with a type that no longer adapts to its surroundings."""
    if type(scalar) is not Literal:
        return scalar
    return converted(scalar, scalar.type) or scalar


def converted(literal: Literal, target: SqlType) -> Literal | None:
    """The same value as another type, where that plainly loses nothing."""
    return literal if literal.type is target and not literal.bare else _converted(literal, target)


@replayed
def _converted(literal: Literal, target: SqlType) -> Literal | None:
    value, family = literal.value, target.family
    if value is None or literal.type is target:
        return Literal(value, target)
    try:
        if type(value) is str and family in _UNAMBIGUOUS and literal.type is types.VARCHAR:
            return _canonical(value, target)
        if type(value) is int or type(value) is Decimal:
            return _converted_number(value, target)
    except (ValueError, ArithmeticError):
        return None
    if family is Family.TIMESTAMP and type(value) is date:
        return Literal(datetime.combine(value, time()), target)
    if family is Family.DATE and literal.type is types.TIMESTAMP and value.time() == time():
        return Literal(value.date(), target)
    return None


def _canonical(text: str, target: SqlType) -> Literal | None:
    value = READERS[target.family](text)
    if str(value) != text or getattr(value, "tzinfo", None):
        return None
    return Literal(value, target) if type(value) is not int or holds(target, value) else None


def _converted_number(value: int | Decimal, target: SqlType) -> Literal | None:
    if target.family is Family.INTEGER:
        return (
            Literal(int(value), target)
            if value == int(value) and holds(target, int(value))
            else None
        )
    if target.family is Family.DECIMAL:
        scaled = _EXACT.quantize(Decimal(value), Decimal(1).scaleb(-target.scale))
        return (
            Literal(scaled, target) if len(scaled.as_tuple().digits) <= target.precision else None
        )
    if target.family is Family.DOUBLE and len(str(value)) <= 15 and "E" not in str(value):
        return Literal(float(value), target)
    return None
