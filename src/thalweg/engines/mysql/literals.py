"""Constants, written so that no `sql_mode` changes their meaning."""

from __future__ import annotations

import re
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from thalweg.algebra.types import Family, SqlType
from thalweg.engines.sql.dialect.index_probes import as_text, formatted, moment_text, quoted
from thalweg.engines.sql.driver import arrays
from thalweg.engines.sql.quoting import standard_string

# A backslash is an escape under some modes and not others. A semicolon parts statements.
_GOES_IN_HEX = re.compile(r"[\\\x00;]")
_KEYWORDS = {
    Family.DATE: "DATE{0}",
    Family.TIMESTAMP: "TIMESTAMP{0}",
    Family.TIMESTAMPTZ: "TIMESTAMP{0}",
}


def string(text: str, collation: str = "") -> str:
    if _GOES_IN_HEX.search(text):
        collate = f" COLLATE {collation}" if collation else ""
        return f"(_utf8mb4 X'{text.encode().hex()}'{collate})"
    return standard_string(text)


def constant(value: object, collation: str) -> str:
    match value:
        case None:
            return "NULL"
        case bool():
            return str(value).upper()
        case int() | Decimal():
            sql = f"{Decimal(value):f}"
        case float():
            sql = repr(value) if "e" in repr(value) else f"{value!r}e0"
        case bytes():
            return f"_binary X'{value.hex()}'"
        case date():
            return (
                f"{'TIMESTAMP' if isinstance(value, datetime) else 'DATE'} '{moment_text(value)}'"
            )
        case _:
            return string(str(value), collation)
    return f"({sql})" if sql.startswith("-") else sql


def constants(values: pa.Array, type: SqlType, collation: str) -> pa.Array:
    if type.family is Family.BLOB:
        return _one_by_one(values, collation)
    if type.family is Family.DECIMAL and type.scale > 6:  # Arrow would write 1E-7, a double
        return _one_by_one(values, collation)
    texts = as_text(values, type)
    if type.family in _KEYWORDS:
        return formatted(_KEYWORDS[type.family], quoted(texts))
    if type.family not in (Family.TEXT, Family.UUID):
        return texts
    awkward = pc.and_kleene(texts.is_valid(), pc.match_substring_regex(texts, _GOES_IN_HEX.pattern))
    return pc.replace_with_mask(
        quoted(texts), awkward, _one_by_one(texts.filter(awkward), collation)
    )


def _one_by_one(values: pa.Array, collation: str) -> pa.Array:
    """Arrow has no function that writes hex."""
    return arrays.texts(constant(value, collation) for value in values.to_pylist())
