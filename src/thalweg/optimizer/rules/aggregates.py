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
from thalweg.algebra.scalars import (
    VARIANCES,
    AggregateCall,
    Column,
    columns_of,
    in_order,
    is_order_blind,
)
from thalweg.algebra.tables import LOCAL
from thalweg.algebra.types import BIGINT
from thalweg.cascades import Pattern, rule
from thalweg.optimizer.context import Context
from thalweg.optimizer.join_graph.graph import JoinGraph, positions
from thalweg.optimizer.rules.aggregate_split import BY_EXTREME, Split, is_divisible, picks_rows
from thalweg.optimizer.rules.periods import by_periods, compares_periods
from thalweg.optimizer.sites import expressions, is_any
from thalweg.optimizer.tuning import GROUPS_PER_ROW


def is_whole(aggregate: Aggregate) -> bool:
    return not (aggregate.partial or aggregate.combining or aggregate.props.outer)


@rule(Pattern(Aggregate, JoinGraph, when=is_whole))
def aggregate_before_join(
    context: Context, aggregate: Aggregate, graph: JoinGraph
) -> Iterator[Relation]:
    """Rows that agree on all that the joins and the keys read will meet the same partners.

        SELECT name, sum(total) FROM customers JOIN shop.orders USING (customer_id) GROUP BY name

    So `shop` can sum the orders of each `customer_id` first, and each customer meets one total.
    Many-to-many joins are left to `aggregate_along_joins`, which needs no second join search.
    """
    names = {call.name for _, call in aggregate.aggregates if isinstance(call, AggregateCall)}
    multiplies = names.isdisjoint(VARIANCES | BY_EXTREME.keys()) and not context.exhaustive
    is_left_to_it = multiplies and context.subplans.fan_out(graph).many_to_many
    if is_left_to_it and not compares_periods(context.sites, graph.scalars()):
        return
    for mask in _sides(context, aggregate, graph):
        padded = graph.links[next(positions(mask))].kind is JoinKind.LEFT
        rest, position = graph.collapse(mask)
        side = rest.operands[position]
        joined_on = rest.columns_read() & side.props.columns
        split = Split.of(aggregate, side.props.columns, joined_on, context.sites, side, padded)
        # With no keys there would be a row even for an empty input, for the joins to multiply.
        if split is None or not (partial := split.partial(side)).keys:
            continue
        partial = by_periods(context.sites, partial, [*split.final_scalars, *rest.scalars()])
        if not shrinks(context, partial):
            continue
        outer = rest.with_operand(position, _into_branches(partial) or partial)
        yield split.final(outer.replace(keep=split.final_columns))


def _sides(context: Context, aggregate: Aggregate, graph: JoinGraph) -> Iterator[int]:
    """Sets of one source's operands that hold what is aggregated: the least and the most."""
    connections = context.estimate.join_sizes(graph).connections
    homes = [context.sites.locate(operand).homes for operand in graph.operands]
    summed = connections.mask_of(Split.summed_columns(aggregate))
    if not summed:  # as under count(*): any operand would do, so take the largest remote one
        sizes = [context.estimate(operand).rows for operand in graph.operands]
        outputs = [
            i for i, link in enumerate(graph.links) if link.kind in (JoinKind.INNER, JoinKind.LEFT)
        ]
        summed = 1 << max(outputs, key=lambda i: (bool(homes[i]), sizes[i]))
    first, *others = positions(summed)
    sources = [home for home in homes[first] if all(home in homes[other] for other in others)]
    if sources and not others:
        yield summed
    for source in sources:
        joinable = sum(
            1 << position
            for position, link in enumerate(graph.links)
            if source in homes[position] and link.kind is JoinKind.INNER
        )
        widest = 1 << first & joinable
        while added := connections.around(widest) & joinable:
            widest |= added
        if widest.bit_count() > 1 and not summed & ~widest and widest != connections.everything:
            yield widest


