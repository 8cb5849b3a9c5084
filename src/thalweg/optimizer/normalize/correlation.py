"""Lift out of a subquery the conditions that tie it to the enclosing query.

    (FROM items AS i WHERE i.order_id = o.id AND i.price > 5)

becomes the relation `items WHERE price > 5`, which can be computed once for all orders, and the
condition `i.order_id = o.id`, by which the caller joins it.
"""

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
    Column,
    Literal,
    Predicates,
    Scalar,
    columns_of,
    conjuncts,
    is_order_blind,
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

    An aggregate with no GROUP BY has a row even where nothing matches, which a join would lose. So
    it is lifted only with `padded`, by which the caller promises to supply that row.
    """
    if subquery.props.outer.isdisjoint(outer):
        return Lifted(subquery)
    # It will be evaluated once, and also for rows that no outer row asks for.
    if not all(map(_may_see_more_rows, walk(subquery))):
        return None
    if padded and isinstance(subquery, Aggregate):
        return _lift_aggregate(subquery, outer)
    return _lift(subquery, outer)


def _may_see_more_rows(relation: Relation) -> bool:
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
    """Lift from an input of which each outer row sees one partition, and give its columns.

    `i.order_id = o.id` partitions the items by `order_id`. `i.day < o.day` does not partition them.
    """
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
        inner_key, outer_key = pair
        if isinstance(inner_key, Column):
            column = inner_key
        else:
            column = Column("key", inner_key.type)
            computed.append((column, inner_key))
        partition.append(column)
        conditions.append(predicate("=", column, outer_key))
    relation = projected(below.relation, computed)
    return Lifted(relation, tuple(conditions)), list(dict.fromkeys(partition))


def _lift_aggregate(aggregate: Aggregate, outer: Columns) -> Lifted | None:
    """Aggregate for all outer rows at once, grouped also by what they select on.

        (SELECT sum(price) FROM items WHERE order_id = o.id)

    becomes `SELECT order_id, sum(price) FROM items GROUP BY order_id`, joined on `order_id = o.id`.
    """
    if aggregate.sets is not None or not columns_of(aggregate.scalars()).isdisjoint(outer):
        return None
    if not all(is_order_blind(call) for _, call in aggregate.aggregates):
        return None  # it may depend on an order, which is dropped here
    if (found := _partitioned(aggregate.input, outer)) is None:
        return None
    below, partition = found
    keys = dict(aggregate.keys) | {column: column for column in partition}
    grouped = aggregate.replace(input=below.relation, keys=tuple(keys.items()))
    return Lifted(grouped, below.conditions)


def _lift_limit(limit: Limit, outer: Columns) -> Lifted | None:
    """The first rows for each outer row are the lowest numbered of its partition.

        (FROM items WHERE order_id = o.id ORDER BY price LIMIT 3)

    becomes `FROM items QUALIFY row_number() OVER (PARTITION BY order_id ORDER BY price) <= 3`.
    """
    if not columns_of(limit.scalars()).isdisjoint(outer) or not limit.order:
        return None
    if (found := _partitioned(limit.input, outer)) is None:
        return None
    below, partition = found
    if not partition:
        return None
    call = row_number(partition, limit.order)
    number = Column("row_number", BIGINT)
    bounds = [predicate(">", number, Literal(limit.offset, BIGINT))] if limit.offset else []
    if limit.count is not None:
        bounds.append(predicate("<=", number, Literal(limit.offset + limit.count, BIGINT)))
    return Lifted(filtered(Window(below.relation, ((number, call),)), bounds), below.conditions)
