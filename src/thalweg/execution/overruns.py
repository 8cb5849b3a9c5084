"""Notice a fragment that has run for too long, in a source or in DuckDB."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from threading import Event, Lock

import duckdb

from thalweg.alarms import Alarm
from thalweg.algebra.plan import Adapter
from thalweg.algebra.relations import Aggregate, Limit, Scan, walk
from thalweg.errors import Cancelled
from thalweg.execution.fetching import Download
from thalweg.execution.fragments import Fragment

GRACE_SECONDS = 0.55
"""Beyond the optimizer's patience, for a busy machine, a new connection or a cold cache."""

_LATER_GRACE = 0.2  # the share of that which is left once a query has given something up


class Overran(Exception):
    """Some work was stopped, which has ended its transaction."""


class Watchdog:
    """Asked only once a query has waited for a while, so a quick one pays nothing for it."""

    def __init__(self, adapter: Adapter, has_given_up: bool) -> None:
        self._adapter = adapter
        self.grace = GRACE_SECONDS * (_LATER_GRACE if has_given_up else 1)
        self._patience: dict[Download, float] = {}

    def overdue(self, downloads: Sequence[Download], now: float) -> Iterator[Download]:
        """The speculative fetches that have had their time, among all that the query has started.

        The fetches of one source may be taking turns on a connection. So each is allowed the time
        of all that are running, counted from when the source last did other work.
        """
        running = [download for download in downloads if download.record.finished is None]
        speculative = [download for download in running if self._is_speculative(download)]
        for download in speculative:
            source = download.fragment.engine
            others = [d for d in downloads if d.fragment.engine == source and d not in speculative]
            since = max([download.record.started, *(other.last_heard for other in others)])
            allowed = sum([self._patience_for(d) for d in running if d.fragment.engine == source])
            if now - since > self.grace + allowed:
                yield download

    def _is_speculative(self, download: Download) -> bool:
        top = download.fragment.top
        return top is not None and self._adapter.is_speculative(top, download.fragment.relation)

    def _patience_for(self, download: Download) -> float:
        if download not in self._patience:
            fragment = download.fragment
            top = fragment.top
            self._patience[download] = (
                self._adapter.patience(top, fragment.cost, scans_of([fragment])) if top else 0.0
            )
        return self._patience[download]


def scans_of(fragments: Sequence[Fragment]) -> list[Scan]:
    return [leaf for fragment in fragments for leaf in fragment.leaves if isinstance(leaf, Scan)]


def may_look_up_first(fragment: Fragment) -> bool:
    """Whether its engine, as it prepares the fetch, may walk an index for rows that pass a filter.

    If few rows pass, that is a walk of the whole index.
    """
    inputs = (node.input for node in walk(fragment.relation) if isinstance(node, Limit | Aggregate))
    return any(isinstance(s, Scan) and s.predicates and s in fragment.probed for s in inputs)


@contextmanager
def time_limit(
    grace: float, patience: Callable[[], float], stop: Callable[[], object]
) -> Iterator[None]:
    """Raises `Overran` if the work inside has to be stopped. Quick work is spared `patience`."""
    ended, stopping, is_stopped = Event(), Lock(), False

    def watch() -> None:
        nonlocal is_stopped
        ended.wait(patience())
        with stopping, suppress(duckdb.Error):  # a cancel may have closed the cursor
            if not ended.is_set():
                is_stopped = True
                stop()

    alarm = Alarm(grace, watch)
    try:
        yield
    except (duckdb.InterruptException, Cancelled):
        if not is_stopped:
            raise
    finally:
        alarm.cancel()
        with stopping:  # so that no interrupt is still on its way to the next statement
            ended.set()
    if is_stopped:
        raise Overran
