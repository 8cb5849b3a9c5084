"""A sample of a table and the speed of the link, each at a small and bounded cost."""

from __future__ import annotations

import random
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import pyarrow as pa

from thalweg.algebra.types import Family
from thalweg.engines.mysql.catalog.catalog import MySqlTable
from thalweg.engines.mysql.dialect.literals import quote
from thalweg.engines.mysql.driver.connection import MySqlConnection, Rejected
from thalweg.engines.sql.catalog.tables import (
    SAMPLE_ROWS,
    StoredField,
    sampled_columns,
    sampled_value,
    with_statistics,
)
from thalweg.engines.sql.driver.arrow_decoding import typed
from thalweg.errors import DataError

_BUDGET = 0.06  # seconds for a sample, since a view may be any amount of work
_RUNS = 200  # of neighbouring rows, each one descent of the index
_SLOW_TRANSFER = 0.01  # seconds, past which a larger trial tells no more


def analyzed(connection: MySqlConnection, table: MySqlTable) -> MySqlTable:
    fields = [field for field in table.fields if isinstance(field, StoredField)]
    rows, sample = table.rows, None
    if condition := _spread(connection, table):
        sample = _sample(connection, table, fields, condition, 2 * SAMPLE_ROWS)
    if sample is None or len(sample[0]) < SAMPLE_ROWS / 10:
        sample = _sample(connection, table, fields, "TRUE", SAMPLE_ROWS)
        if sample is not None:  # the server's count is an estimate, and lags behind a load
            found = len(sample[0])
            rows = found if found < SAMPLE_ROWS else max(rows, found + 1)
    distinct = dict(table.cardinalities) | {key[0]: rows for key in table.keys if len(key) == 1}
    return replace(table, rows=rows, fields=with_statistics(fields, sample, rows, distinct))


def _spread(connection: MySqlConnection, table: MySqlTable) -> str | None:
    """Short runs from all over an integer key."""
    integers = {f.name for f in table.fields if f.type.family is Family.INTEGER and f.read == "{0}"}
    leading = [index[0] for index in table.indexes[:1] if index[0] in integers]
    if table.rows <= SAMPLE_ROWS or not leading:
        return None
    key = f"t.{quote(leading[0])}"
    [(low, high)] = connection.rows(f"SELECT min({key}), max({key}) FROM {table.reference} AS t")
    if not isinstance(low, int):
        return None
    width = max(1, round((high - low + 1) * SAMPLE_ROWS / table.rows / _RUNS))
    chance = random.Random(0)
    starts = sorted(chance.randint(low, high) for _ in range(_RUNS))
    return " OR ".join(f"{key} BETWEEN {start} AND {start + width - 1}" for start in starts)


def _sample(
    connection: MySqlConnection,
    table: MySqlTable,
    fields: Sequence[StoredField],
    condition: str,
    limit: int,
) -> list[pa.Array] | None:
    values = ", ".join(sampled_value(field, f"t.{quote(field.name)}") for field in fields)
    sql = f"SELECT {values} FROM {table.reference} AS t WHERE {condition} LIMIT {limit}"
    with suppress(Rejected, DataError):
        batches = [*connection.stream(connection.server.with_time_limit(sql, _BUDGET))]
        arrays = zip(*batches, [pa.nulls(0, pa.binary())] * len(fields), strict=True)
        return [
            typed(pa.concat_arrays(pieces), column, connection.name)
            for pieces, column in zip(arrays, sampled_columns(fields), strict=True)
        ]
    return None


def measure_link(connection: MySqlConnection) -> tuple[float, float]:
    """Seconds for a round trip, and bytes per second."""
    latency = min(_seconds(connection, "SELECT 1") for _ in range(3))
    for size in (1 << 16, min(1 << 20, connection.server.max_packet // 2)):
        seconds = _seconds(connection, f"SELECT space({size})") - latency
        if seconds > _SLOW_TRANSFER:
            break
    seconds = min(seconds, _seconds(connection, f"SELECT space({size})") - latency)
    return latency, size / max(seconds, 1e-5)


def _seconds(connection: MySqlConnection, sql: str) -> float:
    start = time.perf_counter()
    connection.rows(sql)
    return time.perf_counter() - start
