"""What SQLite computes exactly as DuckDB does."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from thalweg.algebra.scalars import Call, Literal, Scalar
from thalweg.algebra.types import DOUBLE, VARCHAR, Family, decimal
from thalweg.engines.sql.dialect import coercion, standard_calls
from thalweg.engines.sql.dialect.allowlist import AllowedCall, AllowList
from thalweg.engines.sql.dialect.coercion import MOMENTS, NUMBERS, coerced, value_of
from thalweg.engines.sql.dialect.letter_case import FOLDS, lowered
from thalweg.engines.sql.dialect.standard_calls import (
    BOOLEANS,
    DOUBLES,
    EXACT_NUMBERS,
    INTEGERS,
    TEXTS,
    function,
    infix,
)
from thalweg.engines.sqlite.dialect import variance
from thalweg.engines.sqlite.dialect.arithmetic import (
    convert,
    formula,
    is_formula,
    is_wide,
    or_nan,
    to_double,
)
from thalweg.engines.sqlite.literals import string

_ALONE = [  # compared only with their own kind
    frozenset({family}) for family in (Family.BOOLEAN, Family.TIME, Family.TIMESTAMPTZ, Family.UUID)
]
_PLAIN = "with constants, the first of which is not empty"
_GLOB = {"%": "*", "_": "?", "*": "[*]", "?": "[?]", "[": "[[]"}
_DATE_PARTS = {
    "year": "CAST(substr({0}, 1, 4) AS INTEGER)",
    "quarter": "((substr({0}, 6, 2) + 2) / 3)",
    "month": "CAST(substr({0}, 6, 2) AS INTEGER)",
    "day": "CAST(substr({0}, 9, 2) AS INTEGER)",
    "dayofweek": "CAST(strftime('%w', substr({0}, 1, 10)) AS INTEGER)",
    "isodow": "((strftime('%w', substr({0}, 1, 10)) + 6) % 7 + 1)",
    "dayofyear": "CAST(strftime('%j', substr({0}, 1, 10)) AS INTEGER)",
    "hour": "CAST(substr({0}, 12, 2) AS INTEGER)",
    "minute": "CAST(substr({0}, 15, 2) AS INTEGER)",
    "second": "CAST(substr({0}, 18, 2) AS INTEGER)",
}
_TRUNCATIONS = {
    "year": "(substr({1}, 1, 4) || '-01-01 00:00:00')",
    "month": "(substr({1}, 1, 7) || '-01 00:00:00')",
    "day": "(substr({1}, 1, 10) || ' 00:00:00')",
    "hour": "(substr({1} || ' 00', 1, 13) || ':00:00')",
    "minute": "(substr({1} || ' 00:00', 1, 16) || ':00')",
}


def allow_list(orders_text: bool, python_sums: bool) -> AllowList:
    """A UTF-16 database orders text by other bytes. Python's sums are slow, but never overflow."""
    return AllowList(
        [
            *standard_calls.logic(),
            *_comparisons(orders_text),
            *_numbers(),
            *_sums(python_sums),
            *variance.entries(python_sums),
            *_text(),
            *_dates(),
        ]
    )


def _comparisons(orders_text: bool) -> Iterator[AllowedCall]:
    for families in (NUMBERS, MOMENTS, TEXTS, *_ALONE):
        tests = [
            *standard_calls.equalities(families),
            AllowedCall("is distinct from", (families, families), infix("IS NOT")),
            AllowedCall("is not distinct from", (families, families), infix("IS")),
        ]
        if families is NUMBERS:
            tests += [
                AllowedCall(name, (NUMBERS, NUMBERS), _order) for name in ("<", "<=", ">", ">=")
            ]
        elif orders_text or families is not TEXTS:
            tests += standard_calls.orderings(families)
        if orders_text or families is not TEXTS:
            for name in ("min", "max"):
                yield AllowedCall(
                    name, (families,), function(name), when=_narrow, note="up to 18 digits"
                )
        yield from coerced(tests, convert, coercion.common_type)
        yield from coerced(standard_calls.choices(families), convert, coercion.result_type)
    for families in (INTEGERS, MOMENTS):
        for entry in standard_calls.skipping_nulls("max", "min", families):
            narrow = replace(
                entry, when=_has_plain_arguments, note="of stored values and constants"
            )
            yield from coerced([narrow], convert, coercion.result_type)
    yield from coercion.widening_casts(convert)


