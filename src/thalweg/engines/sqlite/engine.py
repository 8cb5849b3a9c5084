"""The SQLite engine and its snapshots."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from zoneinfo import ZoneInfo

import pyarrow as pa

from thalweg.algebra.relations import Filter, Project, Scan
from thalweg.algebra.scalars import KeyFilter
from thalweg.algebra.tables import Table
from thalweg.engines.interface import CostProfile, Fetch, Part, Request, SourceOptions
from thalweg.engines.sql import arrival
from thalweg.engines.sql.caching import CachingEngine
from thalweg.engines.sql.engine import SqlSnapshot
from thalweg.engines.sql.pool import Lease, Pool
from thalweg.engines.sql.statements import RequestWriter, Share
from thalweg.engines.sqlite import catalog, statistics
from thalweg.engines.sqlite.catalog import Catalog, SqliteTable
from thalweg.engines.sqlite.connection import SqliteConnection, SumOverflow, TooBig
from thalweg.engines.sqlite.dialect import SqliteDialect, Utf16Dialect
from thalweg.engines.sqlite.transport import PACKED_BYTES, Batches, Reader
from thalweg.errors import DataError, QueryError, SourceError

_PROFILE = CostProfile(hash_joins=False)


class SqliteEngine(CachingEngine):
    kind = "sqlite"

    def __init__(
        self, name: str, location: str | os.PathLike[str], options: SourceOptions | None = None
    ) -> None:
        super().__init__(name, options)
        if self.options.settings:
            raise QueryError(f"{name} is a SQLite database, which takes no settings")
        path = Path(location).expanduser().absolute()
        patience = self.options.connect_timeout
        connect = partial(SqliteConnection, name, path, ZoneInfo(self.options.time_zone), patience)
        self.pool = Pool(name, connect, sys.maxsize, patience)  # there is no server to protect

    @property
    def profile(self) -> CostProfile:
        return _PROFILE

    @cached_property
    def dialect(self) -> SqliteDialect:
        with self.pool.borrow(SqliteConnection.begin) as connection:
            utf8 = connection.rows("PRAGMA encoding") == [("UTF-8",)]
        return SqliteDialect() if utf8 else Utf16Dialect()

    def look_up(self, name: str, schema: str | None) -> Table | None:
        if schema is not None and schema.lower() != "main":
            return None
        with self.pool.borrow(SqliteConnection.begin) as connection:
            if (found := catalog.find(connection, name)) is None:
                return None
            table = Catalog(connection, self.options.types).table(found)
            return statistics.analyzed(connection, table)

    def table_names(self) -> list[tuple[str | None, str]]:
        with self.pool.borrow(SqliteConnection.begin) as connection:
            return [(None, name) for name in sorted(catalog.table_names(connection))]

    def native(self, sql: str) -> Table:
        with self.pool.borrow(SqliteConnection.begin) as connection:
            return Catalog(connection, self.options.types).native(sql)

    def snapshot(self, tables: Sequence[Table]) -> SqliteSnapshot:
        return SqliteSnapshot(self, tables)

    def close(self) -> None:
        self.pool.close()


class SqliteSnapshot(SqlSnapshot):
    """One transaction on one connection, which its parts take in turn for each batch."""

    engine: SqliteEngine

    def __init__(self, engine: SqliteEngine, tables: Sequence[Table]) -> None:
        super().__init__(engine)
        self._tables = [table for table in tables if isinstance(table, SqliteTable)]
        self._lease = Lease(engine.pool, SqliteConnection.begin)

    def verify(self) -> None:
        with self._lease.turn() as connection:
            stale = [table for table in self._tables if not _is_current(connection, table)]
        if stale:
            vars(self.engine).pop("dialect", None)  # a new file may have another encoding
            raise self.engine.forget(stale)

    def wire(self, request: Request) -> tuple[pa.Schema, tuple[str, ...]]:
        return arrival.wire(request.columns)

    def fetch(self, request: Request) -> Fetch:
        """One statement: SQLite's are limited only by memory."""
        sql = RequestWriter(self.engine.dialect, request).text()
        return Fetch(*self.wire(request), [Part(sql, partial(self.read, sql, request))])

    def read(self, sql: str, request: Request) -> Batches:
        try:
            yield from self._read(sql, request)
        except DataError:
            self.engine.forget(self._tables)  # a type that was inferred may be out of date
            raise
        except (TooBig, SumOverflow):
            raise SourceError(f"{self.engine.name}: a value is too large for SQLite") from None

    def _read(self, sql: str, request: Request) -> Batches:
        dialect = self.engine.dialect
        reader = Reader(self._lease, request.columns, not isinstance(dialect, Utf16Dialect))
        width = 8 + sum(2 * column.type.width for column in request.columns)
        fitting = arrival.BATCH_BYTES // width
        scan = self._whole_scan(request)
        if reader.packs and scan and scan.table.rows > fitting:
            yield from self._read_ranges(reader, request, scan, fitting)
            return
        small, done = request.rows * width < PACKED_BYTES / 2, 0
        try:
            for batch in reader.read(sql, (), small):
                done += len(batch)
                yield batch
        except SumOverflow:
            # The same plan on the same snapshot gives its rows in the same order.
            sql = RequestWriter(type(dialect)(python_sums=True), request).text()
            yield from reader.read(f"SELECT * FROM ({sql}) LIMIT -1 OFFSET {done}", (), False)

    def _whole_scan(self, request: Request) -> Scan | None:
        """The scan, if the request reads all of one table, row by row."""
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
        return node if node.table.rowid and not narrowed else None

    def _read_ranges(self, reader: Reader, request: Request, scan: Scan, size: int) -> Batches:
        table = scan.table
        assert isinstance(table, SqliteTable)
        share = Share(scan, f"{{0}}.{table.rowid} BETWEEN ? AND ?")
        sql = RequestWriter(self.engine.dialect, request, share).text()
        for bounds in self._rowid_ranges(table, size):
            yield from reader.read(sql, bounds, True)

    def _rowid_ranges(self, table: SqliteTable, size: int) -> Iterator[tuple[int, int]]:
        """Ranges of `size` rows, however sparse their ids."""
        ids = f"SELECT {table.rowid} FROM {table.reference} WHERE {table.rowid} >= ? ORDER BY 1"
        first = -(2**63)
        while True:
            with self._lease.turn() as connection:
                following = connection.rows(f"{ids} LIMIT 1 OFFSET {size}", [first])
            yield first, following[0][0] - 1 if following else 2**63 - 1
            if not following:
                return
            [(first,)] = following

    def cancel(self) -> None:
        self._lease.cancel()

    def close(self) -> None:
        self._lease.close()


def _is_current(connection: SqliteConnection, table: SqliteTable) -> bool:
    if table.path is None or connection.verified.get(table) == connection.schema_version:
        return True
    if catalog.definition(connection, table.path[1]) != table.definition:
        return False
    connection.verified[table] = connection.schema_version
    return True
