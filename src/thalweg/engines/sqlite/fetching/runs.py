"""A table cut into runs of rows that are stored together."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from thalweg.algebra.spelling import quote
from thalweg.engines.sql.driver.lease import Lease
from thalweg.engines.sql.quoting import as_template
from thalweg.engines.sqlite.catalog.fields import SqliteTable
from thalweg.engines.sqlite.catalog.statistics import rowids
from thalweg.engines.sqlite.driver.connection import SqliteConnection
from thalweg.engines.sqlite.python_functions import Stored

_DENSE = 2  # rowids for each row, up to which a run is cut without counting its rows


class Run(NamedTuple):
    """The parameters of a `run_condition`."""

    low: Stored
    high: Stored


def run_condition(table: SqliteTable) -> str:
    """As a template over the table's alias."""
    if table.rowid:
        return f"{{0}}.{table.rowid} BETWEEN ?1 AND ?2"
    key = f"{{0}}.{as_template(_key(table))}"
    return f"{key} >= ?1 AND {key} < ?2"


def runs(lease: Lease[SqliteConnection], table: SqliteTable, size: int) -> Iterator[Run]:
    """Of `size` rows at most, unless many have the same first column of a primary key."""
    return _by_rowid(lease, table, size) if table.rowid else _by_key(lease, table, size)


def _by_rowid(lease: Lease[SqliteConnection], table: SqliteTable, size: int) -> Iterator[Run]:
    with lease.turn() as connection:
        span = rowids(connection, table)
    is_dense = span.stop - span.start <= _DENSE * table.rows
    ids = f"SELECT {table.rowid} FROM {table.reference} WHERE {table.rowid} >= ? ORDER BY 1"
    first = span.start
    while first < span.stop:
        following = min(first + size, span.stop)
        if not is_dense:
            with lease.turn() as connection:
                found = connection.rows(f"{ids} LIMIT 1 OFFSET {size}", [first])
            following = found[0][0] if found else span.stop
        yield Run(first, following - 1)
        first = following


def _by_key(lease: Lease[SqliteConnection], table: SqliteTable, size: int) -> Iterator[Run]:
    """A key may be of any storage class, but is never null."""
    key, source = _key(table), table.reference
    select = f"SELECT typeof({key}) = 'text', {key} FROM {source}"
    with lease.turn() as connection, connection.fetching():
        if not (first := connection.rows(f"{select} ORDER BY {key} LIMIT 1")):
            return
        [(last,)] = connection.rows(f"SELECT CAST(max({key}) AS BLOB) FROM {source}")
    end = last + b"\0"  # a blob sorts after all else
    low = _bound(first[0], "")
    later = f"{select} WHERE {key} > ? ORDER BY {key} LIMIT 1 OFFSET {size - 1}"
    while low != end:
        with lease.turn() as connection, connection.fetching():
            found = connection.rows(later, [low])
        high = _bound(found[0], end) if found else end
        yield Run(low, high)
        low = high


def _key(table: SqliteTable) -> str:
    assert table.clustered_by is not None
    return f"{quote(table.clustered_by)} COLLATE BINARY"


def _bound(row: tuple[bool, Stored], otherwise: Stored) -> Stored:
    """A key as a parameter, which it cannot be if it is text and not UTF-8."""
    is_text, value = row
    try:
        return value.decode() if is_text and isinstance(value, bytes) else value
    except UnicodeDecodeError:
        return otherwise
