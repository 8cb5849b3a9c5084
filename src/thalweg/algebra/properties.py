"""Logical properties: what is certain of a relation, whatever its plan and its statistics."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from math import inf

from thalweg.algebra.scalars import COMPARISONS, NO_COLUMNS, Call, Column, Scalar

Columns = frozenset[Column]


@dataclass(eq=False, slots=True)
class Properties:
    columns: Columns
    outer: Columns = NO_COLUMNS  # read from an enclosing query, which makes it correlated
    not_null: Columns = NO_COLUMNS
    keys: tuple[Columns, ...] = ()  # no two rows agree on one of these, nulls counting as equal
    max_rows: float = inf
    volatile: bool = False
    is_query: bool = False  # it is the root of the whole query
    height: int = 1  # operators on the longest way down to a leaf
    joined: int = 1  # how many tables its SQL could have in one FROM clause

    def has_key(self, columns: Columns) -> bool:
        return self.max_rows <= 1 or any(key <= columns for key in self.keys)


_STRICT = frozenset(
    {*COMPARISONS, "+", "-", "*", "/", "//", "%", "negate", "not", "like", "ilike", "cast"}
    | {"abs", "year", "month", "day", "lower", "upper", "length", "substring", "date_trunc"}
)


def strict_columns(scalar: Scalar) -> Columns:
    """The columns whose null makes the scalar null: `a` but not `b` in `a + coalesce(b, 0)`."""
    if type(scalar) is Column:
        return scalar.columns
    if type(scalar) is Call:
        if scalar.name in _STRICT:
            return NO_COLUMNS.union(*map(strict_columns, scalar.args))
        if scalar.name == "in":
            return strict_columns(scalar.args[0])
    return NO_COLUMNS


def null_rejected(predicates: Iterable[Scalar]) -> Columns:
    """The columns that are not null in any row for which all the predicates are true.

    `a > 0 AND b > 0` rejects nulls in both columns, and `a > 0 OR b > 0` in neither.
    """
    return NO_COLUMNS.union(*map(_null_rejected, predicates))


def _null_rejected(condition: Scalar) -> Columns:
    if type(condition) is Call:
        if condition.name == "and":
            return null_rejected(condition.args)
        if condition.name == "or":
            return frozenset.intersection(*map(_null_rejected, condition.args))
        if condition.name == "is not null":
            return strict_columns(condition.args[0])
    return strict_columns(condition)
