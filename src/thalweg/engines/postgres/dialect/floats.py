"""Allow-list entries for doubles.

PostgreSQL raises where IEEE arithmetic overflows, underflows or divides by zero. Where the operands
might, the spelling tests for it first, scaling by powers of two so that the test is itself exact.
Before version 14, it takes a division by infinity for an underflow.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import inf, isfinite, log2

from thalweg.algebra.scalars import Call, Literal, Scalar
from thalweg.algebra.types import DOUBLE, Family
from thalweg.engines.postgres.dialect.numbers import aggregate, converted, converts
from thalweg.engines.sql.dialect.allowlist import AllowedCall
from thalweg.engines.sql.dialect.coercion import nonzero_divisor
from thalweg.engines.sql.dialect.standard_calls import DOUBLES, EXACT_NUMBERS

FLOATS = frozenset({Family.FLOAT, Family.DOUBLE})
NUMBERS = EXACT_NUMBERS | FLOATS
_OPERATORS = ("+", "-", "*", "/")
_SAFE_EXPONENT = 900
_MAX_COPIES = 40  # a guard repeats its operands, so nested guards multiply
_INFINITY = "'inf'::float8"


def _two_to(exponent: int) -> str:
    return f"2 ^ {exponent}" if exponent > 0 else f"2 ^ ({exponent})"


def _sum_guard(operator: str) -> str:
    plain, half = f"{{0}} {operator} {{1}}", f"({{0}} / 2 {operator} {{1}} / 2)"
    return (
        f"(CASE WHEN abs({{0}}) < 1e290 OR abs({{1}}) < 1e290 THEN {plain}"
        f" WHEN abs{half} >= {_two_to(1023)} THEN {half} * {_INFINITY} ELSE {plain} END)"
    )


_GUARDS = {
    "+": _sum_guard("+"),
    "-": _sum_guard("-"),
    "*": (
        "(CASE WHEN abs({0}) > 1 AND abs({1}) > 1 THEN"
        f" CASE WHEN abs({{0}} / {_two_to(512)} * ({{1}} / {_two_to(512)})) >= 1"
        f" THEN {{0}} * {_INFINITY} ELSE {{0}} END"
        " WHEN abs({0}) < 1 AND abs({1}) < 1 THEN"
        f" CASE WHEN abs({{0}}) >= 1e-150 AND abs({{1}}) >= 1e-150 THEN {{0}}"
        f" WHEN abs({{0}} * {_two_to(537)} * ({{1}} * {_two_to(537)})) <= 0.5"
        " THEN {0} * 0 ELSE {0} END ELSE {0} END * {1})"
    ),
    "/": (
        "(CASE WHEN abs({0}) >= CASE WHEN abs({1}) < 1"
        f" THEN abs({{1}}) * {_two_to(1023)} * 2 END"
        f" THEN {{0}} * {_INFINITY} * atan2({{1}}, -1)"
        f" WHEN abs({{1}}) >= CASE WHEN abs({{0}}) < {_two_to(-51)}"
        f" THEN abs({{0}}) * {_two_to(1000)} * {_two_to(75)} ELSE {_INFINITY} END"
        " THEN {0} * 0 / {1} ELSE {0} / {1} END)"
    ),
}
_BY_ZERO = f"(CASE WHEN {{1}} = 0 THEN {{0}} * {_INFINITY} ELSE {{0}} / {{1}} END)"


def _exponent(scalar: Scalar) -> float:
    """A bound on how far a finite number other than zero is from 1, in powers of two."""
    if isinstance(scalar, Literal):
        value = abs(float(scalar.value or 1))
        return abs(log2(value)) if isfinite(value) else 0
    if scalar.type.family is not Family.DOUBLE:
        return 150
    if isinstance(scalar, Call) and scalar.name in (*_OPERATORS, "cast", "negate", "abs", "avg"):
        exponents = [_exponent(arg) for arg in scalar.args]
        return sum(exponents) if scalar.name in "*/" else max(exponents) + 64
    return inf


def _template(call: Call) -> str:
    exponents = [_exponent(arg) for arg in call.args]
    plain = f"({{0}} {call.name} {{1}})"
    if (min(exponents) if call.name in "+-" else sum(exponents)) > _SAFE_EXPONENT:
        return _GUARDS[call.name]
    if call.name != "/":
        return plain
    divisor = call.args[1]
    if nonzero_divisor(call) and _is_finite(divisor):
        return plain
    return _BY_ZERO if divisor.type.family in EXACT_NUMBERS else _GUARDS["/"]


def _is_finite(scalar: Scalar) -> bool:
    if isinstance(scalar, Literal):
        return isfinite(float(scalar.value or 0))
    return scalar.type.family in EXACT_NUMBERS


def _copies(scalar: Scalar) -> int:
    """How often the most repeated column is written."""
    below = [_copies(arg) for arg in scalar.args]
    if type(scalar) is Call and scalar.name in _OPERATORS and scalar.type is DOUBLE:
        return max(n * _template(scalar).count(f"{{{i}}}") for i, n in enumerate(below))
    return max(below, default=1 if scalar.columns else 0)


def _computable(call: Call) -> bool:
    return all(converts(arg, DOUBLE) for arg in call.args) and _copies(call) <= _MAX_COPIES


def _doubles(call: Call, args: Sequence[str]) -> list[str]:
    return [converted(arg, sql, DOUBLE) for arg, sql in zip(call.args, args, strict=True)]


def _sum(call: Call, args: Sequence[str]) -> str:
    """Huge values are added up apart, scaled down so that they cannot overflow."""
    (value,) = _doubles(call, args)
    total = aggregate("sum", call, value)
    if _exponent(call.args[0]) <= _SAFE_EXPONENT:
        return total
    small = f"{total} FILTER (WHERE abs({value}) < 1e280)"
    scaled = aggregate("sum", call, f"{value} / {_two_to(64)}")
    huge = f"{scaled} FILTER (WHERE abs({value}) >= 1e280)"
    restored = f"{huge} * CASE WHEN abs({huge}) < {_two_to(960)} THEN {_two_to(64)} ELSE 'inf' END"
    return f"coalesce({small} + {restored}, {small}, {restored})"


def _average(call: Call, args: Sequence[str]) -> str:
    """The server's own average also adds up squares, which overflow far sooner."""
    return f"({_sum(call, args)} / {aggregate('count', call, args[0])})"


def _summable(call: Call) -> bool:
    return _copies(call) <= 10


def entries() -> Iterator[AllowedCall]:
    for operator in _OPERATORS:
        yield AllowedCall(
            operator,
            (NUMBERS, NUMBERS),
            lambda call, args: _template(call).format(*_doubles(call, args)),
            result=DOUBLES,
            when=_computable,
            note="decimals have at most 18 digits, and few such operators are nested",
        )
    yield AllowedCall("negate", (FLOATS,), "(- {0})")
    yield AllowedCall("abs", (FLOATS,), "abs({0})")
    for name in ("floor", "ceil", "ceiling", "trunc"):
        yield AllowedCall(name, (DOUBLES,), f"{name}({{0}})", result=DOUBLES)
    yield AllowedCall("cast", (frozenset({Family.FLOAT}),), "{0}::float8", result=DOUBLES)
    shallow = "few operators are nested in the operand"
    yield AllowedCall("sum", (FLOATS,), _sum, result=DOUBLES, when=_summable, note=shallow)
    yield AllowedCall("avg", (FLOATS,), _average, result=DOUBLES, when=_summable, note=shallow)
