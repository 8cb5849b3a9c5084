"""Scalars in DuckDB's SQL, which defines them. Every spelling is parenthesized or atomic."""

from __future__ import annotations

import json
from collections.abc import Sequence

from thalweg.algebra.scalars import COMPARISONS, Call, Interval, Literal, Scalar, Verbatim
from thalweg.algebra.types import Family, SqlType
from thalweg.cancellation import checkpoint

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
_LONG_LIST = 100
_NOT_READ_FROM_STRINGS = (Family.BLOB, Family.OTHER, Family.JSON, Family.NULL)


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
    else:
        sql = spell_string(_text(literal))
    return sql if literal.bare else spell_cast(sql, type)


def _text(literal: Literal) -> str:
    """What gives the value when it is cast to the literal's type."""
    value = literal.value
    if isinstance(value, Interval):
        return "{} months {} days {} microseconds".format(*value)
    return format(value, "f") if literal.type.family is Family.DECIMAL else str(value)


def _long_list_texts(values: Sequence[Scalar], type: SqlType) -> list[str | None] | None:
    """The text of each value, if they are many literals of this type.

    DuckDB takes several times as long over a list in which each value has a cast of its own.
    """
    if len(values) < _LONG_LIST or type.family in _NOT_READ_FROM_STRINGS:
        return None
    texts = []
    for value in values:
        checkpoint()
        if not isinstance(value, Literal) or value.type is not type:
            return None
        texts.append(None if value.value is None else _text(value))
    return texts


def spell_long_list(values: Sequence[Scalar], type: SqlType) -> str | None:
    """A list of many literals of this type, as one string for DuckDB to parse and bind."""
    if (texts := _long_list_texts(values, type)) is None:
        return None
    array = spell_string(json.dumps(texts, ensure_ascii=False))
    return f"""CAST(from_json({array}, '["VARCHAR"]') AS {type.name}[])"""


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
        operand, *items = args
        if texts := _long_list_texts(call.args[1:], call.args[0].type):
            # Bare strings take the type of the first item.
            items[1:] = ["NULL" if text is None else spell_string(text) for text in texts[1:]]
        return f"({operand} IN ({', '.join(items)}))"
    if name == "list_value" and args and (sql := spell_long_list(call.args, call.args[0].type)):
        return sql
    if name == "case":
        arms = " ".join(f"WHEN {args[i]} THEN {args[i + 1]}" for i in range(0, len(args) - 1, 2))
        return f"(CASE {arms} ELSE {args[-1]} END)"
    if name == "count" and not args:
        return "count(*)"
    distinct = "DISTINCT " if call.detail is True else ""
    return f"{name if name in _KEYWORDS else quote(name)}({distinct}{', '.join(args)})"
