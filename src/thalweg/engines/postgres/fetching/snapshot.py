"""Runs requests: as a stream of rows, or packed by the server if plain or small."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from contextlib import closing
from functools import partial
from itertools import pairwise
from math import ceil

import pyarrow as pa

from thalweg.algebra.relations import Aggregate, Scan, Sort, walk
from thalweg.algebra.tables import Table
from thalweg.cancellation import current
from thalweg.engines.interface import (
    WORTH_SHARING,
    Batches,
    Detached,
    Fetch,
    LockWait,
    Part,
    Request,
    Resized,
)
from thalweg.engines.postgres.catalog.tables import PostgresTable
from thalweg.engines.postgres.driver.connection import CopyRows, PostgresConnection
from thalweg.engines.postgres.driver.server import Server
from thalweg.engines.postgres.fetching.arrow_decoding import FILLER, Wire, wire_format
from thalweg.engines.postgres.fetching.binary_copy import decoded
from thalweg.engines.postgres.fetching.column_packing import Packing, can_pack
from thalweg.engines.postgres.fetching.planner_settings import join_settings
from thalweg.engines.postgres.fetching.transaction import Transaction
from thalweg.engines.sql.caching import CachingEngine
from thalweg.engines.sql.driver.arrow_decoding import numbered_schema
from thalweg.engines.sql.snapshot import SqlSnapshot
from thalweg.engines.sql.writing.requests import RequestWriter, Share
from thalweg.engines.sql.writing.splitting import seeks, source_of_rows
from thalweg.errors import StaleCatalog

_ALONE = {"max_parallel_workers_per_gather": "0"}  # the statement's siblings keep the cores busy
_WORTH_HELPERS = 0.02  # estimated seconds
# A further connection goes back to the pool only between statements, so a large result takes many.
_STATEMENT_BYTES, _MOST_STATEMENTS = 16 << 20, 64
_RANGE_SCANS = 14  # the first version that reads a range of `ctid` without reading the rest
_PACK_BYTES = 1 << 19  # past this, the server takes fresh memory from the system for each pack
_PACK_PAGES = range(128, 1024)
_PACK_ROWS = 30_000  # fewer are not worth packing
_PACK_COLUMNS = 800  # each may take two of the 1,664 places in a select list
_PACK_KEYS = 1_000  # each pack repeats the keys
_PACK_LATENCY = 0.001  # and costs a round trip
_PACK_SHARE = 0.03  # of its table, that a scan must keep
_PACK_SHARE_WITH_INDEX = 0.2  # where an index might find the rows sooner
_ONE_PACK_ROWS = range(200, 50_000)  # estimated, of any statement
_ONE_PACK_LIMIT = 200_000  # bounds the server's memory where that estimate is wrong
_ONE_PACK_COLUMNS = 16


class PostgresSnapshot(SqlSnapshot[PostgresConnection]):
    engine: CachingEngine

    def __init__(
        self, engine: CachingEngine, server: Server, tables: Sequence[PostgresTable]
    ) -> None:
        # Asked for now, since finding them out takes a connection.
        self._facts, self._profile = server.facts, engine.profile
        self._connections = self._profile.workers if self._facts.shares_snapshots else 1
        self._statement = current()
        checks_sizes = engine.checks_sizes_for(self._statement)
        self._transaction = Transaction(server, tables, self._connections, checks_sizes)
        super().__init__(engine, self._transaction.lease)
        self._tables = tables

    def verify(self) -> None:
        try:
            with self.lease.turn():
                pass
        except (LockWait, Detached):
            raise
        except Resized:
            raise self.engine.resized(self._tables, self._statement) from None
        except StaleCatalog:
            self.engine.forget(self._tables)
            raise

    def parallelism(self, request: Request) -> int:
        if self._connections == 1 or _is_indirect(request):
            return 1
        if any(isinstance(node, Aggregate) for node in walk(request.relation)):
            return self._connections  # each statement may repeat the groups
        for_its_size = ceil(_bytes_of(request) / _STATEMENT_BYTES)
        return min(max(for_its_size, self._connections), _MOST_STATEMENTS)

    def ranges(self, table: Table, count: int) -> Sequence[str]:
        pages = self._pages(table)
        if pages < count:
            return ()
        cuts = [None, *(pages * way // count for way in range(1, count)), None]
        return [_between(start, stop) for start, stop in pairwise(cuts)]

    def result_format(self, request: Request) -> tuple[pa.Schema, tuple[str, ...]]:
        wires = self._wires(request)
        return _schema(wires), tuple(wire.decoder for wire in wires)

    def prepare(self, request: Request) -> Fetch:
        if scan := self._packable_scan(request):
            ways = 2 * self._connections  # while one part unpacks, another has the connection
            text = RequestWriter(self.engine.dialect, request).text()
            reads = [partial(self._packs, request, scan, way, ways) for way in range(ways)]
            return Fetch(*self.result_format(request), [Part(text, read) for read in reads])
        statements = self._statements(request)
        split = len(statements) > 1
        read = self._one_pack if self._fits_one_pack(request, len(statements)) else self.read
        parts = [Part(sql, partial(read, sql, request, split)) for sql in statements]
        return Fetch(*self.result_format(request), parts)

    def read(self, sql: str, request: Request, split: bool = False) -> Batches:
        wires = self._wires(request)
        schema = _schema(wires)
        selected = ", ".join(map(Wire.selected, wires, schema.names))
        rows = self._copy(f"SELECT {selected} FROM ({sql}) AS q", request, split)
        with self.engine.learning_scales(_tables(request)), closing(rows):
            for arrays in decoded(rows, [wire.sent for wire in wires]):
                yield _converted(arrays, wires, schema)

    def _copy(self, select: str, request: Request, split: bool) -> Generator[CopyRows, None, None]:
        share = self._connections > 1 and (split or request.cost > WORTH_SHARING)
        # A helper is a new process, which takes longer to start than a short statement to run.
        short = request.keys and request.cost < _WORTH_HELPERS
        alone = short or (split and share and not _is_indirect(request))
        settings = (_ALONE if alone else {}) | join_settings(request)
        return self._transaction.copy(select, settings, share, _tables(request))

    def _fits_one_pack(self, request: Request, statements: int) -> bool:
        wires = self._wires(request)
        has_text = any(wire.type == pa.string() for wire in wires)
        return (
            request.rows >= _ONE_PACK_ROWS.start
            and request.rows / statements < _ONE_PACK_ROWS.stop
            and _bytes_of(request) / statements < 4 * _PACK_BYTES
            and not isinstance(source_of_rows(request.relation), Sort)
            and not _is_indirect(request)  # it may have to run twice
            and len(wires) <= _ONE_PACK_COLUMNS
            and all(map(can_pack, wires))
            and not (has_text and any(table.toasted for table in _tables(request)))
        )

    def _one_pack(self, sql: str, request: Request, split: bool) -> Batches:
        """A result that should be small, as one row. If it is not, it is read row by row."""
        wires, not_null = self._wires(request), request.relation.props.not_null
        packing = Packing(wires, [column not in not_null for column in request.columns])
        bounded = f"SELECT * FROM ({sql}) AS q LIMIT {_ONE_PACK_LIMIT}"
        rows = self._copy(packing.statement(bounded), request, split)
        with self.engine.learning_scales(_tables(request)), closing(rows):
            [row] = decoded(rows, packing.types)
        arrays = packing.unpack(row)
        if arrays is None or len(arrays[0]) == _ONE_PACK_LIMIT:
            yield from self.read(sql, request, split)
        elif len(arrays[0]):
            yield _converted(arrays, wires, _schema(wires))

    def _wires(self, request: Request) -> list[Wire]:
        return [wire_format(column, self.engine.name) for column in request.columns] or [FILLER]

    def _pages(self, table: Table) -> int:
        assert isinstance(table, PostgresTable)
        return table.pages if self._facts.version >= _RANGE_SCANS else 0

    def _packable_scan(self, request: Request) -> Scan | None:
        scan = source_of_rows(request.relation)
        if not (isinstance(scan, Scan) and isinstance(scan.table, PostgresTable)):
            return None
        wires = self._wires(request)
        least_share = _PACK_SHARE_WITH_INDEX if seeks(self.engine, scan) else _PACK_SHARE
        suitable = (
            self._pages(scan.table) > 0
            and request.rows >= max(_PACK_ROWS, scan.table.rows * least_share)
            and sum(map(len, request.keys.values())) <= _PACK_KEYS
            and self._profile.latency < _PACK_LATENCY
            and len(wires) <= _PACK_COLUMNS
            and all(map(can_pack, wires))
            and not (scan.table.toasted and any(wire.type == pa.string() for wire in wires))
        )
        return scan if suitable else None

    def _packs(self, request: Request, scan: Scan, way: int, ways: int) -> Batches:
        """Every `ways`th run of the table's pages, and for the first part, all later pages."""
        assert isinstance(scan.table, PostgresTable)
        wires, not_null = self._wires(request), request.relation.props.not_null
        packing = Packing(wires, [column not in not_null for column in request.columns])
        schema, pages = _schema(wires), scan.table.pages
        size = _pack_size(request, pages)
        share = self._connections > 1

        def within(start: int, stop: int | None) -> str:
            return RequestWriter(
                self.engine.dialect, request, Share(scan, _between(start, stop))
            ).text()

        for start in range(way * size, pages, ways * size):
            sql = within(start, min(start + size, pages))
            rows = self._transaction.copy(packing.statement(sql), _ALONE, share, [scan.table])
            with self.engine.learning_scales([scan.table]):
                [row] = decoded(rows, packing.types)
            if (arrays := packing.unpack(row)) is None:
                yield from self.read(sql, request, split=True)
            elif len(arrays[0]):
                yield _converted(arrays, wires, schema)
        if way == 0:  # nothing bounds what the table has gained since it was looked up
            yield from self.read(within(pages, None), request, split=True)


