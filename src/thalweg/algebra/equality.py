"""Equalities that may be reasoned with: used as keys, chained, or substituted."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from thalweg.algebra.properties import Columns
from thalweg.algebra.scalars import Call, Column, Scalar
from thalweg.algebra.types import Family, SqlType

# Equal floats, intervals and collated strings can still be told apart: 0.0 and -0.0.
_EXACT = frozenset(Family) - {Family.FLOAT, Family.DOUBLE, Family.INTERVAL, Family.OTHER}


def interchangeable(first: SqlType, second: SqlType) -> bool:
    """Whether equal values of these types are the same value, with no lossy cast between."""
    if first is second:
        return first.family in _EXACT
    return first.family is second.family is Family.INTEGER and max(first.width, second.width) <= 8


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
