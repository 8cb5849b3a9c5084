"""Values as SQLite's statements hold them, turned into Arrow columns."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import pyarrow as pa

from thalweg.algebra.scalars import Column
from thalweg.engines.sql.catalog.sampling import SAMPLE_ROWS
from thalweg.engines.sql.driver.arrays import binaries
from thalweg.engines.sql.driver.arrow_decoding import arrow_type, out_of_range, typed


def arrays_of(rows: Sequence[Any], columns: Sequence[Column], source: str) -> list[pa.Array]:
    values = zip(*rows, strict=True) if rows else [()] * len(columns)
    return [
        typed_values(_array(v), column, source) for v, column in zip(values, columns, strict=True)
    ]


def _array(values: Sequence[Any]) -> pa.Array:
    """A few values go by way of text, which spares a first query the import of pandas."""
    if len(values) > SAMPLE_ROWS:
        with suppress(pa.ArrowInvalid, pa.ArrowTypeError):  # some numbers are held as text
            return pa.array(values)
    return binaries([v if v is None or isinstance(v, bytes) else str(v).encode() for v in values])


def typed_values(values: pa.Array, column: Column, source: str) -> pa.Array:
    """As `typed`, but a decimal comes as a count of its last place."""
    target = arrow_type(column)
    if not pa.types.is_decimal(target):
        return typed(values, column, source)
    units = values.cast(pa.string()) if pa.types.is_binary(values.type) else values
    try:
        if target.precision <= 18:  # the quicker way
            units = units.cast(pa.int64())
        whole = units.cast(pa.decimal128(38, 0) if target.precision <= 18 else pa.decimal256(76, 0))
        return whole.cast(pa.decimal128(target.precision, 0)).view(target)
    except pa.ArrowInvalid:
        largest = max(filter(None, units.to_pylist()), key=lambda count: abs(int(count)))
        raise out_of_range(Decimal(f"{largest}e-{target.scale}"), column, source) from None
