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

_BUDGET = 0.5  # seconds for a statement whose work is bounded
_VIEW_BUDGET = 0.06  # a view may be any amount of work
_RUNS = 200  # of neighbouring rows, each one descent of the index
_SMALL_TABLE = 100_000  # rows, which take some tens of milliseconds to go through


def analyzed(
    connection: MySqlConnection, table: StoredTable, distinct: Mapping[str, float]
) -> StoredTable:
    rows, first_rows = table.rows, None
    if rows <= SAMPLE_ROWS or table.is_view:
        first_rows = _sample(connection, table, "TRUE", SAMPLE_ROWS)
        if first_rows is None or table.is_view or len(first_rows[0]) < SAMPLE_ROWS:
            return _by_first_rows(table, rows, first_rows, distinct)
        rows = _counted(connection, table)  # the server's count lags behind a load
    if condition := _spread(connection, table, rows):
        sample = _sample(connection, table, condition, 2 * SAMPLE_ROWS)
        if sample is not None and len(sample[0]) >= SAMPLE_ROWS / 10:
            is_cut_short = len(sample[0]) == 2 * SAMPLE_ROWS
            return with_statistics(table, rows, sample, distinct, is_cut_short)
    first_rows = first_rows or _sample(connection, table, "TRUE", SAMPLE_ROWS)
    return _by_first_rows(table, rows, first_rows, distinct)


def _by_first_rows(
    table: StoredTable, rows: float, sample: list[pa.Array] | None, distinct: Mapping[str, float]
) -> StoredTable:
    if sample is not None:
        found = len(sample[0])
        rows = found if found < SAMPLE_ROWS else max(rows, found + 1)
    return with_statistics(table, rows, sample, distinct, only_first_rows=True)


def _counted(connection: MySqlConnection, table: StoredTable) -> float:
    """Its rows, up to twice those of a small table."""
    most = 2 * _SMALL_TABLE
    sql = f"SELECT count(*) FROM (SELECT 1 FROM {table.reference} LIMIT {most}) AS t"
    with suppress(Rejected):
        return float(connection.rows(connection.server.with_time_limit(sql, _BUDGET))[0][0])
    return most


def _spread(connection: MySqlConnection, table: StoredTable, rows: float) -> str | None:
    """A condition that picks rows from all over the table, if one is cheap."""
    integers = {f.name for f in table.fields if f.type.family is Family.INTEGER and f.read == "{0}"}
    leading = [index[0] for index in table.indexes[:1] if index[0] in integers]
    # Runs of a key that repeats would miss its common values, or hold little else.
    if rows <= _SMALL_TABLE and tuple(leading) not in table.keys:
        return f"RAND(0) < {SAMPLE_ROWS / rows:.6f}"
    return _runs(connection, table, leading[0], rows) if leading else None


def _runs(connection: MySqlConnection, table: StoredTable, column: str, rows: float) -> str | None:
    """A short run from each stretch of an integer key. The last has the newest rows."""
    key = f"t.{backquoted(column)}"
    [(low, high)] = connection.rows(f"SELECT min({key}), max({key}) FROM {table.reference} AS t")
    if not isinstance(low, int):
        return None
    stretch = (high - low + 1) / _RUNS
    width = max(1, round(stretch * SAMPLE_ROWS / rows))
    chance, room = random.Random(0), max(stretch - width, 0)
    starts = [low + int(run * stretch + chance.uniform(0, room)) for run in range(_RUNS - 1)]
    starts.append(high - width + 1)
    return " OR ".join(f"{key} BETWEEN {start} AND {start + width - 1}" for start in starts)


def _sample(
    connection: MySqlConnection, table: StoredTable, condition: str, limit: int
) -> list[pa.Array] | None:
    sql, columns = sample_statement(table, backquoted, condition, limit), sampled_columns(table)
    no_rows = [pa.nulls(0, pa.binary())] * len(columns)
    budget = _VIEW_BUDGET if table.is_view else _BUDGET
    with suppress(Rejected, DataError):
        batches = [no_rows, *connection.stream(connection.server.with_time_limit(sql, budget))]
        arrays = [pa.concat_arrays(pieces) for pieces in zip(*batches, strict=True)]
        return list(typed_batch(arrays, columns, connection.name).columns)
    return None
