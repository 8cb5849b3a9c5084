"""Scalars in DuckDB's SQL, which defines them. Every spelling is parenthesized or atomic."""

from __future__ import annotations

import json
from collections.abc import Sequence

from thalweg.algebra.scalars import COMPARISONS, Call, Interval, Literal, Scalar, Verbatim
from thalweg.algebra.types import Family, SqlType
from thalweg.algebra.windows import DEFAULT_FRAME, Direction, Frame, WindowCall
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
LIST_TESTS = frozenset({"list_contains", "list_has", "array_contains", "array_has", "contains"})
"""The names of the test whether a list has an element."""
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
    if isinstance(call, WindowCall):
        return spell_window(call, args)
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
    if name == "list_value" and not args and not call.type.name.startswith(('"NULL"', "UNKNOWN")):
        return spell_cast("[]", call.type)
    if name == "list_value" and args and (sql := spell_long_list(call.args, call.args[0].type)):
        return sql
    if name == "case":
        arms = " ".join(f"WHEN {args[i]} THEN {args[i + 1]}" for i in range(0, len(args) - 1, 2))
        return f"(CASE {arms} ELSE {args[-1]} END)"
    if name == "count" and not args:
        return "count(*)"
    distinct = "DISTINCT " if call.detail is True else ""
    return f"{name if name in _KEYWORDS else quote(name)}({distinct}{', '.join(args)})"


def spell_window(call: WindowCall, args: Sequence[str]) -> str:
    spec, operands = call.spec, call.laid_out(args)
    arguments = [
        f"{quote(name)} := {sql}" if name else sql
        for name, sql in zip(spec.arguments, operands.arguments, strict=True)
    ]
    inside = ", ".join(arguments) or ("*" if call.name == "count" else "")
    if spec.distinct:
        inside = f"DISTINCT {inside}"
    if spec.argument_order:
        inside += f" ORDER BY {spell_order(operands.argument_order, spec.argument_order)}"
    if spec.ignore_nulls:
        inside += " IGNORE NULLS"
    is_plain = call.name.isidentifier() and not spec.schema
    function = call.name if is_plain else ".".join(map(quote, (*spec.schema, call.name)))
    sql = f"{function}({inside})"
    if spec.filtered:
        sql += f" FILTER (WHERE {operands.filter[0]})"
    order = spell_order(operands.order, spec.order)
    return f"{sql} {spell_over(operands.partition, order, spec.frame, operands.offsets)}"


def spell_order(keys: Sequence[str], directions: Sequence[Direction]) -> str:
    return ", ".join(f"{key} {way}" for key, way in zip(keys, directions, strict=True))


def spell_over(partition: Sequence[str], order: str, frame: Frame, offsets: Sequence[str]) -> str:
    """An OVER clause, which is the same in every dialect once its parts are spelled."""
    clauses = []
    if partition:
        clauses.append(f"PARTITION BY {', '.join(partition)}")
    if order:
        clauses.append(f"ORDER BY {order}")
    if frame != DEFAULT_FRAME:
        start = f"{offsets[0]} {frame.start.value}" if frame.start.has_offset else frame.start.value
        end = f"{offsets[-1]} {frame.end.value}" if frame.end.has_offset else frame.end.value
        clauses.append(f"{frame.unit} BETWEEN {start} AND {end}")
    if frame.exclusion:
        clauses.append(f"EXCLUDE {frame.exclusion}")
    return f"OVER ({' '.join(clauses)})"
