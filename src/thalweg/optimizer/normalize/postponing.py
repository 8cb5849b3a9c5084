"""Keep a condition that only DuckDB can test from standing between a source and its joins."""

from __future__ import annotations

from thalweg.algebra.equality import equated
from thalweg.algebra.relations import Filter, JoinKind, Relation
from thalweg.algebra.scalars import Scalar
from thalweg.algebra.tables import LOCAL
from thalweg.optimizer.joins.graph import JoinGraph, Link
from thalweg.optimizer.normalize.conditions import movable
from thalweg.optimizer.sites import Sites


def postpone_local_conditions(graph: JoinGraph, sites: Sites) -> Relation:
    """Apply last the conditions that would keep a table from being joined in its source.

    It may be joined to another there, or to one shipped row: `id > (SELECT max(id) FROM copy)`.
    """
    if any(condition.fallible for condition in graph.links[-1].conditions):
        return graph
    postponed: list[Scalar] = []
    bare = [
        _below_filter(operand, link)
        for operand, link in zip(graph.operands, graph.links, strict=True)
    ]
    homes = [sites.home(operand) for operand in bare]
    operands = list(graph.operands)
    bounded = bool(graph.predicates) and any(operand.props.max_rows <= 1 for operand in operands)
    for position, operand in enumerate(operands):
        home = homes[position]
        if home != LOCAL and (homes.count(home) > 1 or bounded) and operand is not bare[position]:
            assert isinstance(operand, Filter)
            if not sites.runs(home, operand):
                postponed += operand.predicates
                operands[position] = operand.input
    home_of = {c: home for home, o in zip(homes, bare, strict=True) for c in o.props.columns}
    for condition in graph.predicates:
        touched = {home_of[column] for column in condition.columns if column in home_of}
        if (
            len(touched) == 1
            and not equated(condition)
            and not sites.evaluates(touched.pop(), condition)
        ):
            postponed.append(condition)
    if not postponed:
        return graph
    kept = tuple([condition for condition in graph.predicates if condition not in postponed])
    return Filter(graph.replace(operands=tuple(operands), predicates=kept), tuple(postponed))


def _below_filter(operand: Relation, link: Link) -> Relation:
    if link.kind is JoinKind.INNER and isinstance(operand, Filter):
        return operand.input if all(map(movable, operand.predicates)) else operand
    return operand