def _has_plain_arguments(call: Call) -> bool:
    return _narrow(call) and not any(map(is_formula, call.args))


def _narrow(call: Call) -> bool:
    return not is_wide(call.type)


def _order(call: Call, args: Sequence[str]) -> str:
    common = coercion.common_type(call)
    wide = [
        f"typeof({sql}) = 'text'"
        for arg, sql in zip(call.args, args, strict=True)
        if common is not DOUBLE and not _fits(arg, sql, common.scale)
    ]
    plain = f"({args[0]} {call.name} {args[1]})"
    slow = f"thalweg_compare({args[0]}, {args[1]}) {call.name} 0"
    return f"(CASE WHEN {' OR '.join(wide)} THEN {slow} ELSE {plain} END)" if wide else plain


def _fits(arg: Scalar, sql: str, scale: int) -> bool:
    """Whether a number, brought to a scale, is never held as text."""
    if isinstance(arg, Literal):
        return not sql.startswith("'")
    if scale == arg.type.scale:
        return not (is_wide(arg.type) or is_formula(arg))
    return coercion.digits(arg.type) + scale - arg.type.scale <= 18


def _numbers() -> Iterator[AllowedCall]:
    for name in ("+", "-", "*"):
        yield AllowedCall(
            name,
            (NUMBERS, NUMBERS),
            _formula,
            when=coercion.keeps_digits,
            note=coercion.KEEPS_DIGITS,
        )
    yield AllowedCall("negate", (NUMBERS,), _formula)
    yield AllowedCall("/", (NUMBERS, EXACT_NUMBERS), _formula, result=DOUBLES)
    by_constant = partial(
        AllowedCall, when=coercion.nonzero_divisor, note="by a constant other than 0"
    )
    yield by_constant("/", (NUMBERS, DOUBLES), _formula)
    for name in ("//", "%"):
        yield by_constant(name, (INTEGERS, INTEGERS), _formula, result=INTEGERS)
    yield AllowedCall("abs", (NUMBERS,), function("thalweg_abs"))
    for name in ("floor", "ceil"):
        yield AllowedCall(name, (DOUBLES,), function(f"thalweg_{name}"), result=DOUBLES)
    yield AllowedCall("cast", (BOOLEANS,), "{0}", result=INTEGERS)


def _formula(call: Call, args: Sequence[str]) -> str:
    return formula(call, dict(zip(call.args, args, strict=True)).__getitem__)


def _sums(python: bool) -> Iterator[AllowedCall]:
    def exact(call: Call, args: Sequence[str]) -> str:
        if python:
            return function("thalweg_sum")(call, args)
        total = function("sum")(call, args)
        return f"(CASE typeof({total}) WHEN 'real' THEN thalweg_overflow() ELSE {total} END)"

    def mean(call: Call, args: Sequence[str]) -> str:
        total = to_double(exact(call, args), decimal(38, call.args[0].type.scale))
        return f"({total} / {function('count')(call, args)})"

    def inexact(call: Call, args: Sequence[str]) -> str:
        return or_nan(function(call.name)(call, args), f"max({args[0]})")

    yield AllowedCall("sum", (EXACT_NUMBERS,), exact)
    yield AllowedCall("avg", (EXACT_NUMBERS,), mean)
    yield AllowedCall("sum", (DOUBLES,), inexact)
    yield AllowedCall("avg", (DOUBLES,), inexact)
    yield AllowedCall("bool_and", (BOOLEANS,), "min({0})")
    yield AllowedCall("bool_or", (BOOLEANS,), "max({0})")


