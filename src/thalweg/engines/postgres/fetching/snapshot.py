"""Runs requests: as a stream of rows, or packed by the server if their size has a bound."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from contextlib import closing
from functools import lru_cache, partial
from itertools import chain, pairwise
from math import ceil
from threading import Semaphore
from typing import NamedTuple

import pyarrow as pa

from thalweg.algebra.relations import Aggregate, Scan, Sort, walk
from thalweg.algebra.scalars import Column
from thalweg.algebra.tables import Table
from thalweg.engines.interface import (
    WORTH_SHARING,
    Batches,
    Fetch,
    Part,
    Request,
)
from thalweg.engines.postgres.catalog.tables import PostgresTable
from thalweg.engines.postgres.driver.connection import CopyRows, PostgresConnection
from thalweg.engines.postgres.driver.server import Server
from thalweg.engines.postgres.fetching.arrow_decoding import FILLER, Wire, wire_format
from thalweg.engines.postgres.fetching.binary_copy import decoded, only_row
from thalweg.engines.postgres.fetching.column_packing import (
    LONGEST_TEXT,
    Packing,
    can_pack,
    is_stored,
)
from thalweg.engines.postgres.fetching.few_rows import FewRowsDecoder
from thalweg.engines.postgres.fetching.page_packs import PagePacks, Pages, pack_size
from thalweg.engines.postgres.fetching.planner_settings import (
    STRETCH_SHARE,
    join_settings,
    scan_settings,
)
from thalweg.engines.postgres.fetching.transaction import Statement, Transaction
from thalweg.engines.sql.caching import CachingEngine
from thalweg.engines.sql.driver.arrow_decoding import numbered_schema
from thalweg.engines.sql.snapshot import SqlSnapshot
from thalweg.engines.sql.writing.index_ranges import narrowest_range
from thalweg.engines.sql.writing.requests import RequestWriter
from thalweg.engines.sql.writing.splitting import source_of_rows

_ALONE = {"max_parallel_workers_per_gather": "0"}  # the statement's siblings keep the cores busy
_FAR_LATENCY = 0.001  # seconds, from which statements are not worth a round trip each
_WORTH_HELPERS = 0.02  # estimated seconds
# A further connection goes back to the pool only between statements, so a large result takes many.
_STATEMENT_BYTES, _MOST_STATEMENTS = 16 << 20, 64
_RANGE_SCANS = 14  # the first version that reads a range of `ctid` without reading the rest
_PACK_ROWS = 30_000  # fewer are not worth packing
_PACK_COLUMNS = 800  # each may take two of the 1,664 places in a select list
_PACK_FAILURES = 2
_PACK_KEYS = 1_000  # each pack repeats the keys
_PACK_SHARE = 0.03  # of its table, that a scan must keep
_PACK_SHARE_WITH_INDEX = 0.2  # where an index might find the rows sooner
_ONE_PACK_ROWS = range(200, 1_000_000)  # estimated, of any statement
_ONE_PACK_LIMIT = 200_000  # at least. It bounds memory where that estimate is wrong
_ONE_PACK_MARGIN = 3  # the limit, as a multiple of the estimate
_ONE_PACK_TEXT_BYTES = 512 << 20  # if it reaches its limit, and every text is as long as allowed
_ONE_PACK_COLUMNS = 32
_PACK_SAVING = 2e-7  # seconds for each row
_ENDING_ROWS = 5_000  # below this, ending a transaction by itself takes longer than packing saves
_TEXT_MARGIN = 8  # the longest text that is allowed, as a multiple of the average
_TOAST_POINTER_BYTES = 18  # what statistics count for a value that is stored out of line
_BATCH_ROWS = 1 << 16  # DuckDB scans each batch on one thread


class _Bounds(NamedTuple):
    """On what one pack may hold."""

    rows: int
    text_bytes: int  # of each value


class _ResultFormat(NamedTuple):
    wires: list[Wire]
    selected: str  # the select list that sends them
    schema: pa.Schema
    decoders: tuple[str, ...]
    few_rows: FewRowsDecoder


class PostgresSnapshot(SqlSnapshot[PostgresConnection]):
    engine: CachingEngine
    verifies_on_fetch = True

    def __init__(
        self, engine: CachingEngine, server: Server, tables: Sequence[PostgresTable]
    ) -> None:
        # Asked for now, since finding them out takes a connection.
        self._facts, self._profile = server.facts, engine.profile
        self._connections = self._profile.workers if self._facts.shares_snapshots else 1
        self._is_far = self._profile.latency >= _FAR_LATENCY
        self._transaction = Transaction(engine, server, tables, self._connections, self._is_far)
        super().__init__(engine, self._transaction.lease)

    def verify(self) -> None:
        self._transaction.verify()

    def parallelism(self, request: Request) -> int:
        if self._connections == 1 or _is_indirect(request):
            return 1
        if self._is_far:
            return self._connections  # any further statement would take a round trip
        if any(isinstance(node, Aggregate) for node in walk(request.relation)):
            return self._connections  # each statement may repeat the groups
        for_its_size = ceil(_bytes_of(request) / _STATEMENT_BYTES)
        return min(max(for_its_size, self._connections), _MOST_STATEMENTS)

    def ranges(self, table: Table, count: int) -> Sequence[str]:
        pages = self._pages(table)
        if pages < count:
            return ()
        cuts = [None, *(pages * way // count for way in range(1, count)), None]
        return [Pages(start, stop).condition for start, stop in pairwise(cuts)]

    def result_format(self, request: Request) -> tuple[pa.Schema, tuple[str, ...]]:
        format = self._format(request)
        return format.schema, format.decoders

    def prepare(self, request: Request) -> Fetch:
        # While one part unpacks, another has the connection.
        ways = 2 * self._connections
        if scan := self._packable_scan(request):
            text = RequestWriter(self.engine.dialect, request).text()
            by_pages = PagePacks(self.engine.dialect, request, scan, self._wires(request))
            packs = partial(self._packs, request, by_pages)
            parts = [Part(text, partial(packs, way, ways)) for way in range(ways)]
            return Fetch(*self.result_format(request), parts)
        statements = self._statements(request)
        split = len(statements) > 1
        read = partial(self.read, request=request, split=split)
        if bounds := self._one_pack_bounds(request, len(statements)):
            read = partial(self._one_pack, request, bounds, Semaphore(ways), split)
        parts = [Part(sql, partial(read, sql)) for sql in statements]
        return Fetch(*self.result_format(request), parts)

    def read(self, sql: str, request: Request, split: bool = False) -> Batches:
        format = self._format(request)
        select = f"SELECT {format.selected} FROM ({sql}) AS q"
        rows = self._copy(select, request, split, ends=request.last and not split)
        with self.engine.learning_scales(_tables(request)), closing(rows):
            first = next(rows)
            if first.is_last and (batches := format.few_rows.batches(first)) is not None:
                yield from batches
                return
            for arrays in decoded(chain([first], rows), [wire.sent for wire in format.wires]):
                yield _converted(arrays, format.wires, format.schema)

    def _copy(
        self, select: str, request: Request, split: bool, ends: bool
    ) -> Generator[CopyRows, None, None]:
        # Another statement may be waiting, and on a far link even a short one holds it up.
        is_costly = request.cost > WORTH_SHARING
        shares = self._connections > 1 and (split or is_costly) and not ends
        work = request.cost - self._profile.latency
        # A helper is a new process, which takes longer to start than a short statement to run.
        short = request.keys and work < _WORTH_HELPERS
        is_indirect = _is_indirect(request)
        alone = short or (split and shares and not is_indirect)
        settings = (_ALONE if alone else {}) | join_settings(request)
        if not is_indirect:
            settings |= scan_settings(request, self.engine)
        is_quick = work < WORTH_SHARING and not is_indirect
        statement = Statement(select, _tables(request), settings, shares, ends, is_quick)
        return self._transaction.copy(statement)

    def _one_pack_bounds(self, request: Request, statements: int) -> _Bounds | None:
        """None if its statements had better be read row by row."""
        if request.rows < _ONE_PACK_ROWS.start:
            return None
        wires, rows = self._wires(request), request.rows / statements
        # One that outgrows its bounds runs twice, and little is known of what a view costs.
        least_rows: float = _PACK_ROWS if _is_indirect(request) else _ONE_PACK_ROWS.start
        if request.last and statements == 1 and self._transaction.has_begun:
            # Unlike a stream it cannot end the transaction, so it must save more than that trip.
            least_rows = max(least_rows, _ENDING_ROWS, self._profile.latency / _PACK_SAVING)
        suitable = (
            request.rows >= least_rows
            and rows < _ONE_PACK_ROWS.stop
            and _bytes_of(request) / statements <= _STATEMENT_BYTES
            and not isinstance(source_of_rows(request.relation), Sort)
            and all(table.oid for table in _tables(request))  # no native query
            and len(wires) <= _ONE_PACK_COLUMNS
            and all(map(can_pack, wires))
        )
        if not suitable:
            return None
        texts = _texts(request, wires)
        if any(table.toasted for table in _tables(request)) and not all(map(_is_label, texts)):
            return None
        limit = max(_ONE_PACK_LIMIT, ceil(rows * _ONE_PACK_MARGIN))
        longest = min(LONGEST_TEXT, _ONE_PACK_TEXT_BYTES // (limit * max(len(texts), 1)))
        if any(_width(column) * _TEXT_MARGIN > longest for column in texts):
            return None
        return _Bounds(limit, longest)

    def _one_pack(
        self, request: Request, bounds: _Bounds, room: Semaphore, split: bool, sql: str
    ) -> Batches:
        """A statement's result as one row. If it outgrows its bounds, it is read row by row."""
        wires = self._wires(request)
        packing = Packing(request, wires, bounds.text_bytes)
        with room:  # or every part would fetch its pack, and hold it for a slow reader
            # If nothing else has been read, a second try may as well have a new snapshot.
            ends = request.last and not split and not self._transaction.has_begun
            rows = self._copy(packing.statement(sql, bounds.rows), request, split, ends)
            with self.engine.learning_scales(_tables(request)), closing(rows):
                arrays = packing.unpack(only_row(rows))
            if arrays is not None and len(arrays[0]) < bounds.rows:
                yield from _batches(arrays, wires)
                return
        del arrays
        yield from self.read(sql, request, split)

    def _wires(self, request: Request) -> list[Wire]:
        return self._format(request).wires

    def _format(self, request: Request) -> _ResultFormat:
        return _result_format(request.columns, self.engine.name)

    def _pages(self, table: Table) -> int:
        assert isinstance(table, PostgresTable)
        return table.pages if self._facts.version >= _RANGE_SCANS else 0

    def _packable_scan(self, request: Request) -> Scan | None:
        scan = source_of_rows(request.relation)
        if request.rows < _PACK_ROWS:
            return None
        if not (isinstance(scan, Scan) and isinstance(scan.table, PostgresTable)):
            return None
        wires = self._wires(request)
        sought = narrowest_range(request, self.engine, scan)
        if sought and sought.is_stretch and sought.share < STRETCH_SHARE:
            return None
        least_share = _PACK_SHARE_WITH_INDEX if sought else _PACK_SHARE
        suitable = (
            self._pages(scan.table) > 0
            and request.rows >= scan.table.rows * least_share
            and sum(map(len, request.keys.values())) <= _PACK_KEYS
            and not self._is_far  # each pack is a statement
            and len(wires) <= _PACK_COLUMNS
            and all(map(can_pack, wires))
            and (not scan.table.toasted or all(map(is_stored, _texts(request, wires))))
        )
        return scan if suitable else None

    def _packs(self, request: Request, packs: PagePacks, way: int, ways: int) -> Batches:
        """Every `ways`th run of the table's pages, and for the first part, all later pages."""
        wires, pages = self._wires(request), self._pages(packs.table)
        size = pack_size(_bytes_of(request), pages, ways)
        failures = 0  # in a row. Packing is given up where most runs have a text that defeats it
        for start in range(way * size, pages, ways * size):
            run = Pages(start, min(start + size, pages))
            if failures < _PACK_FAILURES and (arrays := self._pack(request, packs, run)):
                failures = 0
                yield from _batches(arrays, wires)
            else:
                failures += 1
                yield from self.read(packs.rows(run), request, split=True)
        if way == 0:  # nothing bounds what the table has gained since it was looked up
            yield from self.read(packs.rows(Pages(pages, None)), request, split=True)

    def _pack(self, request: Request, packs: PagePacks, run: Pages) -> list[pa.Array] | None:
        tables, shares = _tables(request), self._connections > 1
        for sql, packing in packs.attempts(run):
            statement = Statement(sql, tables, _ALONE, shares, is_one_of_many_packs=True)
            with self.engine.learning_scales(tables):
                if arrays := packing.unpack(only_row(self._transaction.copy(statement))):
                    return arrays
        return None


