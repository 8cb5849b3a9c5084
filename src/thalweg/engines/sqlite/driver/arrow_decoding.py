"""Results as Arrow.

The driver makes a Python object of every value, and gives up the interpreter's lock at every row.
So SQLite packs each column of a result into one string, which Arrow splits. Doubles and blobs,
and results too large for that, come row by row.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from thalweg.algebra.scalars import Column
from thalweg.algebra.types import Family
from thalweg.engines.interface import Batches
from thalweg.engines.sql.catalog.sampling import SAMPLE_ROWS
from thalweg.engines.sql.catalog.tables import is_carried
from thalweg.engines.sql.driver.arrays import binaries
from thalweg.engines.sql.driver.arrow_decoding import (
    BATCH_BYTES,
    FILLER,
    arrow_type,
    out_of_range,
    typed,
)
from thalweg.engines.sql.driver.lease import Lease
from thalweg.engines.sql.driver.row_batches import fetch_batch
from thalweg.engines.sqlite.driver.connection import SqliteConnection, TooBig
from thalweg.errors import Error

PACKED_BYTES = 8 * BATCH_BYTES  # of all the columns of one packed result
_SEPARATOR, _NULL = b"\xff", b"\xfe\xc0\xfe"  # UTF-8 has none of these bytes
_MAX_ROWS = 16_384
_MAX_PACKED = 1_999  # columns, beside their count


class Reader:
    """Reads statements that select these columns."""

    def __init__(self, lease: Lease[SqliteConnection], columns: Sequence[Column], utf8: bool):
        self._lease = lease
        self._columns = columns or FILLER
        self._names = [f"c{position}" for position in range(len(self._columns))]
        self._separators = [_SEPARATOR if _is_text(c) else b"," for c in self._columns]
        self._wide = any(_is_text(c) or c.type.family is Family.BLOB for c in self._columns)
        self.packs = (
            utf8
            and len(columns) <= _MAX_PACKED
            and not any(column.type.family in (Family.DOUBLE, Family.BLOB) for column in columns)
        )

    def read(self, sql: str, parameters: Sequence[object], small: bool) -> Batches:
        batch = self._packed(sql, parameters) if small and self.packs else None
        if batch is None:
            yield from self._streamed(sql, parameters)
        elif len(batch):
            yield batch

    def _packed(self, sql: str, parameters: Sequence[object]) -> pa.RecordBatch | None:
        """The whole result, unless it is too large or some text is not UTF-8."""
        packs = map(_packing, self._names, self._separators)
        statement = f"SELECT count(*), {', '.join(packs)} FROM ({sql})"
        with self._lease.turn() as connection:
            share = PACKED_BYTES // len(self._columns)
            limit = connection.driver.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, share)
            try:
                [(count, *packed)] = connection.rows(statement, parameters)
            except TooBig:
                return None
            finally:
                connection.driver.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, limit)
        if not count:
            return pa.record_batch(arrays_of([], self._columns, connection.name), self._names)
        arrays = [*map(_unpacked, packed, self._separators)]
        if any(len(array) != count for array in arrays):
            return None
        pairs = zip(arrays, self._columns, strict=True)
        return pa.record_batch([_typed(*pair, connection.name) for pair in pairs], self._names)

    def _streamed(self, sql: str, parameters: Sequence[object]) -> Batches:
        with self._lease.turn() as connection:
            cursor = connection.open_cursor(sql, parameters)
        most_rows = min(_MAX_ROWS, BATCH_BYTES // (8 * len(self._columns)))
        try:
            ended = False
            while not ended:
                with self._lease.turn(), connection.fetching():
                    rows, ended = fetch_batch(cursor.fetchmany, self._wide, most_rows, BATCH_BYTES)
                if rows:
                    arrays = arrays_of(rows, self._columns, connection.name)
                    yield pa.record_batch(arrays, self._names)
        finally:
            with suppress(Error), self._lease.turn():
                connection.close_cursor(cursor)


def arrays_of(rows: Sequence[Any], columns: Sequence[Column], source: str) -> list[pa.Array]:
    values = zip(*rows, strict=True) if rows else [()] * len(columns)
    return [_typed(_array(v), column, source) for v, column in zip(values, columns, strict=True)]


def _is_text(column: Column) -> bool:
    return column.type.family in (Family.TEXT, Family.JSON) or is_carried(column)


def _packing(name: str, separator: bytes) -> str:
    """The default comma takes half the time of any separator that is given."""
    given = "" if separator == b"," else f", x'{separator.hex()}'"
    return f"CAST(group_concat(ifnull({name}, x'{_NULL.hex()}'){given}) AS BLOB)"


def _unpacked(pack: bytes | None, separator: bytes) -> pa.Array:
    values = pc.split_pattern(binaries([pack or b""]), separator).values
    if _NULL not in (pack or b""):
        return values
    marker, null = binaries([_NULL, None])
    return pc.if_else(pc.equal(values, marker), null, values)


def _array(values: Sequence[Any]) -> pa.Array:
    """A few values go by way of text, which spares a first query the import of pandas."""
    if len(values) > SAMPLE_ROWS:
        with suppress(pa.ArrowInvalid, pa.ArrowTypeError):  # some numbers are held as text
            return pa.array(values)
    return binaries([v if v is None or isinstance(v, bytes) else str(v).encode() for v in values])


def _typed(values: pa.Array, column: Column, source: str) -> pa.Array:
    target = arrow_type(column)
    if not pa.types.is_decimal(target):
        return typed(values, column, source)
    units = values.cast(pa.string()) if pa.types.is_binary(values.type) else values
    try:
        if target.precision <= 18:  # the quicker way
            units = units.cast(pa.int64())
        whole = units.cast(pa.decimal128(38, 0) if target.precision <= 18 else pa.decimal256(76, 0))
        return whole.cast(pa.decimal128(target.precision, 0)).view(target)
    except pa.ArrowInvalid:
        largest = max(filter(None, units.to_pylist()), key=lambda count: abs(int(count)))
        raise out_of_range(Decimal(f"{largest}e-{target.scale}"), column, source) from None