def _text() -> Iterator[AllowedCall]:
    yield AllowedCall("cast", (INTEGERS | {Family.UUID},), "({0} || '')", result=TEXTS)
    yield AllowedCall("||", (TEXTS, TEXTS), infix("||"))
    yield AllowedCall("contains", (TEXTS, TEXTS), "(instr({0}, {1}) > 0)")
    yield AllowedCall("starts_with", (TEXTS, TEXTS), "(instr({0}, {1}) = 1)")
    for name in ("strpos", "instr"):
        yield AllowedCall(name, (TEXTS, TEXTS), function("instr"))
    yield AllowedCall("length", (TEXTS,), _past_nul("length({0})", "thalweg_length({0})"))
    yield AllowedCall(
        "like", (TEXTS, TEXTS), _like, when=_short_pattern, note="with a constant pattern"
    )
    forward = partial(AllowedCall, when=coercion.forward_slice, note="forward, by constants")
    for name in ("substring", "substr"):
        for numbers, args in (((INTEGERS,), "{0}, {1}"), ((INTEGERS, INTEGERS), "{0}, {1}, {2}")):
            spelling = _past_nul(f"substr({args})", f"thalweg_substring({args})")
            yield forward(name, (TEXTS, *numbers), spelling)
    spelling = _past_nul("substr({0}, 1, {1})", "thalweg_substring({0}, 1, {1})")
    yield forward("left", (TEXTS, INTEGERS), spelling)
    spelling = _past_nul("substr({0}, -{1}, {1})", "thalweg_right({0}, {1})")
    yield forward("right", (TEXTS, INTEGERS), spelling)
    yield AllowedCall("ends_with", (TEXTS, TEXTS), _ends_with, when=_is_plain, note=_PLAIN)
    yield AllowedCall("replace", (TEXTS,) * 3, function("replace"), when=_is_plain, note=_PLAIN)
    yield AllowedCall("concat", (TEXTS,), _concat, 1, when=_has_few, note="of up to 20")
    yield AllowedCall("nullif", (TEXTS, TEXTS), function("nullif"))
    yield standard_calls.split_part(function("thalweg_split_part"))
    spaces = ", ".join(str(ord(space)) for space in standard_calls.SPACES)
    for name in ("trim", "ltrim", "rtrim"):
        yield AllowedCall(name, (TEXTS,), f"{name}({{0}}, char({spaces}))")
    for name in FOLDS:
        yield AllowedCall(name, (TEXTS,), _folded(name, "{0}"))
    yield AllowedCall(
        "ilike", (TEXTS, TEXTS), _ilike, when=_short_pattern, note="with a constant pattern"
    )


def _folded(fold: str, text: str) -> str:
    """SQLite's own functions know only ASCII."""
    is_ascii = f"length({text}) = length(CAST({text} AS BLOB))"
    return f"(CASE WHEN {is_ascii} THEN {fold}({text}) ELSE thalweg_{fold}({text}) END)"


def _ilike(call: Call, args: Sequence[str]) -> str:
    pattern = lowered(str(value_of(call.args[1])))
    like = call.with_args([call.args[0], Literal(pattern, VARCHAR)])
    return _like(like, [_folded("lower", args[0]), string(pattern)])


def _is_plain(call: Call) -> bool:
    text = value_of(call.args[1])
    is_plain = isinstance(text, str) and text != "" and "\0" not in text
    return is_plain and all(map(standard_calls.constant, call.args[1:]))


def _ends_with(call: Call, args: Sequence[str]) -> str:
    length = len(str(value_of(call.args[1])))
    end = _past_nul(f"substr({args[0]}, -{length})", f"thalweg_right({args[0]}, {length})", args[0])
    return f"({end} = {args[1]})"


def _has_few(call: Call) -> bool:
    return len(call.args) <= 20


def _concat(call: Call, args: Sequence[str]) -> str:
    texts = [f"coalesce({arg}, '')" for arg in args]
    return f"({' || '.join(texts)})"


def _past_nul(fast: str, slow: str, text: str = "{0}") -> str:
    """SQLite's functions on characters stop at the first NUL."""
    return f"(CASE WHEN instr({text}, char(0)) THEN {slow} ELSE {fast} END)"


def _short_pattern(call: Call) -> bool:
    pattern = value_of(call.args[1])
    return isinstance(pattern, str) and len(pattern) < 10_000  # SQLite refuses 50,000 bytes


def _like(call: Call, args: Sequence[str]) -> str:
    pattern, slow = str(value_of(call.args[1])), f"thalweg_like({args[0]}, {args[1]})"
    if plain := re.fullmatch("(%?)([^%_]+)%", pattern):
        return f"(instr({args[0]}, {string(plain[2])}) {'> 0' if plain[1] else '= 1'})"
    if "\0" in pattern:
        return slow
    glob = string("".join(_GLOB.get(character, character) for character in pattern))
    return _past_nul(f"{args[0]} GLOB {glob}", slow, args[0])


def _dates() -> Iterator[AllowedCall]:
    difference = "CAST(julianday({0}) - julianday({1}) AS INTEGER)"
    return standard_calls.calendar(_DATE_PARTS, difference, "substr({0}, 1, 10)", _TRUNCATIONS)
