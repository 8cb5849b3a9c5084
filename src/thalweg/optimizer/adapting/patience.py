"""How long a fragment may run before fetching its tables is the better bet.

The wait is a small multiple of the plain fetch's time, so the whole query takes a small multiple
too, however wrong the estimate was. A fragment that would have been much quicker is never given up.
"""

from __future__ import annotations

from itertools import islice

from thalweg.algebra.relations import Join, Relation, Scan, Subquery, walk
from thalweg.algebra.scalars import RuntimeFilter
from thalweg.engines.interface import Engine
from thalweg.optimizer import tuning


def has_join(relation: Relation) -> bool:
    return any(isinstance(node, Join | Subquery) for node in walk(relation))


def is_speculative(relation: Relation, engine: Engine) -> bool:
    """Whether a source's fragment might take far longer than fetching its tables.

    Work on one table is not given up unless it is known what fetching all of that would cost.
    """
    if has_join(relation):
        return True
    scans = [node for node in walk(relation) if isinstance(node, Scan)]
    if not all(engine.can_price_fetch(scan.table) for scan in scans):
        return False
    has_keys = any(isinstance(p, RuntimeFilter) for scan in scans for p in scan.predicates)
    is_more_than_a_scan = not isinstance(relation, Scan)
    reads_view = any(scan.table.is_view for scan in scans)  # which may be the slow part by itself
    return has_keys or any(map(has_risky_filter, scans)) or (is_more_than_a_scan and not reads_view)


def has_risky_filter(scan: Scan) -> bool:
    """A long condition may cost more than sending the row. Any may spoil the plan of a view."""
    conditions = [p for p in scan.predicates if not isinstance(p, RuntimeFilter)]
    if scan.table.is_view:
        return bool(conditions)
    calls = (part for condition in conditions for part in condition.walk() if part.args)
    return any(True for _ in islice(calls, tuning.LONG_FILTER_CALLS, None))


def patience(estimated: float, plain: float, joins: bool) -> float:
    if joins:
        earned = min(tuning.JOIN_PATIENCE * estimated, tuning.JOIN_MOST_PATIENCE * plain)
    else:
        earned = min(tuning.SCAN_PATIENCE * estimated, tuning.SCAN_MOST_PATIENCE * plain)
    return max(tuning.LEAST_PATIENCE * plain, earned)
