"""What MySQL and MariaDB compute exactly as DuckDB does.

They have no infinity and no year past 9999, so arithmetic on doubles, division by a column and
the shifting of dates stay local.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import partial

from thalweg.algebra.scalars import Call, Literal, Scalar
from thalweg.algebra.types import DOUBLE, TIMESTAMP, Family, SqlType
from thalweg.engines.mysql.catalog.fields import MySqlField
from thalweg.engines.mysql.literals import string
from thalweg.engines.sql.catalog.tables import stored_field
from thalweg.engines.sql.dialect import coercion, standard_calls
from thalweg.engines.sql.dialect.allowlist import AllowedCall, AllowList
from thalweg.engines.sql.dialect.coercion import MOMENTS, NUMBERS, coerced, value_of
from thalweg.engines.sql.dialect.standard_calls import (
    BOOLEANS,
    DECIMALS,
    DOUBLES,
    EXACT_NUMBERS,
    INTEGERS,
    NULLS,
    TEXTS,
    function,
    infix,
)

SHORT_TEXT = 1_024
"""Characters. Servers sort and group by a prefix, so no longer text is computed or compared so."""

_FLOATS = frozenset({Family.FLOAT})
_ALONE = [BOOLEANS, _FLOATS, frozenset({Family.TIMESTAMPTZ}), frozenset({Family.UUID})]
_MAX_SCALE = 30
_HUGE = 1e290
_SPACES = "[" + "".join(f"\\x{{{ord(space):x}}}" for space in standard_calls.SPACES) + "]"
_LEADING, _TRAILING = rf"\A{_SPACES}++", rf"(?<!{_SPACES}){_SPACES}++\z"
_TRIMMED = {"ltrim": _LEADING, "rtrim": _TRAILING, "trim": f"{_LEADING}|{_TRAILING}"}
_DATE_PARTS = {
    **{name: f"{name.upper()}({{0}})" for name in ("year", "quarter", "month", "day", "dayofyear")},
    **{name: f"{name.upper()}({{0}})" for name in ("hour", "minute", "second")},
    "dayofweek": "(DAYOFWEEK({0}) - 1)",
    "isodow": "(WEEKDAY({0}) + 1)",
    "week": "WEEK({0}, 3)",
}
_TRUNCATIONS = {
    "year": "%Y-01-01",
    "month": "%Y-%m-01",
    "day": "%Y-%m-%d",
    "hour": "%Y-%m-%d %H:00:00",
    "minute": "%Y-%m-%d %H:%i:00",
}


def longest(scalar: Scalar) -> int:
    """The most characters that a text may have. Computed and shipped columns are all short."""
    if scalar.type.family not in (Family.TEXT, Family.JSON, Family.BLOB):
        return 0
    if isinstance(scalar, Literal):
        return len(scalar.value or "")
    if not isinstance(scalar, Call):
        field = stored_field(scalar)
        return field.length if isinstance(field, MySqlField) else SHORT_TEXT
    lengths = [*map(longest, scalar.args)]
    if scalar.name in ("||", "concat"):
        return sum(lengths)
    if (scalar.name, len(lengths)) in (("substring", 3), ("substr", 3), ("left", 2)):
        count = value_of(scalar.args[-1])
        return min(lengths[0], count) if isinstance(count, int) else lengths[0]
    return max(lengths, default=0)


def _convert(scalar: Scalar, sql: str, target: SqlType) -> str:
    if scalar.type is not target and target is DOUBLE:
        return f"CAST({sql} AS DOUBLE)"
    if scalar.type is not target and target is TIMESTAMP:
        return f"CAST({sql} AS DATETIME)"
    return sql


def _convert_equated(scalar: Scalar, sql: str, target: SqlType) -> str:
    """Both servers take unequal numbers of different scales for equal.

    MariaDB rounds a value to an indexed column's scale. MySQL's hash join clamps both to one type.
    """
    if scalar.columns and scalar.type.scale < target.scale:
        return f"CAST({sql} AS DECIMAL(65, {target.scale}))"
    return _convert(scalar, sql, target)


def _among(call: Call, args: Sequence[str]) -> str:
    """In a list of columns, MySQL mistakes an unsigned value for a negative one."""
    if any(arg.columns for arg in call.args[1:]):
        return f"({' OR '.join(f'{args[0]} = {other}' for other in args[1:])})"
    return standard_calls.spell_in(call, args)


def _comparisons(collation: str) -> Iterator[AllowedCall]:
    for families in (NUMBERS, MOMENTS, TEXTS, *_ALONE):
        pair = (families, families)
        equalities = [
            AllowedCall("=", pair, infix("=")),
            AllowedCall("<>", pair, infix("<>")),
            AllowedCall("in", (families, families | NULLS), _among, repeats=1),
            AllowedCall("is distinct from", pair, "(NOT ({0} <=> {1}))"),
            AllowedCall("is not distinct from", pair, infix("<=>")),
        ]
        yield from coerced(equalities, _convert_equated, coercion.common_type)
        yield from coerced(standard_calls.orderings(families), _convert, coercion.common_type)
        yield from coerced(standard_calls.choices(families), _convert, coercion.result_type)
        if families is not TEXTS:
            yield from standard_calls.extremes(families)
    for name in ("min", "max"):  # over text, MySQL would convert a latin1 column twice
        extreme = f"{name.upper()}(CAST({{0}} AS BINARY))"
        yield AllowedCall(name, (TEXTS,), f"(CONVERT({extreme} USING utf8mb4) COLLATE {collation})")
    for families in (EXACT_NUMBERS, MOMENTS):
        pairs = standard_calls.skipping_nulls("GREATEST", "LEAST", families)
        yield from coerced(pairs, _convert, coercion.result_type)
    yield AllowedCall("nullif", (TEXTS, TEXTS), function("NULLIF"))
    yield from standard_calls.equalities(frozenset({Family.BLOB}))
    yield from coercion.widening_casts(_convert_equated)


def _numbers() -> Iterator[AllowedCall]:
    exact = (EXACT_NUMBERS, EXACT_NUMBERS)
    for name in ("+", "-", "*"):
        yield AllowedCall(
            name, exact, _in_decimal, 0, EXACT_NUMBERS, _keeps_digits, coercion.KEEPS_DIGITS
        )
    yield AllowedCall("negate", (EXACT_NUMBERS,), lambda call, args: f"(- {_widened(call, args)})")
    yield AllowedCall("abs", (EXACT_NUMBERS,), lambda call, args: f"ABS({_widened(call, args)})")
    yield AllowedCall("abs", (DOUBLES,), function("ABS"))
    # Without the product, MariaDB clamps the result to 17 digits in a temporary table.
    yield AllowedCall("floor", (DOUBLES,), "(FLOOR({0}) * 1e0)", result=DOUBLES)
    for name in ("floor", "ceil", "round"):
        yield AllowedCall(name, (DECIMALS,), function(name.upper()), result=DECIMALS)
    by_constant = partial(AllowedCall, when=_shrinks, note="by a constant from 1 up")
    yield by_constant("/", (NUMBERS, NUMBERS), "(CAST({0} AS DOUBLE) / {1})", result=DOUBLES)
    yield by_constant("%", (INTEGERS, INTEGERS), infix("%"), result=INTEGERS)
    yield by_constant("//", (INTEGERS, INTEGERS), _quotient, result=INTEGERS)
    yield AllowedCall("cast", (BOOLEANS,), "{0}", result=INTEGERS)
    yield AllowedCall("cast", (_FLOATS,), "{0}", result=DOUBLES)
    for name, spelling in ("sum", function("SUM")), ("avg", _mean):
        yield AllowedCall(name, (EXACT_NUMBERS | _FLOATS,), spelling)
        yield AllowedCall(
            name, (DOUBLES,), spelling, when=_is_moderate, note="computed from other types"
        )
    yield from standard_calls.variances(
        EXACT_NUMBERS | _FLOATS | DOUBLES,
        _variance,
        "SQRT({0})",
        lambda call: _is_moderate(call.args[0], _HUGE**0.5),
        "without DISTINCT. A double is computed from other types",
    )
    yield AllowedCall("bool_and", (BOOLEANS,), "MIN({0})")
    yield AllowedCall("bool_or", (BOOLEANS,), "MAX({0})")


def _keeps_digits(call: Call) -> bool:
    return coercion.keeps_digits(call) and call.type.scale <= _MAX_SCALE


def _shrinks(call: Call) -> bool:
    divisor = value_of(call.args[1])
    return isinstance(divisor, int | Decimal | float) and divisor >= 1


def _widened(call: Call, args: Sequence[str]) -> str:
    """The first argument as a decimal, since integers overflow, and may be unsigned."""
    integers = all(arg.type.family is Family.INTEGER for arg in call.args)
    return f"CAST({args[0]} AS DECIMAL(65))" if integers else args[0]


def _in_decimal(call: Call, args: Sequence[str]) -> str:
    return f"({_widened(call, args)} {call.name} {args[1]})"


def _quotient(call: Call, args: Sequence[str]) -> str:
    """DIV fails past 64 bits."""
    multiple = f"({_widened(call, args)} - {args[0]} % {args[1]})"
    return f"CAST({multiple} / {args[1]} AS DECIMAL(65))"


def _is_moderate(scalar: Scalar, huge: float = _HUGE) -> bool:
    """Whether a sum of it cannot overflow, to the infinity that these servers lack."""
    if isinstance(scalar, Literal):
        return not isinstance(scalar.value, float) or abs(scalar.value) < huge
    if isinstance(scalar, Call):
        return all(_is_moderate(arg, huge) for arg in scalar.args)  # none makes a double larger
    return scalar.type is not DOUBLE


def _variance(call: Call, sql: str, is_sample: bool) -> str:
    """The servers use Welford's method, as DuckDB does. MariaDB rounds that of an exact number."""
    return f"{'VAR_SAMP' if is_sample else 'VAR_POP'}(CAST({sql} AS DOUBLE))"


