"""Which joins to try: all of them in a small graph, and a greedy choice in a large one."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from thalweg.optimizer.joins.connections import Connections
from thalweg.optimizer.joins.graph import positions
from thalweg.optimizer.joins.table import JoinTable

Pair = tuple[int, int]
_GREEDY_EFFORT = 60  # candidates over all steps; each step weighs between 2 and 8


def connected_pairs(connections: Connections) -> Iterator[Pair]:
    """Every join without a cross product, each after all the joins that make up its sides."""
    singles = {1 << position: 0 for position in positions(connections.everything)}
    by_size = [{}, {mask: connections.around(mask) for mask in singles}]
    for size in range(2, len(singles) + 1):
        level: dict[int, int] = {}
        for smaller in range(1, size // 2 + 1):
            for first, reach in by_size[smaller].items():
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


def join_smallest_first(table: JoinTable) -> None:
    """Keep making the join with the smallest result, among those of the smallest inputs."""
    connections = table.connections
    reach = {1 << i: connections.around(1 << i) for i in positions(connections.everything)}
    breadth = _breadth(connections)
    while len(reach) > 1:
        parts = sorted(reach, key=table.rows)
        candidates = [*islice(_joinable(connections, parts, reach), breadth)]
        if not candidates:  # a cross product, of the smallest parts
            candidates = [next(_joinable(connections, parts, dict.fromkeys(parts, -1)))]
        left, right = min(candidates, key=lambda pair: table.size_up(*pair).estimate.rows)
        table.consider(left, right)
        reach[left | right] = reach.pop(left) | reach.pop(right)


def grow_from(table: JoinTable, joined: int) -> None:
    """Add one operand at a time, as index probes do: the one that leaves the fewest rows.

    Once few are left, a source's operands come first, so that its work stays in one statement.
    """
    connections, breadth = table.connections, _breadth(table.connections)
    while joined != connections.everything:
        near = [1 << position for position in positions(connections.around(joined))]
        near.sort(key=table.kept_share)
        pairs = (connections.oriented(joined, operand) for operand in near)
        candidates = [*islice(filter(None, pairs), breadth)]
        if not candidates:
            candidates = [
                *filter(None, [connections.oriented(joined, connections.next_operand(joined))])
            ]
        pair = min(candidates, key=lambda pair: table.urgency(*pair, joined))
        table.consider(*pair)
        joined = sum(pair)


def _breadth(connections: Connections) -> int:
    return min(max(_GREEDY_EFFORT // connections.everything.bit_count(), 2), 8)


def _joinable(connections: Connections, parts: list[int], reach: dict[int, int]) -> Iterator[Pair]:
    for index, first in enumerate(parts):
        for second in parts[index + 1 :]:
            if reach[first] & second and (pair := connections.oriented(first, second)):
                yield pair
