"""One query's transaction on a SQLite file."""

from __future__ import annotations

import os
from collections.abc import Iterator, MutableSequence, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial

from thalweg.algebra.relations import Scan
from thalweg.algebra.runtime_filters import holds_ranges
from thalweg.algebra.scalars import RuntimeFilter
from thalweg.algebra.tables import Table
from thalweg.engines.interface import Batches, Fetch, OpenResult, Part, Request
from thalweg.engines.sql.driver.arrow_decoding import BATCH_BYTES
from thalweg.engines.sql.driver.few_rows import FEW_ROWS
from thalweg.engines.sql.driver.lease import Lease
from thalweg.engines.sql.pooled import PooledEngine, PooledSnapshot
from thalweg.engines.sql.writing.requests import RequestWriter
from thalweg.engines.sql.writing.splitting import source_of_rows
from thalweg.engines.sqlite.catalog import probe_safety
from thalweg.engines.sqlite.catalog.fields import SqliteTable
from thalweg.engines.sqlite.dialect.depth_limit import check_depth
from thalweg.engines.sqlite.dialect.dialect import SqliteDialect, Utf16Dialect
from thalweg.engines.sqlite.driver.connection import Retype, SqliteConnection, SumOverflow, TooBig
from thalweg.engines.sqlite.fetching.column_packing import PACKED_BYTES
from thalweg.engines.sqlite.fetching.reader import Reader
from thalweg.engines.sqlite.fetching.table_scan import TableScan, packed_width
from thalweg.errors import DataError, SourceError

_LARGE_ROWS = 3_000  # with fewer, the guards cost less than preparing to do without them


class SqliteSnapshot(PooledSnapshot[SqliteConnection]):
    """Parts take one connection in turn, a batch at a time. A table's scan may add others."""

    def __init__(
        self,
        engine: PooledEngine[SqliteConnection],
        tables: Sequence[Table],
        mistyped: MutableSequence[str],
    ) -> None:
        super().__init__(engine, tables)
        self.lease = Lease(engine.pool, self._begin)
        self._mistyped = mistyped
        assert isinstance(engine.dialect, SqliteDialect)
        self._dialect = engine.dialect
        self._commit: int | None = None  # the last before the snapshot, if that is known

    def _begin(self, connection: SqliteConnection, limits_lock_waits: bool) -> None:
        if any(table.rows >= _LARGE_ROWS for table in self.tables):
            self._commit = connection.commits.version()
        self.engine.begin(connection, limits_lock_waits)

    def _share(self) -> int:
        """Let further connections join the snapshot, and tell how many there may be in all."""
        with self.lease.turn(first_only=True) as first:
            if self._commit is None:
                return 1

        def join(connection: SqliteConnection) -> None:
            self.engine.begin(connection, False)
            if not self._joins(connection, first):
                raise SourceError(f"{self.engine.name} was written after the query began")

        connections = min(self.engine.options.max_connections, os.cpu_count() or 1)
        self.lease.share(join, connections)
        return connections

    def _joins(self, connection: SqliteConnection, first: SqliteConnection) -> bool:
        """Whether a transaction that has just begun sees what the first does."""
        return connection.reads_like(first) and first.commits.version() == self._commit

    @property
    def contended(self) -> bool:
        """A paused part holds no turn, and every query can open a connection of its own."""
        return False

    def held_by(self, result: OpenResult) -> None:
        """For the same reason, and since one process shares its locks, it holds up no query."""

    def prepare(self, request: Request) -> Fetch:
        """Keys never go in batches, since only memory limits a statement."""
        dialect = self._probing(self._dialect, request)
        sql = RequestWriter(dialect, request).text()
        # Only ranges add depth, and other keys and shipped rows would take long to parse twice.
        keys = {k: rows if holds_ranges(k) else rows[:1] for k, rows in request.keys.items()}
        shipped = {buffer: rows[:1] for buffer, rows in request.shipped.items()}
        bare = replace(request, keys=keys, shipped=shipped)
        check_depth(RequestWriter(dialect, bare).text() if keys or shipped else sql)
        scan = self._table_scan(dialect, request)
        read = partial(self._scan, scan) if scan else partial(self.read, sql, request)
        return Fetch(*self.result_format(request), [Part(sql, read)])

    def _probing(self, dialect: SqliteDialect, request: Request) -> SqliteDialect:
        return dialect.probing(cache(partial(probe_safety.is_safe, self.lease, request.relation)))

    def read(self, sql: str, request: Request) -> Batches:
        reader, done = Reader(self.lease, request.columns, self.engine.name), 0
        repays_packing = request.rows > FEW_ROWS and self._packs
        packs = repays_packing and request.rows * packed_width(request) < PACKED_BYTES / 2
        with self._failures():
            try:
                for batch in reader.packed(sql) if packs else reader.streamed(sql):
                    done += len(batch)
                    yield batch
            except SumOverflow:
                # The same plan on the same snapshot gives its rows in the same order.
                dialect = self._probing(type(self._dialect)(python_sums=True), request)
                sql = RequestWriter(dialect, request).text()
                yield from reader.streamed(f"SELECT * FROM ({sql}) LIMIT -1 OFFSET {done}")

    @property
    def _packs(self) -> bool:
        """A pack is split and parsed as UTF-8."""
        return not isinstance(self._dialect, Utf16Dialect)

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
            with self.lease.turn(first_only=True) as connection:
                connection.check_not_overwritten()
        except DataError as error:
            self.engine.forget(self.tables)  # a type that was inferred may be out of date
            if isinstance(error, Retype) and not self._will_search(error.table):
                raise DataError(str(error)) from None
            raise
        except (TooBig, SumOverflow):
            raise SourceError(f"{self.engine.name}: a value is too large for SQLite") from None

    def _will_search(self, name: str) -> bool:
        """Have the next plan infer a table's types from all of its rows, unless this one did."""
        unsearched = [
            table.reference
            for table in self.tables
            if isinstance(table, SqliteTable) and table.name == name and not table.searched
        ]
        self._mistyped.extend(unsearched)
        return bool(unsearched)

    def _table_scan(self, dialect: SqliteDialect, request: Request) -> TableScan | None:
        """If the request goes through all of one large table, and can be packed."""
        node = source_of_rows(request.relation)
        if not (isinstance(node, Scan) and isinstance(node.table, SqliteTable)):
            return None
        rows = node.table.rows
        large = rows >= _LARGE_ROWS or rows * packed_width(request) > BATCH_BYTES
        narrowed = any(
            isinstance(part, RuntimeFilter) or self.engine.indexed(node.table, part)
            for predicate in node.predicates
            for part in predicate.walk()
        )
        has_runs = node.table.rowid or node.table.clustered_by
        if narrowed or not (large and has_runs and self._packs):
            return None
        scan = TableScan(self.lease, dialect, request, node)
        return scan if scan.packing else None

    def _scan(self, scan: TableScan) -> Batches:
        with self._failures():
            yield from scan.batches(self._share())
