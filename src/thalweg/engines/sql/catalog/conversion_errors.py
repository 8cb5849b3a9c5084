"""The error for a value that does not fit its column's type, with a type that would hold it."""

from __future__ import annotations

import re

from thalweg.algebra.types import Family, sql_type
from thalweg.engines.sql.catalog.wide_decimals import ANY_DECIMAL, Digits
from thalweg.errors import DataError

FEWER_PLACES = (
    "Cast an operand to DOUBLE or to a DECIMAL with fewer places, or declare its column so with"
    " types= in the source's options"
)

_NUMBER = re.compile(r"-?\d+\.?\d*")
_NOT_FINITE = ("NaN", "Infinity", "-Infinity")
_DURATION = re.compile(r"-?\d+:\d\d:\d\d(\.\d+)?")
_ARRAY_START = re.compile(r"(?:\[[-\d:\[\]]+=)?(\{+)")  # PostgreSQL's, after any bounds


class ConversionError(DataError):
    table: str  # as users write it, with its source
    column: str
    type: str
    value: object


def conversion_error(
    table: str, column: str, type: str, value: object, example: str | None = None
) -> ConversionError:
    """`example` is a type to suggest."""
    error = ConversionError(
        f"Column {column} of {table} holds {value!r:.200}, which does not fit {type}."
        f" {advice(table, column, example or _type_holding(value, type))}"
    )
    error.table, error.column, error.type, error.value = table, column, type, value
    return error


def advice(table: str, column: str, example: str) -> str:
    key = f"{table.partition('.')[2]}.{column}"
    return (
        f"Declare another type in the source's options, such as types={{{key!r}: {example!r}}}; a"
        " key may also be the source's name for a type"
    )


def _type_holding(value: object, refused: str) -> str:
    """One that keeps its meaning if there is any, since as text, numbers and times sort wrongly."""
    text, element = str(value), refused.rstrip("[]")
    family = sql_type(element).family
    if isinstance(value, bytes):
        return "BLOB"
    if element != refused and (start := _ARRAY_START.match(text)):
        brackets = "[]" * len(start[1])
        if element + brackets != refused:
            return element + brackets
        return f"DOUBLE{brackets}" if family is Family.DECIMAL else "VARCHAR"
    if family in (Family.DECIMAL, Family.INTEGER) and _NUMBER.fullmatch(text):
        exact = Digits.of(text).decimal_type(ANY_DECIMAL)
        return exact.name if exact and exact.name != refused else "DOUBLE"
    if family is Family.DECIMAL and text in _NOT_FINITE:
        return "DOUBLE"
    return "INTERVAL" if family is Family.TIME and _DURATION.fullmatch(text) else "VARCHAR"