def _tables(request: Request) -> list[PostgresTable]:
    scanned = (leaf.table for leaf in request.leaves if isinstance(leaf, Scan))
    return [table for table in scanned if isinstance(table, PostgresTable)]


def _is_indirect(request: Request) -> bool:
    """Whether it may read tables that it does not name."""
    return not all(table.self_contained for table in _tables(request))


def _bytes_of(request: Request) -> float:
    row_bytes = 0.0
    for column in request.columns:
        measured = column.field.statistics.width if column.field else None
        row_bytes += measured or column.type.width
    return request.rows * row_bytes


def _pack_size(request: Request, pages: int) -> int:
    """How many pages go into one pack."""
    size = request.rows * sum(column.type.width for column in request.columns)
    return min(max(ceil(_PACK_BYTES * pages / size), _PACK_PAGES.start), _PACK_PAGES.stop)


def _between(start: int | None, stop: int | None) -> str:
    bounds = {">=": start, "<": stop}
    return " AND ".join(
        f"{{0}}.ctid {operator} '({page},0)'"
        for operator, page in bounds.items()
        if page is not None
    )


def _schema(wires: Sequence[Wire]) -> pa.Schema:
    return numbered_schema([wire.type for wire in wires])


def _converted(
    arrays: Sequence[pa.Array], wires: Sequence[Wire], schema: pa.Schema
) -> pa.RecordBatch:
    converted = [wire.convert(array) for wire, array in zip(wires, arrays, strict=True)]
    return pa.RecordBatch.from_arrays(converted, schema=schema)
