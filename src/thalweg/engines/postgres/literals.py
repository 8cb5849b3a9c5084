"""Values as PostgreSQL text that means the same under any setting of the server."""

from __future__ import annotations

from datetime import date
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from thalweg.algebra.scalars import Interval, Literal
from thalweg.algebra.types import Family, SqlType
from thalweg.engines.interface import Unshippable
from thalweg.engines.sql.driver.arrays import joined, texts
from thalweg.engines.sql.quoting import standard_string

_TYPE_NAMES = {
    Family.BOOLEAN: "bool",
    Family.DECIMAL: "numeric",
    Family.FLOAT: "float4",
    Family.DOUBLE: "float8",
    Family.TEXT: "text",
    Family.JSON: "text",
    Family.DATE: "date",
    Family.TIME: "time",
    Family.TIMESTAMP: "timestamp",
    Family.TIMESTAMPTZ: "timestamptz",
    Family.INTERVAL: "interval",
    Family.UUID: "uuid",
    Family.BLOB: "bytea",
}
_DAYS = range((date.min - date(1970, 1, 1)).days, (date.max - date(1970, 1, 1)).days + 1)
_MICROSECONDS_PER_DAY = 86_400_000_000


def type_name(type: SqlType) -> str | None:
    """The PostgreSQL type that holds every value of a DuckDB type, if there is one."""
    if type.bounds is None:
        return _TYPE_NAMES.get(type.family)
    for name, bits in ("int2", 16), ("int4", 32), ("int8", 64):
        if type.bounds.stop <= 2 ** (bits - 1):
            return name
    return "numeric"


def string(text: str) -> str:
    """An untyped constant. In the E form a backslash escapes, whatever the server's settings."""
    quoted = standard_string(text)
    return "E" + quoted.replace("\\", "\\\\") if "\\" in text else quoted


def constant(literal: Literal) -> str:
    value, name = literal.value, type_name(literal.type)
    match value:
        case None:
            return f"NULL::{name}" if name else "NULL"
        case bool():
            return "TRUE" if value else "FALSE"
        case int() | Decimal() if literal.type.family in (Family.INTEGER, Family.DECIMAL):
            digits = f"{Decimal(value):f}"
            if literal.type.family is Family.DECIMAL and "." not in digits:
                digits += "."
            return f"({digits})" if digits.startswith("-") else digits
        case Interval(months, days, microseconds):
            text = f"{months:+} months {days:+} days {_time_span(microseconds)}"
        case bytes():
            text = f"\\x{value.hex()}"
        case _:
            text = str(value)
    return f"{string(text)}::{name}"


def _time_span(microseconds: int) -> str:
    """Before version 15, the number of each unit must fit 32 bits."""
    sign = "-" if microseconds < 0 else "+"
    seconds, fraction = divmod(abs(microseconds), 1_000_000)
    hours, seconds = divmod(seconds, 3_600)
    return f"{sign}{hours} hours {sign}{seconds} seconds {sign}{fraction} microseconds"


def array(values: pa.Array, type: SqlType) -> str:
    """An untyped array constant. Raises `Unshippable` if PostgreSQL cannot be given a value."""
    elements = _elements(values, type)
    if elements.null_count:
        elements = elements.fill_null(texts(["NULL"])[0])
    text = joined(elements, ",")
    if "\0" in text:
        raise Unshippable
    return string(f"{{{text}}}")


def _elements(values: pa.Array, type: SqlType) -> pa.Array:
    match type.family:
        case Family.TEXT:
            return _quoted(values.cast(pa.string()))
        case Family.UUID if isinstance(values, pa.ExtensionArray):
            return texts(value.hex if value else "NULL" for value in values.to_pylist())
        case Family.DATE:
            _require_within(values.view(pa.int32()), 1)
        case Family.TIMESTAMP | Family.TIMESTAMPTZ:
            microseconds = values.view(pa.int64())
            _require_within(microseconds, _MICROSECONDS_PER_DAY)
            text = microseconds.view(pa.timestamp("us")).cast(pa.string())
            return pc.binary_join_element_wise(text, *texts(["+00", ""]))  # ignored if naive
        case Family.TIME:
            _require_within(values.view(pa.int64()), _MICROSECONDS_PER_DAY, range(1))
    return values.cast(pa.string())


def _quoted(values: pa.Array) -> pa.Array:
    content = bytes(values.buffers()[2] or b"")
    for special in "\\", '"':
        if special.encode() in content:
            values = pc.replace_substring(values, special, "\\" + special)
    mark, nothing = texts(['"', ""])
    return pc.binary_join_element_wise(mark, values, mark, nothing)


def _require_within(ticks: pa.Array, per_day: int, days: range = _DAYS) -> None:
    """Arrow and PostgreSQL spell only the years 1 to 9999 alike, and not the time 24:00."""
    extremes = pc.min_max(ticks).as_py().values()
    if any(tick is not None and tick // per_day not in days for tick in extremes):
        raise Unshippable
