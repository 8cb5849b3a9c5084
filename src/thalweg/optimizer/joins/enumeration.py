"""Which joins of a graph to price: all that it allows, if they are few enough."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from thalweg.cancellation import checkpoint
from thalweg.optimizer.join_graph.connections import Connections
from thalweg.optimizer.join_graph.graph import positions
from thalweg.optimizer.joins.beam import Beam
from thalweg.optimizer.joins.methods import JoinMethods
from thalweg.optimizer.joins.table import JoinTable
from thalweg.optimizer.tuning import JoinEffort

Pair = tuple[int, int]


def fill(table: JoinTable, effort: JoinEffort) -> None:
    # With no source to plan for, DuckDB will order the joins itself.
    matters = table.remote or table.subplans.sites.clusters
    pairs = all_pairs(table.connections, effort.pairs) if matters else None
    methods = JoinMethods(table)
    if pairs is None:
        Beam(methods, effort).fill()
    else:
        for left, right in pairs:
            methods.price(left, right)
    table.pairs_priced = len(methods.priced)
    table.is_complete = pairs is not None or not matters


def connected_pairs(connections: Connections) -> Iterator[Pair]:
    """Every join without a cross product, each after all the joins that make up its sides."""
    singles = {1 << position: 0 for position in positions(connections.everything)}
    by_size = [{}, {mask: connections.around(mask) for mask in singles}]
    for size in range(2, len(singles) + 1):
        level: dict[int, int] = {}
        for smaller in range(1, size // 2 + 1):
            for first, reach in by_size[smaller].items():
                checkpoint()
                for second, other_reach in by_size[size - smaller].items():
                    if (
                        first & second
                        or not reach & second
                        or (2 * smaller == size and first > second)
                    ):
                        continue
                    if pair := connections.oriented(first, second):
                        level[first | second] = (reach | other_reach) & ~(first | second)
                        yield pair
        by_size.append(level)


def all_pairs(connections: Connections, limit: int | None) -> list[Pair] | None:
    """The connected pairs, if they are within the limit and join the whole graph."""
    operands = connections.everything.bit_count()
    fewest = (operands**3 - operands) // 6  # those of a chain
    if limit is not None and fewest > limit:
        return None
    pairs = list(islice(connected_pairs(connections), None if limit is None else limit + 1))
    if not pairs or (limit is not None and len(pairs) > limit):
        return None
    left, right = pairs[-1]
    return pairs if left | right == connections.everything else None
