"""Runs the fragments of a plan, each as soon as those that it needs are done.

Sources work on threads of their own. DuckDB works on the caller's, one fragment at a time, since
it uses every core by itself.
"""

from __future__ import annotations

from collections.abc import Mapping
from time import perf_counter
from typing import Any, NamedTuple

import duckdb
import pyarrow as pa

from thalweg.algebra.plan import PhysicalPlan
from thalweg.algebra.relations import Write
from thalweg.algebra.scalars import Buffer, KeySet
from thalweg.algebra.tables import LOCAL, Table
from thalweg.engines.duckdb.transaction import LocalTransaction
from thalweg.engines.interface import Engine, OpenResult, Request, Unshippable
from thalweg.errors import SourceError
from thalweg.execution.fetching import Download, Fetcher
from thalweg.execution.fragments import Fragment, Fragments
from thalweg.execution.pivot_values import pivot_values
from thalweg.execution.records import Movement, Record
from thalweg.execution.rounds import Loop
from thalweg.execution.spool import MemoryBudget, Spool
from thalweg.execution.workspace import Workspace

_STREAM_BYTES = 32 << 20  # fetched ahead of a reader
_FULL_FETCHES = 4  # that one query's memory has room for


class Memory(NamedTuple):
    """How much of one fetch is held in memory, and where the rest goes."""

    bytes: int = 512 << 20
    directory: str | None = None


