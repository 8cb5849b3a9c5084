"""The sources' side of one query: a snapshot of each, and the fetches from them.

Work that the query can only wait for is done on the caller's thread, and the rest on others.

No two queries may each hold what the other waits for. So all take things in one order: first a
connection of each pool, and then each source's transaction, for which a pooler may keep them
waiting. A transaction that ends with its one statement is never held during a wait, so any number
of those may be asked for at once.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from math import inf
from threading import Condition, Thread

from thalweg import signals
from thalweg.algebra.plan import Timing
from thalweg.algebra.tables import Table
from thalweg.engines.interface import Batches, Engine, Fetch, OpenResult, Part, Snapshot
from thalweg.errors import Cancelled
from thalweg.execution.fragments import Fragment
from thalweg.execution.records import Record
from thalweg.execution.spool import Spool

Work = Callable[[], None]


@dataclass(eq=False)
class Download:
    fragment: Fragment
    spool: Spool
    decoders: Sequence[str]
    record: Record
    parts_left: int
    is_last: bool  # of its snapshot, which ends with it
    last_heard: float = 0.0  # when its latest rows came, or its end
    dropped: bool = False  # the query no longer needs its rows


class Fetcher:
    """The first failure on any thread stops all the others, and is what the query raises."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self.changed = Condition()
        self.failure: BaseException | None = None
        self.snapshots: dict[str, Snapshot] = {}
        self.held = False  # the snapshots stay open until it is stopped
        self.downloads: list[Download] = []
        self.ended: set[str] = set()  # the sources that have had their last request
        self.can_work_here = False  # on the caller's thread, and still be stopped at once
        self._clock = clock
        self._order: list[str] = []  # in which every query takes the sources
        self._unasked: set[str] = set()  # whose checks are to travel with a first statement
        self._unanswered: set[str] = set()  # whose transaction may not have begun yet
        self._is_open = False
        self._running = 0
        self._expecting = True  # more fetches may be started

    # Snapshots

    def begin(
        self,
        engines: Mapping[str, Engine],
        tables: Mapping[str, Sequence[Table]],
        lasting: Collection[str],
        has_other_work: bool,
        is_brief: bool,
    ) -> None:
        """Open the snapshots. The `lasting` ones will outlast their first statement."""
        snapshots = {name: engines[name].snapshot(read) for name, read in tables.items()}
        if len(snapshots) > 1:  # whoever holds up one may be waiting for the locks of another
            for snapshot in snapshots.values():
                snapshot.limit_lock_waits()
        if not is_brief:
            for snapshot in snapshots.values():
                snapshot.may_take_long()
        with self.changed:  # so that `stop` comes before all of this, or after it
            self.check()
            self.snapshots = snapshots
        self._unasked = {name for name in snapshots if snapshots[name].verifies_on_fetch}
        self._unanswered = set(self._unasked)
        self._order = sorted(snapshots, key=lambda name: (name in self._unasked, name))
        stop_promptly = all(snapshot.stops_promptly for snapshot in snapshots.values())
        self.can_work_here = stop_promptly and signals.can_be_deferred()
        earlier = max(map(self._before, lasting), key=len, default=[])
        takes_time = bool(earlier) or len(self._unasked) < len(snapshots)
        if self.can_work_here and not (takes_time and has_other_work):
            self._work_here(partial(self._open, earlier))
        else:
            self._spawn(partial(self._open, earlier))

    def wait_until_open(self) -> None:
        self._wait_until(lambda: self._is_open)

    def opened(self, source: str) -> Snapshot:
        self.wait_until_open()
        return self.snapshots[source]

    def can_last(self, source: str) -> bool:
        """Whether its transaction may begin, and then stay open while the query waits."""
        in_flight = self._unanswered - self._unasked
        return source not in self._unanswered or in_flight.isdisjoint(self._before(source))

    def verify_before(self, source: str) -> None:
        """Its transaction is about to begin, and to stay open."""
        self.verify(self._before(source))

    def verify(self, sources: Collection[str] | None = None) -> None:
        """Check the catalog of those sources that have been sent no statement."""
        unasked = self._unasked.intersection(self._order if sources is None else sources)
        if not unasked:
            return
        self.wait_until_open()
        work = partial(self._verify, [source for source in self._order if source in unasked])
        if self.can_work_here:
            self._work_here(work)
        else:
            self._spawn(work)
            self._wait_until(lambda: self._unasked.isdisjoint(unasked))

    def is_unverified(self, source: str) -> bool:
        """Whether its statement may yet be waiting for a lock or a pooler, rather than running."""
        return source in self._unanswered

    def _before(self, source: str) -> list[str]:
        return self._order[: self._order.index(source)]

    def _open(self, verified_now: Sequence[str]) -> None:
        for source in self._order:
            snapshot = self.snapshots[source]
            if snapshot.verifies_on_fetch:
                snapshot.reserve()
            else:
                snapshot.verify()
        self._verify(verified_now)
        with self.changed:
            self._is_open = True
            self.changed.notify_all()

    def _verify(self, sources: Sequence[str]) -> None:
        for source in sources:
            if source in self._unasked:
                self.snapshots[source].verify()
                with self.changed:
                    self._unasked.discard(source)
                    self._unanswered.discard(source)
                    self.changed.notify_all()

    # Fetches

    def add(
        self, fragment: Fragment, fetch: Fetch, spool: Spool, record: Record, is_last: bool
    ) -> Download:
        """Its parts are then to be read, by `start` or `read_here`."""
        download = Download(fragment, spool, fetch.decoders, record, len(fetch.parts), is_last)
        with self.changed:
            self.check()
            self.downloads.append(download)
        if is_last:
            self.ended.add(fragment.engine)
        if fetch.parts or fetch.lookups:
            self._unasked.discard(fragment.engine)
        if fetch.lookups:
            self._unanswered.discard(fragment.engine)
        if not fetch.parts:
            self.verify([fragment.engine])
            self._end_download(download)
        return download

    def start(self, parts: Sequence[Part], download: Download) -> None:
        for part in parts:
            self.check()
            self._spawn(partial(self._read, part, download))

    def read_here(self, part: Part, download: Download) -> None:
        """Until its end, or until it must wait for a reader. Another thread then goes on."""

        def read() -> None:
            with ExitStack() as unless_passed_on:
                batches = unless_passed_on.enter_context(closing(part.batches()))
                while not download.spool.waits_for_reader:
                    if not self._read_batch(batches, download):
                        break
                else:
                    self._spawn(partial(self._read_rest, batches, download))
                    unless_passed_on.pop_all()
                    return
            self._end_part(download)

        self._work_here(read)

    def timing(self, download: Download) -> Timing | None:
        """That of a finished fetch, unless it shared its source with another."""
        record, fragment = download.record, download.fragment
        for other in self.downloads:
            is_rival = other is not download and other.fragment.engine == fragment.engine
            if is_rival and (other.record.finished or inf) > record.started:
                return None
        return Timing(record.seconds, fragment.cost, fragment.moving)

    def drop(self, download: Download) -> None:
        """End a fetch at its next batch, and keep the snapshot."""
        with self.changed:
            download.dropped = True
            download.record.finished = download.record.finished or self._clock()

    def hold_for(self, result: OpenResult) -> None:
        """The snapshots will stay open until a reader has taken the rest of a fetch."""
        for snapshot in list(self.snapshots.values()):
            snapshot.held_by(result)

    def _read(self, part: Part, download: Download) -> None:
        self._read_rest(part.batches(), download)

    def _read_rest(self, batches: Batches, download: Download) -> None:
        with closing(batches):
            while not download.dropped and self._read_batch(batches, download):
                pass
        self._end_part(download)

    def _read_batch(self, batches: Batches, download: Download) -> bool:
        """False at the end."""
        if (batch := next(batches, None)) is None:
            return False
        self._unanswered.discard(download.fragment.engine)
        download.spool.put(batch)
        with self.changed:
            download.last_heard = self._clock()
            download.record.rows += batch.num_rows
            download.record.bytes += batch.get_total_buffer_size()
        return True

    def _end_part(self, download: Download) -> None:
        with self.changed:
            self._unanswered.discard(download.fragment.engine)
            download.parts_left -= 1
            if download.parts_left:
                return
        self._end_download(download)

    def _end_download(self, download: Download) -> None:
        with self.changed:
            if download.dropped:
                download.spool.abandon(Cancelled("The rows are no longer needed"))
                return
            download.last_heard = download.record.finished = self._clock()
            download.spool.finish()
            ended = self.snapshots.pop(download.fragment.engine, None) if download.is_last else None
        if ended is not None:
            ended.close()

    # Ending

    def expect_no_more(self) -> None:
        """End the transactions as soon as the running fetches have."""
        self._expecting = False
        self._close_if_idle()

    def check(self) -> None:
        if self.failure is not None:
            raise self.failure

    def stop(self, cause: BaseException | None = None) -> None:
        with self.changed:
            if self.failure is not None:
                return
            self.failure = cause or Cancelled("The result was closed")
            snapshots = list(self.snapshots.values()) if self._running or self.held else []
        for snapshot in snapshots:
            snapshot.cancel()
        with self.changed:
            for download in self.downloads:
                download.spool.abandon(self.failure)
            self.changed.notify_all()
        self.expect_no_more()

    def _close_if_idle(self) -> None:
        with self.changed:
            if self._running or self._expecting or (self.held and self.failure is None):
                return
            snapshots, self.snapshots = self.snapshots, {}
        for snapshot in snapshots.values():
            snapshot.close()

    # Threads

    def _wait_until(self, is_done: Callable[[], bool]) -> None:
        if not is_done():
            with self.changed:
                self.changed.wait_for(lambda: self.failure or is_done())
        self.check()

    def _spawn(self, work: Work) -> None:
        self._count_work()
        Thread(target=self._do, args=[work], name="thalweg-fetch", daemon=True).start()

    def _work_here(self, work: Work) -> None:
        with signals.deferred():
            self._count_work()
            self._do(work)
        self.check()

    def _count_work(self) -> None:
        with self.changed:
            self._running += 1

    def _do(self, work: Work) -> None:
        try:
            self.check()
            work()
        except BaseException as error:
            self.stop(error)
        finally:
            with self.changed:
                self._running -= 1
            self._close_if_idle()
