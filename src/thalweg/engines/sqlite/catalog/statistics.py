"""A table's size and a sample of its rows, at a cost that does not grow with the table."""

from __future__ import annotations

import random
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

import pyarrow as pa

from thalweg.algebra.spelling import quote
from thalweg.algebra.types import Family
from thalweg.engines.sql.catalog.sampling import (
    SAMPLE_ROWS,
    UNKNOWN_ROWS,
    sample_statement,
    sampled_columns,
    with_statistics,
)
from thalweg.engines.sql.catalog.sizes import FEW_PAGES, FEW_ROWS, SizeRange
from thalweg.engines.sql.catalog.tables import StoredField
from thalweg.engines.sqlite.catalog.fields import SqliteTable
from thalweg.engines.sqlite.driver.arrow_decoding import arrays_of
from thalweg.engines.sqlite.driver.connection import SqliteConnection, SumOverflow
from thalweg.errors import Error

_VIEW_BUDGET = 0.04  # seconds for a sample, since a view may be any amount of work
_TABLE_BUDGET = 1.0  # and so may a generated column
_QUICKLY_COUNTED = 5_000  # rows
SIZE_BUDGET = 100 * _QUICKLY_COUNTED  # in SQLite's instructions
_SPELLED = (Family.DATE, Family.TIMESTAMP, Family.TIMESTAMPTZ, Family.UUID)


def analyzed(connection: SqliteConnection, table: SqliteTable) -> SqliteTable:
    rows, condition = _size(connection, table)
    sample = _sample(connection, table, condition)
    if rows is None:
        whole = sample is not None and len(sample[0]) < SAMPLE_ROWS
        rows = len(sample[0]) if sample and whole else UNKNOWN_ROWS
    # A probe would skip the values that do not fit, where the guard names them.
    fields = tuple(
        replace(field, probe=None) if _probe_hides_bad_values(connection, field) else field
        for field in table.stored_fields
    )
    distinct = _analyzed_distinct(connection, table, rows)
    table = replace(table, fields=fields, resized=_resized(connection, table, rows))
    return with_statistics(table, rows, sample, distinct, only_first_rows=condition == "1")


def _resized(connection: SqliteConnection, table: SqliteTable, rows: float) -> str:
    """SQLite keeps no count of rows, so this goes by the best measure that is cheap."""
    usual, reference = SizeRange.around(rows, FEW_ROWS), table.reference
    if rows <= _QUICKLY_COUNTED and not table.is_view:
        size = f"(SELECT count(*) FROM (SELECT 1 FROM {reference} LIMIT {usual.most + 2:.0f}))"
    elif table.rowid and usual.holds(span := len(rowids(connection, table)[: 2**62])):
        first, last = (f"(SELECT {end}({table.rowid}) FROM {reference})" for end in ("min", "max"))
        size, usual = f"coalesce({last} - {first}, 0)", SizeRange.around(span, FEW_ROWS)
    else:
        size = "(SELECT page_count - freelist_count FROM pragma_page_count, pragma_freelist_count)"
        [(pages,)] = connection.rows(f"SELECT {size}")
        usual = SizeRange.around(pages, FEW_PAGES)
    return f"SELECT 1 WHERE NOT ({usual.condition(size)})"


def _probe_hides_bad_values(connection: SqliteConnection, field: StoredField) -> bool:
    """Other probes lose nothing: SQLite stores as a number whatever spells one."""
    return field.name in connection.unconverted_columns and field.type.family in _SPELLED


def _size(connection: SqliteConnection, table: SqliteTable) -> tuple[float | None, str]:
    """The number of rows, and a condition that picks some of them at random."""
    if table.is_view:
        return None, "1"
    if table.rowid and len(span := rowids(connection, table)[: 2**62]) > SAMPLE_ROWS:
        picked = [*sorted(random.Random(0).sample(span[:-1], SAMPLE_ROWS - 1)), span[-1]]
        condition = f"t.{table.rowid} IN ({','.join(map(str, picked))})"
        [(hits,)] = connection.rows(f"SELECT count(*) FROM {table.reference} t WHERE {condition}")
        if hits > SAMPLE_ROWS / 10:
            return len(span) * hits / SAMPLE_ROWS, condition
    return connection.rows(f"SELECT count(*) FROM {table.reference}")[0][0], "1"


def rowids(connection: SqliteConnection, table: SqliteTable) -> range:
    ends = (f"(SELECT {end}({table.rowid}) FROM {table.reference})" for end in ("min", "max"))
    [(first, last)] = connection.rows(f"SELECT {', '.join(ends)}")
    return range(0) if first is None else range(first, last + 1)


def _sample(
    connection: SqliteConnection, table: SqliteTable, condition: str
) -> list[pa.Array] | None:
    budget = _VIEW_BUDGET if table.is_view else _TABLE_BUDGET
    with suppress(Error, SumOverflow), _sampling(connection, budget):
        rows = connection.rows(sample_statement(table, quote, condition))
        return arrays_of(rows, sampled_columns(table), connection.name)
    return None


@contextmanager
def _sampling(connection: SqliteConnection, seconds: float) -> Iterator[None]:
    deadline = time.thread_time() + seconds
    connection.driver.set_progress_handler(lambda: time.thread_time() > deadline, 20_000)
    try:
        with connection.ignoring_conversion_errors():
            yield
    finally:
        connection.driver.set_progress_handler(None, 0)


def _analyzed_distinct(
    connection: SqliteConnection, table: SqliteTable, rows: float
) -> dict[str, float]:
    """What ANALYZE found of the first column of each index."""
    if table.path is None or not connection.rows("SELECT 1 FROM pragma_table_list('sqlite_stat1')"):
        return {}
    found = connection.rows(
        "SELECT i.name, s.stat FROM sqlite_stat1 s, pragma_index_info(s.idx) i"
        " WHERE s.tbl = ? AND i.seqno = 0",
        table.path[1:],
    )
    counts = {name: str(stat).split()[1:2] for name, stat in found}
    return {n: rows / int(c[0]) for n, c in counts.items() if c and c[0].isdigit() and int(c[0])}
