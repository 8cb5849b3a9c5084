"""What the price of a join depends on, apart from the sizes of its inputs."""

from __future__ import annotations

from math import inf

from thalweg.algebra.equality import can_hash, join_keys
from thalweg.algebra.relations import Join, JoinKind
from thalweg.algebra.scalars import columns_of
from thalweg.optimizer.join_graph.connections import Connections
from thalweg.optimizer.join_graph.graph import positions
from thalweg.optimizer.sites import StoredRows
from thalweg.optimizer.subplans import Subplans


class Edge:
    """Many pairs of sets meet on the same classes and predicates. They share one of these."""

    def __init__(self, connections: Connections, subplans: Subplans, left: int, right: int) -> None:
        self._connections = connections
        self._subplans = subplans
        self.kind, self._conditions, afterwards = connections.between(left, right)
        self._tested = (*self._conditions, *afterwards)
        self.classes = (
            0 if self.kind is not JoinKind.INNER else connections.shared_classes(left, right)
        )
        self._others = self._conditions[self.classes.bit_count() :]
        read = columns_of((*self._others, *afterwards))
        self.reads = connections.mask_of(read)  # by conditions other than those of the classes
        self.is_correlated = not read.isdisjoint(connections.graph.props.outer)
        self.is_keyed = bool(self.classes) or can_hash(
            self._others, connections.needed(left), connections.needed(right)
        )
        self._runs: dict[str, bool] = {}
        self._probes: dict[tuple[int, str], float] = {}

    def runs_in(self, engine: str) -> bool:
        runs = self._runs.get(engine)
        if runs is None:
            sites = self._subplans.sites
            may_join = not (self.is_correlated or sites.is_held_back(engine, Join))
            runs = may_join and all(sites.evaluates(engine, c) for c in self._tested)
            self._runs[engine] = runs
        return runs

    def probe(self, operand: int, stored: StoredRows) -> float:
        """The cost of finding an operand's matches for one row of the other side."""
        cost = self._probes.get((operand, stored.scan.table.engine))
        if cost is None:
            connections = self._connections
            keys = [connections.classes[number][operand] for number in positions(self.classes)]
            own = connections.needed(operand)
            others = columns_of(self._others) - own
            wanted = [*keys, *(key for _, key in join_keys(self._others, others, own))]
            renamed = [key.substitute(stored.own_names) for key in wanted]
            cost = self._subplans.costs.probe(stored.scan, renamed, self.kind) if renamed else inf
            self._probes[operand, stored.scan.table.engine] = cost
        return cost
