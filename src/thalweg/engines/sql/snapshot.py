"""One query's view of a SQL source: a request becomes statements, run on leased connections."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Generic, NamedTuple

import pyarrow as pa

from thalweg.algebra.relations import Scan
from thalweg.algebra.scalars import FALSE
from thalweg.algebra.tables import Table
from thalweg.engines.interface import (
    Batches,
    Fetch,
    OpenResult,
    Part,
    Request,
    Snapshot,
    Unshippable,
)
from thalweg.engines.sql.driver import arrow_decoding
from thalweg.engines.sql.driver.lease import Lease
from thalweg.engines.sql.driver.pool import C
from thalweg.engines.sql.engine import SqlEngine
from thalweg.engines.sql.writing.cutoffs import with_cutoffs
from thalweg.engines.sql.writing.requests import RequestWriter, Share
from thalweg.engines.sql.writing.splitting import shares, source_of_rows


class LookedUp(NamedTuple):
    text: str
    batches: Sequence[pa.RecordBatch]

    @property
    def value(self) -> object:
        values = [value for batch in self.batches for value in batch[0]]
        try:
            return values[0].as_py() if values else None
        except (OverflowError, ValueError):  # an infinite date, or one outside Python's years
            return None


class SqlSnapshot(Snapshot, Generic[C]):
    """Writes a request as one statement or several. A subclass says how to run them."""

    max_statement_bytes: int | None = None
    stops_promptly = True

    def __init__(self, engine: SqlEngine, lease: Lease[C]) -> None:
        self.engine = engine
        self.lease = lease

    def result_format(self, request: Request) -> tuple[pa.Schema, tuple[str, ...]]:
        """The schema of the batches that `read` gives for a request, and their decoders."""
        return arrow_decoding.result_format(request.columns)

    @abstractmethod
    def read(self, sql: str, request: Request) -> Batches:
        """Run a SELECT of the request's columns, named c0, c1 and so on.

        With no columns it selects one integer. It may be wrapped to suit the transport, so long
        as its rows stay in order.
        """

    def is_worth_sharing(self, request: Request) -> bool:
        return self.engine.profile.is_worth_sharing(request.cost)

    def parallelism(self, request: Request) -> int:
        """Into how many statements a costly request is worth dividing."""
        return 1

    def ranges(self, table: Table, count: int) -> Sequence[str]:
        """Up to `count` conditions that partition the table, as templates over its alias."""
        return ()

    def fetch(self, request: Request) -> Fetch:
        if _is_empty(request):
            if self.verifies_on_fetch:  # it may be empty only by a constraint that is gone
                self.verify()
            return Fetch(*self.result_format(request), [])
        lookups: list[str] = []

        def values(cutoffs: Sequence[Request]) -> list[object]:
            found = self.look_up(cutoffs)
            lookups.extend(each.text for each in found)
            return [each.value for each in found]

        fetch = self.prepare(with_cutoffs(request, self.engine.dialect, values))
        return fetch._replace(lookups=lookups) if lookups else fetch

    def look_up(self, cutoffs: Sequence[Request]) -> list[LookedUp]:
        """Run requests that each take one statement, and give one value at most."""
        parts = [part for cutoff in cutoffs for part in self.prepare(cutoff).parts]
        return [LookedUp(part.text, list(part.batches())) for part in parts]

    def prepare(self, request: Request) -> Fetch:
        """Write a request's statements. Nothing runs until a part is read."""
        statements = self._statements(request)
        if request.last and len(statements) > 1:  # none of them is sure to run last
            request = replace(request, last=False)
        parts = [Part(sql, partial(self.read, sql, request)) for sql in statements]
        return Fetch(*self.result_format(request), parts)

    @property
    def contended(self) -> bool:
        return self.lease.wanted

    def held_by(self, result: OpenResult) -> None:
        self.lease.open_result = result

    def limit_lock_waits(self) -> None:
        self.lease.limits_lock_waits = True

    def reserve(self) -> None:
        self.lease.reserve()

    def may_take_long(self) -> None:
        self.lease.is_brief = False

    def cancel(self) -> None:
        self.lease.cancel()

    def close(self) -> None:
        self.lease.close()

    def _statements(self, request: Request) -> list[str]:
        """Where statements come out too long, keys go in smaller batches or are dropped."""
        limit, room = self.engine.profile.max_shipped_values, self.max_statement_bytes
        while True:
            statements = self._split(request, limit)
            if room is None or max(len(sql.encode()) for sql in statements) <= room:
                return statements
            sizes = (len(rows) * len(key_set.keys) for key_set, rows in request.keys.items())
            limit = min(limit, max(sizes, default=0)) // 2
            if limit == 0:
                raise Unshippable("the statement is too long")

    def _split(self, request: Request, limit: int) -> list[str]:
        ways = self.parallelism(request) if self.is_worth_sharing(request) else 1
        divided = shares(request, self.engine, ways, self.ranges, limit)
        # Keys that neither fit one statement nor go in batches are dropped.
        keys = {k: rows for k, rows in request.keys.items() if len(rows) * len(k.keys) <= limit}
        if len(keys) < len(request.keys):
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


def _is_empty(request: Request) -> bool:
    scan = source_of_rows(request.relation)
    return isinstance(scan, Scan) and FALSE in scan.predicates
