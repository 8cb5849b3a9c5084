"""Which fetched columns are finished as they arrive, and need nothing from DuckDB."""

from __future__ import annotations

from functools import cache

import pyarrow as pa

from thalweg.algebra.types import HUGEINT, Family, SqlType
from thalweg.engines.sql.driver.arrow_decoding import cast_decoder

_TYPES = {
    Family.BOOLEAN: pa.bool_(),
    Family.FLOAT: pa.float32(),
    Family.DOUBLE: pa.float64(),
    Family.TEXT: pa.string(),
    Family.BLOB: pa.binary(),
    Family.DATE: pa.date32(),
    Family.TIME: pa.time64("us"),
    Family.TIMESTAMP: pa.timestamp("us"),
    Family.TIMESTAMPTZ: pa.timestamp("us", "UTC"),
    Family.UUID: pa.uuid(),
}


def is_finished(arrived: pa.DataType, decoder: str, type: SqlType) -> bool:
    """Whether it holds values of the type already, so that its decoder would change none."""
    exact, idle_decoders = _finished_form(type)
    return decoder in idle_decoders and exact is not None and arrived == exact


@cache
def _finished_form(type: SqlType) -> tuple[pa.DataType | None, tuple[str, ...]]:
    return _arrow_type(type), ("{0}", cast_decoder(type))


def _arrow_type(type: SqlType) -> pa.DataType | None:
    if type.family is Family.DECIMAL:
        return pa.decimal128(type.precision, type.scale)
    if type is HUGEINT:
        return pa.decimal128(38, 0)
    if type.bounds is not None and type.width <= 8:
        return pa.type_for_alias(f"{'int' if type.bounds.start else 'uint'}{type.width * 8}")
    return _TYPES.get(type.family)
