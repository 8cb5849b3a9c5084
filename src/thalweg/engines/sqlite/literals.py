"""Constants, written as statements hold their types."""

from __future__ import annotations

from datetime import date, time
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from thalweg.algebra.scalars import Literal
from thalweg.algebra.types import Family, SqlType
from thalweg.engines.sql.dialect.index_probes import as_text, formatted, moment_text, quoted
from thalweg.engines.sql.quoting import standard_string
from thalweg.engines.sqlite.python_functions import EXACT, number

_NUL = "' || char(0) || '"


def string(text: str) -> str:
    sql = standard_string(text)
    return f"({sql.replace(chr(0), _NUL)})" if "\0" in text else sql


def units(value: int | Decimal, scale: int) -> str:
    """A number as a count of units of a scale, to the nearest unit."""
    held = number(int(Decimal(value).scaleb(scale, EXACT).to_integral_value()))
    if isinstance(held, str):  # past 64 bits
        return string(held)
    return f"({held})" if held < 0 else str(held)


def double(value: float) -> str:
    """SQLite may misread the last bit of a fraction, so Python reads those."""
    whole = value.is_integer() and abs(value) < 2**53
    return f"({value:.1f})" if whole else f"thalweg_double('{value!r}')"


def literal(literal: Literal) -> str:
    match value := literal.value:
        case None:
            return "NULL"
        case int() | Decimal():
            return units(value, literal.type.scale)
        case float():
            return double(value)
        case bytes():
            return f"x'{value.hex()}'"
        case date() | time():
            return string(moment_text(value))
    return string(str(value))


def constants(values: pa.Array, type: SqlType) -> pa.Array:
    if type.family is Family.DECIMAL:
        values = values.cast(pa.decimal128(38, type.scale)).view(pa.decimal128(38, 0))
    texts = as_text(values, type)
    if type.family in (Family.BOOLEAN, Family.INTEGER, Family.DECIMAL):
        return texts
    if type.family in (Family.TIMESTAMP, Family.TIMESTAMPTZ):
        texts = pc.utf8_rtrim(pc.utf8_rtrim(texts, "0"), ".")
    texts = quoted(texts)
    if pc.any(pc.match_substring(texts, "\0")).as_py():
        return formatted("({0})", pc.replace_substring(texts, "\0", _NUL))
    return texts
