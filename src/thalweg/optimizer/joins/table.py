"""The best join tree found for each set of operands in each engine, transfers included."""

from __future__ import annotations

from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from thalweg.algebra.equality import can_hash, join_keys
from thalweg.algebra.properties import Columns
from thalweg.algebra.relations import Filter, Join, JoinKind, Relation, Scan
from thalweg.algebra.scalars import columns_of
from thalweg.algebra.tables import LOCAL
from thalweg.cancellation import checkpoint
from thalweg.optimizer.context import Context
from thalweg.optimizer.estimates.estimate import Estimate
from thalweg.optimizer.joins.connections import Connections, Meeting
from thalweg.optimizer.joins.graph import JoinGraph
from thalweg.optimizer.sites import original


class Tree(NamedTuple):
    cost: float
    mask: int
    inputs: tuple[Tree, ...] = ()


_NO_TREE = Tree(inf, 0)


@dataclass(slots=True)
class Entry:
    """One set of operands."""

    estimate: Estimate
    columns: Columns
    joined_in: dict[str, Tree] = field(default_factory=dict)  # by the engine of the last join
    moved_to: dict[str, Tree] = field(default_factory=dict)


class JoinTable:
    def __init__(self, graph: JoinGraph, context: Context) -> None:
        self.connections = Connections(graph)
        self.entries: dict[int, Entry] = {}
        self._context = context
        self._operands = graph.operands
        self._meetings: dict[tuple[int, int], Meeting] = {}
        self.scans: dict[int, Scan] = {}
        self.homes = {1 << i: context.sites.home(o) for i, o in enumerate(graph.operands)}
        self.suppliers = sum(
            [1 << i for i, o in enumerate(graph.operands) if o.props.supplies_keys]
        )
        for position, operand in enumerate(graph.operands):
            mask = 1 << position
            entry = self.entries[mask] = Entry(context.estimate(operand), operand.props.columns)
            entry.joined_in[self.homes[mask]] = Tree(context.native_cost(operand), mask)
            for cluster in context.sites.clusters:
                if (cost := context.cluster_cost(operand, cluster)) < inf:
                    entry.joined_in[cluster] = Tree(cost, mask)
            if isinstance(scan := original(operand), Scan):
                self.scans[mask] = scan

    def rows(self, mask: int) -> float:
        return self.entries[mask].estimate.rows

    def size_up(self, left: int, right: int) -> Entry:
        """The entry for the join of two sets, with its estimate."""
        checkpoint()
        entry = self.entries.get(left | right)
        if entry is None:
            first, second = self.entries[left], self.entries[right]
            meeting = self.meeting(left, right)
            columns = self.connections.needed(left | right, first.columns | second.columns)
            estimate = self._context.estimate.joined(
                first.estimate, second.estimate, meeting, columns
            )
            entry = self.entries[left | right] = Entry(estimate, columns)
        return entry

    def consider(self, left: int, right: int) -> None:
        """Try the join of two sets in DuckDB, and in each source that holds a side of it."""
        entry, meeting = self.size_up(left, right), self.meeting(left, right)
        first, second = self.entries[left], self.entries[right]
        keys = list(join_keys(meeting.conditions, first.columns, second.columns))
        keyed = bool(keys) or can_hash(meeting.conditions, first.columns, second.columns)
        sites, costs = self._context.sites, self._context.costs
        sizes = first.estimate.rows, second.estimate.rows, entry.estimate.rows
        for engine in {LOCAL: None, **first.joined_in, **second.joined_in}:
            if not all(sites.evaluates(engine, c) for c in meeting.conditions + meeting.afterwards):
                continue
            inputs = self.best_in(left, engine), self.best_in(right, engine)
            cost = inputs[0].cost + inputs[1].cost + costs.join(engine, *sizes, keyed)
            if engine != LOCAL:
                cost += costs.unshared(engine, sum([t.cost for t in inputs if not t.inputs]))
                if engine not in first.joined_in or engine not in second.joined_in:
                    cost += costs.guesswork(engine, sizes[0], sizes[1])
                for inner in (1, 0) if meeting.kind is JoinKind.INNER else (1,):
                    scan = self.scans.get((left, right)[inner])
                    if scan is not None and scan.table.engine == engine:
                        lookups = costs.lookups(
                            sizes[1 - inner], scan, [k[inner] for k in keys], meeting.kind
                        )
                        cost = min(cost, inputs[1 - inner].cost + lookups)
            if cost < entry.joined_in.get(engine, _NO_TREE).cost:
                entry.joined_in[engine] = Tree(cost, left | right, inputs)
                entry.moved_to.clear()

    def best_in(self, mask: int, engine: str) -> Tree:
        """The cheapest way to have a set in an engine. Rows go between sources through DuckDB."""
        entry, costs = self.entries[mask], self._context.costs
        best = entry.moved_to.get(engine)
        if best is None:
            best = entry.joined_in.get(engine, _NO_TREE)
            rows = entry.estimate.rows
            if engine == LOCAL:
                moves = [
                    (t, costs.fetch(e, rows, entry.columns))
                    for e, t in entry.joined_in.items()
                    if e != LOCAL
                ]
            elif mask & self.suppliers:
                moves = []
            else:
                moves = [(self.best_in(mask, LOCAL), costs.ship(engine, rows, entry.columns))]
            for tree, moving in moves:
                if tree.cost + moving < best.cost:
                    best = Tree(tree.cost + moving, mask, tree.inputs)
            entry.moved_to[engine] = best
        return best

    def relation(self, tree: Tree) -> Relation:
        """A tree as logical joins. The memo places them again, by the same costs."""
        if not tree.inputs:
            return self._operands[tree.mask.bit_length() - 1]
        left, right = tree.inputs
        return self._join(left.mask, right.mask, self.relation(left), self.relation(right))

    def _join(self, left: int, right: int, *inputs: Relation) -> Relation:
        kind, conditions, afterwards = self.meeting(left, right)
        entry = self.entries[left | right]
        kept = entry.columns | columns_of(afterwards)
        relation: Relation = Join(inputs[0], inputs[1], kind, conditions, keep=kept)
        if afterwards:
            relation = Filter(relation, afterwards, keep=entry.columns)
        self._context.estimate.remember(relation, entry.estimate)
        return relation

    def meeting(self, left: int, right: int) -> Meeting:
        meeting = self._meetings.get((left, right))
        if meeting is None:
            meeting = self._meetings[left, right] = self.connections.meeting(left, right)
        return meeting
