"""One query's transaction on a SQLite file."""

from __future__ import annotations

from collections.abc import Iterator, MutableSequence, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial

from thalweg.algebra.relations import Scan
from thalweg.algebra.runtime_filters import holds_ranges
from thalweg.algebra.scalars import RuntimeFilter
from thalweg.algebra.tables import Table
from thalweg.engines.interface import Batches, Fetch, OpenResult, Part, Request
from thalweg.engines.sql.driver import arrow_decoding
from thalweg.engines.sql.pooled import PooledEngine, PooledSnapshot
from thalweg.engines.sql.writing.requests import RequestWriter, Share
from thalweg.engines.sql.writing.splitting import source_of_rows
from thalweg.engines.sqlite.catalog import probe_safety
from thalweg.engines.sqlite.catalog.fields import SqliteTable
from thalweg.engines.sqlite.dialect.depth_limit import check_depth
from thalweg.engines.sqlite.dialect.dialect import SqliteDialect, Utf16Dialect
from thalweg.engines.sqlite.driver.arrow_decoding import PACKED_BYTES, Reader
from thalweg.engines.sqlite.driver.connection import Retype, SqliteConnection, SumOverflow, TooBig
from thalweg.errors import DataError, SourceError


class SqliteSnapshot(PooledSnapshot[SqliteConnection]):
    """Parts take one connection in turn, a batch at a time.

    Sharing a scan among several connections in one process measured no quicker.
    """

    def __init__(
        self,
        engine: PooledEngine[SqliteConnection],
        tables: Sequence[Table],
        mistyped: MutableSequence[str],
    ) -> None:
        super().__init__(engine, tables)
        self._mistyped = mistyped
        assert isinstance(engine.dialect, SqliteDialect)
        self._dialect = engine.dialect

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
        scan = self._large_scan(request)
        read = partial(self._read_runs, request, scan) if scan else partial(self.read, sql, request)
        return Fetch(*self.result_format(request), [Part(sql, read)])

    def _probing(self, dialect: SqliteDialect, request: Request) -> SqliteDialect:
        return dialect.probing(cache(partial(probe_safety.is_safe, self.lease, request.relation)))

    def read(self, sql: str, request: Request) -> Batches:
        reader = self._reader(request)
        small, done = request.rows * _width(request) < PACKED_BYTES / 2, 0
        with self._failures():
            try:
                for batch in reader.read(sql, (), small):
                    done += len(batch)
                    yield batch
            except SumOverflow:
                # The same plan on the same snapshot gives its rows in the same order.
                dialect = self._probing(type(self._dialect)(python_sums=True), request)
                sql = RequestWriter(dialect, request).text()
                yield from reader.read(f"SELECT * FROM ({sql}) LIMIT -1 OFFSET {done}", (), False)

    @property
    def _is_utf16(self) -> bool:
        return isinstance(self._dialect, Utf16Dialect)

    def _reader(self, request: Request) -> Reader:
        return Reader(self.lease, request.columns, not self._is_utf16)

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
            with self.lease.turn() as connection:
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

    def _large_scan(self, request: Request) -> Scan | None:
        """The scan, if the request goes through all of one large table and can be packed."""
        node = source_of_rows(request.relation)
        if not (isinstance(node, Scan) and isinstance(node.table, SqliteTable)):
            return None
        narrowed = any(
            isinstance(part, RuntimeFilter) or self.engine.indexed(node.table, part)
            for predicate in node.predicates
            for part in predicate.walk()
        )
        large = node.table.rowid and node.table.rows * _width(request) > arrow_decoding.BATCH_BYTES
        return node if large and not narrowed and self._reader(request).packs else None

    def _read_runs(self, request: Request, scan: Scan) -> Batches:
        table = scan.table
        assert isinstance(table, SqliteTable)
        share = Share(scan, f"{{0}}.{table.rowid} BETWEEN ? AND ?")
        sql = RequestWriter(self._probing(self._dialect, request), request, share).text()
        reader = self._reader(request)
        with self._failures():
            for bounds in self._runs(table, arrow_decoding.BATCH_BYTES // _width(request)):
                yield from reader.read(sql, bounds, True)

    def _runs(self, table: SqliteTable, size: int) -> Iterator[tuple[int, int]]:
        """The first and last id of each run of `size` rows, however sparse the ids are."""
        ids = f"SELECT {table.rowid} FROM {table.reference} WHERE {table.rowid} >= ? ORDER BY 1"
        first = -(2**63)
        while first < 2**63:
            with self.lease.turn() as connection:
                found = connection.rows(f"{ids} LIMIT 1 OFFSET {size}", [first])
            following = found[0][0] if found else 2**63
            yield first, following - 1
            first = following


def _width(request: Request) -> int:
    return 8 + sum(2 * column.type.width for column in request.columns)
