"""Allow-list entries for integers and decimals, and the conversions between kinds of number.

The server may evaluate an expression on rows that DuckDB would have filtered out first, so
integers are computed in a type too wide to overflow, and narrowed only when they are fetched.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from decimal import Decimal

from thalweg.algebra.scalars import Call, Literal, Scalar, is_call
from thalweg.algebra.types import HUGEINT, Family, SqlType
from thalweg.engines.postgres.catalog.fields import field_of
from thalweg.engines.postgres.dialect.nan_guards import unless_nan
from thalweg.engines.postgres.literals import type_name
from thalweg.engines.sql.dialect.allowlist import AllowedCall, Spelling
from thalweg.engines.sql.dialect.coercion import (
    KEEPS_DIGITS,
    holds,
    keeps_digits,
    nonzero_divisor,
    value_of,
)
from thalweg.engines.sql.dialect.standard_calls import (
    BOOLEANS,
    DECIMALS,
    EXACT_NUMBERS,
    INTEGERS,
    constant,
    function,
)

_SMALL_RESULTS = {"year", "quarter", "month", "day", "hour", "minute", "second", "length"}


def converts(scalar: Scalar, target: SqlType) -> bool:
    """Whether `converted` gives what DuckDB's cast to a type at least as wide would."""
    source = scalar.type
    if source is target or source.family is Family.NULL:
        return True
    match target.family, source.family:
        case Family.INTEGER | Family.DECIMAL, Family.INTEGER | Family.DECIMAL:
            return source.scale <= target.scale
        case Family.DOUBLE | Family.FLOAT, Family.INTEGER:
            return source.width <= 8 or (constant(scalar) and _digits(scalar) <= 7)
        case Family.DOUBLE, Family.DECIMAL:
            return _digits(scalar) <= 18 and source.scale <= 18
        case Family.FLOAT, Family.DECIMAL:
            return _digits(scalar) <= 7 and source.scale <= 10
    return (source.family, target.family) in (
        (Family.FLOAT, Family.DOUBLE),
        (Family.DATE, Family.TIMESTAMP),
    )


def converted(scalar: Scalar, sql: str, target: SqlType) -> str:
    source = scalar.type
    if source.family is Family.NULL:
        return f"NULL::{type_name(target)}"
    if source.family is target.family:
        return sql
    if source.family is Family.DECIMAL:
        sql = unless_nan(scalar, sql, sql)  # a float would pass it on as a value
    if source.family is Family.DECIMAL and target.family is Family.DOUBLE and _digits(scalar) > 15:
        # Past 53 bits DuckDB converts the whole part and the fraction separately.
        unit = f"1e{source.scale}"
        parts = f"trunc({sql})::float8 + ({sql} % 1 * {unit})::float8 / {unit}"
        return f"(CASE WHEN abs({sql}) * {unit} <= {2**53} THEN {sql}::float8 ELSE {parts} END)"
    return f"{sql}::{type_name(target)}"


def _digits(scalar: Scalar) -> int:
    """How many digits a number may have, those after the point included."""
    if isinstance(scalar, Literal) and scalar.value is not None:
        return max(Decimal(scalar.value).adjusted() + 1, 0) + scalar.type.scale
    return scalar.type.precision


def _magnitude(scalar: Scalar) -> int:
    """A bound on an integer's absolute value."""
    if isinstance(scalar, Literal):
        return abs(scalar.value or 0)
    if type(scalar) is Call:
        if scalar.name in _SMALL_RESULTS:
            return 2**31
        if scalar.name in ("+", "-", "*", "negate", "abs") and _over_integers(scalar):
            sizes = [_magnitude(arg) for arg in scalar.args]
            return sizes[0] * sizes[1] if scalar.name == "*" else sum(sizes)
    return scalar.type.bounds.stop if scalar.type.bounds else 0


def _over_integers(call: Call) -> bool:
    return all(arg.type.family is Family.INTEGER for arg in call.args)


def _widened(template: str) -> Spelling:
    def spell(call: Call, args: Sequence[str]) -> str:
        wide = "int8" if _magnitude(call) < 2**63 else "numeric"
        return template.format(f"{args[0]}::{wide}", *args[1:])

    return spell


def _quotient(call: Call, args: Sequence[str]) -> str:
    """`div` computes in numeric, and takes several times as long. By -1 an int8 may overflow."""
    dividend, divisor = call.args
    if _fits_int8(dividend) and _magnitude(divisor) < 2**63 and value_of(divisor) != -1:
        return "({}::int8 / {}::int8)".format(*args)
    return "div({}, {})".format(*args)


