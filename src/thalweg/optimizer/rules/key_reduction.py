"""Key reduction: compute one side of a join first, and send its keys to the other's source."""

from __future__ import annotations

from collections.abc import Iterator
from math import inf
from typing import NamedTuple

from thalweg.algebra.relations import (
    JoinKind,
    Materialize,
    Relation,
    Scan,
)
from thalweg.algebra.tables import LOCAL
from thalweg.cascades import Pattern, rule
from thalweg.optimizer.context import Context
from thalweg.optimizer.joins.graph import JoinGraph, positions
from thalweg.optimizer.joins.suppliers import key_suppliers
from thalweg.optimizer.joins.table import JoinTable
from thalweg.optimizer.rules.key_sinking import sink
from thalweg.optimizer.sites import original

_MAX_REDUCTIONS = 4
_FEW_OPERANDS = 6  # a larger graph is dear to order, so only its first and last reduction are
_SMALL_ALREADY = 0.02  # seconds
_MAX_TARGETS = 8
_MAX_SEEDS = 4
_SHRINKS = 0.9  # a join that keeps more than this share of its rows is no filter


class Reduction(NamedTuple):
    gain: float
    as_driver: float  # the cost of its cheapest reduced operand, and of probing from there
    graph: JoinGraph


def _may_reduce(graph: JoinGraph) -> bool:
    return not graph.reduced and graph.props.engines != {LOCAL}


@rule(Pattern(JoinGraph, when=_may_reduce))
def reduce_by_keys(context: Context, graph: JoinGraph) -> Iterator[Relation]:
    """Rows that match no key of the other side leave no trace in a join, so they may be left out.

    Each graph offered has one more reduction than the last. The first gives the cheapest table from
    which to probe the others, and each later one saves most. A supplier is computed before what it
    reduces and is then closed, so reductions cannot form a cycle.
    """
    large = len(graph.operands) > _FEW_OPERANDS and not context.exhaustive
    chain: list[JoinGraph] = []
    while len(chain) < _MAX_REDUCTIONS and (reductions := list(_Proposals(graph, context))):
        if context.exhaustive:
            yield from [reduction.graph for reduction in reductions]
        best = min(reductions, key=lambda r: -r.gain if chain else r.as_driver)
        if best.gain <= 0:
            break
        chain.append(graph := best.graph)
        if large and best.as_driver < _SMALL_ALREADY and len(graph.props.engines) == 2:
            break
    yield from chain[:1] + chain[1:][-1:] if large else chain


class _Proposals:
    """For the dearest operands of a graph, the sets of other operands that could reduce them."""

    def __init__(self, graph: JoinGraph, context: Context) -> None:
        self._graph = graph
        self._context = context
        self._table = JoinTable(graph, context)
        self._suppliers = key_suppliers(self._table.connections)
        self._operands = {1 << i: operand for i, operand in enumerate(graph.operands)}
        self._homes = {mask: context.sites.home(o) for mask, o in self._operands.items()}

    def __iter__(self) -> Iterator[Reduction]:
        remote = [mask for mask, o in self._operands.items() if o.props.engines != {LOCAL}]
        remote.sort(key=lambda mask: -self._context.rough_cost(self._operands[mask]))
        tried = set()
        for target in remote[:_MAX_TARGETS]:
            seeds = {
                seed: None for _, _, seed in self._suppliers[target] if self._apart(seed, target)
            }
            for seed in sorted(seeds, key=self._table.rows)[:_MAX_SEEDS]:
                supplier = self._grown(seed, self._helpers(seed, target))
                if supplier not in tried and self._selective(supplier, target):
                    tried.add(supplier)
                    yield from self._reduce_by(supplier, seed, remote)

    def _apart(self, seed: int, target: int) -> bool:
        """Two plain tables of one source are better joined there, if an index serves the join."""
        scan, home = original(self._operands[target]), self._homes[target]
        if not isinstance(scan, Scan) or self._homes[seed] != home:
            return True
        keys = [own for own, _, supplier in self._suppliers[target] if supplier == seed]
        engine = self._context.sites.engines[home]
        indexed = any(engine.indexed(scan.table, key) for key in keys)
        return not (indexed and isinstance(original(self._operands[seed]), Scan))

    def _helpers(self, seed: int, target: int) -> int:
        """The operands that may be joined to the seed, to make its keys fewer."""
        if seed in self._table.connections.requires:
            return 0
        home = self._homes[target]
        return sum(
            mask
            for mask, link in zip(self._operands, self._graph.links, strict=True)
            if mask != target
            and link.kind is not JoinKind.LEFT
            and (self._homes[mask] != home or home in (LOCAL, self._homes[seed]))
        )

    def _grown(self, seed: int, helpers: int) -> int:
        """The seed with each branch of its neighbours that acts as a filter on it."""
        table, grown = self._table, seed
        near = table.connections.around(seed) & helpers
        beyond = helpers & ~near & ~seed
        for position in positions(near):
            branch = 1 << position
            if branch not in table.connections.requires:
                branch = self._grown(branch, beyond & ~grown)
                beyond &= ~branch
            pair = table.connections.oriented(grown, branch)
            if pair and table.size_up(*pair).estimate.rows < _SHRINKS * table.rows(grown):
                grown |= branch
        return grown

    def _selective(self, supplier: int, target: int) -> bool:
        ours, theirs = (self._table.entries[mask].estimate for mask in (supplier, target))
        pairs = [
            (operand, key) for operand, key, seed in self._suppliers[target] if seed & supplier
        ]
        return ours.rows < theirs.combinations([operand for operand, _ in pairs]) or any(
            ours.spread(key).distinct < _SHRINKS * theirs.spread(operand).domain
            for operand, key in pairs
        )

    def _burden(self, target: int, operand: Relation) -> float:
        """An operand's rows are fetched, or else set off probes of its neighbours."""
        context, home = self._context, self._homes[target]
        near = positions(self._table.connections.around(target))
        probing = home != LOCAL and any(self._homes[1 << position] == home for position in near)
        probes = context.costs.driving(home, context.estimate(operand).rows) if probing else 0.0
        return context.rough_cost(operand) + probes

    def _reduce_by(self, supplier: int, seed: int, targets: list[int]) -> Iterator[Reduction]:
        context = self._context
        graph, position = self._graph.collapse(supplier, lambda joined, _: joined)
        joined = graph.operands[position]
        if joined.props.outer:
            return
        if supplier & supplier - 1:
            context.estimate.remember(joined, self._table.entries[supplier].estimate)
        stored = materialized(joined, context)
        operands = {operand: operand for operand in graph.operands} | {joined: stored}
        gain = (
            0.0 if stored is joined else context.native_cost(joined) - context.native_cost(stored)
        )
        as_driver = inf
        for target in targets:
            if target & supplier or not self._apart(seed, target):
                continue
            before, offered = self._operands[target], self._suppliers[target]
            pairs = [(own, key) for own, key, _ in offered if key.columns <= joined.props.columns]
            after = sink(before, pairs, stored.buffer, context.sites)
            if (saved := self._burden(target, before) - self._burden(target, after)) > 0:
                operands[before] = after
                gain += saved
                as_driver = min(as_driver, self._burden(target, after))
        if any(before is not after for before, after in operands.items() if before is not joined):
            reduced = graph.replace(operands=tuple(map(operands.get, graph.operands)), reduced=True)
            yield Reduction(gain, context.rough_cost(stored) + as_driver, reduced)


def materialized(relation: Relation, context: Context) -> Materialize:
    if isinstance(relation, Materialize):
        return relation
    stored = Materialize(relation, context.new_buffer())
    context.estimate(stored)
    return stored
