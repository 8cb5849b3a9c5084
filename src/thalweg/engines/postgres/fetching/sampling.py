"""A sample of a table's rows, from a few hundred of its pages however large it is."""

from __future__ import annotations

from dataclasses import replace
from math import ceil
from typing import NamedTuple

import pyarrow as pa

from thalweg.algebra.scalars import Column
from thalweg.algebra.spelling import quote
from thalweg.algebra.tables import Statistics
from thalweg.algebra.types import Family
from thalweg.engines.interface import Detached, LockWait
from thalweg.engines.postgres.catalog.tables import Freshness, PostgresTable
from thalweg.engines.postgres.driver.connection import ServerError
from thalweg.engines.postgres.driver.server import Server
from thalweg.engines.postgres.fetching.arrow_decoding import wire_format
from thalweg.engines.postgres.fetching.binary_copy import decoded
from thalweg.engines.sql.catalog.row_sample import RowSample
from thalweg.engines.sql.catalog.sampling import SAMPLE_ROWS, sampled_value, with_statistics
from thalweg.errors import DataError

_PAGES = 400
_PAGE_BYTES, _ROW_HEADER_BYTES = 8192, 28
_MOST_ROWS = 10 * SAMPLE_ROWS  # in case the table has far more than is thought
_HASHES = 1 << 16
_LIMITS = "SET LOCAL statement_timeout = 1000; SET LOCAL max_parallel_workers_per_gather = 0"
_UNFORESEEN_SHARE = 0.05  # of a sample, above the last value that statistics know
_FAMILIES = (
    *(Family.BOOLEAN, Family.INTEGER, Family.DECIMAL, Family.FLOAT, Family.DOUBLE, Family.TEXT),
    *(Family.DATE, Family.TIME, Family.TIMESTAMP, Family.TIMESTAMPTZ),
)


class _Taken(NamedTuple):
    columns: dict[str, pa.Array]
    share: float  # of the table

    @property
    def size(self) -> int:
        return len(next(iter(self.columns.values())))


def row_sample(server: Server, table: PostgresTable) -> RowSample | None:
    taken = _take(server, table)
    return taken and RowSample(taken.columns, is_whole_table=taken.share == 1)


def with_fresh_statistics(server: Server, table: PostgresTable) -> PostgresTable:
    """The table, with statistics from a sample if the server's own are out of date."""
    if table.sampling is None or table.sampling.freshness is Freshness.CURRENT:
        return table
    if (taken := _take(server, table)) is None:
        return table
    rows = taken.size / taken.share
    if table.sampling.pages is None or taken.size == _MOST_ROWS:  # the share is only a guess
        rows = max(table.rows, taken.size)
    sample = [taken.columns.get(field.name) for field in table.fields]
    sampled = with_statistics(table, rows, sample, {}, taken.size == _MOST_ROWS)
    pairs = zip(table.fields, sampled.fields, strict=True)
    if table.sampling.freshness is Freshness.STALE or any(
        _has_gone_past(known.statistics, found.statistics) for known, found in pairs
    ):
        return sampled
    return replace(table, sample=sampled.sample)


def _has_gone_past(known: Statistics, found: Statistics) -> bool:
    if not (values := [*known.histogram[-1:], *known.common]):
        return False
    last = max(values)
    past = sum([share for value, share in found.common.items() if value > last])
    if found.histogram:
        rest = 1 - found.null_fraction - sum(found.common.values())
        past += rest * sum([bound > last for bound in found.histogram]) / len(found.histogram)
    return past > _UNFORESEEN_SHARE


def _take(server: Server, table: PostgresTable) -> _Taken | None:
    """None if it finds no row, or if the server will not give it at once."""
    fields = [f for f in table.stored_fields if f.type.family in _FAMILIES and not f.carried]
    if table.sampling is None or not fields:
        return None
    wires = [wire_format(Column(field.name, field.type), table.engine) for field in fields]
    values = [
        w.selected(f"({sampled_value(f, quote)})") for w, f in zip(wires, fields, strict=True)
    ]
    clauses, share = _clauses(table, table.sampling.pages)
    select = f"SELECT {', '.join(values)} FROM {table.relation} AS t {clauses}"
    try:
        with server.borrow() as connection:
            copied = connection.copy(f"{_LIMITS}; COPY ({select}) TO STDOUT (FORMAT binary)")
            batches = list(decoded(copied, [wire.sent for wire in wires]))
        if not batches:
            return None
        arrays = map(pa.concat_arrays, zip(*batches, strict=True))
        columns = zip(fields, wires, arrays, strict=True)
        return _Taken({field.name: wire.convert(array) for field, wire, array in columns}, share)
    except (ServerError, DataError, LockWait, Detached):
        return None


def _clauses(table: PostgresTable, pages: int | None) -> tuple[str, float]:
    """What follows the table's name, and the share of its rows that it picks.

    Neighbouring rows are alike, so it takes a few rows from each of many pages.
    """
    # One seed would pick the same page numbers in every partition.
    seed = "" if pages is None else "REPEATABLE (0)"
    if pages is None:
        row_bytes = _ROW_HEADER_BYTES + sum([field.type.width for field in table.fields])
        pages = ceil(table.rows * row_bytes / _PAGE_BYTES)
    of_pages = min(1.0, _PAGES / max(pages, 1))
    hashes = min(ceil(_HASHES * SAMPLE_ROWS / (table.rows * of_pages)), _HASHES)
    clauses = (
        f"TABLESAMPLE SYSTEM ({100 * of_pages:.12f}) {seed}"
        f" WHERE hashtid(t.ctid) & {_HASHES - 1} < {hashes} LIMIT {_MOST_ROWS}"
    )
    return clauses, of_pages * hashes / _HASHES
