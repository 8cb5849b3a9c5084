"""The part of an engine, and of its snapshot, that follows from its dialect."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Generator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from thalweg.algebra.relations import Operator, Scan, Sort
from thalweg.algebra.scalars import Scalar, SortKey
from thalweg.algebra.tables import Table
from thalweg.algebra.types import SqlType
from thalweg.engines.interface import (
    WORTH_SHARING,
    Engine,
    Fetch,
    Part,
    Request,
    Snapshot,
    Unshippable,
)
from thalweg.engines.sql.catalog.index_order import IndexKey, gives_order
from thalweg.engines.sql.catalog.tables import StoredTable
from thalweg.engines.sql.dialect.dialect import Dialect
from thalweg.engines.sql.writing.requests import OutlineWriter, RequestWriter, Share
from thalweg.engines.sql.writing.splitting import shares

if TYPE_CHECKING:
    import pyarrow as pa


class SqlEngine(Engine):
    keeps_order = True

    @property
    @abstractmethod
    def dialect(self) -> Dialect: ...

    def runs(self, operator: Operator) -> bool:
        return self.dialect.runs(operator)

    def evaluates(self, scalar: Scalar) -> bool:
        return self.dialect.evaluates(scalar)

    def accepts(self, type: SqlType) -> bool:
        return self.dialect.accepts(type)

    def index_gives_order(self, table: Table, order: Sequence[SortKey]) -> bool:
        if not (order and isinstance(table, StoredTable) and table.index_orders):
            return False
        wanted = []
        for column, descending, nulls_first in order:
            if column.field is None:
                return False
            if not column.field.nullable:  # nothing is written, so the source's own rule holds
                nulls_first = self.dialect.nulls_are_least != descending
            wanted.append(IndexKey(column.field.name, descending, nulls_first))
        if not any(gives_order(index, wanted) for index in table.index_orders):
            return False
        scan = Scan(table, tuple(key.column for key in order))
        return self.runs(Sort(scan, tuple(order)))

    def describe(self, request: Request) -> str:
        writer = OutlineWriter(self.dialect, request.relation)
        return writer.statement(request.relation, request.columns)


class SqlSnapshot(Snapshot):
    """Writes a request as one statement or several. A subclass says how to run them."""

    max_statement_bytes: int | None = None

    def __init__(self, engine: SqlEngine) -> None:
        self.engine = engine

    @abstractmethod
    def wire(self, request: Request) -> tuple[pa.Schema, tuple[str, ...]]:
        """The schema of the batches that `read` gives for a request, and their decoders."""

    @abstractmethod
    def read(self, sql: str, request: Request) -> Generator[pa.RecordBatch, None, None]:
        """Run a SELECT of the request's columns, named c0, c1 and so on.

        With no columns it selects one integer. It may be wrapped to suit the transport, so long
        as its rows stay in order.
        """

    def ways(self, request: Request) -> int:
        """Into how many statements a costly request is worth dividing."""
        return 1

    def ranges(self, table: Table, count: int) -> Sequence[str]:
        """Up to `count` conditions that partition the table, as templates over its alias."""
        return ()

    def fetch(self, request: Request) -> Fetch:
        parts = [Part(sql, partial(self.read, sql, request)) for sql in self._statements(request)]
        return Fetch(*self.wire(request), parts)

    def _statements(self, request: Request) -> list[str]:
        """Where statements come out too long, keys go in smaller batches or are dropped."""
        limit, room = self.engine.profile.max_shipped_values, self.max_statement_bytes
        while True:
            statements = self._split(request, limit)
            if room is None or max(len(sql.encode()) for sql in statements) <= room:
                return statements
            sizes = (len(rows) * len(key_set.keys) for key_set, rows in request.keys.items())
            if not (limit := min(limit, max(sizes, default=0)) // 2):
                raise Unshippable("the statement is too long")

    def _split(self, request: Request, limit: int) -> list[str]:
        ways = self.ways(request) if request.cost > WORTH_SHARING else 1
        divided = shares(request, self.engine, ways, self.ranges, limit)
        # Keys that neither fit one statement nor go in batches are dropped.
        keys = {k: rows for k, rows in request.keys.items() if len(rows) * len(k.keys) <= limit}
        request = replace(request, keys=keys)
        try:
            return self._write(request, divided)
        except Unshippable:
            if not divided:
                raise
            return self._write(request, [])  # unlike a batch, a whole key set can be dropped

    def _write(self, request: Request, divided: Sequence[Share]) -> list[str]:
        dialect = self.engine.dialect
        if not divided:
            return [RequestWriter(dialect, request).text()]
        return [RequestWriter(dialect, request, share).text() for share in divided]
