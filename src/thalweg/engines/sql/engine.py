"""The part of an engine, and of its snapshot, that follows from its dialect."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Generator, Sequence
from dataclasses import replace
from functools import partial
from math import ceil
from typing import TYPE_CHECKING

from thalweg.algebra.relations import Operator, Scan, walk
from thalweg.algebra.scalars import Column, KeyFilter, Scalar
from thalweg.algebra.tables import Table
from thalweg.algebra.types import SqlType
from thalweg.engines.interface import Engine, Fetch, Part, Request, Snapshot
from thalweg.engines.sql.dialect import Dialect, Unshippable
from thalweg.engines.sql.splitting import divisible_key_filters, divisible_scans
from thalweg.engines.sql.statements import OutlineWriter, RequestWriter, Share

if TYPE_CHECKING:
    import pyarrow as pa

_WORTH_SPLITTING = 0.015  # estimated seconds


class SqlEngine(Engine):
    @property
    @abstractmethod
    def dialect(self) -> Dialect: ...

    def runs(self, operator: Operator) -> bool:
        return self.dialect.runs(operator)

    def evaluates(self, scalar: Scalar) -> bool:
        return self.dialect.evaluates(scalar)

    def accepts(self, type: SqlType) -> bool:
        return self.dialect.accepts(type)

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
        """Run a SELECT of the request's columns, named c0, c1 and so on, in any row order.

        With no columns it selects one integer. It may be wrapped to suit the transport.
        """

    @property
    def connections(self) -> int:
        """How many statements are worth running at once on this snapshot."""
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
                if request.shipped:
                    raise Unshippable
                return statements

    def _split(self, request: Request, limit: int) -> list[str]:
        ways = self.connections if request.cost > _WORTH_SPLITTING else 1
        batched = self._key_batches(request, ways, limit)
        # Keys that neither fit one statement nor go in batches are dropped.
        keys = {k: rows for k, rows in request.keys.items() if len(rows) * len(k.keys) <= limit}
        request = replace(request, keys=keys)
        try:
            return self._write(request, batched or self._table_ranges(request, ways))
        except Unshippable:
            if not batched:
                raise
            return self._write(request, [])

    def _write(self, request: Request, shares: Sequence[Share]) -> list[str]:
        dialect = self.engine.dialect
        if not shares:
            return [RequestWriter(dialect, request).text()]
        return [RequestWriter(dialect, request, share).text() for share in shares]

    def _key_batches(self, request: Request, ways: int, limit: int) -> list[Share]:
        """Batches of the largest key set that needs them, or that leads an index scan."""
        best: list[Share] = []
        for scan, filter in divisible_key_filters(request.relation):
            if not (keys := request.keys.get(filter.key_set)):
                continue
            needed = ceil(len(keys) * len(filter.args) / limit)
            count = min(len(keys), max(needed, ways if self._leads(scan, filter) else 1))
            if count > max(len(best), 1):
                size = ceil(len(keys) / count)
                starts = range(0, len(keys), size)
                best = [Share(scan, None, filter, keys.slice(start, size)) for start in starts]
        return best

    def _leads(self, scan: Scan, filter: KeyFilter) -> bool:
        return any(self.engine.indexed(scan.table, arg) for arg in filter.args)

    def _table_ranges(self, request: Request, ways: int) -> list[Share]:
        """Ranges of the only table. With a join, each range would repeat the other side's work."""
        if ways == 1 or sum(not node.inputs for node in walk(request.relation)) > 1:
            return []
        for scan, grouped in divisible_scans(request.relation):
            if grouped is None and not any(self._seeks(scan, p) for p in scan.predicates):
                return [Share(scan, range) for range in self.ranges(scan.table, ways)]
        return []

    def _seeks(self, scan: Scan, predicate: Scalar) -> bool:
        """Whether the source may prefer an index to reading the table."""
        return any(
            isinstance(arg, Column) and self.engine.indexed(scan.table, arg)
            for arg in predicate.args
        )