@lru_cache(maxsize=256)  # a plan that is run again has the same columns
def _result_format(columns: tuple[Column, ...], source: str) -> _ResultFormat:
    wires = [wire_format(column, source) for column in columns] or [FILLER]
    schema = _schema(wires)
    selected = ", ".join(map(Wire.selected, wires, schema.names))
    decoders = tuple(wire.decoder for wire in wires)
    return _ResultFormat(wires, selected, schema, decoders, FewRowsDecoder(wires, schema))


def _tables(request: Request) -> list[PostgresTable]:
    scanned = (leaf.table for leaf in request.leaves if isinstance(leaf, Scan))
    return [table for table in scanned if isinstance(table, PostgresTable)]


def _is_indirect(request: Request) -> bool:
    """Whether it may read tables that it does not name."""
    return not all(table.self_contained for table in _tables(request))


def _texts(request: Request, wires: Sequence[Wire]) -> list[Column]:
    columns = zip(request.columns, wires, strict=True)
    return [column for column, wire in columns if wire.type in (pa.string(), pa.binary())]


def _is_label(column: Column) -> bool:
    """Whether its texts are too short, on average, for many to be stored out of line."""
    return is_stored(column) and _width(column) < _TOAST_POINTER_BYTES


def _width(column: Column) -> float:
    measured = column.field.statistics.width if column.field else None
    return measured or column.type.width


def _bytes_of(request: Request) -> float:
    return request.rows * sum(map(_width, request.columns))


def _schema(wires: Sequence[Wire]) -> pa.Schema:
    return numbered_schema([wire.type for wire in wires])


def _batches(arrays: Sequence[pa.Array], wires: Sequence[Wire]) -> Batches:
    """The pieces are copies, since a slice would hold, and be counted as, the whole."""
    count, schema = len(arrays[0]), _schema(wires)
    if count >= 2 * _BATCH_ROWS:
        for start in range(0, count, _BATCH_ROWS):
            pieces = [pa.concat_arrays([array.slice(start, _BATCH_ROWS)]) for array in arrays]
            yield _converted(pieces, wires, schema)
    elif count:
        yield _converted(arrays, wires, schema)


def _converted(
    arrays: Sequence[pa.Array], wires: Sequence[Wire], schema: pa.Schema
) -> pa.RecordBatch:
    converted = [wire.convert(array) for wire, array in zip(wires, arrays, strict=True)]
    return pa.RecordBatch.from_arrays(converted, schema=schema)
