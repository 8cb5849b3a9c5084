"""What a query's estimates need of its sources is fetched in one go, or else done without.

A query is estimated first with the samples that are at hand, and notes those that it lacks. If it
would be small even at its worst, no plan could lose as much as the round trip for them takes.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

from thalweg.algebra.relations import Limit, Project, Relation, Scan, Sort
from thalweg.cancellation import concurrently
from thalweg.engines.interface import Engine
from thalweg.optimizer.estimates.estimator import Estimator
from thalweg.optimizer.join_graph.graph import JoinGraph
from thalweg.optimizer.tuning import (
    FETCHED_ROW_SECONDS,
    LATENCY_NOISE,
    ROWS_FOR_BANDWIDTH,
    SMALL_QUERY_ROWS,
)
from thalweg.recursion import recursive


def fetch_samples(estimate: Estimator, query: Relation, engines: Mapping[str, Engine]) -> bool:
    """Whether any were asked for, so that the query should be estimated again."""
    wanted = estimate.samples.wanted
    if not wanted and all(engine.has_measured_link for engine in engines.values()):
        return False
    rows = _rows_at_stake(query, estimate)
    at_worst = rows * estimate.samples.doubt
    fetches, asks_for_samples = [], False
    for name, engine in engines.items():
        own = [sample for sample in wanted if sample.table.engine == name]
        repays_samples = bool(own) and at_worst > _rows_in_a_trip(engine)
        if repays_samples or (rows > ROWS_FOR_BANDWIDTH and not engine.has_measured_link):
            fetches.append(partial(engine.fetch_samples, own))
            asks_for_samples |= bool(own)
    for outcome in concurrently(fetches):
        outcome.result()
    return asks_for_samples


def _rows_in_a_trip(engine: Engine) -> float:
    return max(SMALL_QUERY_ROWS, (engine.profile.latency - LATENCY_NOISE) / FETCHED_ROW_SECONDS)


@recursive
def _rows_at_stake(relation: Relation, estimate: Estimator) -> float:
    """About how many rows a good plan has to move. A join can start from its smallest operand."""
    if isinstance(relation, Scan) or (isinstance(relation, Limit) and _is_scan(relation.input)):
        return estimate(relation).rows
    below = [_rows_at_stake(input, estimate) for input in relation.inputs]
    if isinstance(relation, JoinGraph):
        return max(estimate(relation).rows, min(below))
    return sum(below)


def _is_scan(relation: Relation) -> bool:
    while isinstance(relation, Project | Sort):
        relation = relation.input
    return isinstance(relation, Scan)
