"""Key reduction outside join graphs: for subqueries that stay so, and for opaque joins."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from thalweg.algebra.equality import interchangeable, join_keys
from thalweg.algebra.properties import Columns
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
from thalweg.cascades import Pattern, rule
from thalweg.optimizer.context import Context
from thalweg.optimizer.estimates.extents import bounds_test
from thalweg.optimizer.join_graph.graph import JoinGraph
from thalweg.optimizer.key_sinking import KeyPairs, sink
from thalweg.optimizer.loose_keys import KeyPair, all_keys
from thalweg.optimizer.normalize.conditions import movable
from thalweg.optimizer.sites import expressions, is_any

FindKeys = Callable[[Predicates, Columns, Columns], Iterable[KeyPair]]


def _may_supply(left: Relation) -> bool:
    return not is_any(left, Materialize) and not left.props.outer


def _is_correlated(operator: Subquery | Join) -> bool:
    reads_left = not operator.right.props.outer.isdisjoint(operator.left.props.columns)
    return reads_left and _may_supply(operator.left)


@rule(Pattern((Subquery, Join), when=_is_correlated))
def reduce_subquery(context: Context, operator: Subquery | Join) -> Iterator[Relation]:
    """A subquery that stays correlated still only reads rows that some outer row asks for.

        SELECT (SELECT total FROM shop.orders o WHERE o.customer_id = v.customer_id) FROM vips v

    Only the orders of the customers in `vips` are fetched.
    """
    if not context.sites.is_remote(operator.right):
        return
    stored = context.materialized(operator.left)
    for find_keys in join_keys, _with_loose_keys:
        right = _reduce_under_filters(operator.right, stored, context, find_keys, seen=set())
        if right is not operator.right:
            yield operator.with_inputs((stored, right))


def _with_loose_keys(conditions: Predicates, own: Columns, outer: Columns) -> KeyPairs:
    """None unless they say more than the equalities alone."""
    pairs = all_keys(conditions, own, outer)
    return [] if set(pairs) <= set(join_keys(conditions, own, outer)) else pairs


def _reduce_under_filters(
    relation: Relation,
    outer: Materialize,
    context: Context,
    find_keys: FindKeys,
    seen: set[Relation],
) -> Relation:
    if relation.props.outer.isdisjoint(outer.props.columns) or relation in seen:
        return relation
    seen.add(relation)
    for operator in expressions(relation):
        conditions = operator.predicates if isinstance(operator, Filter | JoinGraph) else ()
        inputs = []
        for position, input in enumerate(operator.inputs):
            input = _reduce_under_filters(input, outer, context, find_keys, seen)
            if type(operator) is not JoinGraph or operator.links[position].kind is JoinKind.INNER:
                pairs = list(find_keys(conditions, input.props.columns, outer.props.columns))
                input = sink(input, pairs, outer.buffer, context.sites)
            inputs.append(input)
        if tuple(inputs) != operator.inputs:
            return operator.with_inputs(inputs)
    return relation


def _matches_keys(opaque: Opaque) -> bool:
    return bool(opaque.matched) and not opaque.props.outer and _may_supply(opaque.operands[0])


@rule(Pattern(Opaque, when=_matches_keys))
def reduce_opaque_join(context: Context, opaque: Opaque) -> Iterator[Relation]:
    """Whatever else an ASOF join does, it passes over the right rows that equal no left key."""
    left, right = opaque.operands
    if not context.sites.is_remote(right):
        return
    stored = context.materialized(left)
    pairs = [pair for pair in opaque.matched if all(map(movable, pair))]
    for sent in _and_their_bounds(context, right, pairs, left):
        if (reduced := sink(right, sent, stored.buffer, context.sites)) is not right:
            yield opaque.with_inputs((stored, reduced))


def _is_membership(subquery: Subquery) -> bool:
    plain = subquery.comparison == "=" and not subquery.fields and not subquery.props.outer
    return plain and not subquery.right.props.outer and _may_supply(subquery.left)


@rule(Pattern(Subquery, when=_is_membership))
def reduce_membership(context: Context, subquery: Subquery) -> Iterator[Relation]:
    """IN needs only the values that match, and two witnesses of what else the subquery holds.

        SELECT id NOT IN (SELECT customer_id FROM shop.orders) FROM vips

    An id that matches nothing gives NULL if some `customer_id` is null, so one such row is fetched.
    A null id gives NULL unless the subquery is empty, so one row of any kind is fetched too.
    """
    left, right, operand, value = subquery.left, subquery.right, subquery.operand, subquery.value
    if not (operand and value and movable(operand) and interchangeable(operand.type, value.type)):
        return
    if not context.sites.is_remote(right):
        return
    wanted: list[Predicates] = []
    if value not in right.props.not_null:
        wanted.append((predicate("is null", value),))
    if operand not in left.props.not_null:
        wanted.append(())
    # Anything but a scan might give other rows when it runs again.
    scan = next((e for e in expressions(right) if type(e) is Scan and e.owns_columns), None)
    if wanted and scan is None:
        return
    witnesses = [_first_row(scan, conditions) for conditions in wanted if scan]
    stored = context.materialized(left)
    for pairs in _and_their_bounds(context, right, [(value, operand)], left):
        matches, matched = sink(right, pairs, stored.buffer, context.sites), value
        if matches is right:
            continue
        if witnesses:
            parts, matched = (matches, *witnesses), Column(value.name, value.type)
            matches = SetOperation(parts, SetKind.UNION_ALL, (matched,), ((value,),) * len(parts))
        yield subquery.replace(left=stored, right=matches, value=matched)


def _and_their_bounds(
    context: Context, receiver: Relation, pairs: KeyPairs, supplier: Relation
) -> list[KeyPairs]:
    bounds = bounds_test(context.estimate(receiver), pairs, context.estimate(supplier))
    return [pairs, bounds.pairs] if bounds else [pairs]


def _first_row(scan: Scan, conditions: Predicates) -> Limit:
    return Limit(scan.replace(predicates=scan.predicates + conditions), order=(), count=1)
