"""Which joins to try in a graph that has too many to try them all.

Nearly all of a plan's cost lies in how it reads its remote operands. So a step adds one remote
operand to a partial plan, with the local operands that filter it, and only the few partial plans
with the best prospects go on to the next step. Other local operands are joined at the end.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial
from heapq import nsmallest
from itertools import islice
from math import inf
from typing import NamedTuple

from thalweg.algebra.scalars import columns_of, in_order
from thalweg.algebra.tables import LOCAL
from thalweg.optimizer.join_graph.graph import operands_in, positions
from thalweg.optimizer.joins.methods import JoinMethods
from thalweg.optimizer.tuning import FILTERING_SHARE, JoinEffort

_LEAST_BREADTH = 2
_SIMPLE_BRANCH = 3  # operands, whose order can hardly be bettered


class _Outlook(NamedTuple):
    """What an operand that is still to be joined will cost."""

    operand: int
    fetched: float  # whole
    probe: float = inf  # for each row that looks it up in its best index
    scanned: float = inf  # whole, in its source
    per_key: float = 0.0  # to fetch the rows of one key after such a scan


class Beam:
    def __init__(self, methods: JoinMethods, effort: JoinEffort) -> None:
        self._methods = methods
        self._table = table = methods.table
        self._connections = connections = table.connections
        self._rows = table.sizes.rows
        self._width = effort.beam
        self._breadth = max(effort.candidates // len(table.graph.operands), _LEAST_BREADTH)
        self._local = connections.everything & ~table.remote
        self._branches: dict[tuple[int, int], int] = {}
        self._entrances: dict[int, int] = {}  # a remote operand, with the local ones that filter it
        self._outlooks = [self._outlook(mask) for mask in operands_in(connections.everything)]

    def fill(self) -> None:
        remote = self._table.remote
        partial_plans = self._best(self._starts())
        while partial_plans[0] & remote != remote:
            partial_plans = self._best(s for mask in partial_plans for s in self._successors(mask))
        for joined in partial_plans:
            while joined != self._connections.everything:
                joined = self._join(joined, self._next_operand(joined))

    def _starts(self) -> Iterator[int]:
        """Partial plans with one remote operand, if there is any."""
        connections, remote = self._connections, self._table.remote
        inner = [mask for mask in operands_in(remote) if mask not in connections.requires]
        for operand in nsmallest(2 * self._breadth, inner, key=self._rows.__getitem__):
            yield operand
            branches = self._filters(operand)
            for branch in branches:
                yield self._join(operand, branch)
            branches.sort(key=lambda branch: self._cost_in_duckdb(operand | branch))
            for filtered in self._filtered(operand, branches):
                yield filtered
                self._entrances[operand] = filtered
        seeds = self._seeds_of_attached()[: self._breadth]
        if not seeds and not inner:
            seeds = [connections.first_inner]
        for seed in seeds:
            branch = self._branch(seed, self._local)
            yield from self._successors(branch) if remote else [branch]

    def _seeds_of_attached(self) -> list[int]:
        """No plan can start from an attached remote operand. These are the local ones it reads."""
        requires = self._connections.requires
        required = [
            operands for attached, operands in requires.items() if attached & self._table.remote
        ]
        seeds = [seed for operands in required for seed in operands_in(operands & self._local)]
        return [seed for seed in seeds if seed not in requires]

    def _successors(self, joined: int) -> Iterator[int]:
        """Partial plans with one more remote operand."""
        for start, operand in self._ways_on(joined)[: self._breadth]:
            extended = self._join(start, operand)
            yield extended
            yield from self._filtered(extended, self._filters(extended))
            entrance = self._entrances.get(operand)
            if entrance and not entrance & start:
                yield self._join(start, entrance)

    def _ways_on(self, joined: int) -> list[tuple[int, int]]:
        """Each remote operand that could come next, and the set that it would join."""
        ready = self._ready(joined, self._table.remote)
        ways = [(joined, operand) for operand in ready]
        for bridge, beyond in islice(self._bridges(joined, sum(ready)), self._breadth):
            start = self._join(joined, self._branch(bridge, self._local & ~joined))
            ways += [(start, operand) for operand in self._ready(start, beyond)]
        while not ways:  # they lie beyond several local operands, or a cross product
            operand = self._next_operand(joined)
            if operand & self._table.remote:
                return [(joined, operand)]
            joined = self._join(joined, operand)
            ways = [(joined, operand) for operand in self._ready(joined, self._table.remote)]
        if len(ways) > self._breadth:
            ways.sort(key=lambda way: self._rows[way[1]])
        return ways

    def _bridges(self, joined: int, ready: int) -> Iterator[tuple[int, int]]:
        """Each local neighbour that leads to remote operands, or gives one a further key."""
        connections, to_come = self._connections, self._table.remote & ~joined
        for bridge in self._ready(joined, self._local):
            beyond = connections.around(bridge) & to_come & ~ready
            new_classes = connections.classes_of(bridge) & ~connections.classes_of(joined)
            for number in positions(new_classes):
                beyond |= connections.class_masks[number] & to_come
            if beyond:
                yield bridge, beyond

    def _filtered(self, joined: int, branches: list[int]) -> Iterator[int]:
        """The set with more and more of the local operands that filter it.

        One that is best joined in DuckDB comes last, since no source can filter the rows after it.
        """
        table, in_duckdb = self._table, []
        for branch in branches:
            if not branch & joined:
                filtered = self._join(joined, branch)
                is_fetched = table.best_in(table.plans[filtered], LOCAL).right is None
                if is_fetched or branch == branches[-1]:
                    yield (joined := filtered)
                else:
                    in_duckdb.append(branch)
        for branch in in_duckdb:
            if not branch & joined:
                yield (joined := self._join(joined, branch))

    def _cost_in_duckdb(self, joined: int) -> float:
        return self._table.best_in(self._table.plans[joined], LOCAL).cost

    def _filters(self, joined: int) -> list[int]:
        """The branches of local operands that would filter a set, the strongest first."""
        free = self._local & ~joined
        seeds = self._ready(joined, free)[: 2 * self._breadth]
        branches = [self._branch(seed, free) for seed in seeds]
        filters = [branch for branch in dict.fromkeys(branches) if self._is_filter(joined, branch)]
        return sorted(filters, key=partial(self._rows_with, joined))

    def _is_filter(self, joined: int, added: int) -> bool:
        return self._rows_with(joined, added) < FILTERING_SHARE * self._rows[joined]

    def _branch(self, seed: int, free: int) -> int:
        """A local operand, with those among the `free` that filter it, and that filter them."""
        near = self._connections.around(seed) & free
        if not near or seed in self._connections.requires:
            return seed
        grown = self._branches.get((seed, free))
        if grown is None:
            grown, beyond = seed, free & ~near & ~seed
            for neighbour in operands_in(near):
                branch = self._branch(neighbour, beyond)
                if self._connections.oriented(grown, branch) and self._is_filter(grown, branch):
                    grown = self._join(grown, branch)
                beyond &= ~branch
            self._branches[seed, free] = grown
            if grown.bit_count() > _SIMPLE_BRANCH:
                self._join_one_by_one(grown)
        return grown

    def _join_one_by_one(self, branch: int) -> None:
        """Another order for a branch: from its smallest operand, always to the fewest rows."""
        inner = [mask for mask in operands_in(branch) if mask not in self._connections.requires]
        joined = min(inner, key=self._rows.__getitem__)
        while ready := self._ready(joined, branch):
            joined = self._join(joined, min(ready, key=partial(self._rows_with, joined)))

    def _ready(self, joined: int, among: int) -> list[int]:
        """The neighbours that may be joined now."""
        requires = self._connections.requires
        near = operands_in(self._connections.around(joined) & among)
        return [operand for operand in near if not requires.get(operand, 0) & ~joined]

    def _next_operand(self, joined: int) -> int:
        ready = self._ready(joined, self._connections.everything)[: self._breadth]
        if not ready:
            return self._connections.next_operand(joined)
        return min(ready, key=partial(self._rows_with, joined))

    def _rows_with(self, joined: int, added: int) -> float:
        return self._table.sizes.join(joined, added)

    def _join(self, joined: int, added: int) -> int:
        pair = self._connections.oriented(joined, added)
        assert pair is not None
        self._methods.price(*pair)
        return joined | added

    def _best(self, candidates: Iterable[int]) -> list[int]:
        return nsmallest(self._width, dict.fromkeys(candidates), key=self._prospect)

    def _prospect(self, joined: int) -> float:
        """A set's cost so far, and the least for which its rows could reach each other operand."""
        plans = self._table.plans[joined]
        cost = min([tree.cost for tree in (*plans.complete.values(), *plans.reduced.values())])
        rows = max(plans.rows, 1.0)
        for operand, fetched, probe, scanned, per_key in self._outlooks:
            if not operand & joined:
                cost += min(fetched, rows * probe, scanned + rows * per_key)
        return cost

    def _outlook(self, operand: int) -> _Outlook:
        table, connections = self._table, self._connections
        plans, costs = table.plans[operand], table.subplans.costs
        fetched = table.best_in(plans, LOCAL).cost
        if not operand & table.remote:
            return _Outlook(operand, fetched)
        linked = columns_of(connections.link(operand).conditions) & connections.needed(operand)
        keys = [members[operand] for members in connections.classes if operand in members]
        keys += in_order(linked)
        probes = [
            costs.probe(stored.scan, [key.substitute(stored.own_names) for key in keys])
            for stored in table.stored[operand].values()
        ]
        # How far keys would sink into anything but a scan is not known yet, so assume the best.
        scanned = min([tree.cost for tree in plans.complete.values()]) if probes else 0.0
        values = max([table.sizes.spread(key, operand, inf).domain for key in keys], default=1.0)
        per_key = (fetched - scanned) / values
        return _Outlook(operand, fetched, min(probes, default=inf), scanned, per_key)
