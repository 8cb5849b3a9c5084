"""The time that fetching whole tables would take, which bounds the wait for a cleverer plan."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from thalweg.algebra.relations import Scan
from thalweg.engines.interface import Engine
from thalweg.optimizer.costs import CostModel
from thalweg.optimizer.estimates.estimator import Estimator
from thalweg.optimizer.history.lessons import Lessons


def plain_seconds(scans: Iterable[Scan], engines: Mapping[str, Engine], lessons: Lessons) -> float:
    """To fetch every row of these scans' tables. A user's cost model may not count in seconds."""
    seconds = 0.0
    for scan in scans:
        whole = scan.replace(predicates=(), keep=None)
        costs = CostModel(engines, Estimator(engines, whole))
        costs.fit(lessons)
        fetching = costs.fetch(scan.table.engine, scan.table.rows, whole.props.columns)
        seconds += costs.scan(whole) + fetching
    return seconds
