"""Equalities that may be reasoned with: used as keys, chained, or substituted."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from thalweg.algebra.properties import Columns
from thalweg.algebra.scalars import Call, Column, Literal, Scalar, is_call, predicate
from thalweg.algebra.types import DOUBLE, TIMESTAMPTZ, VARCHAR, Family, SqlType, sql_type

# Equal floats, intervals and collated strings can still be told apart: 0.0 and -0.0.
_EXACT = frozenset(Family) - {Family.FLOAT, Family.DOUBLE, Family.INTERVAL, Family.OTHER}
_EXACT_NUMBERS = {Family.INTEGER, Family.DECIMAL}
_MANTISSAS = {Family.FLOAT: 24, Family.DOUBLE: 53}  # bits
_NUMBERS = {*_EXACT_NUMBERS, *_MANTISSAS}
WALL_CLOCK = ("DATE", "TIMESTAMP", "TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS")


def interchangeable(first: SqlType, second: SqlType) -> bool:
    """Whether equal values of these types are the same value, with no lossy cast between."""
    if first is second:
        return first.family in _EXACT
    one, other = first.bounds, second.bounds
    if one is None or other is None:
        return False
    return max(one.stop, other.stop) <= (2**63 if min(one.start, other.start) < 0 else 2**64)


def element_type(kind: SqlType) -> SqlType | None:
    """Of a list."""
    return sql_type(kind.name.removesuffix("[]")) if kind.name.endswith("[]") else None


def unify_safely(kinds: Iterable[SqlType]) -> bool:
    """Whether they reach a common type by casts that cannot fail, but for overflow."""
    distinct = {kind for kind in kinds if kind.family is not Family.NULL}
    return (
        len(distinct) <= 1
        or all(kind.family in _NUMBERS for kind in distinct)
        or all(kind.name in WALL_CLOCK or kind is TIMESTAMPTZ for kind in distinct)
        or (VARCHAR in distinct and all(kind is VARCHAR or _is_enum(kind) for kind in distinct))
    )


def _is_enum(kind: SqlType) -> bool:
    return kind.name.startswith("ENUM(") and kind.name.endswith(")")


def equated(condition: Scalar) -> tuple[Scalar, Scalar] | None:
    """The two sides of an exact equality."""
    if type(condition) is Call and condition.name == "=" and not condition.volatile:
        left, right = condition.args
        if interchangeable(left.type, right.type):
            return left, right
    return None


def equated_columns(condition: Scalar) -> tuple[Column, Column] | None:
    if sides := equated(condition):
        left, right = sides
        if type(left) is Column and type(right) is Column and left is not right:
            return left, right
    return None


def join_keys(
    conditions: Iterable[Scalar], left: Columns, right: Columns
) -> Iterator[tuple[Scalar, Scalar]]:
    """The pairs of a scalar over `left` and one over `right` that the conditions equate."""
    for condition in conditions:
        if (sides := equated(condition)) and sides[0].columns and sides[1].columns:
            first, second = sides
            if first.columns <= left and second.columns <= right:
                yield first, second
            elif second.columns <= left and first.columns <= right:
                yield second, first


def can_hash(conditions: Iterable[Scalar], left: Columns, right: Columns) -> bool:
    """Whether an equality, exact or not, ties the two sides, so that not every pair is tried."""
    return any(
        first.columns and second.columns and first.columns <= left and second.columns <= right
        for condition in conditions
        if is_call(condition, "=") or is_call(condition, "is not distinct from")
        for first, second in (condition.args, condition.args[::-1])
    )


def converted_keys(condition: Scalar) -> Iterator[tuple[Scalar, Scalar]]:
    """Of an equality across types: a side, and the value of its own type that it must then have.

    That value can be null or wrong where nothing equals it, and is unsure where `blurred` says so.
    """
    if is_call(condition, "=") and not condition.volatile and not equated(condition):
        for own, other in (condition.args, condition.args[::-1]):
            if not own.fallible and not other.fallible and _converts(other.type, own.type):
                yield own, Call("try_cast", (other,), own.type)


def _converts(source: SqlType, target: SqlType) -> bool:
    if target.family is Family.TEXT:
        return _is_enum(source)
    if target.family in (Family.DATE, Family.TIMESTAMP):
        return source.name in WALL_CLOCK
    if target.family is Family.INTEGER and source.family in _MANTISSAS:
        return target.width <= 8
    by_way_of_double = "UHUGEINT" in (source.name, target.name)
    return {source.family, target.family} <= _EXACT_NUMBERS and not by_way_of_double


def blurred(key: Scalar) -> Scalar | None:
    """Where a key comes from a float so large that several integers equal it."""
    bits = _MANTISSAS.get(key.args[0].type.family) if is_call(key, "try_cast") else None
    if bits is None:
        return None
    size = Call("abs", key.args, key.args[0].type)
    return predicate(">=", size, Literal(2.0**bits, DOUBLE))


def equivalence_classes(conditions: Iterable[Scalar]) -> dict[Column, list[Column]]:
    """For each column that is equated with another, all that equal it. Equals share one list."""
    classes: dict[Column, list[Column]] = {}
    for condition in conditions:
        if pair := equated_columns(condition):
            kept, absorbed = (classes.setdefault(column, [column]) for column in pair)
            if kept is not absorbed:
                kept.extend(absorbed)
                classes.update(dict.fromkeys(absorbed, kept))
    return classes