@rule(Pattern(Aggregate, when=is_whole))
def aggregate_before_transfer(context: Context, aggregate: Aggregate) -> Iterator[Relation]:
    """Groups that come in pieces can be combined, so a source need not finish an aggregate.

    That lets it group by what the keys read where it cannot compute them, group each branch of a
    union, and work over several connections.
    """
    input, sites = aggregate.input, context.sites
    if not sites.is_remote(input):
        return
    sources = () if is_any(input, SetOperation) else sites.locate(aggregate).candidates
    if sources and not any(_is_shared_out(context, input, source) for source in sources):
        return
    split = Split.of(aggregate, input.props.columns, frozenset(), sites, input)
    if split is None:
        return
    partial = by_periods(sites, split.partial(input), split.final_scalars)
    if branches := _into_branches(partial):
        yield split.final(branches)
    elif _pushes(context, partial) or (picks_rows(partial) and shrinks(context, partial)):
        yield split.final(partial)


@rule(Pattern(Aggregate, Pattern(Filter), when=is_whole))
def aggregate_before_filter(
    context: Context, aggregate: Aggregate, filter: Filter
) -> Iterator[Relation]:
    """Rows that agree on what a filter reads pass it together, so a source may group them first."""
    input, tested = filter.input, columns_of(filter.predicates)
    stops_pushdown = context.sites.is_remote(input) and not context.sites.locate(filter).candidates
    if not stops_pushdown or any(predicate.volatile for predicate in filter.predicates):
        return
    split = Split.of(aggregate, input.props.columns, tested, context.sites, input)
    if split is None or not (partial := split.partial(input)).keys:
        return
    partial = by_periods(context.sites, partial, [*split.final_scalars, *filter.predicates])
    if _pushes(context, partial):
        yield split.final(Filter(partial, filter.predicates))


def _needs_every_row(aggregate: Aggregate) -> bool:
    calls = [call for _, call in aggregate.aggregates]
    names = {call.name for call in calls if isinstance(call, AggregateCall)}
    in_any_order = all(map(is_order_blind, calls))
    is_hard = bool(names & VARIANCES) or not all(map(is_divisible, calls))  # for some sources
    return is_whole(aggregate) and in_any_order and is_hard


@rule(Pattern(Aggregate, when=_needs_every_row))
def count_repeated_rows(context: Context, aggregate: Aggregate) -> Iterator[Relation]:
    """Equal rows can travel as one with their count, and be repeated on arrival."""
    input, times = aggregate.input, Column("times", BIGINT)
    keys = tuple([(column, column) for column in in_order(input.props.columns)])
    if not context.sites.locate(input).homes or input.props.keys:
        return
    count = AggregateCall("count", (), BIGINT, detail=False)
    groups = Aggregate(input, keys, ((times, count),), partial=True)
    exact = all(interchangeable(column.type, column.type) for column, _ in keys)
    groups = by_periods(context.sites, groups, aggregate.scalars())
    if exact and _pushes(context, groups):
        repeated = Repeat(groups, times)
        context.estimate.remember(repeated, context.estimate(input))
        yield aggregate.replace(input=repeated)


def _into_branches(partial: Aggregate) -> Relation | None:
    """A partial aggregate of a union is the union of one for each branch."""
    unions = [e for e in expressions(partial.input) if type(e) is SetOperation]
    union = next((union for union in unions if union.kind is SetKind.UNION_ALL), None)
    if union is None:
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
    return groups <= GROUPS_PER_ROW * rows or context.sites.eager or context.exhaustive


def _pushes(context: Context, partial: Aggregate) -> bool:
    return bool(context.sites.locate(partial).candidates) and shrinks(context, partial)


def _is_shared_out(context: Context, relation: Relation, source: str) -> bool:
    """Whether the source would be asked for it in pieces, over several connections."""
    by_itself = context.sites.engines[source].parallelizes_statements
    profile = context.costs.profiles[source]
    several = profile.workers > 1 and not by_itself
    return several and profile.is_worth_sharing(context.subplans.cost_in(relation, LOCAL))
