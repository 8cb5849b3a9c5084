"""Exact arithmetic in SQLite, which overflows into doubles and turns NaN into NULL.

Both accidents spread to the root of a formula, so one test there finds them.
`a * b + c` on integers becomes

    CASE typeof(a * b + c) WHEN 'real' THEN <the same, computed in Python> ELSE a * b + c END
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

from thalweg.algebra.scalars import Call, Literal, Scalar
from thalweg.algebra.types import DOUBLE, TIMESTAMP, Family, SqlType
from thalweg.engines.sql.dialect.coercion import digits
from thalweg.engines.sqlite import literals

Spell = Callable[[Scalar], str]
Combine = Callable[[str, str, str], str]

OPERATORS = frozenset({"+", "-", "*", "/", "//", "%", "negate"})


def is_wide(type: SqlType) -> bool:
    """Whether some of its values are held as text."""
    if type.bounds:
        return type.bounds.stop > 2**63
    return type.precision > 18


def is_formula(scalar: Scalar) -> bool:
    """Whether it is arithmetic on numbers, and not on dates."""
    return (
        type(scalar) is Call
        and scalar.name in OPERATORS
        and scalar.args[0].type.family is not Family.DATE
    )


def convert(scalar: Scalar, sql: str, target: SqlType) -> str:
    source = scalar.type
    if source is target or (isinstance(scalar, Literal) and scalar.value is None):
        return sql
    if target is TIMESTAMP:
        return f"({sql} || ' 00:00:00')"
    if target is DOUBLE:
        if isinstance(scalar, Literal):
            return literals.double(float(scalar.value))
        return to_double(sql, source)
    if isinstance(scalar, Literal):
        return literals.units(scalar.value, target.scale)
    shift = target.scale - source.scale
    fast = _shifted(sql, shift, _native)
    if not shift or digits(source) + shift <= 18:
        return fast
    return _checked(fast, _shifted(sql, shift, _python))


def to_double(sql: str, source: SqlType) -> str:
    real = f"thalweg_double({sql})" if is_wide(source) else f"CAST({sql} AS REAL)"
    return f"({real} / {literals.double(10.0**source.scale)})" if source.scale else real


def formula(call: Scalar, spell: Spell) -> str:
    """Arithmetic at any depth, over operands that `spell` writes."""
    if call.type is not DOUBLE:
        return _checked(unchecked(call, spell), _exact(call, spell, _python))
    operands = dict.fromkeys(
        f"({spell(operand)} + 0)" if is_wide(operand.type) else spell(operand)
        for operand in _inexact_operands(call)
    )
    return or_nan(_inexact(call, spell), f"max({', '.join(operands) or 0}, 0)")


def unchecked(scalar: Scalar, spell: Spell) -> str:
    """An exact number, which is a double if it overflowed."""
    return _exact(scalar, spell, _native)


def or_nan(result: str, greatest: str) -> str:
    """A computed double, given the greatest of its operands, which is null if the result is."""
    return (
        f"(CASE typeof({greatest}) WHEN 'null' THEN NULL WHEN 'text' THEN 'NaN'"
        f" ELSE coalesce({result}, 'NaN') END)"
    )


def _checked(fast: str, slow: str) -> str:
    return f"(CASE typeof({fast}) WHEN 'real' THEN {slow} ELSE {fast} END)"


def _native(left: str, operator: str, right: str) -> str:
    return f"({left} {operator} {right})"


def _python(left: str, operator: str, right: str) -> str:
    return f"thalweg_arithmetic({left}, '{operator}', {right})"


def _shifted(sql: str, places: int, combine: Combine) -> str:
    return combine(sql, "*", literals.units(1, places)) if places else sql


def _exact(scalar: Scalar, spell: Spell, combine: Combine) -> str:
    if not (isinstance(scalar, Call) and is_formula(scalar)):
        return spell(scalar)
    args = [_exact(arg, spell, combine) for arg in scalar.args]
    match scalar.name:
        case "negate":
            return combine("0", "-", args[0])
        case "*":
            return combine(args[0], "*", args[1])
        case "//":
            return combine(args[0], "/", args[1])
        case "%":  # SQLite's own would turn an overflow back into an integer
            return combine(args[0], "-", combine(combine(args[0], "/", args[1]), "*", args[1]))
    left, right = (
        _shifted(sql, scalar.type.scale - arg.type.scale, combine)
        for arg, sql in zip(scalar.args, args, strict=True)
    )
    return combine(left, scalar.name, right)


def _inexact(scalar: Scalar, spell: Spell) -> str:
    if not (isinstance(scalar, Call) and is_formula(scalar) and scalar.type is DOUBLE):
        return convert(scalar, spell(scalar), DOUBLE)
    args = [_inexact(arg, spell) for arg in scalar.args]
    if scalar.name == "negate":
        return _native("-1.0", "*", args[0])
    result = _native(args[0], scalar.name, args[1])
    if scalar.name == "/" and not (
        isinstance(divisor := scalar.args[1], Literal) and divisor.value
    ):
        return f"coalesce({result}, {args[0]} * 9e999)"  # SQLite divides by zero to null
    return result


def _inexact_operands(scalar: Scalar) -> Iterator[Scalar]:
    if is_formula(scalar) and scalar.type is DOUBLE:
        for arg in scalar.args:
            yield from _inexact_operands(arg)
    elif not (isinstance(scalar, Literal) and scalar.value is not None):
        yield scalar
