"""Turn subqueries into joins. Any other stays correlated, and DuckDB unnests it."""

from __future__ import annotations

from thalweg.algebra.equality import join_keys, unify_safely
from thalweg.algebra.relations import (
    Aggregate,
    Filter,
    Join,
    JoinKind,
    Limit,
    Project,
    Relation,
    Sort,
    Subquery,
    SubqueryKind,
    Values,
    filtered,
    map_inputs,
    projected,
)
from thalweg.algebra.scalars import (
    FALSE,
    TRUE,
    AggregateCall,
    Call,
    Column,
    Literal,
    Scalar,
    conjuncts,
    predicate,
)
from thalweg.algebra.tables import ROUND
from thalweg.algebra.types import Family, SqlType
from thalweg.optimizer.normalize.correlation import decorrelate
from thalweg.recursion import recursive

_MAX_DIGITS = 38
_NULL_WHEN_EMPTY = frozenset({"sum", "avg", "min", "max", "stddev_samp", "bool_and", "bool_or"})


@recursive
def unnest_subqueries(relation: Relation) -> Relation:
    if isinstance(relation, Filter) and isinstance(relation.input, Subquery):
        conditions = [term for condition in relation.predicates for term in conjuncts(condition)]
        return filtered(_unnest(relation.input, conditions), conditions)
    if isinstance(relation, Subquery):
        return _unnest(relation, [])
    relation = map_inputs(relation, unnest_subqueries)
    if isinstance(relation, Join) and relation.lateral:
        return _unnest_lateral(relation) or relation
    return relation


def _unnest(subquery: Subquery, conditions: list[Scalar]) -> Relation:
    """Unnest a stack of subqueries under a filter, whose `conditions` it changes in place.

    A condition that becomes a semi or anti join is removed from them.
    """
    below = subquery.left
    left = _unnest(below, conditions) if isinstance(below, Subquery) else unnest_subqueries(below)
    right = unnest_subqueries(subquery.right)
    if subquery.kind is SubqueryKind.EXISTS and not right.props.outer:
        right = Limit(right, (), 1) if right.props.max_rows > 1 else right
    subquery = subquery.with_inputs((left, right))
    enclosing = {column for column in right.props.outer if column.field is not ROUND}
    if enclosing and enclosing.isdisjoint(left.props.columns):
        return subquery  # as a join, it would run even for an outer row that gives no left rows
    for test, kind, outcome in (
        (subquery.column, JoinKind.SEMI, TRUE),
        (predicate("not", subquery.column), JoinKind.ANTI, FALSE),
    ):
        if test in conditions and (join := _filtering_join(subquery, kind)):
            conditions.remove(test)
            return Project(join, ((subquery.column, outcome),))
    return _value_join(subquery) or subquery


def _filtering_join(subquery: Subquery, kind: JoinKind) -> Join | None:
    """A semi join for EXISTS or IN in a WHERE clause, and an anti join for their negations.

        FROM orders AS o WHERE EXISTS (FROM items AS i WHERE i.order_id = o.id)

    becomes `orders AS o SEMI JOIN items AS i ON i.order_id = o.id`.
    """
    left, right = subquery.inputs
    comparison: tuple[Scalar, ...] = ()
    if subquery.kind is SubqueryKind.EXISTS:
        while right.props.outer and (
            isinstance(right, Sort | Project)
            or (isinstance(right, Limit) and right.count != 0 and not right.offset)
        ):
            right = right.input
    elif test := join_comparison(subquery):
        operand, value = test.args
        # A null on either side makes NOT IN unknown, where an anti join would keep the row.
        known = operand in left.props.not_null and value in right.props.not_null
        if kind is JoinKind.ANTI and not known:
            return None
        comparison = (test,)
    else:
        return None
    if (lifted := decorrelate(right, left.props.columns)) is None:
        return None
    return Join(left, lifted.relation, kind, comparison + lifted.conditions)


