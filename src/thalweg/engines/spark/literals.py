"""Names, types and constants in Spark's SQL."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta

from thalweg.algebra.scalars import Literal
from thalweg.algebra.types import Family, SqlType

_NAMES = {
    Family.BOOLEAN: "BOOLEAN",
    Family.FLOAT: "FLOAT",
    Family.DOUBLE: "DOUBLE",
    Family.TEXT: "STRING",
    Family.DATE: "DATE",
    Family.TIMESTAMP: "TIMESTAMP_NTZ",
    Family.TIMESTAMPTZ: "TIMESTAMP_LTZ",
    Family.BLOB: "BINARY",
    Family.NULL: "VOID",
}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def string(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


def fits_bigint(type: SqlType) -> bool:
    return type.bounds is not None and type.bounds.stop <= 2**63


def type_name(type: SqlType) -> str:
    if type.family is Family.INTEGER:
        return "BIGINT" if fits_bigint(type) else "DECIMAL(38,0)"
    return type.name if type.family is Family.DECIMAL else _NAMES[type.family]


def literal(literal: Literal) -> str:
    value, type = literal.value, literal.type
    if value is None:
        return f"CAST(NULL AS {type_name(type)})"
    match type.family:
        case Family.BOOLEAN:
            return "TRUE" if value else "FALSE"
        case Family.INTEGER:
            return str(value) if value >= 0 else f"({value})"
        case Family.DECIMAL:
            return f"({value:.{type.scale}f}BD)"
        case Family.TEXT:
            return string(value)
        case Family.BLOB:
            return f"X'{value.hex()}'"
        case Family.DATE | Family.TIMESTAMP:
            return f"{type_name(type)} '{value}'"
        case Family.TIMESTAMPTZ:
            return f"timestamp_micros({(value - _EPOCH) // timedelta(microseconds=1)})"
    return f"CAST('{value!r}' AS {type_name(type)})"
