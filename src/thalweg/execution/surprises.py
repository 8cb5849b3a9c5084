"""Plan the rest of a query again, when a fragment has far more or fewer rows than estimated."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set
from typing import NamedTuple

from thalweg.algebra.plan import Adapter, Computed, PhysicalPlan, Step
from thalweg.algebra.relations import Scan
from thalweg.algebra.tables import LOCAL
from thalweg.engines.interface import Engine
from thalweg.execution.fetching import Download
from thalweg.execution.fragments import Fragment

_EARLY = 0.5  # of its estimated time, up to which a fetch is worth breaking off


class Rest(NamedTuple):
    plan: PhysicalPlan
    reopened: list[Download]  # running fetches that it does not read, though it may repeat them


def replanned(
    adapter: Adapter,
    finished: Fragment,
    done: Mapping[Step, Computed],
    waiting: Sequence[Fragment],
    running: Sequence[Download],
    engines: Mapping[str, Engine],
    ended: Set[str],
    now: float,
) -> Rest | None:
    """DuckDB sees the true sizes of what it joins, so only the sources' work is in question.

    Nothing more can be asked of the `ended` sources, whose snapshots are gone.
    """
    assert finished.top is not None
    reopened = [download for download in running if _can_break_off(download, now)]
    unstarted = [fragment for fragment in waiting if fragment.engine != LOCAL]
    if not (reopened or unstarted):
        return None
    affected = {finished.buffer}
    while more := {f.buffer for f in waiting if f.needs & affected} - affected:
        affected |= more
    dependents = [fragment for fragment in unstarted if fragment.buffer in affected]
    # A round trip takes no longer for more rows.
    dependent = sum([f.cost - engines[f.engine].profile.latency for f in dependents])
    independent = sum([fragment.cost for fragment in unstarted if fragment.buffer not in affected])
    independent += sum([download.fragment.cost for download in reopened])
    rows = int(done[finished.top].rows)
    if not adapter.is_worth_replanning(finished.top, rows, dependent, independent):
        return None
    kept = [download.fragment for download in running if download not in reopened]
    coming = {f.top: Computed(f.buffer, f.rows) for f in kept if f.top is not None}
    plan = adapter.rest({**done, **coming})
    if plan is None or any(step.engine in ended for step in plan.root.walk()):
        return None
    return Rest(plan, reopened)


def may_be_broken_off(adapter: Adapter, fragment: Fragment, others: Sequence[Fragment]) -> bool:
    """Whether a fetch could be worth sending anew, if one of the others proved to have no rows."""
    if not _is_plain_scan(fragment):
        return False
    at_stake = sum([f.cost for f in (fragment, *others) if f.engine != LOCAL])
    return any(f.top and adapter.is_worth_replanning(f.top, 0, 0.0, at_stake) for f in others)


def is_same_fetch(first: Fragment, second: Fragment) -> bool:
    one, other = first.relation, second.relation
    if not (isinstance(one, Scan) and isinstance(other, Scan)):
        return False
    is_same_scan = one.table is other.table and set(one.predicates) == set(other.predicates)
    return is_same_scan and first.columns == second.columns


def _can_break_off(download: Download, now: float) -> bool:
    fragment, record = download.fragment, download.record
    is_early = record.finished is None and now - record.started < _EARLY * fragment.cost
    return is_early and _is_plain_scan(fragment) and not download.is_last


def _is_plain_scan(fragment: Fragment) -> bool:
    """Its rows come steadily, so it can be ended between two batches."""
    return isinstance(fragment.relation, Scan) and not fragment.needs
