"""Key reduction outside join graphs: for subqueries that stay so, and for opaque joins."""

from __future__ import annotations

from collections.abc import Iterator

from thalweg.algebra.equality import interchangeable, join_keys
from thalweg.algebra.relations import (
    Filter,
    Join,
    JoinKind,
    Limit,
    Materialize,
    Opaque,
    Relation,
    Scan,
    SetKind,
    SetOperation,
    Subquery,
)
from thalweg.algebra.scalars import Column, Predicates, predicate
from thalweg.algebra.tables import LOCAL
from thalweg.cascades import Pattern, rule
from thalweg.optimizer.context import Context
from thalweg.optimizer.joins.graph import JoinGraph
from thalweg.optimizer.normalize.conditions import movable
from thalweg.optimizer.rules.key_reduction import materialized
from thalweg.optimizer.rules.key_sinking import sink
from thalweg.optimizer.sites import original


def _may_reduce(left: Relation, right: Relation) -> bool:
    fresh = not isinstance(original(left), Materialize) and not left.props.outer
    return fresh and right.props.engines != {LOCAL}


def _is_correlated(operator: Subquery | Join) -> bool:
    left, right = operator.left.props, operator.right.props
    return not right.outer.isdisjoint(left.columns) and _may_reduce(*operator.inputs)


@rule(Pattern((Subquery, Join), when=_is_correlated))
def reduce_subquery(context: Context, operator: Subquery | Join) -> Iterator[Relation]:
    """A subquery that stays correlated still only reads rows that equal some outer row's key."""
    stored = materialized(operator.left, context)
    right = _reduce_under_filters(operator.right, stored, context)
    if right is not operator.right:
        yield operator.with_inputs((stored, right))


def _reduce_under_filters(relation: Relation, outer: Materialize, context: Context) -> Relation:
    if relation.props.outer.isdisjoint(outer.props.columns):
        return relation
    operator = original(relation)
    conditions = operator.predicates if isinstance(operator, Filter | JoinGraph) else ()
    inputs = []
    for position, input in enumerate(operator.inputs):
        input = _reduce_under_filters(input, outer, context)
        if not isinstance(operator, JoinGraph) or operator.links[position].kind is JoinKind.INNER:
            pairs = list(join_keys(conditions, input.props.columns, outer.props.columns))
            input = sink(input, pairs, outer.buffer, context.sites)
        inputs.append(input)
    return relation if tuple(inputs) == operator.inputs else operator.with_inputs(inputs)


def _matches_remote(opaque: Opaque) -> bool:
    return bool(opaque.matched) and not opaque.props.outer and _may_reduce(*opaque.operands)


@rule(Pattern(Opaque, when=_matches_remote))
def reduce_opaque_join(context: Context, opaque: Opaque) -> Iterator[Relation]:
    """Whatever else an ASOF join does, it passes over the right rows that equal no left key."""
    left, right = opaque.operands
    stored = materialized(left, context)
    pairs = [pair for pair in opaque.matched if all(map(movable, pair))]
    if (reduced := sink(right, pairs, stored.buffer, context.sites)) is not right:
        yield opaque.with_inputs((stored, reduced))


def _is_membership(subquery: Subquery) -> bool:
    plain = subquery.comparison == "=" and not subquery.fields and not subquery.props.outer
    return plain and not subquery.right.props.outer and _may_reduce(*subquery.inputs)


@rule(Pattern(Subquery, when=_is_membership))
def reduce_membership(context: Context, subquery: Subquery) -> Iterator[Relation]:
    """IN needs only the values that match, and whether the subquery has a null, or any row at all.

    A null makes a miss unknown. Any row does so for an operand that is null.
    """
    left, right, operand, value = subquery.left, subquery.right, subquery.operand, subquery.value
    if not (operand and value and movable(operand) and interchangeable(operand.type, value.type)):
        return
    wanted: list[Predicates] = [(predicate("is null", value),)]
    wanted *= value not in right.props.not_null
    wanted += [()] * (operand not in left.props.not_null)
    witnesses = []
    for conditions in wanted:
        if not isinstance(scan := original(right), Scan):
            return  # anything else might give other rows when it runs again
        witnesses.append(Limit(scan.replace(predicates=scan.predicates + conditions), (), 1))
    stored = materialized(left, context)
    matches = sink(right, [(value, operand)], stored.buffer, context.sites)
    if matches is right:
        return
    if witnesses:
        parts, united = (matches, *witnesses), Column(value.name, value.type)
        matches = SetOperation(parts, SetKind.UNION_ALL, (united,), ((value,),) * len(parts))
        value = united
    yield subquery.replace(left=stored, right=matches, value=value)
