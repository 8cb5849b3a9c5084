"""Converter rules, which give each logical operator an engine."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import inf
from typing import cast

from thalweg.algebra.equality import join_keys
from thalweg.algebra.relations import Aggregate, Join, JoinKind, Limit, Operator, Relation, Scan
from thalweg.algebra.scalars import AggregateCall, SortKey
from thalweg.algebra.tables import LOCAL
from thalweg.cascades import Pattern, converter_rule
from thalweg.optimizer.context import Context
from thalweg.optimizer.join_graph.graph import JoinGraph
from thalweg.optimizer.physical import Placed, placed
from thalweg.optimizer.sites import stored_rows

RUNNABLE = Pattern(Operator, when=lambda operator: type(operator) is not JoinGraph)
"""A join graph has no order yet, so no engine can run it."""


@converter_rule(RUNNABLE)
def run_in_duckdb(context: Context, operator: Operator) -> Iterator[Placed]:
    """DuckDB runs everything but a scan of another engine's table, and another's write."""
    if context.sites.runs(LOCAL, operator):
        yield placed(operator, LOCAL, context.subplans.operator(LOCAL, operator))


@converter_rule(RUNNABLE)
def run_in_source(context: Context, operator: Operator) -> Iterator[Placed]:
    """A source runs what its allow-list permits, if it holds an input and can be sent the rest."""
    for engine in context.sites.locate(operator).candidates:
        if _within_reach(context, engine, operator.inputs):
            cost = context.subplans.operator(engine, operator)
            yield placed(operator, engine, cost, order=_delivered_order(context, operator, engine))


def _delivered_order(context: Context, operator: Operator, source: str) -> tuple[SortKey, ...]:
    """A source has sorted the rows of a top-N, so it can send them in that order for nothing."""
    is_sorted = type(operator) is Limit and operator.order[: len(context.order)] == context.order
    return context.order if is_sorted and context.can_deliver_order(operator, source) else ()


@converter_rule(Join)
def join_by_lookup(context: Context, join: Join) -> Iterator[Placed]:
    """A source may probe an index once per outer row, and then never reads the inner table whole.

    The SQL is the same: this only foresees the source's own plan, for its cost.
    """
    engines, costs = context.sites.locate(join).candidates, context.costs
    sides = [(join.left, join.right)] if engines else []
    if engines and join.kind is JoinKind.INNER:
        sides.append((join.right, join.left))
    for outer, inner in sides:
        for table, scan, own_names in stored_rows(inner):
            engine = scan.table.engine
            if engine not in engines or not _within_reach(context, engine, [outer]):
                continue
            pairs = join_keys(join.conditions, outer.props.columns, inner.props.columns)
            probe = costs.probe(scan, [key.substitute(own_names) for _, key in pairs], join.kind)
            if probe < inf:
                inputs = [table if input is inner else input for input in join.inputs]
                cost = costs.lookups(context.estimate(outer).rows, probe, scan)
                yield placed(join.with_inputs(inputs), engine, cost, "by index")


def is_remote_scan(scan: Scan) -> bool:
    return scan.table.engine != LOCAL and scan.owns_columns


@converter_rule(Pattern(Limit, Pattern(Scan, when=is_remote_scan)))
def stop_scan_early(context: Context, limit: Limit, scan: Scan) -> Iterator[Placed]:
    """A source stops once it has enough rows, if it can find them in the order wanted."""
    engine, cost = scan.table.engine, context.costs.first_rows(limit, scan)
    if cost < inf and context.sites.runs(engine, limit):
        order = _delivered_order(context, limit, engine)
        yield placed(limit.with_inputs([scan]), engine, cost, "stops early", order)


def _takes_extremes(aggregate: Aggregate) -> bool:
    calls = [call for _, call in aggregate.aggregates]
    return not (aggregate.keys or aggregate.partial or aggregate.sets) and all(
        isinstance(call, AggregateCall) and call.name in ("min", "max") for call in calls
    )


@converter_rule(Pattern(Aggregate, Pattern(Scan, when=is_remote_scan), when=_takes_extremes))
def read_ends_of_index(context: Context, aggregate: Aggregate, scan: Scan) -> Iterator[Placed]:
    """The least or greatest value of an indexed column is the first in that index's order."""
    engine, ends = scan.table.engine, aggregate.extreme_rows(scan)
    if not ends or not all(context.sites.runs(engine, node) for node in (aggregate, *ends)):
        return
    cost = sum([context.costs.first_rows(end, cast("Scan", end.input)) for end in ends])
    if cost < inf:
        yield placed(aggregate.with_inputs([scan]), engine, cost, "by index")


def _within_reach(context: Context, engine: str, inputs: Sequence[Relation]) -> bool:
    return all(
        engine in context.sites.locate(input).candidates
        or context.subplans.shipping(input, engine) < inf
        for input in inputs
    )