class Execution:
    def __init__(
        self,
        plan: PhysicalPlan,
        engines: Mapping[str, Engine],
        transaction: LocalTransaction,
        memory: Memory,
        streams: bool = True,
    ) -> None:
        """Unless it `streams`, all rows are fetched before the last fragment runs."""
        self._streams = streams
        self.fragments = Fragments(plan)
        self.records: list[Record] = []
        self._engines = engines
        self._memory = memory
        self._budget = MemoryBudget(memory.bytes * _FULL_FETCHES)
        self._began = perf_counter()
        self._workspace = Workspace(transaction.cursor)
        self._transaction = transaction
        self._fetcher = Fetcher(self.clock)
        self._downloads: list[Download] = []
        self._estimates: dict[Buffer, float] = {}
        self._requests: dict[Buffer, Request] = {}
        self._keys: dict[KeySet, pa.Table | None] = {}
        self._follow(plan, self.fragments)

    def _follow(self, plan: PhysicalPlan, fragments: Fragments) -> None:
        self._plan, self._root, self._waiting = plan, fragments.root, fragments.all[:-1]
        self._unconfirmed = dict(plan.minimums)
        self._successor: PhysicalPlan | None = None
        self._estimates |= {fragment.buffer: fragment.rows for fragment in fragments.all}
        for fragment in self._waiting:
            self._workspace.buffers.pop(fragment.buffer, None)
        loops = [Loop(f, self._workspace, self.records) for f in fragments.all if f.rounds]
        self._loops = {part: loop for loop in loops for part in (*loop.body, loop.fragment)}
        root = fragments.root
        alone = len(root.leaves) == len(root.reads) == 1 and not plan.minimums
        self._streamed = root.reads[0].buffer if alone and self._streams else None

    def clock(self) -> float:
        return perf_counter() - self._began

    @property
    def failure(self) -> BaseException | None:
        """Why the query stopped. DuckDB passes on only the text of an error in a stream."""
        return self._fetcher.failure

    def prepare(self, query: str) -> str:
        """Run all but the last fragment, and return the SQL that gives the result on the cursor.

        A large fetch that the last fragment only reads through is still arriving. A query that it
        holds up is shown the text of this `query`.
        """
        self._open_result = OpenResult(query)
        # A fallback may turn to a cluster that this plan leaves idle.
        tables: dict[str, list[Table]] = {
            name: [] for name, engine in self._engines.items() if engine.takes_outside_work
        }
        for fragment in self._waiting:
            if fragment.engine != LOCAL:
                tables.setdefault(fragment.engine, []).extend(fragment.tables)
        self._fetcher.begin(self._engines, {e: [*dict.fromkeys(t)] for e, t in tables.items()})
        while self._waiting or self._downloads:
            self._advance()
            if self._successor and not self._downloads:
                self._follow(self._successor, Fragments(self._successor))
        assert not self._unconfirmed
        self._fetcher.expect_no_more()
        self._result = self._record(Movement.LOCAL, LOCAL, self._root.buffer)
        return self._workspace.sql(self._root, self._plan.names)

    def finish(self, rows: int) -> None:
        """Take note that the whole result was read."""
        self._result.rows, self._result.finished = rows, self.clock()

    def pivot_values(self) -> list[list[tuple[Any, ...]]]:
        """Once it is prepared, and unless it `streams`."""
        return pivot_values(self._root, self._workspace)

    def stop(self, cause: BaseException | None = None) -> None:
        """End all work at the sources. It may be called from any thread, and more than once."""
        self._fetcher.stop(cause)

    def _advance(self) -> None:
        """Do one thing: start a source if any can start, or else keep DuckDB busy, or else wait."""
        self._fetcher.check()
        ready = [f for f in self._waiting if f.needs <= self._workspace.buffers.keys()]
        if ready:
            fragment = next((f for f in ready if f.engine != LOCAL), ready[0])
            self._waiting.remove(fragment)
            if loop := self._loops.get(fragment):
                self._take_turn(fragment, loop)
            elif fragment.engine == LOCAL:
                self._compute(fragment)
            else:
                self._fetch(fragment)
            if not (self._unconfirmed or self._successor or self._has_fetches_to_start()):
                self._fetcher.expect_no_more()
            return
        assert self._downloads, "fragments wait for each other"
        with self._fetcher.changed:
            self._fetcher.changed.wait_for(lambda: self.failure or self._arrived())
        for download in self._arrived():
            self._downloads.remove(download)
            if not download.spool.complete:
                self._fetcher.hold_for(self._open_result)
            once = download.fragment.buffer is self._streamed
            self._workspace.receive(download.fragment, download.spool, download.decoders, once)
            self._confirm(download.record)

    def _has_fetches_to_start(self) -> bool:
        return any(fragment.engine != LOCAL or fragment.rounds for fragment in self._waiting)

    def _take_turn(self, fragment: Fragment, loop: Loop) -> None:
        """Run a fragment of a recursion's step, or end its round, or give its rounds up."""
        if fragment is loop.fragment:
            if loop.advance():
                self._waiting += [*loop.body, fragment]
                for key_set in (key_set for part in loop.body for key_set in part.key_sets):
                    self._keys.pop(key_set, None)
            else:
                record = self._record(Movement.LOCAL, LOCAL, fragment.buffer)
                record.rows, record.finished = loop.rows, record.started
                record.note = f"{loop.rounds:,} rounds"
        elif not loop.affords(fragment):
            assert self._plan.without_rounds is not None
            record = self._record(Movement.LOCAL, LOCAL, loop.fragment.buffer)
            record.finished = record.started
            cause = f"gave up in round {loop.rounds + 1:,}"
            self._switch_to(self._plan.without_rounds(), record, cause)
        elif fragment.engine == LOCAL:
            self._compute(fragment)
        else:
            self._fetch(fragment)

    def _arrived(self) -> list[Download]:
        return [
            download
            for download in self._downloads
            if download.spool.complete
            or (download.spool.full and download.fragment.buffer is self._streamed)
        ]

    def _compute(self, fragment: Fragment) -> None:
        record = self._record(Movement.LOCAL, LOCAL, fragment.buffer)
        try:
            record.rows = self._workspace.compute(fragment)
        except (duckdb.DataError, duckdb.InvalidInputException):
            may_recover = self._has_fetches_to_start() and self._transaction.can_begin_again
            successor = self._plan.after_failure() if may_recover else None
            if successor is None:
                raise
            self._transaction.begin_again()
            self._switch_to(successor, record, "failed")
        else:
            self._confirm(record)
        record.finished = self.clock()

    def _confirm(self, record: Record) -> None:
        """An attempt that gave too few rows ends the plan, and leaves the work to its fallback."""
        if record.rows >= self._unconfirmed.get(record.buffer, 0):
            self._unconfirmed.pop(record.buffer, None)
        else:
            assert self._plan.fallback is not None
            self._switch_to(self._plan.fallback(), record, "too few rows")

    def _switch_to(self, successor: PhysicalPlan, record: Record, cause: str) -> None:
        self._successor, self._waiting, self._unconfirmed = successor, [], {}
        record.note = cause

    def _fetch(self, fragment: Fragment) -> None:
        try:
            shipped = self._shipped(fragment)
            keys = {k: rows for k in fragment.key_sets if (rows := self._keys_of(k)) is not None}
            request = fragment.request(shipped, keys)
            snapshot = self._fetcher.verified(fragment.engine)
            fetch = snapshot.fetch(request)
        except Unshippable as cause:
            if isinstance(fragment.relation, Write):
                path = fragment.relation.destination.path
                raise SourceError(f"{fragment.engine} cannot be sent {path}: {cause}") from None
            for read in fragment.reads:
                self._sent(Movement.SHIP, fragment, read.buffer, None, f"kept local: {cause}")
            fallback = fragment.fallback()
            self._estimates |= {other.buffer: other.rows for other in fallback}
            self._waiting += fallback
            return
        self._requests[fragment.buffer] = request
        for buffer, rows in shipped.items():
            self._sent(Movement.SHIP, fragment, buffer, rows)
        for key_set in fragment.key_sets:
            self._sent(
                Movement.KEYS, fragment, key_set.buffer, keys.get(key_set), "dropped: too many"
            )
        record = self._record(Movement.FETCH, fragment.engine, fragment.buffer)
        record.statements = [*fetch.lookups, *(part.text for part in fetch.parts)]
        streamed = fragment.buffer is self._streamed
        spool = Spool(
            fetch.schema,
            self._fetcher.changed,
            min(_STREAM_BYTES, self._memory.bytes) if streamed else self._memory.bytes,
            self._budget,
            self._memory.directory,
            self._open_result if streamed else None,
            lambda: snapshot.contended,
        )
        self._downloads.append(self._fetcher.start(fragment, fetch, spool, record))

    def _shipped(self, fragment: Fragment) -> dict[Buffer, pa.Table]:
        shipped, room = {}, self._engines[fragment.engine].profile.max_shipped_values
        for read in fragment.reads:
            width = max(1, len(read.columns))
            rows = self._workspace.rows(read, room // width)
            if rows is None:
                raise Unshippable("too many rows")
            shipped[read.buffer] = rows
            room -= len(rows) * width
        return shipped

    def _keys_of(self, key_set: KeySet) -> pa.Table | None:
        if key_set not in self._keys:
            self._keys[key_set] = self._workspace.keys(key_set, self._plan.key_limits[key_set])
        return self._keys[key_set]

    def _sent(
        self,
        movement: Movement,
        to: Fragment,
        buffer: Buffer,
        rows: pa.Table | None,
        refusal: str = "",
    ) -> None:
        record = self._record(movement, to.engine, buffer)
        record.finished, record.target = record.started, to.buffer
        if rows is None:
            record.note = refusal
        else:
            record.rows, record.bytes = len(rows), rows.get_total_buffer_size()

    def _record(self, movement: Movement, source: str, buffer: Buffer) -> Record:
        self.records.append(Record(movement, source, buffer, self._estimates[buffer], self.clock()))
        return self.records[-1]
