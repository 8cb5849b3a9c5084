"""Runs the fragments of a plan, each as soon as those that it needs are done.

DuckDB works on the caller's thread, one fragment at a time, since it uses every core by itself.
Sources work on threads of their own, unless there is nothing else for the caller's to do.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence, Set
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from threading import Lock
from typing import Any, NamedTuple

import duckdb

from thalweg.algebra.plan import Adapter, Computed, PhysicalPlan, Step, Timing
from thalweg.algebra.relations import Write
from thalweg.algebra.scalars import Buffer
from thalweg.algebra.tables import LOCAL, Table
from thalweg.engines.duckdb.transaction import LocalTransaction
from thalweg.engines.interface import Engine, Fetch, OpenResult, Request, Snapshot, Unshippable
from thalweg.errors import Cancelled, SourceError
from thalweg.execution.fetched import Fetched
from thalweg.execution.fetching import Download, Fetcher
from thalweg.execution.fragments import Fragment, Fragments
from thalweg.execution.journal import Journal
from thalweg.execution.overruns import Overran, Watchdog, may_look_up_first, scans_of, time_limit
from thalweg.execution.pivot_values import pivot_values
from thalweg.execution.records import Movement, Record
from thalweg.execution.rounds import Loop
from thalweg.execution.sending import Sender
from thalweg.execution.spool import MemoryBudget, Spool
from thalweg.execution.surprises import Rest, is_same_fetch, may_be_broken_off, replanned
from thalweg.execution.workspace import Workspace

_STREAM_BYTES = 32 << 20  # fetched ahead of a reader
_BRIEF_SECONDS = 0.2  # estimated; a judgement. It allows a few round trips on a far link
_FULL_FETCHES = 4  # that one query's memory has room for
WATCH_SECONDS = 0.05  # between two looks for a fetch that has overrun
_SLOW_START_SECONDS = 0.25  # past which something is taken to keep a transaction from beginning
MOST_REPLANS = 4  # after surprises, in one query; arbitrary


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
        self.journal = Journal(self.fragments)
        self.clock = self.journal.clock
        self._engines = engines
        self._memory = memory
        self._workspace = Workspace(transaction)
        self._transaction = transaction
        self._stopping = Lock()
        self._stopped_by: BaseException | None = None
        self._fetcher = Fetcher(self.clock)
        self._downloads: list[Download] = []
        self._requests: dict[Buffer, Request] = {}
        self._sender = Sender(self._workspace)
        self._given_up: list[tuple[Adapter, Step, Record]] = []
        self._has_given_up = False
        self._replans = 0
        self._has_had_effects = False  # such as `nextval`'s, which starting again would repeat
        self._follow(self.fragments)

    def _follow(self, fragments: Fragments, done: Mapping[Step, Computed] | None = None) -> None:
        """Without what is `done`, the plan starts from the tables."""
        plan = self._plan = fragments.plan
        self._current, self._root, self._waiting = fragments, fragments.root, fragments.all[:-1]
        self._done = dict(done or {})
        self._unconfirmed = dict(plan.minimums)
        self._successor: Fragments | None = None
        self._watchdog: Watchdog | None = None
        if plan.adapter is not None and not self._has_had_effects:
            self._watchdog = Watchdog(plan.adapter, self._has_given_up)
        for fragment in self._waiting:
            self._workspace.forget(fragment.buffer)
        loops = [Loop(f, self._workspace, self.journal.records) for f in fragments.all if f.rounds]
        self._loops = {part: loop for loop in loops for part in (*loop.body, loop.fragment)}
        self._may_replan = not (loops or plan.minimums) and self._replans < MOST_REPLANS
        root = fragments.root
        alone = len(root.leaves) == len(root.reads) == 1 and not (plan.minimums or done)
        self._streamed = root.reads[0].buffer if alone and self._streams else None
        self._selection = root.as_selection()

    @property
    def failure(self) -> BaseException | None:
        """Why the query stopped. DuckDB passes on only the text of an error in a stream."""
        return self._fetcher.failure

    @property
    def only_fetches(self) -> bool:
        """Whether the plan leaves DuckDB nothing to compute."""
        return self._selection is not None and all(f.engine != LOCAL for f in self._waiting)

    def prepare(self, query: str) -> None:
        """Run all but the last fragment.

        A large fetch that the last fragment only reads through is still arriving. A query that it
        holds up is shown the text of this `query`.
        """
        self._open_result = OpenResult(query)
        self._open_snapshots()
        while self._waiting or self._downloads or self._successor:
            if self._successor is None or self._downloads:
                self._advance()
            elif self._fetcher.ended:
                self._end_snapshots()
                self._follow(self._successor)
                self._open_snapshots()
            else:
                self._follow(self._successor)
        assert not self._unconfirmed
        self._expect_no_more_fetches()
        for adapter, top, record in self._given_up:
            adapter.note_overrun(
                top, record.seconds, self.clock() - record.started - record.seconds
            )
        self._result = self.journal.record(Movement.LOCAL, LOCAL, self._root.buffer)

    def sql(self) -> str:
        """Once it is prepared: what gives the result on the transaction's cursor."""
        return self._workspace.sql(self._root, self._plan.names)

    def fetched(self) -> Fetched | None:
        """Once it is prepared: the result, if it needs nothing from DuckDB."""
        if self._selection is None:
            return None
        buffer, columns, keys, order = self._selection
        fetched = self._workspace.fetched(buffer, columns)
        if fetched is None or not order:
            return fetched
        sorted_by = self._workspace.fetched(buffer, keys)
        return sorted_by and fetched.in_order(sorted_by, order)

    def finish(self, rows: int) -> None:
        """Take note that the whole result was read."""
        self._result.rows, self._result.finished = rows, self.clock()
        if self._plan.adapter:
            self._plan.adapter.note_finished(self._plan.root, rows, None)

    def pivot_values(self) -> list[list[tuple[Any, ...]]]:
        """Once it is prepared, and unless it `streams`."""
        return pivot_values(self._root, self._workspace)

    def stop(self, cause: BaseException | None = None) -> None:
        """End all work at the sources. It may be called from any thread, and more than once."""
        with self._stopping:
            self._stopped_by = self._stopped_by or cause or Cancelled("The result was closed")
            fetcher = self._fetcher
        fetcher.stop(cause)
        self._workspace.release()

    def _open_snapshots(self) -> None:
        # A fallback may turn to a cluster that this plan leaves idle.
        tables: dict[str, list[Table]] = {
            name: [] for name, engine in self._engines.items() if engine.takes_outside_work
        }
        fetches = [fragment for fragment in self._waiting if fragment.engine != LOCAL]
        for fragment in fetches:
            tables.setdefault(fragment.engine, []).extend(fragment.tables)
        lasting = {f.engine for f in fetches if not self._is_last(f)} if len(tables) > 1 else set()
        self._budget = MemoryBudget(self._memory.bytes * _FULL_FETCHES)
        self._fetcher.begin(
            self._engines,
            {source: [*dict.fromkeys(read)] for source, read in tables.items()},
            lasting,
            has_other_work=any(f.engine == LOCAL and not f.needs for f in self._waiting),
            is_brief=self._is_brief(fetches),
        )

    def _is_brief(self, fetches: Sequence[Fragment]) -> bool:
        """Whether the sources are expected to be done with soon, by more than a guess."""
        seconds = sum(fragment.cost for fragment in self._waiting)
        return seconds < _BRIEF_SECONDS and all(
            self._engines[fetch.engine].can_price_fetch(table)
            for fetch in fetches
            for table in fetch.tables
        )

    def _end_snapshots(self) -> None:
        """So that a plan which starts from the tables can have new ones."""
        fresh = Fetcher(self.clock)
        fresh.held = self._fetcher.held
        with self._stopping:
            if self._stopped_by is not None:
                raise self._stopped_by
            abandoned, self._fetcher = self._fetcher, fresh
        abandoned.stop()

    def _expect_no_more_fetches(self) -> None:
        self._may_replan = False
        self._fetcher.verify()  # the plan relied on the catalog even of a source that it spared
        self._fetcher.expect_no_more()

    def _is_last(self, fragment: Fragment) -> bool:
        """Whether its source's snapshot can end with this fetch."""
        source, adapter = fragment.engine, self._plan.adapter
        if self._loops or self._fetcher.held:
            return False
        if any(d.parts_left and d.fragment.engine == source for d in self._fetcher.downloads):
            return False
        others = [other for other in self._waiting if other is not fragment]
        if any(other.engine == source for other in others):
            return False
        others += [download.fragment for download in self._downloads]
        return not (self._may_replan and adapter and may_be_broken_off(adapter, fragment, others))

    def _ready(self) -> list[Fragment]:
        filled = self._workspace.buffers.keys()
        return [
            fragment
            for fragment in self._waiting
            if fragment.needs <= filled
            and (self._fetcher.can_last(fragment.engine) or self._is_last(fragment))
        ]

    def _advance(self) -> None:
        """Do one thing: start a source if any can start, or else keep DuckDB busy, or else wait."""
        self._fetcher.check()
        ready = self._ready()
        if not ready:
            self._await_download()
        else:
            fragment = next((f for f in ready if f.engine != LOCAL), ready[0])
            self._waiting.remove(fragment)
            if loop := self._loops.get(fragment):
                self._take_turn(fragment, loop)
            elif fragment.engine == LOCAL:
                self._compute(fragment)
            else:
                self._fetch(fragment)
        may_change = self._unconfirmed or self._successor or self._may_break_off_a_fetch()
        if not (may_change or self._has_fetches_to_start()):
            self._expect_no_more_fetches()

    def _await_download(self) -> None:
        assert self._downloads, "fragments wait for each other"
        with self._fetcher.changed:
            has_news = self._fetcher.changed.wait_for(
                lambda: self.failure or self._arrived(), WATCH_SECONDS if self._watchdog else None
            )
        if not has_news and self._watchdog:
            overdue = self._watchdog.overdue(self._fetcher.downloads, self.clock())
            if overrun := {download.fragment: download.record for download in overdue}:
                self._give_up_fetches(overrun)
        elif arrived := self._arrived():
            self._receive(arrived[0])

    def _receive(self, download: Download) -> None:
        self._downloads.remove(download)
        fragment, is_complete = download.fragment, download.spool.complete
        if not is_complete:
            self._fetcher.hold_for(self._open_result)
        once = fragment.buffer is self._streamed
        self._workspace.receive(fragment, download.spool, download.decoders, once)
        if is_complete:
            self._finished(fragment, download.record, self._fetcher.timing(download))

    def _may_break_off_a_fetch(self) -> bool:
        """The first to finish may have so few rows that its keys should filter another."""
        return self._may_replan and self._plan.adapter is not None and len(self._downloads) > 1

    def _has_fetches_to_start(self) -> bool:
        return any(fragment.engine != LOCAL or fragment.rounds for fragment in self._waiting)

    def _take_turn(self, fragment: Fragment, loop: Loop) -> None:
        """Run a fragment of a recursion's step, or end its round, or give its rounds up."""
        if fragment is loop.fragment:
            if loop.advance():
                self._waiting += [*loop.body, fragment]
                self._sender.forget_keys(loop.body)
            else:
                record = self.journal.record(Movement.LOCAL, LOCAL, fragment.buffer)
                record.rows, record.finished = loop.rows, record.started
                record.note = f"{loop.rounds:,} rounds"
        elif not loop.affords(fragment):
            assert self._plan.without_rounds is not None
            record = self.journal.record(Movement.LOCAL, LOCAL, loop.fragment.buffer)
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
        record = self.journal.record(Movement.LOCAL, LOCAL, fragment.buffer)
        may_recover = self._has_fetches_to_start() and self._transaction.can_begin_again
        fetches = [other for other in self._waiting if other.engine != LOCAL]
        if fragment.relation.props.volatile:
            self._has_had_effects, self._watchdog = True, None
        try:
            limit = self._time_limit(fragment, fetches, self._workspace.cursor.interrupt)
            with limit if may_recover else nullcontext():
                record.rows = self._workspace.compute(fragment)
        except Overran:
            self._fetcher.check()
            self._transaction.begin_again()
            self._blame(self._give_up({fragment: record}, fetches), {fragment: record})
        except (duckdb.DataError, duckdb.InvalidInputException):
            successor = self._plan.after_failure() if may_recover else None
            if successor is None:
                raise
            self._transaction.begin_again()
            record.finished = self.clock()
            self._switch_to(successor, record, "failed")
        else:
            record.finished = self.clock()
            self._finished(fragment, record, None)

    def _time_limit(
        self, fragment: Fragment, fetches: Sequence[Fragment], stop: Callable[[], object]
    ) -> AbstractContextManager[None]:
        """A fragment is worth no more time than it would take to do these fetches plainly."""
        adapter, top = self._plan.adapter, fragment.top
        watchdog = self._watchdog
        if not (watchdog and adapter and top and adapter.is_speculative(top, fragment.relation)):
            return nullcontext()
        patience = partial(adapter.patience, top, fragment.cost, scans_of(fetches))
        return time_limit(watchdog.grace, patience, stop)

    # Changes of plan

    def _finished(self, fragment: Fragment, record: Record, timing: Timing | None) -> None:
        if record.rows < self._unconfirmed.pop(record.buffer, 0):  # an attempt that fell short
            assert self._plan.fallback is not None
            self._switch_to(self._plan.fallback(), record, "too few rows")
        adapter, top = self._plan.adapter, fragment.top
        if adapter is None or top is None or fragment.repeated:
            return
        adapter.note_finished(top, record.rows, timing)
        self._done[top] = Computed(fragment.buffer, record.rows)
        if self._may_replan:
            running, ended, now = self._downloads, self._fetcher.ended, self.clock()
            rest = replanned(
                adapter, fragment, self._done, self._waiting, running, self._engines, ended, now
            )
            if rest:
                sizes = f"{record.rows:,} rows, and was estimated at {fragment.rows:,.0f}"
                self._go_on_with(rest, f"{fragment.buffer} has {sizes}")

    def _go_on_with(self, rest: Rest, cause: str) -> None:
        self._replans += 1
        self._follow(self.journal.note_new_plan(rest.plan, cause), self._done)
        for download in rest.reopened:
            same = next((f for f in self._waiting if is_same_fetch(f, download.fragment)), None)
            if same is None:
                self._downloads.remove(download)
                self._fetcher.drop(download)
                download.record.note = "broken off"
            else:
                self._waiting.remove(same)
                download.fragment, download.record.buffer = same, same.buffer

    def _give_up_fetches(self, overrun: Mapping[Fragment, Record]) -> None:
        """Only ending its transaction is sure to stop a statement, so all sources begin again."""
        in_doubt = {f.engine for f in overrun if self._fetcher.is_unverified(f.engine)}
        self._end_snapshots()
        for other in self._downloads:
            other.record.finished = other.record.finished or self.clock()
        self._downloads = []
        adapter = self._give_up(overrun, list(overrun))
        assert self._successor is not None
        self._follow(self._successor)
        self._open_snapshots()
        if not self._is_held_up(in_doubt):
            self._blame(adapter, overrun)

    def _is_held_up(self, sources: Set[str]) -> bool:
        """Whether a lock or a pooler keeps transactions waiting, which is no fault of a plan's."""
        if not sources:
            return False
        self._fetcher.wait_until_open()
        began = self.clock()
        self._fetcher.verify()
        round_trips = sum([engine.profile.latency for engine in self._engines.values()])
        return self.clock() - began > _SLOW_START_SECONDS + round_trips

    def _give_up(self, overrun: Mapping[Fragment, Record], fetches: Sequence[Fragment]) -> Adapter:
        """Turn to a plan that does these `fetches` plainly. Gives the old plan's adapter."""
        adapter = self._plan.adapter
        assert adapter is not None
        self._has_given_up = True
        for record in overrun.values():
            record.finished = self.clock()
            record.note = f"given up after {record.seconds:.2f} s"
        first, *_ = overrun.values()
        self._switch_to(adapter.plain_plan(scans_of(fetches)), first, first.note)
        return adapter

    def _blame(self, adapter: Adapter, overrun: Mapping[Fragment, Record]) -> None:
        """Keep later runs from trying these fragments again."""
        for fragment, record in overrun.items():
            assert fragment.top is not None
            adapter.note_overrun(fragment.top, record.seconds, 0.0)
            self._given_up.append((adapter, fragment.top, record))

    def _switch_to(self, successor: PhysicalPlan, record: Record, cause: str) -> None:
        """Start again from the tables, once the running fetches have ended."""
        record.note = cause
        self._successor = self.journal.note_new_plan(successor, f"{record.buffer}: {cause}")
        self._waiting, self._unconfirmed, self._may_replan = [], {}, False

    # Fetches

    def _fetch(self, fragment: Fragment) -> None:
        source, is_last = fragment.engine, self._is_last(fragment)
        try:
            engine, key_limits = self._engines[source], self._plan.key_limits
            request = self._sender.request(fragment, engine, key_limits, is_last)
            snapshot = self._fetcher.opened(source)
            if not is_last:
                self._fetcher.verify_before(source)
            began = self.clock()
            if may_look_up_first(fragment):
                with self._time_limit(fragment, [fragment], snapshot.cancel):
                    fetch = snapshot.fetch(request)
            else:
                fetch = snapshot.fetch(request)
        except Unshippable as cause:
            self._keep_local(fragment, str(cause))
        except Overran:
            record = self.journal.record(Movement.FETCH, fragment.engine, fragment.buffer)
            record.started = began
            self._give_up_fetches({fragment: record})
        else:
            self._requests[fragment.buffer] = request
            self.journal.note_request(fragment, request)
            self._download(fragment, fetch, snapshot, is_last)

    def _keep_local(self, fragment: Fragment, cause: str) -> None:
        if isinstance(fragment.relation, Write):
            path = fragment.relation.destination.path
            raise SourceError(f"{fragment.engine} cannot be sent {path}: {cause}") from None
        stand_ins = fragment.fallback()
        self.journal.note_kept_local(fragment, stand_ins, cause)
        self._waiting += stand_ins
        self._may_replan = False  # these fragments are no steps of the plan

    def _download(
        self, fragment: Fragment, fetch: Fetch, snapshot: Snapshot, is_last: bool
    ) -> None:
        record = self.journal.record(Movement.FETCH, fragment.engine, fragment.buffer)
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
        is_all_there_is = len(fetch.parts) == 1 and not (self._downloads or self._ready())
        download = self._fetcher.add(fragment, fetch, spool, record, is_last)
        self._downloads.append(download)
        if not (is_all_there_is and self._fetcher.can_work_here):
            self._fetcher.start(fetch.parts, download)
            return
        try:
            with self._time_limit(fragment, [fragment], snapshot.cancel):
                self._fetcher.read_here(fetch.parts[0], download)
        except Overran:
            self._give_up_fetches({fragment: record})
        else:
            self._receive(download)
