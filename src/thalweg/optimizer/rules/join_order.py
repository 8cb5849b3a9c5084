"""The rules that turn a join graph into joins.

Any order that respects the attached operands gives the same rows. Engines have planners of their
own, so commuted copies are left out.
"""

from __future__ import annotations

from collections.abc import Iterator

from thalweg.algebra.relations import Relation
from thalweg.algebra.tables import LOCAL
from thalweg.cascades import Pattern, rule
from thalweg.optimizer.context import Context
from thalweg.optimizer.join_graph.graph import JoinGraph, operands_in
from thalweg.optimizer.joins.building import Joined, TreeBuilder, join_of
from thalweg.optimizer.joins.enumeration import all_pairs, fill
from thalweg.optimizer.joins.table import JoinTable
from thalweg.optimizer.tuning import (
    EXHAUSTIVE_JOINS,
    FEW_STARTING_ROWS,
    PAIR_SECONDS,
    QUICK_JOINS,
    SOURCE_TREE_MARGIN,
    WHOLE_GRAPH_OPERANDS,
    WIDER_SEARCH_FACTOR,
    WIDER_SEARCH_PAIRS,
    WIDER_SEARCH_SHARE,
)

_ALL_IN_QUICK_SEARCH = 3  # operands


@rule(JoinGraph)
def join_from_fewest_rows(context: Context, graph: JoinGraph) -> Iterator[Relation]:
    """One tree, found with no prices, which starts from a few rows and adds an operand at a time.

        FROM items JOIN orders USING (order_id) WHERE orders.number = 'A17'

    If the source can follow its indexes from that order, no other tree is worth the search.
    """
    sizes = context.estimate.join_sizes(graph)
    connections = sizes.connections

    def operand(mask: int) -> Joined:
        return Joined(graph.operands[mask.bit_length() - 1], mask)

    inner = [own for own in operands_in(connections.everything) if own not in connections.requires]
    joined = operand(min(inner, key=sizes.rows.__getitem__))
    if sizes.rows[joined.mask] > FEW_STARTING_ROWS:
        return
    while joined.mask != connections.everything:
        left, right = joined, operand(connections.next_operand(joined.mask))
        if connections.oriented(left.mask, right.mask) != (left.mask, right.mask):
            left, right = right, left
        joined = Joined(join_of(connections, left, right), left.mask | right.mask)
        rows, columns = sizes.join(left.mask, right.mask), joined.relation.props.columns
        context.estimate.remember(joined.relation, sizes.estimate(joined.mask, columns, rows))
    yield joined.relation


@rule(JoinGraph)
def order_joins(context: Context, graph: JoinGraph) -> Iterator[Relation]:
    """The best trees of the quick search that send no keys."""
    for tree in _best_trees(context, context.join_table(graph)):
        if not tree.sends_keys:
            yield tree.relation(context.buffer_name)


@rule(JoinGraph)
def reduce_by_keys(context: Context, graph: JoinGraph) -> Iterator[Relation]:
    """The best trees of the quick search that do: see `joins/reductions.py`."""
    for tree in _best_trees(context, context.join_table(graph)):
        if tree.sends_keys:
            yield tree.relation(context.buffer_name)


@rule(Pattern(JoinGraph, when=lambda graph: len(graph.operands) > _ALL_IN_QUICK_SEARCH))
def widen_join_search(context: Context, graph: JoinGraph) -> Iterator[Relation]:
    """A better tree, if one is found in the time that the graph's cost can repay."""
    table = context.join_table(graph)
    if table.is_complete and not context.exhaustive:
        return
    before, spent = table.costs()[LOCAL], table.pairs_priced
    pairs = int(min(before * WIDER_SEARCH_SHARE / PAIR_SECONDS, WIDER_SEARCH_PAIRS))
    if context.exhaustive:
        effort = EXHAUSTIVE_JOINS
    elif pairs < WIDER_SEARCH_FACTOR * spent:
        return
    else:
        effort = QUICK_JOINS._replace(pairs=pairs, beam=QUICK_JOINS.beam * pairs // spent)
    fill(table, effort)
    if table.costs()[LOCAL] < before:
        for tree in _best_trees(context, table):
            yield tree.relation(context.buffer_name)


@rule(Pattern(JoinGraph, when=lambda graph: len(graph.operands) <= WHOLE_GRAPH_OPERANDS))
def split_join_graph(context: Context, graph: JoinGraph) -> Iterator[Relation]:
    """Each last join of a small graph. Its sides are graphs again, so every order is in the memo.

    For `a JOIN b JOIN c` in a chain, those are `{a, b} JOIN c` and `a JOIN {b, c}`.
    """
    sizes = context.estimate.join_sizes(graph)
    connections = sizes.connections

    def side(mask: int) -> Joined:
        return Joined(graph.part(mask, connections.needed(mask)), mask)

    for left, right in all_pairs(connections, limit=None) or ():
        if left | right == connections.everything:
            join = join_of(connections, side(left), side(right))
            context.estimate.remember(join, context.estimate(graph))
            yield join


@rule(JoinGraph)
def offer_other_join_trees(context: Context, graph: JoinGraph) -> Iterator[Relation]:
    """The best trees that end in a reduction, and the best that have none.

    Either may lose by itself, and still win with the work above it, or under a pin.
    """
    table = context.join_table(graph)
    if table.reductions is None:
        return
    for source, tree in table.plans[table.connections.everything].reduced.items():
        yield TreeBuilder(table, table.fetched(tree, source)).relation(context.buffer_name)
    without_keys = context.new_join_table(graph, sends_keys=False)
    fill(without_keys, QUICK_JOINS)
    for builder in _best_trees(context, without_keys):
        yield builder.relation(context.buffer_name)


def _best_trees(context: Context, table: JoinTable) -> Iterator[TreeBuilder]:
    """The cheapest tree that ends in DuckDB, and each that ends in a source."""
    plans = table.plans[table.connections.everything]
    best = table.best_in(plans, LOCAL)
    yield (builder := TreeBuilder(table, best))
    # Ranges spare rows, but a source that joins them itself may go on to aggregate those.
    offers_all = context.exhaustive or builder.sends_ranges
    for engine, tree in plans.complete.items():
        is_near = offers_all or tree.cost < best.cost * SOURCE_TREE_MARGIN
        if engine != LOCAL and tree is not best.left and is_near:
            yield TreeBuilder(table, tree)
