"""Cut an input of a join short at its source: to its first rows, or to its distinct ones."""

from __future__ import annotations

from collections.abc import Iterator
from math import ceil

from thalweg.algebra.equality import interchangeable
from thalweg.algebra.relations import (
    Aggregate,
    Join,
    JoinKind,
    Limit,
    Relation,
    Subquery,
    SubqueryKind,
)
from thalweg.algebra.scalars import columns_of, in_order
from thalweg.cascades import Pattern, rule
from thalweg.optimizer.context import Context
from thalweg.optimizer.join_graph.graph import JoinGraph
from thalweg.optimizer.rules.aggregates import shrinks
from thalweg.optimizer.sites import is_any, stored_rows
from thalweg.optimizer.tuning import ATTEMPT_MARGIN, ATTEMPT_SHARE


def _may_attempt(limit: Limit) -> bool:
    props = limit.props
    repeatable = not (props.volatile or props.outer or limit.attempt)
    return repeatable and bool(limit.count)


@rule(Pattern(Limit, JoinGraph, when=_may_attempt))
def attempt_first_rows(context: Context, limit: Limit, graph: JoinGraph) -> Iterator[Relation]:
    """If the first rows of the input that decides the order yield enough results, they are the top.

        FROM shop.orders JOIN customers USING (customer_id) ORDER BY placed DESC LIMIT 10

    Only the latest few dozen orders are fetched and joined. An inner join may drop rows, so whether
    they suffice is known only at run time. With too few, the query runs without this rule.
    """
    assert limit.count is not None
    is_in_one_engine = len(context.sites.locate(graph).engines) == 1
    ordered_by, results = columns_of(limit.scalars()), context.estimate(graph).rows
    deciding = [
        (position, operand)
        for position, operand in enumerate(graph.operands)
        if graph.links[position].kind is JoinKind.INNER
        and ordered_by <= operand.props.columns
        and context.sites.locate(operand).homes
        and (not is_in_one_engine or _has_index_for(context, limit, operand))
    ]
    if not deciding:
        return
    position, operand = max(deciding, key=lambda found: context.estimate(found[1]).rows)
    rows = context.estimate(operand).rows
    first = ceil(ATTEMPT_MARGIN * limit.rows_read * max(1.0, rows / results))
    if context.sites.eager:
        first = int(limit.rows_read)
    elif first > ATTEMPT_SHARE * rows:
        return
    cut = graph.with_operand(position, Limit(operand, limit.order, first))
    yield context.materialized(limit.replace(input=cut, attempt=True), at_least=limit.count)


def _has_index_for(context: Context, limit: Limit, operand: Relation) -> bool:
    """Within one source, the attempt pays only by letting an index give the order."""
    return bool(limit.order) and any(
        context.sites.engines[scan.table.engine].index_walk(scan, limit.order)
        for _, scan, own_names in stored_rows(operand)
        if not own_names
    )


def _only_filters(join: Join | Subquery) -> bool:
    filtering = join.kind in (JoinKind.SEMI, JoinKind.ANTI, SubqueryKind.ANY)
    return filtering and not join.right.props.outer


@rule(Pattern((Join, Subquery), when=_only_filters))
def drop_repeated_matches(context: Context, join: Join | Subquery) -> Iterator[Relation]:
    """IN, or a semi or anti join, asks only whether a match exists, so repeats need not travel."""
    right = join.right
    columns = in_order(right.props.columns)
    is_fetched = context.sites.locate(right).homes and len(context.sites.locate(join).engines) > 1
    if not is_fetched or is_any(right, Aggregate):
        return
    if columns and all(interchangeable(column.type, column.type) for column in columns):
        distinct = Aggregate(right, tuple(zip(columns, columns, strict=True)), partial=True)
        if context.sites.locate(distinct).candidates and shrinks(context, distinct):
            yield join.replace(right=distinct)
