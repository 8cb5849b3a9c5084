"""The sources' side of one query: a snapshot of each, and threads that fetch from them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from math import inf
from threading import Condition, Event, Thread

from thalweg.algebra.plan import Timing
from thalweg.algebra.tables import Table
from thalweg.engines.interface import Engine, Fetch, OpenResult, Part, Snapshot
from thalweg.errors import Cancelled
from thalweg.execution.fragments import Fragment
from thalweg.execution.records import Record
from thalweg.execution.spool import Spool


@dataclass(eq=False)
class Download:
    fragment: Fragment
    spool: Spool
    decoders: Sequence[str]
    record: Record
    parts_left: int
    last_heard: float = 0.0  # when its latest rows came, or its end
    dropped: bool = False  # the query no longer needs its rows


class Fetcher:
    """The first failure on any thread stops all the others, and is what the query raises."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self.changed = Condition()
        self.failure: BaseException | None = None
        self.snapshots: dict[str, Snapshot] = {}
        self.held = False  # the snapshots stay open until it is stopped
        self._clock = clock
        self._verified: dict[str, Event] = {}
        self.downloads: list[Download] = []
        self._running = 0
        self._expecting = True  # more fetches may be started

    def begin(self, engines: Mapping[str, Engine], tables: Mapping[str, Sequence[Table]]) -> None:
        """Open the snapshots in the background, while DuckDB finds the first keys."""
        snapshots = {name: engines[name].snapshot(read) for name, read in tables.items()}
        if len(snapshots) > 1:  # whoever holds up one may be waiting for the locks of another
            for snapshot in snapshots.values():
                snapshot.limit_lock_waits()
        with self.changed:  # so that `stop` comes before all of this, or after it
            self.check()
            self.snapshots = snapshots
            self._verified = {name: Event() for name in snapshots}
            self._spawn(self._verify)

    def verified(self, source: str) -> Snapshot:
        self._verified[source].wait()
        self.check()
        return self.snapshots[source]

    def start(self, fragment: Fragment, fetch: Fetch, spool: Spool, record: Record) -> Download:
        download = Download(fragment, spool, fetch.decoders, record, len(fetch.parts))
        with self.changed:
            self.check()
            self.downloads.append(download)
        for part in fetch.parts:
            self.check()
            self._spawn(self._read, part, download)
        if not fetch.parts:
            record.finished = record.started
            spool.finish()
        return download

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

    def expect_no_more(self) -> None:
        """End the transactions as soon as the running fetches have."""
        with self.changed:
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
        for verified in self._verified.values():
            verified.set()
        self.expect_no_more()

    def _verify(self) -> None:
        """Always in one order, so that two queries never each hold what the other waits for."""
        for source in sorted(self._verified):
            self.snapshots[source].verify()
            self._verified[source].set()

    def _read(self, part: Part, download: Download) -> None:
        record = download.record
        with closing(part.batches()) as batches:
            while not download.dropped and (batch := next(batches, None)) is not None:
                download.spool.put(batch)
                with self.changed:
                    download.last_heard = self._clock()
                    record.rows += batch.num_rows
                    record.bytes += batch.get_total_buffer_size()
        with self.changed:
            download.parts_left -= 1
            if download.dropped and not download.parts_left:
                download.spool.abandon(Cancelled("The rows are no longer needed"))
            elif not download.parts_left:
                download.last_heard = record.finished = self._clock()
                download.spool.finish()

    def _spawn(self, work: Callable[..., None], *args: object) -> None:
        def run() -> None:
            try:
                work(*args)
            except BaseException as error:
                self.stop(error)
            finally:
                with self.changed:
                    self._running -= 1
                self._close_if_idle()

        with self.changed:
            self._running += 1
        Thread(target=run, name="thalweg-fetch", daemon=True).start()

    def _close_if_idle(self) -> None:
        with self.changed:
            if self._running or self._expecting or (self.held and self.failure is None):
                return
            snapshots, self.snapshots = self.snapshots, {}
        for snapshot in snapshots.values():
            snapshot.close()
