"""Say a condition as plain comparisons of columns, which sources can run and indexes can serve.

Each rewrite is true on the same rows. It may be null where the original is false.
"""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date, timedelta

from thalweg.algebra.parameters import replayed
from thalweg.algebra.scalars import (
    COMPARISONS,
    FALSE,
    TRUE,
    Call,
    Column,
    Interval,
    Literal,
    Scalar,
    Verbatim,
    all_of,
    any_of,
    is_call,
    predicate,
)
from thalweg.algebra.spelling import LIST_TESTS
from thalweg.algebra.types import BIGINT, BOOLEAN, DATE, TIMESTAMP, Family

_MAX_ALTERNATIVES = 20  # a source would try each on every row
_PLAIN = frozenset(
    {Family.INTEGER, Family.DECIMAL, Family.TEXT, Family.BOOLEAN, Family.UUID}
    | {Family.DATE, Family.TIMESTAMP, Family.TIMESTAMPTZ}
)


def respelled(condition: Call) -> Scalar | None:
    name, args = condition.name, condition.args
    if name == "is not distinct from" and _comparable(*args):
        return args[0] if args[1] == TRUE else predicate("=", *args)
    if not args or type(first := args[0]) is not Call:
        return None
    if first.name == "list_value" and name in LIST_TESTS:
        items = [item for item in first.args if type(item) is not Literal or not item.is_null]
        if not items:
            return FALSE
        listed = all(_comparable(args[1], item) for item in items)
        return predicate("in", args[1], *items) if listed else None
    if first.name == "row" and (name == "in" or name in COMPARISONS):
        return _field_by_field(condition)
    if first.name in ("+", "-") and name in COMPARISONS and type(args[1]) is Literal:
        return _solved(name, first, args[1])
    return None


def _comparable(operand: Scalar, constant: Scalar) -> bool:
    known = type(constant) is Literal and not constant.is_null
    own, other = operand.type, constant.type
    # Lists and rows are compared in a common type, which would round a decimal of too many digits.
    fits = other.scale <= own.scale and other.precision - other.scale <= own.precision - own.scale
    return known and fits and own.family is other.family and own.family in _PLAIN


def _field_by_field(condition: Call) -> Scalar | None:
    """A row of columns against rows of constants.

    `(a, b) IN ((1, 2), (3, 4))` is `a IN (1, 3) AND ((a = 1 AND b = 2) OR (a = 3 AND b = 4))`.
    """
    name, fields, rows = condition.name, condition.args[0].args, condition.args[1:]
    if name == "<>" or not all(type(field) is Column for field in fields):
        return None
    if not all(is_call(row, "row") and all(map(_comparable, fields, row.args)) for row in rows):
        return None
    if name not in ("=", "in"):
        return _lexicographic(name, list(zip(fields, rows[0].args, strict=True)))
    values = zip(fields, *[row.args for row in rows], strict=True)
    lists = [predicate("in", field, *dict.fromkeys(listed)) for field, *listed in values]
    if len(rows) > _MAX_ALTERNATIVES:
        template = f"({{}} IN ({', '.join(['{}'] * len(rows))}))"
        return all_of([*lists, Verbatim(template, condition.args, BOOLEAN)])
    pairs = [zip(fields, row.args, strict=True) for row in rows]
    matches = any_of([all_of([predicate("=", *pair) for pair in row]) for row in pairs])
    return all_of([lists[0], matches]) if len(rows) > 1 else matches


def _lexicographic(name: str, pairs: Sequence[tuple[Scalar, Scalar]]) -> Scalar:
    """`(a, b) <= (1, 2)` is `a <= 1 AND (a < 1 OR b <= 2)`, whose first term an index can serve.

    Within a row, null is the greatest value, so `>` and `>=` also accept a null.
    """
    (column, value), *rest = pairs
    strict = name.removesuffix("=")

    def compared(operator: str) -> Scalar:
        test = predicate(operator, column, value)
        return any_of([test, predicate("is null", column)]) if strict == ">" else test

    if not rest:
        return compared(name)
    return all_of([compared(f"{strict}="), any_of([compared(strict), _lexicographic(name, rest)])])


@replayed
def _solved(name: str, shifted: Call, bound: Literal) -> Scalar | None:
    """`x + 1 < 8` is `x < 7`, for whole numbers and for times with no zone."""
    column, step = shifted.args
    if type(column) is not Column or type(step) is not Literal or not _comparable(shifted, bound):
        return None
    sign = 1 if shifted.name == "+" else -1
    amount = step.value
    if column.type.family is Family.INTEGER and type(amount) is int:
        value = bound.value - sign * amount
        fits = BIGINT.bounds is not None and value in BIGINT.bounds and column.type.width <= 8
        return predicate(name, column, Literal(value, BIGINT)) if fits else None
    if type(amount) is int and column.type is DATE:
        amount = Interval(0, amount, 0)
    if column.type not in (DATE, TIMESTAMP) or type(amount) is not Interval or amount.months:
        return None
    try:
        moment: date = bound.value - sign * timedelta(amount.days, 0, amount.microseconds)
    except OverflowError:
        return None
    return predicate(name, column, Literal(moment, bound.type))
