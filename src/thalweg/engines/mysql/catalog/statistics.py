"""A sample of a table, at a small and bounded cost."""

from __future__ import annotations

import random
from collections.abc import Mapping
from contextlib import suppress

import pyarrow as pa

from thalweg.algebra.types import Family
from thalweg.engines.mysql.driver.connection import MySqlConnection, Rejected
from thalweg.engines.sql.catalog.sampling import (
    SAMPLE_ROWS,
    sample_statement,
    sampled_columns,
    with_statistics,
)
from thalweg.engines.sql.catalog.tables import StoredTable
from thalweg.engines.sql.driver.arrow_decoding import typed_batch
from thalweg.engines.sql.quoting import backquoted
from thalweg.errors import DataError

_BUDGET = 0.06  # seconds for a sample, since a view may be any amount of work
_RUNS = 200  # of neighbouring rows, each one descent of the index


def analyzed(
    connection: MySqlConnection, table: StoredTable, distinct: Mapping[str, float]
) -> StoredTable:
    rows, sample = table.rows, None
    if condition := _spread(connection, table):
        sample = _sample(connection, table, condition, 2 * SAMPLE_ROWS)
    if sample is None or len(sample[0]) < SAMPLE_ROWS / 10:
        sample = _sample(connection, table, "TRUE", SAMPLE_ROWS)
        if sample is not None:  # the server's count is an estimate, and lags behind a load
            found = len(sample[0])
            rows = found if found < SAMPLE_ROWS else max(rows, found + 1)
    return with_statistics(table, rows, sample, distinct)


def _spread(connection: MySqlConnection, table: StoredTable) -> str | None:
    """Short runs from all over an integer key."""
    integers = {f.name for f in table.fields if f.type.family is Family.INTEGER and f.read == "{0}"}
    leading = [index[0] for index in table.indexes[:1] if index[0] in integers]
    if table.rows <= SAMPLE_ROWS or not leading:
        return None
    key = f"t.{backquoted(leading[0])}"
    [(low, high)] = connection.rows(f"SELECT min({key}), max({key}) FROM {table.reference} AS t")
    if not isinstance(low, int):
        return None
    width = max(1, round((high - low + 1) * SAMPLE_ROWS / table.rows / _RUNS))
    chance = random.Random(0)
    starts = sorted(chance.randint(low, high) for _ in range(_RUNS))
    return " OR ".join(f"{key} BETWEEN {start} AND {start + width - 1}" for start in starts)


def _sample(
    connection: MySqlConnection, table: StoredTable, condition: str, limit: int
) -> list[pa.Array] | None:
    sql, columns = sample_statement(table, backquoted, condition, limit), sampled_columns(table)
    no_rows = [pa.nulls(0, pa.binary())] * len(columns)
    with suppress(Rejected, DataError):
        batches = [no_rows, *connection.stream(connection.server.with_time_limit(sql, _BUDGET))]
        arrays = [pa.concat_arrays(pieces) for pieces in zip(*batches, strict=True)]
        return list(typed_batch(arrays, columns, connection.name).columns)
    return None
