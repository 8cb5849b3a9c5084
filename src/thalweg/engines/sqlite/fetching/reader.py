"""Any statement's result: in one pack if it is of middling size, and otherwise row by row."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa

from thalweg.algebra.scalars import Column
from thalweg.algebra.types import Family
from thalweg.engines.interface import Batches
from thalweg.engines.sql.catalog.tables import is_carried
from thalweg.engines.sql.driver.arrow_decoding import BATCH_BYTES, FILLER
from thalweg.engines.sql.driver.few_rows import FEW_ROWS, batch_of_few
from thalweg.engines.sql.driver.lease import Lease
from thalweg.engines.sql.driver.row_batches import fetch_batch
from thalweg.engines.sql.writing.block import numbered
from thalweg.engines.sqlite.driver.arrow_decoding import arrays_of
from thalweg.engines.sqlite.driver.connection import SqliteConnection, TooBig
from thalweg.engines.sqlite.fetching.column_packing import Packing, Unpackable, guarded_packer
from thalweg.errors import Error

_MAX_ROWS = 16_384
_WIDE = (Family.TEXT, Family.JSON, Family.BLOB)


class Reader:
    """Reads statements that select these columns."""

    def __init__(self, lease: Lease[SqliteConnection], columns: Sequence[Column], source: str):
        self._lease = lease
        self._columns = columns or FILLER
        self._source = source

    def packed(self, sql: str, parameters: Sequence[object] = ()) -> Batches:
        """Row by row after all, if the result is too large or a text holds the separator."""
        packers = [guarded_packer(column, self._source) for column in self._columns]
        if packing := Packing.of(sql, packers):
            with suppress(TooBig, Unpackable):
                if batch := packing.read(self._lease, parameters):
                    yield batch
                return
        yield from self.streamed(sql, parameters)

    def streamed(self, sql: str, parameters: Sequence[object] = ()) -> Batches:
        """A cursor stays on its connection, and only the first is kept from turn to turn."""
        columns = self._columns
        wide = any(column.type.family in _WIDE or is_carried(column) for column in columns)
        most_rows = min(_MAX_ROWS, BATCH_BYTES // (8 * len(columns)))
        with self._lease.turn(first_only=True) as connection:
            cursor = connection.open_cursor(sql, parameters)
        try:
            ended = False
            while not ended:
                with self._lease.turn(first_only=True), connection.fetching():
                    rows, ended = fetch_batch(cursor.fetchmany, wide, most_rows, BATCH_BYTES)
                if rows:
                    yield self._batch(rows)
        finally:
            with suppress(Error), self._lease.turn(first_only=True):
                connection.close_cursor(cursor)

    def _batch(self, rows: Sequence[Any]) -> pa.RecordBatch:
        columns = self._columns
        if len(rows) <= FEW_ROWS and (batch := batch_of_few(rows, columns, in_units=True)):
            return batch
        return pa.record_batch(arrays_of(rows, columns, self._source), numbered(len(columns)))
