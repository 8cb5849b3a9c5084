"""Every join that a small graph allows."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from thalweg.cancellation import checkpoint
from thalweg.optimizer.joins.connections import Connections
from thalweg.optimizer.joins.graph import positions

Pair = tuple[int, int]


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
    pairs = list(islice(connected_pairs(connections), limit))
    complete = len(pairs) != limit and pairs and sum(pairs[-1]) == connections.everything
    return pairs if complete else None
