"""Which DISTINCT aggregates over a join one operand can finish by itself.

    SELECT u.id, count(DISTINCT p.id), count(DISTINCT c.id)
    FROM users AS u JOIN posts AS p ON p.user_id = u.id JOIN comments AS c ON c.user_id = u.id
    GROUP BY u.id

A group has one `p.user_id`, and the joins read nothing else of `posts`. So the group meets either
all of that user's posts or none, and they can be counted before the join.
"""

from __future__ import annotations

from thalweg.algebra.equality import equated_columns, interchangeable
from thalweg.algebra.properties import Columns
from thalweg.algebra.relations import Aggregate
from thalweg.algebra.scalars import AggregateCall, Column, Scalar, columns_of
from thalweg.optimizer.join_graph.graph import JoinGraph

_TOTALS = frozenset({"count", "sum", "avg"})


def distinct_totals(aggregate: Aggregate, graph: JoinGraph) -> dict[Column, AggregateCall]:
    """By the aggregate's own columns for them."""
    candidates = {
        column: call
        for column, call in aggregate.aggregates
        if isinstance(call, AggregateCall) and call.distinct and call.name in _TOTALS
        if _reads_one_column(call)
    }
    if not candidates or aggregate.sets is not None:
        return {}
    # What else an operand might be grouped by. A plain total of its own is computed instead.
    others = [
        scalar
        for column, scalar in aggregate.keys + aggregate.aggregates
        if column not in candidates and not _is_plain_total(scalar)
    ]
    joined_on, fixed = graph.columns_read(), _fixed_in_a_group(aggregate, graph)
    read = joined_on | columns_of(others)
    totals: dict[Column, AggregateCall] = {}
    for operand in graph.operands:
        own = operand.props.columns
        is_exact = all(interchangeable(column.type, column.type) for column in own & read)
        if own & joined_on and own & read <= fixed and is_exact:
            totals |= {column: call for column, call in candidates.items() if call.columns <= own}
    return totals


def _reads_one_column(call: Scalar) -> bool:
    return len(call.args) == 1 and type(call.args[0]) is Column


def _is_plain_total(scalar: Scalar) -> bool:
    return isinstance(scalar, AggregateCall) and not scalar.distinct and _reads_one_column(scalar)


def _fixed_in_a_group(aggregate: Aggregate, graph: JoinGraph) -> Columns:
    """The columns that have one value in a group, but for the nulls that a left join makes up."""
    fixed = {key for _, key in aggregate.keys if type(key) is Column}
    for equal in graph.classes:
        if not fixed.isdisjoint(equal):
            fixed.update(equal)
    for operand, link in zip(graph.operands, graph.links, strict=True):
        for pair in filter(None, map(equated_columns, link.conditions)):
            for own, other in (pair, pair[::-1]):
                if own in operand.props.columns and other in fixed:
                    fixed.add(own)
    return frozenset(fixed)
