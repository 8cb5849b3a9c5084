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
    Materialize,
    Relation,
    Subquery,
    SubqueryKind,
)
from thalweg.algebra.scalars import columns_of, in_order
from thalweg.algebra.tables import LOCAL
from thalweg.cascades import Pattern, rule
from thalweg.optimizer.context import Context
from thalweg.optimizer.joins.graph import JoinGraph
from thalweg.optimizer.rules.aggregates import shrinks
from thalweg.optimizer.sites import original

_MARGIN = 5  # times as many rows as should be needed
_SMALL_SHARE = 0.05  # of the input, so that a failed attempt wastes little


def _may_attempt(limit: Limit) -> bool:
    props = limit.props
    repeatable = not (props.volatile or props.outer or limit.attempt)
    return repeatable and bool(limit.count) and len(props.engines) > 1


@rule(Pattern(Limit, Pattern(JoinGraph, when=lambda graph: not graph.reduced), when=_may_attempt))
def attempt_first_rows(context: Context, limit: Limit, graph: JoinGraph) -> Iterator[Relation]:
    """If the first rows of the input that decides the order yield enough results, they are the top.

    An inner join may drop rows, so that is known only at run time. With too few, the query falls
    back on its plan without this rule.
    """
    assert limit.count is not None
    ordered_by, results = columns_of(limit.scalars()), context.estimate(graph).rows
    deciding = [
        (position, operand)
        for position, operand in enumerate(graph.operands)
        if graph.links[position].kind is JoinKind.INNER
        and ordered_by <= operand.props.columns
        and context.sites.home(operand) != LOCAL
    ]
    if not deciding:
        return
    position, operand = max(deciding, key=lambda found: context.estimate(found[1]).rows)
    rows = context.estimate(operand).rows
    first = ceil(_MARGIN * limit.rows_read * max(1.0, rows / results))
    if context.sites.eager:
        first = int(limit.rows_read)
    elif first > _SMALL_SHARE * rows:
        return
    cut = graph.with_operand(position, Limit(operand, limit.order, first))
    yield Materialize(limit.replace(input=cut, attempt=True), context.new_buffer(), limit.count)


def _filters_by_remote(join: Join | Subquery) -> bool:
    filtering = join.kind in (JoinKind.SEMI, JoinKind.ANTI, SubqueryKind.ANY)
    return filtering and len(join.props.engines) > 1 and not join.right.props.outer


@rule(Pattern((Join, Subquery), when=_filters_by_remote))
def drop_repeated_matches(context: Context, join: Join | Subquery) -> Iterator[Relation]:
    """IN, or a semi or anti join, asks only whether a match exists, so repeats need not travel."""
    right = join.right
    columns = in_order(right.props.columns)
    if isinstance(original(right), Aggregate) or context.sites.home(right) == LOCAL:
        return
    if columns and all(interchangeable(column.type, column.type) for column in columns):
        distinct = Aggregate(right, tuple(zip(columns, columns, strict=True)), partial=True)
        if context.sites.candidates_for(distinct) and shrinks(context, distinct):
            yield join.replace(right=distinct)
