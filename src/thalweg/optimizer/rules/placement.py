"""Converter rules, which give each logical operator an engine."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import inf

from thalweg.algebra.equality import join_keys
from thalweg.algebra.relations import (
    Aggregate,
    Join,
    JoinKind,
    Limit,
    Operator,
    Relation,
    Scan,
    Write,
)
from thalweg.algebra.scalars import AggregateCall, Column, SortKey
from thalweg.algebra.tables import LOCAL
from thalweg.cascades import Pattern, converter_rule
from thalweg.optimizer.context import Context
from thalweg.optimizer.joins.graph import JoinGraph
from thalweg.optimizer.physical import Placed, placed
from thalweg.optimizer.sites import original


def _has_order(operator: Operator) -> bool:
    return not isinstance(operator, JoinGraph)


@converter_rule(Pattern(Operator, when=_has_order))
def run_in_duckdb(context: Context, operator: Operator) -> Iterator[Placed]:
    """DuckDB runs everything but a scan of another engine's table, and another's write."""
    if operator.table.engine == LOCAL if type(operator) is Scan else type(operator) is not Write:
        yield _in_engine(context, LOCAL, operator)


@converter_rule(Pattern(Operator, when=lambda o: _has_order(o) and o.props.engines != {LOCAL}))
def run_in_source(context: Context, operator: Operator) -> Iterator[Placed]:
    """A source runs what its allow-list permits, if it holds an input and can be sent the rest."""
    for engine in context.sites.candidates_for(operator):
        if _within_reach(context, engine, operator.inputs):
            yield _in_engine(context, engine, operator)


@converter_rule(Pattern(Join, when=lambda join: join.props.engines != {LOCAL}))
def join_by_lookup(context: Context, join: Join) -> Iterator[Placed]:
    """A source may probe an index once per outer row, and then never reads the inner table whole.

    The SQL is the same: this only foresees the source's own plan, for its cost.
    """
    for side in (1, 0) if join.kind is JoinKind.INNER else (1,):
        outer, scan = join.inputs[1 - side], original(join.inputs[side])
        if not isinstance(scan, Scan) or (engine := scan.table.engine) == LOCAL:
            continue
        keys = [
            key for _, key in join_keys(join.conditions, outer.props.columns, scan.props.columns)
        ]
        cost = context.costs.lookups(context.estimate(outer).rows, scan, keys, join.kind)
        if (
            cost < inf
            and context.sites.runs(engine, join)
            and _within_reach(context, engine, [outer])
        ):
            inputs = (outer, scan) if side else (scan, outer)
            yield placed(join.with_inputs(inputs), engine, cost, "by index")


def _is_remote(scan: Scan) -> bool:
    return scan.table.engine != LOCAL


@converter_rule(Pattern(Limit, Pattern(Scan, when=_is_remote)))
def stop_scan_early(context: Context, limit: Limit, scan: Scan) -> Iterator[Placed]:
    """A source stops once it has enough rows, if it can find them in the order wanted."""
    cost = context.costs.first_rows(limit, scan)
    if cost < inf and context.sites.runs(scan.table.engine, limit):
        yield placed(limit.with_inputs([scan]), scan.table.engine, cost, "stops early")


def _takes_extremes(aggregate: Aggregate) -> bool:
    calls = [call for _, call in aggregate.aggregates]
    return not (aggregate.keys or aggregate.partial or aggregate.sets) and all(
        isinstance(call, AggregateCall) and call.name in ("min", "max") for call in calls
    )


@converter_rule(Pattern(Aggregate, Pattern(Scan, when=_is_remote), when=_takes_extremes))
def read_ends_of_index(context: Context, aggregate: Aggregate, scan: Scan) -> Iterator[Placed]:
    """The least or greatest value of an indexed column is the first in that index's order."""
    columns = [call.args[0] for call in aggregate.scalars()]
    firsts = [Limit(scan, (SortKey(c),), 1) for c in columns if type(c) is Column]
    if len(firsts) == len(columns) and context.sites.runs(scan.table.engine, aggregate):
        cost = sum([context.costs.first_rows(limit, scan) for limit in firsts])
        if cost < inf:
            yield placed(aggregate.with_inputs([scan]), scan.table.engine, cost, "by index")


def _in_engine(context: Context, engine: str, operator: Operator) -> Placed:
    cost = context.costs.operator(engine, operator, context.estimate(operator).rows)
    if engine != LOCAL and isinstance(operator, Join):
        for input in operator.inputs:
            if not isinstance(original(input), Join | JoinGraph):
                cost += context.costs.unshared(engine, context.native_cost(input))
        if _ships(context, engine, operator):
            left, right = (context.estimate(input).rows for input in operator.inputs)
            cost += context.costs.guesswork(engine, left, right)
    return placed(operator, engine, cost)


def _ships(context: Context, engine: str, join: Join) -> bool:
    return any(engine not in context.sites.candidates(input) for input in join.inputs)


def _within_reach(context: Context, engine: str, inputs: Sequence[Relation]) -> bool:
    return all(
        engine in context.sites.candidates(input) or context.shipping(input, engine) < inf
        for input in inputs
    )
