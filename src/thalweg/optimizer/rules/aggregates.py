"""Aggregate in two steps, so that a source sends groups in place of rows."""

from __future__ import annotations

from collections.abc import Iterator

from thalweg.algebra.equality import interchangeable
from thalweg.algebra.relations import (
    Aggregate,
    Filter,
    JoinKind,
    Relation,
    Repeat,
    SetKind,
    SetOperation,
)
from thalweg.algebra.scalars import AggregateCall, Column, columns_of, in_order
from thalweg.algebra.tables import LOCAL
from thalweg.algebra.types import BIGINT
from thalweg.cascades import Pattern, rule
from thalweg.optimizer.context import Context
from thalweg.optimizer.joins.connections import Connections
from thalweg.optimizer.joins.graph import JoinGraph, positions
from thalweg.optimizer.rules.aggregate_split import Split, is_divisible
from thalweg.optimizer.sites import original

_WORTHWHILE = 0.5  # groups per row
_NOT_MUCH_DEARER = 1.25  # than fetching the rows; with keys, the balance may still tip


def _whole(aggregate: Aggregate) -> bool:
    fresh = not (aggregate.partial or aggregate.combining or aggregate.props.outer)
    return fresh and aggregate.props.engines != {LOCAL}


@rule(Pattern(Aggregate, Pattern(JoinGraph, when=lambda graph: not graph.reduced), when=_whole))
def aggregate_before_join(
    context: Context, aggregate: Aggregate, graph: JoinGraph
) -> Iterator[Relation]:
    """Rows that agree on all that the joins and the keys read will meet the same partners.

    So they can be combined first, and each partner then sees their total once.
    """
    for mask in _sides(context, aggregate, graph):
        padded = graph.links[next(positions(mask))].kind is JoinKind.LEFT
        rest, position = graph.collapse(mask, lambda joined, _: joined)
        side = rest.operands[position]
        joined_on = rest.columns_read() & side.props.columns
        split = Split.of(aggregate, side.props.columns, joined_on, context.sites, side, padded)
        # With no keys there would be a row even for an empty input, for the joins to multiply.
        if (
            split is None
            or not (partial := split.partial(side)).keys
            or not shrinks(context, partial)
        ):
            continue
        outer = rest.with_operand(position, _into_branches(partial) or partial)
        yield split.final(outer.replace(keep=split.final_columns))


def _sides(context: Context, aggregate: Aggregate, graph: JoinGraph) -> Iterator[int]:
    """Sets of one source's operands that hold what is aggregated: the least and the most."""
    connections = Connections(graph)
    homes = [context.sites.home(operand) for operand in graph.operands]
    core = connections.mask_of(Split.summed_columns(aggregate))
    if not core:
        sizes = [context.estimate(operand).rows for operand in graph.operands]
        outputs = [
            i for i, link in enumerate(graph.links) if link.kind in (JoinKind.INNER, JoinKind.LEFT)
        ]
        core = 1 << max(outputs, key=lambda i: (homes[i] != LOCAL, sizes[i]))
    home, *others = {homes[position] for position in positions(core)}
    if home == LOCAL or others:
        return
    if not core & core - 1:
        yield core
    joinable = sum(
        1 << position
        for position, link in enumerate(graph.links)
        if homes[position] == home and link.kind is JoinKind.INNER
    )
    widest = core & -core & joinable
    while added := connections.around(widest) & joinable:
        widest |= added
    if widest & widest - 1 and not core & ~widest and widest != connections.everything:
        yield widest


@rule(Pattern(Aggregate, when=_whole))
def aggregate_before_transfer(context: Context, aggregate: Aggregate) -> Iterator[Relation]:
    """Groups that come in pieces can be combined, so a source need not finish an aggregate.

    That lets it group by what the keys read where it cannot compute them, group each branch of a
    union, and work over several connections.
    """
    input, sites = aggregate.input, context.sites
    sources = () if isinstance(original(input), SetOperation) else sites.candidates_for(aggregate)
    if sources and not any(context.worth_sharing(aggregate.input, s) for s in sources):
        return
    split = Split.of(aggregate, input.props.columns, frozenset(), sites, input)
    if split is None:
        return
    partial = split.partial(aggregate.input)
    if branches := _into_branches(partial):
        yield split.final(branches)
    elif sites.candidates_for(partial) and shrinks(context, partial):
        yield split.final(partial)


@rule(Pattern(Aggregate, Pattern(Filter), when=_whole))
def aggregate_before_filter(
    context: Context, aggregate: Aggregate, filter: Filter
) -> Iterator[Relation]:
    """Rows that agree on what a filter reads pass it together, so a source may group them first."""
    input, tested = filter.input, columns_of(filter.predicates)
    if context.sites.candidates_for(filter) or any(p.volatile for p in filter.predicates):
        return
    split = Split.of(aggregate, input.props.columns, tested, context.sites, input)
    if split is None or not (partial := split.partial(input)).keys:
        return
    if context.sites.candidates_for(partial) and shrinks(context, partial):
        yield split.final(Filter(partial, filter.predicates))


def _needs_every_row(aggregate: Aggregate) -> bool:
    calls = [call for _, call in aggregate.aggregates]
    in_any_order = all(isinstance(call, AggregateCall) for call in calls)
    return _whole(aggregate) and in_any_order and not all(map(is_divisible, calls))


@rule(Pattern(Aggregate, when=_needs_every_row))
def count_repeated_rows(context: Context, aggregate: Aggregate) -> Iterator[Relation]:
    """Equal rows can travel as one with their count, and be repeated on arrival."""
    input, times = aggregate.input, Column("times", BIGINT)
    keys = tuple([(column, column) for column in in_order(input.props.columns)])
    if context.sites.home(input) == LOCAL or input.props.keys:
        return
    count = AggregateCall("count", (), BIGINT, detail=False)
    groups = Aggregate(input, keys, ((times, count),), partial=True)
    exact = all(interchangeable(column.type, column.type) for column, _ in keys)
    if exact and context.sites.candidates_for(groups) and shrinks(context, groups):
        yield aggregate.replace(input=Repeat(groups, times))


def _into_branches(partial: Aggregate) -> Relation | None:
    """A partial aggregate of a union is the union of one for each branch."""
    union = original(partial.input)
    if not isinstance(union, SetOperation) or union.kind is not SetKind.UNION_ALL:
        return None
    outputs = partial.keys + partial.aggregates
    operands, branches = [], []
    for operand, branch in zip(union.operands, union.branches, strict=True):
        renamed = dict(zip(union.columns, branch, strict=True))
        own = [(Column(c.name, c.type), scalar.substitute(renamed)) for c, scalar in outputs]
        own = [(scalar if type(scalar) is Column else column, scalar) for column, scalar in own]
        keys, aggregates = dict(own[: len(partial.keys)]), own[len(partial.keys) :]
        operands.append(Aggregate(operand, tuple(keys.items()), tuple(aggregates), partial=True))
        branches.append(tuple([column for column, _ in own]))
    columns = tuple([column for column, _ in outputs])
    return SetOperation(tuple(operands), SetKind.UNION_ALL, columns, tuple(branches))


def shrinks(context: Context, partial: Aggregate) -> bool:
    groups, rows = context.estimate(partial).rows, context.estimate(partial.input).rows
    if context.sites.eager or context.exhaustive:
        return True
    return groups <= _WORTHWHILE * rows and (
        context.rough_cost(partial) < _NOT_MUCH_DEARER * context.rough_cost(partial.input)
    )