def _fits_int8(integer: Scalar) -> bool:
    """A computed BIGINT may not, on a row that DuckDB would have filtered out first."""
    if is_call(integer, "//") or is_call(integer, "%"):
        return _fits_int8(integer.args[0]) and value_of(integer.args[1]) != -1
    field = field_of(integer)
    is_stored = field is not None and field.stored.name == "int8"
    return is_stored or integer.type.width <= 4 or _magnitude(integer) < 2**63


def _is_widening(call: Call) -> bool:
    (source,), target = call.args, call.type
    return (
        holds(source.type, target) if target.family in EXACT_NUMBERS else converts(source, target)
    )


def _rounds_to_fraction(call: Call) -> bool:
    return value_of(call.args[1]) in range(39)


def entries() -> Iterator[AllowedCall]:
    two = (EXACT_NUMBERS, EXACT_NUMBERS)
    for operator in "+-*":
        template = f"({{0}} {operator} {{1}})"
        yield AllowedCall(operator, (INTEGERS, INTEGERS), _widened(template), result=INTEGERS)
        yield AllowedCall(operator, two, template, 0, DECIMALS, keeps_digits, KEEPS_DIGITS)
    for name, template in ("negate", "(- {0})"), ("abs", "abs({0})"):
        yield AllowedCall(name, (INTEGERS,), _widened(template), when=_is_signed, note="signed")
        yield AllowedCall(name, (DECIMALS,), template)
    divisor = "the divisor is a constant other than 0"
    yield AllowedCall("//", (INTEGERS, INTEGERS), _quotient, 0, INTEGERS, nonzero_divisor, divisor)
    yield AllowedCall("%", two, "({0} % {1})", 0, EXACT_NUMBERS, nonzero_divisor, divisor)
    for name in ("round", "floor", "ceil", "ceiling", "trunc"):
        yield AllowedCall(name, (DECIMALS,), function(name), result=DECIMALS)
    places = "the places are a constant, 0 or more"
    yield AllowedCall(
        "round", (DECIMALS, INTEGERS), "round({0}, {1})", 0, DECIMALS, _rounds_to_fraction, places
    )
    yield AllowedCall(
        "cast",
        (EXACT_NUMBERS,),
        lambda call, args: converted(call.args[0], args[0], call.type),
        result=EXACT_NUMBERS | {Family.DOUBLE, Family.FLOAT},
        when=_is_widening,
        note="the type holds every value",
    )
    yield AllowedCall("cast", (INTEGERS,), "{0}::numeric", 0, DECIMALS, _is_huge, "from a HUGEINT")
    yield AllowedCall("cast", (BOOLEANS,), "{0}::int4", result=INTEGERS)
    yield AllowedCall("cast", (INTEGERS,), "({0} <> 0)", result=BOOLEANS)
    yield AllowedCall("sum", (EXACT_NUMBERS,), _own_witness)
    yield AllowedCall(
        "sum", (BOOLEANS,), lambda call, args: aggregate("sum", call, f"{args[0]}::int4")
    )
    yield AllowedCall("avg", (EXACT_NUMBERS,), _average)
    yield AllowedCall("min", (DECIMALS,), _least)
    yield AllowedCall("max", (DECIMALS,), _own_witness)


def _is_huge(call: Call) -> bool:
    """Mostly a sum. Where it overflows the decimal, the server keeps the true value."""
    return call.args[0].type is HUGEINT


def _is_signed(call: Call) -> bool:
    return not call.type.name.startswith("U")


def aggregate(name: str, call: Call, operand: str) -> str:
    """`name(operand)`, with DISTINCT if the call asks for it."""
    return f"{name}({'DISTINCT ' if call.detail else ''}{operand})"


def _own_witness(call: Call, args: Sequence[str]) -> str:
    """A sum or greatest value is NaN if any operand is, and would then pass for a large number."""
    result = aggregate(call.name, call, args[0])
    return unless_nan(call.args[0], result, result)


def _average(call: Call, args: Sequence[str]) -> str:
    """The server's own average may keep as few as 16 digits."""
    total, count = (aggregate(name, call, args[0]) for name in ("sum", "count"))
    return f"(round({unless_nan(call.args[0], total, total)}, 60) / {count})::float8"


def _least(call: Call, args: Sequence[str]) -> str:
    """NaN sorts last, so the least value alone would hide it."""
    return unless_nan(call.args[0], f"max({args[0]})", f"min({args[0]})")
