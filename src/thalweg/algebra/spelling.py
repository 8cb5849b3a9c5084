"""Scalars in DuckDB's SQL, which defines them. Every spelling is parenthesized or atomic."""

from __future__ import annotations

from collections.abc import Sequence

from thalweg.algebra.scalars import COMPARISONS, Call, Interval, Literal, Verbatim
from thalweg.algebra.types import Family, SqlType

_INFIX = frozenset(
    {*COMPARISONS, "is distinct from", "is not distinct from", "and", "or", "like", "ilike"}
    | {"+", "-", "*", "/", "//", "%", "||"}
)
_UNARY = {
    "not": "(NOT {0})",
    "negate": "(- {0})",
    "is null": "({0} IS NULL)",
    "is not null": "({0} IS NOT NULL)",
}
OPERATORS = frozenset({*_INFIX, *_UNARY, "cast", "try_cast", "in", "case"})
"""The calls that are not written as functions."""
_KEYWORDS = frozenset({"coalesce", "grouping", "try"})


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def spell_string(text: str) -> str:
    """Text as a DuckDB constant, which cannot hold a NUL character as it is."""
    quoted = "'" + text.replace("'", "''") + "'"
    return "(" + quoted.replace("\0", "' || chr(0) || '") + ")" if "\0" in text else quoted


def spell_cast(sql: str, type: SqlType, keyword: str = "CAST") -> str:
    if type.family is Family.NULL:
        return sql
    if type.name.startswith("VARCHAR COLLATE"):
        return f"({keyword}({sql} AS VARCHAR){type.name.removeprefix('VARCHAR')})"
    return f"{keyword}({sql} AS {type.name})"


def spell_literal(literal: Literal) -> str:
    value, type = literal.value, literal.type
    if value is None:
        sql = "NULL"
    elif isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    elif isinstance(value, int):
        sql = str(value) if value >= 0 else f"({value})"
    elif isinstance(value, bytes):
        sql = f"from_hex('{value.hex()}')"
    elif isinstance(value, Interval):
        sql = "'{} months {} days {} microseconds'".format(*value)
    else:
        sql = spell_string(format(value, "f") if type.family is Family.DECIMAL else str(value))
    return sql if literal.bare else spell_cast(sql, type)


def spell_call(call: Call, args: Sequence[str]) -> str:
    name = call.name
    if isinstance(call, Verbatim):
        return name.format(*args)
    if name in _INFIX:
        return f"({f' {name.upper()} '.join(args)})"
    if name in _UNARY:
        return _UNARY[name].format(*args)
    if name in ("cast", "try_cast"):
        return spell_cast(args[0], call.type, name.upper())
    if name == "in":
        return f"({args[0]} IN ({', '.join(args[1:])}))"
    if name == "case":
        arms = " ".join(f"WHEN {args[i]} THEN {args[i + 1]}" for i in range(0, len(args) - 1, 2))
        return f"(CASE {arms} ELSE {args[-1]} END)"
    if name == "count" and not args:
        return "count(*)"
    distinct = "DISTINCT " if call.detail is True else ""
    return f"{name if name in _KEYWORDS else quote(name)}({distinct}{', '.join(args)})"
