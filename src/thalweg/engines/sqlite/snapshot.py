"""One query's transaction on a SQLite file."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial

import pyarrow as pa

from thalweg.algebra.relations import Filter, Project, Scan
from thalweg.algebra.scalars import KeyFilter
from thalweg.algebra.tables import Table
from thalweg.engines.interface import Fetch, Part, Request
from thalweg.engines.sql import arrival
from thalweg.engines.sql.caching import CachingEngine
from thalweg.engines.sql.engine import SqlSnapshot
from thalweg.engines.sql.pool import Lease, Pool
from thalweg.engines.sql.statements import RequestWriter, Share
from thalweg.engines.sqlite import catalog, statistics
from thalweg.engines.sqlite.catalog import SqliteTable
from thalweg.engines.sqlite.connection import SqliteConnection, SumOverflow, TooBig
from thalweg.engines.sqlite.dialect import SqliteDialect, Utf16Dialect
from thalweg.engines.sqlite.transport import PACKED_BYTES, Batches, Reader
from thalweg.errors import DataError, SourceError

_WORTH_SPLITTING = 20_000  # rows


class SqliteSnapshot(SqlSnapshot):
    """Parts take one connection in turn, a batch at a time. A large scan may get helpers."""

    engine: CachingEngine

    def __init__(
        self, engine: CachingEngine, pool: Pool[SqliteConnection], tables: Sequence[Table]
    ) -> None:
        super().__init__(engine)
        self._dialect = engine.dialect  # now, since finding it out takes a connection
        self._tables = [table for table in tables if isinstance(table, SqliteTable)]
        self._lease = Lease(pool, SqliteConnection.begin)
        ways = min(engine.options.max_connections, os.cpu_count() or 1)
        self._helpers = [Lease(pool, self._join) for _ in range(ways - 1)]
        self._shared_file: object = None
        self._measuring = threading.Lock()

    def verify(self) -> None:
        with self._lease.turn() as connection:
            stale = [table for table in self._tables if not _is_current(connection, table)]
        if stale:
            raise self.engine.forget(stale)

    def wire(self, request: Request) -> tuple[pa.Schema, tuple[str, ...]]:
        return arrival.wire(request.columns)

    def fetch(self, request: Request) -> Fetch:
        """Keys never go in batches, since only memory limits a statement."""
        sql = RequestWriter(self._dialect, request).text()
        if not (scan := self._large_scan(request)):
            return Fetch(*self.wire(request), [Part(sql, partial(self.read, sql, request))])
        ways = range(len(self._helpers) + 1)
        ids = cache(partial(self._rowids, scan.table))
        parts = [Part(sql, partial(self._read_share, request, scan, ids, way)) for way in ways]
        return Fetch(*self.wire(request), parts)

    def read(self, sql: str, request: Request) -> Batches:
        reader = self._reader(self._lease, request)
        small, done = request.rows * _width(request) < PACKED_BYTES / 2, 0
        with self._failures():
            try:
                for batch in reader.read(sql, (), small):
                    done += len(batch)
                    yield batch
            except SumOverflow:
                # The same plan on the same snapshot gives its rows in the same order.
                dialect = Utf16Dialect if self._is_utf16 else SqliteDialect
                sql = RequestWriter(dialect(python_sums=True), request).text()
                yield from reader.read(f"SELECT * FROM ({sql}) LIMIT -1 OFFSET {done}", (), False)

    def cancel(self) -> None:
        for lease in (self._lease, *self._helpers):
            lease.cancel()

    def close(self) -> None:
        for lease in (*self._helpers, self._lease):
            lease.close()

    @property
    def _is_utf16(self) -> bool:
        return isinstance(self._dialect, Utf16Dialect)

    def _reader(self, lease: Lease[SqliteConnection], request: Request) -> Reader:
        return Reader(lease, request.columns, not self._is_utf16)

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except DataError:
            self.engine.forget(self._tables)  # a type that was inferred may be out of date
            raise
        except (TooBig, SumOverflow):
            raise SourceError(f"{self.engine.name}: a value is too large for SQLite") from None

    def _large_scan(self, request: Request) -> Scan | None:
        """The scan, if the request goes through all of one large table and can be packed."""
        node = request.relation
        while isinstance(node, Filter | Project):
            node = node.input
        if not (isinstance(node, Scan) and isinstance(node.table, SqliteTable)):
            return None
        narrowed = any(
            isinstance(part, KeyFilter) or self.engine.indexed(node.table, part)
            for predicate in node.predicates
            for part in predicate.walk()
        )
        large = node.table.rowid and node.table.rows > _WORTH_SPLITTING and not narrowed
        return node if large and self._reader(self._lease, request).packs else None

    def _read_share(
        self, request: Request, scan: Scan, ids: Callable[[], range], way: int
    ) -> Batches:
        table, ways = scan.table, len(self._helpers) + 1
        assert isinstance(table, SqliteTable)
        with self._measuring:  # so that no helper waits for the first part's batch
            span = ids()
        start, stop = (span.start + (span.stop - span.start) * n // ways for n in (way, way + 1))
        lease = self._helper(way)
        share = Share(scan, f"{{0}}.{table.rowid} BETWEEN ? AND ?")
        sql = RequestWriter(self._dialect, request, share).text()
        size = arrival.BATCH_BYTES // _width(request)
        with self._failures():
            for bounds in _runs(lease, table, range(start, stop), size):
                yield from self._reader(lease, request).read(sql, bounds, True)

    def _rowids(self, table: Table) -> range:
        assert isinstance(table, SqliteTable)
        with self._lease.turn() as connection:
            # Without a write-ahead log, nothing commits while this transaction holds its lock.
            if connection.rows("PRAGMA journal_mode") != [("wal",)]:
                self._shared_file = connection.file
            return statistics.rowids(connection, table)

    def _helper(self, way: int) -> Lease[SqliteConnection]:
        if way and self._shared_file:
            with suppress(SourceError), self._helpers[way - 1].turn():
                return self._helpers[way - 1]
        return self._lease

    def _join(self, connection: SqliteConnection) -> None:
        """A writer that waits for the first connection keeps others out, so this does not wait."""
        connection.begin(wait=False)
        if connection.file != self._shared_file:
            raise SourceError(f"{self.engine.name} was replaced")


def _width(request: Request) -> int:
    return 8 + sum(2 * column.type.width for column in request.columns)


def _runs(
    lease: Lease[SqliteConnection], table: SqliteTable, ids: range, size: int
) -> Iterator[tuple[int, int]]:
    """The first and last id of each run of `size` rows, however sparse the ids are."""
    among = f"SELECT {table.rowid} FROM {table.reference} WHERE {table.rowid} BETWEEN ? AND ?"
    first, last = ids.start, ids.stop - 1
    while first <= last:
        with lease.turn() as connection:
            found = connection.rows(f"{among} ORDER BY 1 LIMIT 1 OFFSET {size}", [first, last])
        following = found[0][0] if found else last + 1
        yield first, following - 1
        first = following


def _is_current(connection: SqliteConnection, table: SqliteTable) -> bool:
    if table.path is None or connection.verified.get(table) == connection.schema_version:
        return True
    if catalog.definition(connection, table.path[1]) != table.definition:
        return False
    connection.verified[table] = connection.schema_version
    return True
