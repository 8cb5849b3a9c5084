"""Which joins to try in a graph that has too many to try them all."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import islice
from math import inf

from thalweg.algebra.equality import join_keys
from thalweg.algebra.scalars import NO_COLUMNS
from thalweg.algebra.tables import LOCAL
from thalweg.optimizer.costs import CostModel
from thalweg.optimizer.joins.enumeration import Pair
from thalweg.optimizer.joins.graph import positions
from thalweg.optimizer.joins.table import JoinTable

_STARTS = 2
_EFFORT = 60  # candidates over all steps; each step weighs between 2 and 8
_FILTERS = 0.9  # a local operand that keeps more than this share can wait until the end


class Greedy:
    def __init__(self, table: JoinTable, costs: CostModel) -> None:
        self._table = table
        self._costs = costs
        self._connections = table.connections
        self._breadth = min(max(_EFFORT // len(table.homes), 2), 8)

    def fill(self) -> None:
        """Join outward from the best ways into a source. With few, also by the size of results."""
        starts = self._entrances()[:_STARTS]
        for start in starts:
            self._grow_from(start)
        if len(starts) < _STARTS:
            self._join_smallest_first()

    def _entrances(self) -> list[int]:
        """Sets from which a source could probe its other tables, the most promising first.

        Each is an operand of the source, alone or probed from its most selective neighbour.
        """
        table, prices = self._table, {}
        for operand, home in table.homes.items():
            if home == LOCAL or operand in self._connections.requires:
                continue
            ways = [operand]
            near = (n for n in self._near(operand) if table.homes[n] != home)
            other = next((n for n in near if self._kept_share(n) < 1), 0) & ~table.suppliers
            if other and (pair := self._connections.oriented(operand, other)):
                table.consider(*pair)
                ways.append(operand | other)
            price, way = min((self._as_driver(way, home), way) for way in ways)
            prices[way] = price
        return sorted(prices, key=prices.__getitem__)

    def _as_driver(self, mask: int, engine: str) -> float:
        table = self._table
        return table.best_in(mask, engine).cost + self._costs.driving(engine, table.rows(mask))

    def _near(self, mask: int) -> list[int]:
        """A set's neighbours, those that keep least of their tables first."""
        near = [1 << position for position in positions(self._connections.around(mask))]
        return sorted(near, key=self._kept_share)

    def _kept_share(self, operand: int) -> float:
        scan = self._table.scans.get(operand)
        return 0.5 if scan is None else self._table.rows(operand) / max(1.0, scan.table.rows)

    def _grow_from(self, joined: int) -> None:
        """Add one operand at a time, as index probes do."""
        connections = self._connections
        while joined != connections.everything:
            ready = (n for n in self._near(joined) if connections.oriented(joined, n))
            candidates = [*islice(ready, self._breadth)] or [connections.next_operand(joined)]
            added = min(candidates, key=partial(self._urgency, joined))
            self._table.consider(*self._pair(joined, added))
            joined |= added

    def _pair(self, joined: int, added: int) -> Pair:
        pair = self._connections.oriented(joined, added)
        assert pair is not None
        return pair

    def _urgency(self, joined: int, added: int) -> float:
        """Lower for the join to make sooner: what it costs, and what its rows will."""
        table, costs, pair = self._table, self._costs, self._pair(joined, added)
        before, after = table.rows(joined), table.size_up(*pair).estimate.rows
        home, scan = table.homes[added], table.scans.get(added)
        source = next((e for e in table.entries[joined].joined_in if e != LOCAL), home)
        if home == LOCAL:
            if after > before * _FILTERS:
                return inf
            own = costs.fetch(source, before, NO_COLUMNS) + costs.fetch(source, after, NO_COLUMNS)
        else:
            columns = table.entries[joined].columns, table.entries[added].columns
            keys = [key for _, key in join_keys(table.meeting(*pair).conditions, *columns)]
            own = table.best_in(added, home).cost
            own = min(own, costs.lookups(before, scan, keys)) if scan else own
        return own + costs.driving(source, after)

    def _join_smallest_first(self) -> None:
        """Keep making the join with the smallest result, among those of the smallest inputs."""
        table = self._table
        reach = {operand: self._connections.around(operand) for operand in table.homes}
        while len(reach) > 1:
            parts = sorted(reach, key=table.rows)
            candidates = [*islice(self._joinable(parts, reach), self._breadth)]
            if not candidates:  # a cross product, of the smallest parts
                candidates = [next(self._joinable(parts, dict.fromkeys(parts, -1)))]
            left, right = min(candidates, key=lambda pair: table.size_up(*pair).estimate.rows)
            table.consider(left, right)
            reach[left | right] = reach.pop(left) | reach.pop(right)

    def _joinable(self, parts: list[int], reach: dict[int, int]) -> Iterator[Pair]:
        for index, first in enumerate(parts):
            for second in parts[index + 1 :]:
                if reach[first] & second and (pair := self._connections.oriented(first, second)):
                    yield pair
