"""Rows packed by SQLite into one string per column, which Arrow splits and parses.

The driver makes a Python object of every value, and gives up the interpreter's lock at every row.
It does neither for `SELECT count(*), group_concat(id), group_concat(name) FROM t`.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from thalweg.algebra.scalars import Column
from thalweg.algebra.types import Family
from thalweg.engines.sql.catalog.tables import is_carried
from thalweg.engines.sql.driver.arrays import slices, spans
from thalweg.engines.sql.driver.arrow_decoding import BATCH_BYTES
from thalweg.engines.sql.driver.lease import Lease
from thalweg.engines.sql.writing.block import numbered
from thalweg.engines.sqlite.driver.arrow_decoding import typed_values
from thalweg.engines.sqlite.driver.connection import SqliteConnection

PACKED_BYTES = 8 * BATCH_BYTES  # of all the columns of one packed result
COMMA, SEPARATOR = ",", "\x1f"  # the second, for text, is ASCII's unit separator
NULL = b"\xfe\xc0\xfe"  # UTF-8 has none of these bytes
NULL_SQL = f"x'{NULL.hex()}'"
_MOST_AGGREGATES = 1_999  # in a select list, beside the count


class Packer(NamedTuple):
    """How one column travels."""

    aggregates: tuple[str, ...]  # templates over the column
    # Given the number of rows and each aggregate's bytes. None if some value defeats it.
    unpack: Callable[..., pa.Array | None]


class Unpackable(Exception):
    """Some values need another way."""

    def __init__(self, positions: Iterable[int]) -> None:
        self.positions = list(positions)  # of their columns


class Packing:
    """Turns a SELECT of c0, c1 and so on into one of a single row, and that row into columns."""

    def __init__(self, sql: str, packers: Sequence[Packer]) -> None:
        self._packers, self._names = packers, numbered(len(packers))
        packs = [
            f"CAST({aggregate.format(name)} AS BLOB)"
            for name, packer in zip(self._names, packers, strict=True)
            for aggregate in packer.aggregates
        ]
        self.statement = f"SELECT count(*), {', '.join(packs)} FROM ({sql})"

    @classmethod
    def of(cls, sql: str, packers: Sequence[Packer | None]) -> Packing | None:
        """None if a column has no packer, or there are too many."""
        found = [packer for packer in packers if packer is not None]
        aggregates = sum(len(packer.aggregates) for packer in found)
        can_pack = len(found) == len(packers) and aggregates <= _MOST_AGGREGATES
        return cls(sql, found) if can_pack else None

    def read(
        self, lease: Lease[SqliteConnection], parameters: Sequence[object] = ()
    ) -> pa.RecordBatch | None:
        """The whole result, or None if it has no rows. Raises `TooBig` or `Unpackable`."""
        with lease.turn() as connection:
            share = PACKED_BYTES // len(self._packers)
            limit = connection.driver.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, share)
            try:
                [(count, *row)] = connection.rows(self.statement, parameters)
            finally:
                connection.driver.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, limit)
        if not count:
            return None
        packs = (pack or b"" for pack in row)
        arrays = [
            packer.unpack(count, *(next(packs) for _ in packer.aggregates))
            for packer in self._packers
        ]
        if defeated := [position for position, array in enumerate(arrays) if array is None]:
            raise Unpackable(defeated)
        return pa.record_batch(arrays, self._names)


def guarded_packer(column: Column, source: str) -> Packer | None:
    """For values as statements hold them. SQLite would round a double's text, and end a blob's."""
    if column.type.family in (Family.DOUBLE, Family.BLOB):
        return None
    separator = separator_of(column)

    def unpack(count: int, pack: bytes, not_null: bytes | None = None) -> pa.Array | None:
        values = split(pack, separator, count)
        if values is None or (not_null and int(not_null) != count - values.null_count):
            return None
        return typed_values(values, column, source)

    pack = joined(f"ifnull({{0}}, {NULL_SQL})", separator)
    may_spell_null = separator == SEPARATOR  # SQLite stores any bytes as text
    return Packer((pack, "count({0})") if may_spell_null else (pack,), unpack)


def separator_of(column: Column) -> str:
    is_text = column.type.family in (Family.TEXT, Family.JSON) or is_carried(column)
    return SEPARATOR if is_text else COMMA


def joined(value: str, separator: str) -> str:
    """The default comma is quickest. SQLite would copy any but a literal text for each row."""
    given = "" if separator == COMMA else f", '{separator}'"
    return f"group_concat({value}{given})"


def split(pack: bytes, separator: str, count: int) -> pa.Array | None:
    """A pack's values as bytes. None if it has too many, because one held the separator."""
    starts, ends = spans(pack, separator.encode())
    if len(starts) != count:
        return None
    present = None
    if NULL[0] in pack:
        data, nulls = np.frombuffer(pack, np.uint8), np.flatnonzero(ends - starts == len(NULL))
        for offset, byte in enumerate(NULL):
            nulls = nulls[data[starts[nulls] + offset] == byte]
        present = np.ones(count, np.bool_)
        present[nulls] = False
    return slices(pa.py_buffer(pack), starts, ends, present)
