"""A result that one source gave whole, as the Python values that DuckDB would make of it."""

from __future__ import annotations

from datetime import UTC
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import pyarrow as pa

from thalweg.algebra.types import HUGEINT, Family, SqlType
from thalweg.execution.fetched import Fetched

_FEW_VALUES = 2_048  # DuckDB takes a millisecond to start, but is quicker at making dates
_DAY_MICROSECONDS = 86_400_000_000
_NAIVE = pa.timestamp("us")


def python_rows(fetched: Fetched, time_zone: str) -> list[tuple[Any, ...]] | None:
    """None if DuckDB would be quicker, or has a way of its own with one of the values."""
    table = fetched.table
    if table is None or table.num_rows * len(fetched.positions) > _FEW_VALUES:
        return None
    columns = zip(map(table.column, fetched.positions), fetched.types, strict=True)
    try:
        values = [_python_values(column, type, time_zone) for column, type in columns]
    except (OverflowError, ValueError, ZoneInfoNotFoundError):  # such as an infinite date
        return None
    return list(zip(*values, strict=True))


def _python_values(column: pa.ChunkedArray, type: SqlType, time_zone: str) -> list[Any]:
    if type.family is Family.TIMESTAMPTZ:
        zone = ZoneInfo(time_zone)
        moments = _viewed(column, _NAIVE)
        return [moment and moment.replace(tzinfo=UTC).astimezone(zone) for moment in moments]
    if type.family is Family.TIME and _DAY_MICROSECONDS in _viewed(column, pa.int64()):
        raise OverflowError("Python has no time 24:00")
    values: list[Any] = column.to_pylist()
    if type is HUGEINT:
        return [None if value is None else int(value) for value in values]
    return values


def _viewed(column: pa.ChunkedArray, type: pa.DataType) -> list[Any]:
    return [value for chunk in column.chunks for value in chunk.view(type).to_pylist()]
