"""Move limits down, so that a source can stop early."""

from __future__ import annotations

from thalweg.algebra.relations import (
    JoinKind,
    Limit,
    Project,
    Relation,
    SetKind,
    SetOperation,
    Sort,
    map_inputs,
)
from thalweg.algebra.scalars import columns_of
from thalweg.optimizer.join_graph.graph import JoinGraph
from thalweg.recursion import recursive


@recursive
def push_limits(relation: Relation) -> Relation:
    relation = map_inputs(relation, push_limits)
    return _push(relation) if isinstance(relation, Limit) else relation


@recursive
def _push(limit: Limit) -> Relation:
    input = limit.input
    match input:
        case Sort() if not limit.order:
            return Sort(_push(limit.replace(input=input.input, order=input.order)), input.order)
        case Project() if columns_of(limit.scalars()) <= input.input.props.columns:
            return input.with_inputs([_push(limit.with_inputs([input.input]))])
        case JoinGraph() if limit.count is not None:
            return limit.with_inputs([_into_left_joins(limit, input)])
        case SetOperation(kind=SetKind.UNION_ALL) if limit.count is not None:
            return limit.with_inputs([_into_branches(limit, input)])
    return limit


def _first_rows(limit: Limit, input: Relation) -> Relation:
    """The input, cut to the rows that the limit could read, those of its offset included."""
    if input.props.max_rows <= limit.rows_read:
        return input
    return _push(Limit(input, limit.order, int(limit.rows_read)))


def _into_left_joins(limit: Limit, graph: JoinGraph) -> Relation:
    """A left join keeps every left row, so the first n results come from the first n left rows.

        FROM orders LEFT JOIN items USING (order_id) ORDER BY orders.day LIMIT 10

    Only the first 10 orders are joined. The limit also stays above, since an order has many items.
    """
    kept = [i for i, link in enumerate(graph.links) if link.kind is not JoinKind.LEFT]
    if len(kept) == len(graph.links):
        return graph
    deciding = [*limit.scalars(), *graph.predicates]
    deciding += [condition for i in kept for condition in graph.links[i].conditions]
    kept_columns = frozenset().union(*[graph.operands[i].props.columns for i in kept])
    if not columns_of(deciding) <= kept_columns:
        return graph
    if len(kept) == 1 and graph.predicates:
        return graph
    mask = sum(1 << position for position in kept)
    rest, position = graph.collapse(mask)
    return rest.with_operand(position, _first_rows(limit, rest.operands[position]))


def _into_branches(limit: Limit, union: SetOperation) -> Relation:
    """`(a UNION ALL b) ORDER BY x LIMIT 10 OFFSET 5` needs only the first 15 rows of each."""
    operands = []
    for operand, branch in zip(union.operands, union.branches, strict=True):
        renamed = dict(zip(union.columns, branch, strict=True))
        order = tuple(
            [key._replace(column=renamed.get(key.column, key.column)) for key in limit.order]
        )
        operands.append(_first_rows(limit.replace(order=order), operand))
    return union.with_inputs(operands)
