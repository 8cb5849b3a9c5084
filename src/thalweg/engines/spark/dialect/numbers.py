"""Allow-list entries for numbers.

Spark may evaluate an expression on rows that DuckDB would have filtered out first, so exact numbers
are computed in a wider type, and narrowed only when they arrive. They always keep DuckDB's scale:
Spark would drop decimal places to compare two numbers that differ in theirs.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import partial

from thalweg.algebra.scalars import Call, Column, Literal, Scalar
from thalweg.algebra.types import DOUBLE, Family, SqlType, decimal
from thalweg.engines.spark.literals import fits_bigint, literal
from thalweg.engines.sql.dialect import coercion
from thalweg.engines.sql.dialect.allowlist import AllowedCall
from thalweg.engines.sql.dialect.coercion import NUMBERS, coerced, result_type, value_of
from thalweg.engines.sql.dialect.standard_calls import (
    BOOLEANS,
    DECIMALS,
    DOUBLES,
    EXACT_NUMBERS,
    INTEGERS,
    function,
    infix,
)

_DIGITS = 38
_SUMS_IN_BIGINT = 2**16  # with values no larger, it would take 2**47 rows to overflow


def convert(scalar: Scalar, sql: str, target: SqlType) -> str:
    source = scalar.type
    if source.family is target.family and source.scale == target.scale:
        return sql
    if target is DOUBLE:
        return f"CAST({sql} AS DOUBLE)"
    if target.family is not Family.DECIMAL:
        return sql
    if (value := value_of(scalar)) is not None:
        assert isinstance(value, int | Decimal)
        if Decimal(value).adjusted() + target.scale < _DIGITS:
            return literal(Literal(Decimal(value), target))
    stored = isinstance(scalar, Column) and scalar.field is not None
    digits = coercion.digits(source) + target.scale - source.scale if stored else _DIGITS
    return f"CAST({sql} AS {decimal(min(digits, _DIGITS), target.scale)})"


def compared(scalar: Scalar, sql: str, target: SqlType) -> str:
    """Adding zero turns -0.0 into 0.0, and hides the test from Parquet, which misplaces NaN."""
    if target.family in (Family.FLOAT, Family.DOUBLE):
        return f"({convert(scalar, sql, target)} + 0Y)" if target is DOUBLE else f"({sql} + 0F)"
    if target.family is Family.DECIMAL and scalar.type.scale == target.scale:
        return sql
    return convert(scalar, sql, target)


def _magnitude(scalar: Scalar) -> int:
    """A bound on an integer's absolute value."""
    if isinstance(scalar, Literal):
        return abs(scalar.value or 0)
    if type(scalar) is Call and all(arg.type.family in INTEGERS | BOOLEANS for arg in scalar.args):
        sizes = [_magnitude(arg) for arg in scalar.args]
        if scalar.name in ("+", "-", "negate", "abs", "cast", "case", "coalesce"):
            return sum(sizes)
        if scalar.name == "*":
            return sizes[0] * sizes[1]
    return scalar.type.bounds.stop if scalar.type.bounds else 1


def _widened(template: str, call: Call, args: Sequence[str]) -> str:
    wide = "BIGINT" if _magnitude(call) < 2**63 else f"DECIMAL({_DIGITS},0)"
    return template.format(f"CAST({args[0]} AS {wide})", *args[1:])


def _divided(_: Call, args: Sequence[str]) -> str:
    """Spark refuses to divide by zero. The power is infinite, with the zero's sign."""
    return "(CASE WHEN {1} = 0 THEN {0} * pow({1}, -1) ELSE try_divide({0}, {1}) END)".format(*args)


def _plain_divisor(call: Call) -> bool:
    divisor = value_of(call.args[1])
    return isinstance(divisor, int) and divisor > 0 and fits_bigint(call.type)


def _sum(call: Call, args: Sequence[str]) -> str:
    (term,) = call.args
    if term.type.family is Family.DOUBLE or (
        term.type.family is Family.INTEGER and _magnitude(term) <= _SUMS_IN_BIGINT
    ):
        return function("sum")(call, args)
    return function("sum")(call, [f"CAST({args[0]} AS {decimal(_DIGITS, term.type.scale)})"])


def _average(call: Call, args: Sequence[str]) -> str:
    """As DuckDB divides: whole units by whole units, so that the mean of equal values is theirs."""
    total, count = f"CAST({_sum(call, args)} AS DOUBLE)", function("count")(call, args)
    if scale := call.args[0].type.scale:
        total, count = f"rint({total} * 1e{scale}D)", f"({count} * 1e{scale}D)"
    return f"try_divide({total}, {count})"


def entries() -> Iterator[AllowedCall]:
    two = (EXACT_NUMBERS, EXACT_NUMBERS)
    for operator in "+-*":
        template = f"({{0}} {operator} {{1}})"
        yield AllowedCall(
            operator, (INTEGERS, INTEGERS), partial(_widened, template), result=INTEGERS
        )
        yield AllowedCall(
            operator, two, template, 0, DECIMALS, coercion.keeps_digits, coercion.KEEPS_DIGITS
        )
    inexact = [AllowedCall(name, (NUMBERS, NUMBERS), infix(name), result=DOUBLES) for name in "+-*"]
    inexact.append(AllowedCall("/", (NUMBERS, NUMBERS), _divided, result=DOUBLES))
    yield from coerced(inexact, convert, result_type)
    for name, template in ("negate", "(- {0})"), ("abs", "abs({0})"):
        yield AllowedCall(
            name, (INTEGERS,), partial(_widened, template), when=_is_signed, note="signed"
        )
        yield AllowedCall(name, (DOUBLES,), template)
    yield AllowedCall("negate", (DECIMALS,), "(0 - {0})")
    divisor = "by a constant above 0, within BIGINT"
    for name, template in ("//", "({0} div {1})"), ("%", "({0} % {1})"):
        yield AllowedCall(
            name, (INTEGERS, INTEGERS), template, 0, INTEGERS, _plain_divisor, divisor
        )
    yield next(coercion.widening_casts(convert))
    yield AllowedCall("cast", (BOOLEANS,), "CAST({0} AS INT)", result=INTEGERS)
    yield AllowedCall("sum", (NUMBERS,), _sum)
    yield AllowedCall("avg", (NUMBERS,), _average)


def _is_signed(call: Call) -> bool:
    return not call.type.name.startswith("U")
