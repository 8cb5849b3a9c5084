"""A scan of a whole table, packed a run of its rows at a time.

Several runs are read at once, on connections that share the snapshot, and given out in order.
"""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Collection, Mapping
from concurrent.futures import Future, wait
from itertools import islice
from typing import NamedTuple

import pyarrow as pa

from thalweg.algebra.relations import Scan
from thalweg.algebra.scalars import Column
from thalweg.algebra.types import BIGINT
from thalweg.cancellation import STOP_SECONDS, in_background
from thalweg.engines.interface import Batches, Request
from thalweg.engines.sql.dialect.dialect import Dialect
from thalweg.engines.sql.driver.arrow_decoding import BATCH_BYTES, FILLER
from thalweg.engines.sql.driver.lease import Lease
from thalweg.engines.sql.writing.block import Block
from thalweg.engines.sql.writing.requests import RequestWriter, Share, selected_from
from thalweg.engines.sqlite.catalog.fields import SqliteTable
from thalweg.engines.sqlite.driver.connection import SqliteConnection, TooBig
from thalweg.engines.sqlite.fetching.column_packing import (
    Packer,
    Packing,
    Unpackable,
    guarded_packer,
)
from thalweg.engines.sqlite.fetching.reader import Reader
from thalweg.engines.sqlite.fetching.runs import Run, run_condition, runs
from thalweg.engines.sqlite.fetching.stored_values import COUNTED_ROWIDS, stored_packer

_RUN_ROWS = (
    20_000  # at most. Shorter runs measured slower, and longer ones are shared out less evenly
)
_FAILURES = 2  # runs that a way of packing may fail on, before it is given up
_PYTHON_FUNCTION = "thalweg_"  # how the name of each begins


class _Started(NamedTuple):
    run: Run
    stored: Mapping[Column, Packer]  # of the columns that are read without their guards
    batch: Future[pa.RecordBatch | None]


class TableScan:
    def __init__(
        self, lease: Lease[SqliteConnection], dialect: Dialect, request: Request, scan: Scan
    ) -> None:
        assert isinstance(scan.table, SqliteTable)
        self._lease, self._dialect, self._request = lease, dialect, request
        self._table = table = scan.table
        self._share = Share(scan, run_condition(table))
        self._columns = request.columns or FILLER
        self._reader = Reader(lease, request.columns, table.engine)
        self._failures: Counter[Column] = Counter()
        self._streamed_runs = 0
        self._stored = self._stored_packers(scan)
        self.packing = self._packing(self._stored)

    def batches(self, connections: int) -> Batches:
        size = max(min(_RUN_ROWS, BATCH_BYTES // packed_width(self._request)), 1)
        remaining = runs(self._lease, self._table, size)
        started: deque[_Started] = deque()
        try:
            while True:
                if (packing := self.packing) and self._streamed_runs < _FAILURES:
                    # While one run is unpacked, another has the connection. But threads that call
                    # Python for each row would only fight over its lock.
                    at_once = 1 if _PYTHON_FUNCTION in packing.statement else 2 * connections
                    for run in islice(remaining, max(at_once - len(started), 0)):
                        started.append(_Started(run, self._stored, self._start(packing, run)))
                if not started:
                    break
                yield from self._finish(started.popleft())
            sql = self._sql()
            for run in remaining:  # packing was given up
                yield from self._reader.streamed(sql, run)
        finally:
            wait([each.batch for each in started], STOP_SECONDS)

    def _stored_packers(self, scan: Scan) -> Mapping[Column, Packer]:
        table, packers = self._table, {}
        for column in selected_from(scan, self._request):
            if column.field is None or column.field.name in table.irregular:
                continue
            is_rowid = column.field.name == table.rowid_alias and column.type is BIGINT
            if is_rowid and not scan.predicates:
                packers[column] = COUNTED_ROWIDS
            elif packer := stored_packer(column, table.engine):
                packers[column] = packer
        return packers

    def _start(self, packing: Packing, run: Run) -> Future[pa.RecordBatch | None]:
        batch: Future[pa.RecordBatch | None] = Future()

        def read() -> None:
            try:
                batch.set_result(packing.read(self._lease, run))
            except BaseException as error:
                batch.set_exception(error)

        in_background(read)
        return batch

    def _finish(self, started: _Started) -> Batches:
        """Columns that defeat their packers are read again through guards, or else row by row."""
        run, stored, batch = started
        try:
            if rows := batch.result():
                yield rows
            return
        except TooBig:
            pass
        except Unpackable as failure:
            defeated = {self._columns[position] for position in failure.positions}
            self._note_failures(defeated & stored.keys())
            rest = {column: packer for column, packer in stored.items() if column not in defeated}
            if defeated <= stored.keys() and (packing := self._packing(rest)):
                yield from self._finish(_Started(run, rest, self._start(packing, run)))
                return
        self._streamed_runs += 1
        yield from self._reader.streamed(self._sql(), run)

    def _note_failures(self, columns: Collection[Column]) -> None:
        self._failures.update(columns)
        if given_up := [column for column in columns if self._failures[column] == _FAILURES]:
            self._table.irregular.update(column.field.name for column in given_up if column.field)
            self._stored = {c: packer for c, packer in self._stored.items() if c not in given_up}
            self.packing = self._packing(self._stored)

    def _packing(self, stored: Mapping[Column, Packer]) -> Packing | None:
        packers = [stored.get(c) or guarded_packer(c, self._table.engine) for c in self._columns]
        return Packing.of(self._sql(unguarded=stored), packers)

    def _sql(self, unguarded: Collection[Column] = ()) -> str:
        return _RunWriter(self._dialect, self._request, self._share, unguarded).text()


class _RunWriter(RequestWriter):
    def amend(self, block: Block) -> None:
        super().amend(block)
        if self._unguarded:
            block.source += " NOT INDEXED"  # so that the rows come in the order of their ids


def packed_width(request: Request) -> int:
    """The bytes that a row is expected to take in a pack."""
    return 8 + sum(2 * column.type.width for column in request.columns)
