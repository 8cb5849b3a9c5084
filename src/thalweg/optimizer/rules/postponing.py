"""Keep a condition that only DuckDB can test from standing between a source and its joins."""

from __future__ import annotations

from collections.abc import Iterator

from thalweg.algebra.equality import equated
from thalweg.algebra.relations import Filter, JoinKind, Relation
from thalweg.algebra.scalars import Scalar, columns_of
from thalweg.cascades import Pattern, rule
from thalweg.optimizer.context import Context
from thalweg.optimizer.join_graph.graph import JoinGraph
from thalweg.optimizer.normalize.conditions import movable
from thalweg.optimizer.sites import Sites, expressions, is_any


def _may_postpone(graph: JoinGraph) -> bool:
    if any(condition.fallible for condition in graph.links[-1].conditions):
        return False  # it must not meet the rows that a postponed condition would have dropped
    return bool(graph.predicates) or any(is_any(operand, Filter) for operand in graph.operands)


@rule(Pattern(JoinGraph, when=_may_postpone))
def postpone_local_conditions(context: Context, graph: JoinGraph) -> Iterator[Relation]:
    """A condition on an inner operand drops the same rows after the joins as before them.

        FROM shop.orders JOIN shop.items USING (order_id) WHERE soundex(note) = 'R163'

    Only DuckDB has `soundex`. Tested first, it brings `orders` to DuckDB before the join. Tested
    last, it lets `shop` join the two tables.
    """
    sites, operands, postponed = context.sites, list(graph.operands), list[Scalar]()
    for position, (operand, link) in enumerate(zip(graph.operands, graph.links, strict=True)):
        if link.kind is JoinKind.INNER and (filter := _local_filter(sites, operand)):
            operands[position] = filter.input
            postponed += filter.predicates
    homes = {c: sites.locate(operand).homes for operand in operands for c in operand.props.columns}
    for condition in graph.predicates:
        read = [set(homes[column]) for column in condition.columns if column in homes]
        sources = set.intersection(*read) if read else set()
        if not equated(condition) and any(not sites.evaluates(s, condition) for s in sources):
            postponed.append(condition)
    if postponed:
        kept = tuple([condition for condition in graph.predicates if condition not in postponed])
        columns = graph.props.columns | columns_of(postponed)
        joins = graph.replace(operands=tuple(operands), predicates=kept, keep=columns)
        yield Filter(joins, tuple(postponed), keep=graph.props.columns)


def _local_filter(sites: Sites, operand: Relation) -> Filter | None:
    """A filter that is all that keeps the operand from being computed in a source."""
    if sites.locate(operand).homes:
        return None
    for filter in [e for e in expressions(operand) if type(e) is Filter]:
        if all(map(movable, filter.predicates)) and sites.locate(filter.input).homes:
            return filter
    return None
