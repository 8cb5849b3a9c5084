"""Join order is one rule. Engines have planners of their own, so commuted copies are left out."""

from __future__ import annotations

from collections.abc import Iterator

from thalweg.algebra.relations import Relation
from thalweg.algebra.tables import LOCAL
from thalweg.cascades import rule
from thalweg.optimizer.context import Context
from thalweg.optimizer.joins.enumeration import all_pairs
from thalweg.optimizer.joins.graph import JoinGraph
from thalweg.optimizer.joins.greedy import Greedy
from thalweg.optimizer.joins.table import JoinTable

_MAX_PAIRS = 60
_WORTH_OFFERING = 1.5  # a source's tree may cost this much more, since work above can follow it


@rule(JoinGraph)
def order_joins(context: Context, graph: JoinGraph) -> Iterator[Relation]:
    """Any order that respects the attached operands gives the same rows.

    It offers the cheapest tree that ends in DuckDB, and each that ends in a source.
    """
    table = JoinTable(graph, context)
    everything = table.connections.everything
    pairs = all_pairs(table.connections, None if context.exhaustive else _MAX_PAIRS)
    if pairs is None:
        Greedy(table, context.costs).fill()
    else:
        for pair in pairs:
            table.consider(*pair)
    best = table.best_in(everything, LOCAL)
    trees = {best.inputs: best}
    for engine, tree in table.entries[everything].joined_in.items():
        if engine != LOCAL and (context.exhaustive or tree.cost < best.cost * _WORTH_OFFERING):
            trees[tree.inputs] = tree
    yield from map(table.relation, trees.values())