def _mean(call: Call, args: Sequence[str]) -> str:
    """AVG keeps only four more decimal places."""
    return f"(CAST({function('SUM')(call, args)} AS DOUBLE) / {function('COUNT')(call, args)})"


def _text(collation: str) -> Iterator[AllowedCall]:
    unpadded = f"(CAST(CAST({{0}} AS DECIMAL(65)) AS CHAR) COLLATE {collation})"  # of ZEROFILL
    yield AllowedCall("cast", (INTEGERS,), unpadded, result=TEXTS)
    yield AllowedCall("cast", (frozenset({Family.UUID}),), "{0}", result=TEXTS)
    short = partial(
        AllowedCall, when=lambda call: longest(call) <= SHORT_TEXT, note="of short text"
    )
    yield short("||", (TEXTS, TEXTS), function("CONCAT"))
    yield short("concat", (TEXTS,), lambda _, args: f"CONCAT_WS('', {', '.join(args)})", repeats=1)
    yield AllowedCall("length", (TEXTS,), function("CHAR_LENGTH"))
    yield AllowedCall("like", (TEXTS, TEXTS), "({0} LIKE REPLACE({1}, '!', '!!') ESCAPE '!')")
    yield AllowedCall("contains", (TEXTS, TEXTS), "(INSTR({0}, {1}) > 0)")
    yield AllowedCall("starts_with", (TEXTS, TEXTS), "(LEFT({0}, CHAR_LENGTH({1})) = {1})")
    yield AllowedCall("ends_with", (TEXTS, TEXTS), "(RIGHT({0}, CHAR_LENGTH({1})) = {1})")
    for name in ("strpos", "instr"):
        yield AllowedCall(name, (TEXTS, TEXTS), function("INSTR"))
    forward = partial(AllowedCall, when=coercion.forward_slice, note="forward, by constants")
    for name in ("substring", "substr"):
        yield forward(name, (TEXTS, INTEGERS), function("SUBSTRING"))
        yield forward(name, (TEXTS, INTEGERS, INTEGERS), function("SUBSTRING"))
    for name in ("left", "right"):
        yield forward(name, (TEXTS, INTEGERS), function(name.upper()))
    no_longer = "of a constant by one that is no longer"
    yield AllowedCall("replace", (TEXTS,) * 3, function("REPLACE"), when=_shortens, note=no_longer)
    yield standard_calls.split_part(
        "SUBSTRING_INDEX(SUBSTRING_INDEX(CONCAT({0}, REPEAT({1}, {2})), {1}, {2}), {1}, -1)"
    )
    for name in _TRIMMED:
        yield short(name, (TEXTS,), partial(_trim, collation))


def _shortens(call: Call) -> bool:
    old, new = map(value_of, call.args[1:])
    return isinstance(old, str) and isinstance(new, str) and len(new) <= len(old)


def _trim(collation: str, call: Call, args: Sequence[str]) -> str:
    """The server's own function knows only the ASCII space."""
    [text], pattern = args, string(_TRIMMED[call.name], collation)
    is_ascii = f"LENGTH({text}) = CHAR_LENGTH({text})"
    return f"IF({is_ascii}, {call.name.upper()}({text}), REGEXP_REPLACE({text}, {pattern}, ''))"


def _dates() -> Iterator[AllowedCall]:
    truncations = {
        unit: f"CAST(DATE_FORMAT({{1}}, '{pattern}') AS DATETIME)"
        for unit, pattern in _TRUNCATIONS.items()
    }
    return standard_calls.calendar(_DATE_PARTS, function("DATEDIFF"), "DATE({0})", truncations)


def allow_list(collation: str) -> AllowList:
    """`collation` is the server's name for the order of bytes."""
    return AllowList(
        [
            *standard_calls.logic(),
            *_comparisons(collation),
            *_numbers(),
            *_text(collation),
            *_dates(),
        ]
    )
