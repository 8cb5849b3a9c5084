"""Lift out of a subquery the conditions that tie it to the enclosing query."""

from __future__ import annotations

from typing import NamedTuple

from thalweg.algebra.equality import join_keys
from thalweg.algebra.properties import Columns
from thalweg.algebra.relations import (
    Aggregate,
    Filter,
    Join,
    JoinKind,
    Limit,
    Operator,
    Project,
    Relation,
    Sort,
    Subquery,
    Window,
    filtered,
    projected,
    walk,
)
from thalweg.algebra.scalars import (
    AggregateCall,
    Column,
    Literal,
    Predicates,
    Scalar,
    columns_of,
    conjuncts,
    predicate,
)
from thalweg.algebra.types import BIGINT
from thalweg.algebra.windows import row_number
from thalweg.optimizer.normalize.conditions import movable, simplified
from thalweg.recursion import recursive


class Lifted(NamedTuple):
    """A relation that, filtered by the conditions, is the subquery for any one outer row."""

    relation: Relation
    conditions: Predicates = ()


def decorrelate(subquery: Relation, outer: Columns, padded: bool = False) -> Lifted | None:
    """Free a subquery of the `outer` columns.

    With `padded`, it is an aggregate without keys, and the caller supplies its row for no input.
    """
    if subquery.props.outer.isdisjoint(outer):
        return Lifted(subquery)
    # It will be evaluated once, and also for rows that no outer row asks for.
    if not all(map(_harmless, walk(subquery))):
        return None
    if padded and isinstance(subquery, Aggregate):
        return _lift_aggregate(subquery, outer)
    return _lift(subquery, outer)


def _harmless(relation: Relation) -> bool:
    if isinstance(relation, Subquery) and relation.value and relation.operand is None:
        return False  # a scalar subquery fails on a second row
    return isinstance(relation, Operator) and all(map(movable, relation.scalars()))


@recursive
def _lift(relation: Relation, outer: Columns) -> Lifted | None:
    if relation.props.outer.isdisjoint(outer):
        return Lifted(relation)
    match relation:
        case Filter():
            if (below := _lift(relation.input, outer)) is None:
                return None
            own, tied = _split(relation.predicates, outer)
            return Lifted(filtered(below.relation, own), below.conditions + tied)
        case Join(kind=JoinKind.INNER) if not relation.lateral:
            left, right = _lift(relation.left, outer), _lift(relation.right, outer)
            if left is None or right is None:
                return None
            own, tied = _split(relation.conditions, outer)
            join = Join(left.relation, right.relation, JoinKind.INNER, own)
            return Lifted(join, left.conditions + right.conditions + tied)
        case Sort():
            return _lift(relation.input, outer)
        case Aggregate() if relation.keys:
            return _lift_aggregate(relation, outer)
        case Limit():
            return _lift_limit(relation, outer)
        case Project() | Subquery() | Join(kind=JoinKind.LEFT | JoinKind.SEMI | JoinKind.ANTI):
            first, *others = relation.inputs
            read = columns_of(relation.scalars()).union(*[other.props.outer for other in others])
            if read.isdisjoint(outer) and (below := _lift(first, outer)):
                return Lifted(relation.with_inputs([below.relation, *others]), below.conditions)
    return None


def _split(conditions: Predicates, outer: Columns) -> tuple[Predicates, Predicates]:
    terms = simplified(term for condition in conditions for term in conjuncts(condition))
    own = tuple([term for term in terms if term.columns.isdisjoint(outer)])
    return own, tuple([term for term in terms if not term.columns.isdisjoint(outer)])


def _partitioned(input: Relation, outer: Columns) -> tuple[Lifted, list[Column]] | None:
    """Lift from an input of which each outer row sees one partition, and name the partition."""
    if (below := _lift(input, outer)) is None:
        return None
    inner = below.relation.props.columns
    computed: list[tuple[Column, Scalar]] = []
    conditions, partition = [], []
    for condition in below.conditions:
        if condition.columns.isdisjoint(inner):
            conditions.append(condition)
            continue
        if (pair := next(join_keys([condition], inner, outer), None)) is None:
            return None
        key = pair[0] if isinstance(pair[0], Column) else Column("key", pair[0].type)
        if key is not pair[0]:
            computed.append((key, pair[0]))
        partition.append(key)
        conditions.append(predicate("=", key, pair[1]))
    relation = projected(below.relation, computed)
    return Lifted(relation, tuple(conditions)), list(dict.fromkeys(partition))


def _lift_aggregate(aggregate: Aggregate, outer: Columns) -> Lifted | None:
    """Aggregate for all outer rows at once, grouped also by what they select on."""
    if aggregate.sets is not None or not columns_of(aggregate.scalars()).isdisjoint(outer):
        return None
    if not all(isinstance(call, AggregateCall) for _, call in aggregate.aggregates):
        return None  # it may depend on an order, which is dropped here
    if (found := _partitioned(aggregate.input, outer)) is None:
        return None
    below, partition = found
    keys = dict(aggregate.keys) | {column: column for column in partition}
    grouped = aggregate.replace(input=below.relation, keys=tuple(keys.items()))
    return Lifted(grouped, below.conditions)


def _lift_limit(limit: Limit, outer: Columns) -> Lifted | None:
    """The first rows for each outer row are the lowest numbered of its partition."""
    if not columns_of(limit.scalars()).isdisjoint(outer) or not limit.order:
        return None
    found = _partitioned(limit.input, outer)
    if found is None or not found[1]:
        return None
    below, partition = found
    call = row_number(partition, limit.order)
    number = Column("row_number", BIGINT)
    bounds = [predicate(">", number, Literal(limit.offset, BIGINT))] if limit.offset else []
    if limit.count is not None:
        bounds.append(predicate("<=", number, Literal(limit.offset + limit.count, BIGINT)))
    return Lifted(filtered(Window(below.relation, ((number, call),)), bounds), below.conditions)
