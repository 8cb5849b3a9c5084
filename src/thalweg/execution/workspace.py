"""One query's DuckDB connection, and the buffers that it can read. They go when it is closed."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

import duckdb
import pyarrow as pa

from thalweg.algebra.equality import blurred
from thalweg.algebra.relations import Aggregate, Filter, Limit, Read, Relation, Sort
from thalweg.algebra.runtime_filters import Span, is_bounds
from thalweg.algebra.scalars import Buffer, Column, KeySet, any_of, predicate
from thalweg.algebra.types import Family
from thalweg.engines.duckdb.dialect import DuckDbDialect
from thalweg.engines.duckdb.transaction import LocalTransaction
from thalweg.engines.sql.writing.splitting import source_of_rows
from thalweg.engines.sql.writing.writer import FromItem, write
from thalweg.execution.barriers import with_barriers
from thalweg.execution.fetched import Fetched, is_finished
from thalweg.execution.fragments import Fragment
from thalweg.execution.key_sets import (
    MOST_RANGES_READ,
    bounds_query,
    buckets_query,
    few_ranges,
    with_lists_unnested,
    worth_sending,
)
from thalweg.execution.ordering import in_order_of_arrival, plans_a_join
from thalweg.execution.spool import Spool

_DIALECT = DuckDbDialect()
_serial = count()  # of buffers. The queries of one explicit transaction share a connection.
_MOST_BYTES_SENT = 64 << 20  # as keys or shipped rows, which become the text of a statement
_LENGTHS = {Family.TEXT: "strlen", Family.JSON: "strlen", Family.BLOB: "octet_length"}


class _Received(NamedTuple):
    columns: Sequence[Column]
    decoders: Sequence[str]
    spool: Spool
    table: pa.Table | None


class Workspace:
    """DuckDB is opened, and shown the fetched rows, only once some SQL is to run."""

    def __init__(self, transaction: LocalTransaction) -> None:
        self.buffers: dict[Buffer, FromItem] = {}
        self.streams: set[Buffer] = set()  # those that can be read only once
        self._transaction = transaction
        self._sorted: set[Buffer] = set()
        self._received: dict[Buffer, _Received] = {}
        self._unregistered: dict[str, _Received] = {}

    @property
    def cursor(self) -> duckdb.DuckDBPyConnection:
        cursor = self._transaction.cursor
        while self._unregistered:
            name, (_, _, spool, table) = self._unregistered.popitem()
            cursor.register(name, spool.reader() if table is None else table)
        return cursor

    def fetched(self, buffer: Buffer, columns: Sequence[Column]) -> Fetched | None:
        """Some of a buffer's stored columns, if they can be read without DuckDB."""
        if (received := self._received.get(buffer)) is None:
            return None
        types = received.spool.schema.types
        positions = [received.columns.index(column) for column in columns]
        for position, column in zip(positions, columns, strict=True):
            decoder = received.decoders[position] if received.decoders else "{0}"
            if not is_finished(types[position], decoder, column.type):
                return None
        return Fetched(received.spool, received.table, positions, [c.type for c in columns])

    def forget(self, buffer: Buffer) -> None:
        self.buffers.pop(buffer, None)
        self._received.pop(buffer, None)

    def release(self) -> None:
        """Let go of the fetched rows. DuckDB keeps those that it has been shown."""
        self._received, self._unregistered = {}, {}

    def sql(self, fragment: Fragment, names: Sequence[str] | None = None) -> str:
        cursor, relation = self.cursor, with_barriers(fragment.relation)
        sql = write(relation, fragment.columns, _DIALECT, self.buffers, names)
        read = source_of_rows(relation)
        if not isinstance(read, Read) or read is relation or read.buffer not in self._sorted:
            return sql
        if not plans_a_join(cursor, sql):
            return sql
        relation, numbered = in_order_of_arrival(relation, self.buffers[read.buffer])
        return write(relation, fragment.columns, _DIALECT, {read.buffer: numbered}, names)

    def compute(self, fragment: Fragment) -> int:
        """Run a fragment into a temporary table, which keeps exact types and can spill."""
        name = self._name()
        stored = self.cursor.execute(f"CREATE TEMP TABLE {name} AS {self.sql(fragment)}").fetchall()
        rows = int(stored[0][0])
        self.forget(fragment.buffer)
        self._define(fragment, name, empty=not rows)
        return rows

    def receive(
        self, fragment: Fragment, spool: Spool, decoders: Sequence[str], once: bool
    ) -> None:
        """Make fetched rows readable.

        DuckDB takes a stream for one row, and would order joins badly. So only rows that are read
        `once`, with no join, stay a stream.
        """
        name, table = self._name(), spool.table()
        self._unregistered[name] = received = _Received(fragment.columns, decoders, spool, table)
        if table is None and not once:
            stream, name = name, self._name()
            self.cursor.execute(f"CREATE TEMP TABLE {name} AS FROM {stream}")
            self.forget(fragment.buffer)
        else:
            self._received[fragment.buffer] = received
            if table is None:
                self.streams.add(fragment.buffer)
        self._define(fragment, name, table is not None and not len(table), decoders)

    def _define(
        self, fragment: Fragment, name: str, empty: bool, decoders: Sequence[str] = ()
    ) -> None:
        """DuckDB skips whatever joins a table that it knows to be empty, errors included."""
        source = f"(FROM {name} WHERE false)" if empty else name
        self.buffers[fragment.buffer] = FromItem.named(source, fragment.columns, decoders)
        if isinstance(fragment.relation, Sort):
            self._sorted.add(fragment.buffer)

    def keys(self, key_set: KeySet, limit: int) -> pa.Table | None:
        """The sorted keys, unless there are more than `limit`, or some cannot be told.

        Ranges are instead widened until they are few enough.
        """
        if (fetched := self._fetched_keys(key_set)) is not None:
            return fetched if len(fetched) <= limit else None
        stored = tuple(self.buffers[key_set.buffer].columns)
        read: Relation = Read(key_set.buffer, stored, stored)
        # Bounds and ranges that are computed from a blurred key are as unsure as it is.
        parts = {part: None for key in key_set.keys for part in key.walk() if not part.fallible}
        unsure = [*filter(None, map(blurred, parts))]
        if unsure and self._at_most(Filter(read, (any_of(unsure),)), (), 0) is None:
            return None
        if is_bounds(bounds := key_set.keys[0]):
            buckets = self._at_most(*buckets_query(read, bounds), MOST_RANGES_READ)
            return None if buckets is None else few_ranges(buckets, bounds)
        if isinstance(span := key_set.keys[0], Span):
            ranges = self._at_most(*bounds_query(read, span), MOST_RANGES_READ)
            return None if ranges is None else worth_sending(ranges, span, limit)
        read, key_set = with_lists_unnested(read, key_set)
        present = tuple([predicate("is not null", key) for key in key_set.keys])
        rows = Filter(read, present)
        columns = [Column("key", key.type) for key in key_set.keys]
        distinct = Aggregate(rows, tuple(zip(columns, key_set.keys, strict=True)))
        keys = self._at_most(distinct, columns, limit)
        return (
            None
            if keys is None
            else keys.sort_by([(name, "ascending") for name in keys.schema.names])
        )

    def _fetched_keys(self, key_set: KeySet) -> pa.Table | None:
        """Those of a key that is a column of a small fetch."""
        key, *others = key_set.keys
        if others or type(key) is not Column:
            return None
        fetched = self.fetched(key_set.buffer, [key])
        rows = self._to_send(fetched) if fetched and fetched.is_comparable else None
        return None if rows is None else pa.table([rows[0].unique().drop_null().sort()], ["c0"])

    def rows(self, read: Read, limit: int) -> pa.Table | None:
        """A buffer's rows, unless there are more than `limit`."""
        fetched = self.fetched(read.buffer, read.stored) if read.stored else None
        if fetched and (rows := self._to_send(fetched)) is not None:
            return rows if len(rows) <= limit else None
        return self._at_most(read, read.columns, limit)

    def _to_send(self, fetched: Fetched) -> pa.Table | None:
        """None leaves it to DuckDB."""
        if not fetched.is_few:
            return None
        names = [f"c{position}" for position in range(len(fetched.positions))]
        rows = fetched.to_arrow(names, self._transaction.time_zone)
        is_small = rows is not None and rows.get_total_buffer_size() <= _MOST_BYTES_SENT
        return rows if is_small else None

    def _at_most(
        self, relation: Relation, columns: Sequence[Column], limit: int
    ) -> pa.Table | None:
        sql = write(Limit(relation, (), limit + 1), columns, _DIALECT, self.buffers)
        lengths = [
            f"{_LENGTHS[column.type.family]}(#{position})"
            for position, column in enumerate(columns, 1)
            if column.type.family in _LENGTHS
        ]
        if lengths:
            totals = " + ".join(f"coalesce(sum({length}), 0)" for length in lengths)
            [(size,)] = self.cursor.execute(f"SELECT {totals} FROM ({sql})").fetchall()
            if size > _MOST_BYTES_SENT:
                return None
        table = self.cursor.sql(sql).to_arrow_table()
        return table if len(table) <= limit else None

    def _name(self) -> str:
        return f"thalweg_buffer_{next(_serial)}"