def join_comparison(subquery: Subquery) -> Scalar | None:
    """What some row of an IN or ANY must pass for it to be true, if a join can test that."""
    operand, value = subquery.operand, subquery.value
    if operand is None or value is None or subquery.fields or operand.volatile:
        return None
    if not _cast_alike(operand.type, value.type):
        return None
    mixed = not unify_safely((operand.type, value.type))
    return Call(subquery.comparison, (operand, value), TRUE.type, fallible=mixed)


def _cast_alike(operand: SqlType, value: SqlType) -> bool:
    """Whether `x = ANY (...)` casts these two types as `x = y` does.

    It may not: ANY can round wide decimals, or assume UTC for a time with no zone.
    """
    if operand.family is value.family is Family.DECIMAL:
        whole = max(operand.precision - operand.scale, value.precision - value.scale)
        return whole + max(operand.scale, value.scale) <= _MAX_DIGITS
    return operand is value or operand.family is not Family.TIMESTAMPTZ


def _value_join(subquery: Subquery) -> Relation | None:
    """A join for a subquery whose value is needed as a column, and does not merely filter."""
    left, right = subquery.inputs
    value = subquery.value if subquery.kind is SubqueryKind.SCALAR else None
    if value and (joined := _join_aggregate(left, right) or _join_unique(left, right)):
        return Project(joined, ((subquery.column, value),))
    if right.props.outer or subquery.kind is SubqueryKind.ANY or isinstance(left, Values):
        return None
    # Its value is the same for every row, so it can join wherever it is needed.
    return Join(left, subquery.replace(left=Values((), ((),))), JoinKind.INNER)


def _join_unique(left: Relation, right: Relation) -> Relation | None:
    """A left join, where no left row can have two matches.

        SELECT (SELECT name FROM customers AS c WHERE c.id = o.customer_id) FROM orders AS o

    If `c.id` is unique, the subquery cannot fail with a second row, and is a plain left join.
    """
    if (lifted := decorrelate(right, left.props.columns)) is None:
        return None
    props = lifted.relation.props
    pairs = join_keys(lifted.conditions, left.props.columns, props.columns)
    if not props.has_key(frozenset([key for _, key in pairs if isinstance(key, Column)])):
        return None
    return Join(left, lifted.relation, JoinKind.LEFT, lifted.conditions)


def _join_aggregate(left: Relation, right: Relation) -> Relation | None:
    """Join an aggregate with no keys, which has a row even where nothing matches.

        SELECT (SELECT count(*) FROM items WHERE order_id = o.id) FROM orders AS o

    The items are counted by `order_id` and left joined. An order with no items then has a null,
    which is right for `sum` or `max`. A count needs `coalesce(count, 0)`.
    """
    if isinstance(right, Project):
        if any(scalar.volatile for scalar in right.scalars()):
            return None
        joined = _join_aggregate(left, right.input)
        return joined and Project(joined, right.assignments)
    if not isinstance(right, Aggregate) or right.keys or right.sets is not None:
        return None
    if right.props.outer.isdisjoint(left.props.columns):
        return Join(left, right, JoinKind.INNER)
    aggregates, counts = [], []
    for column, call in right.aggregates:
        if not isinstance(call, AggregateCall) or call.name not in {*_NULL_WHEN_EMPTY, "count"}:
            return None
        if call.name == "count":
            counted = Column(column.name, column.type)
            counts.append((column, Call("coalesce", (counted, Literal(0, call.type)), call.type)))
            column = counted
        aggregates.append((column, call))
    grouped = right.replace(aggregates=tuple(aggregates))
    if (lifted := decorrelate(grouped, left.props.columns, padded=True)) is None:
        return None
    return projected(Join(left, lifted.relation, JoinKind.LEFT, lifted.conditions), counts)


def _unnest_lateral(join: Join) -> Relation | None:
    if lifted := decorrelate(join.right, join.left.props.columns):
        return join.replace(right=lifted.relation, conditions=join.conditions + lifted.conditions)
    always = all(condition == TRUE for condition in join.conditions)
    if join.kind is JoinKind.INNER or (join.kind is JoinKind.LEFT and always):
        joined = _join_aggregate(join.left, join.right)
        return joined and filtered(joined, join.conditions)
    return None
