"""A result that one source gave whole, turned into what DuckDB would give, without DuckDB.

Where a type or a value is not known to come out the same, the answer is None.
"""

from __future__ import annotations

from datetime import UTC
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import pyarrow as pa

from thalweg.algebra.types import HUGEINT, Family, SqlType
from thalweg.execution.workspace import Fetched

_FEW_VALUES = 2_048  # DuckDB takes a millisecond to start, but is quicker at making dates
_DAY_MICROSECONDS = 86_400_000_000
_NAIVE = pa.timestamp("us")


def python_rows(fetched: Fetched, time_zone: str) -> list[tuple[Any, ...]] | None:
    table = fetched.table
    if table is None or table.num_rows * len(fetched.positions) > _FEW_VALUES:
        return None
    columns = zip(map(table.column, fetched.positions), fetched.types, strict=True)
    try:
        values = [_python_values(column, type, time_zone) for column, type in columns]
    except (OverflowError, ValueError, ZoneInfoNotFoundError):  # such as an infinite date
        return None
    return list(zip(*values, strict=True))


def arrow_table(fetched: Fetched, names: list[str], time_zone: str) -> pa.Table | None:
    if any(type.family is Family.UUID for type in fetched.types):  # DuckDB gives their text
        return None
    table = fetched.table
    if table is None:
        table = pa.Table.from_batches(list(fetched.spool.drain()), fetched.spool.schema)
    columns = [table.column(position) for position in fetched.positions]
    for position, type in enumerate(fetched.types):
        if type.family is Family.TIMESTAMPTZ:
            columns[position] = columns[position].cast(pa.timestamp("us", time_zone))
    return pa.Table.from_arrays(columns, names)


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
