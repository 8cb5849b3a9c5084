"""The best trees found for each set of a join graph's operands, in each engine.

A large graph has far more trees than the memo could hold, so they are compared here, at the cost
model's prices. Two sets can be joined in DuckDB, joined in a source, or one can reduce the other.
"""

from __future__ import annotations

from collections.abc import Iterable

from thalweg.algebra.relations import Join, JoinKind
from thalweg.algebra.tables import LOCAL
from thalweg.cancellation import checkpoint
from thalweg.optimizer.costs import JoinInput
from thalweg.optimizer.join_graph.graph import JoinGraph
from thalweg.optimizer.joins.edges import Edge
from thalweg.optimizer.joins.reductions import Allowance, Reductions
from thalweg.optimizer.joins.trees import NO_TREE, Access, Plans, Reading, Tree
from thalweg.optimizer.sites import StoredRows, is_any, stored_rows
from thalweg.optimizer.subplans import Subplans
from thalweg.optimizer.tuning import LOCAL_STEP_SECONDS, MAX_JOINED_IN_SOURCE


class JoinTable:
    def __init__(self, graph: JoinGraph, subplans: Subplans, allowance: Allowance | None) -> None:
        """With no `allowance`, no keys are sent."""
        self.graph = graph
        self.subplans = subplans
        self.sizes = subplans.estimate.join_sizes(graph)
        self.connections = self.sizes.connections
        self.plans: dict[int, Plans] = {}
        self.stored: dict[int, dict[str, StoredRows]] = {}  # by operand, and then by source
        self.remote = 0  # the operands that read a source
        self.is_complete = False  # whether a wider search could add nothing
        self._costs = subplans.costs
        self._penalties = {e: subplans.sites.pin_penalty(Join, e) for e in subplans.sites.engines}
        self._edges: dict[object, Edge] = {}
        self._considered: set[tuple[int, int]] = set()
        for position in range(len(graph.operands)):
            self._add_operand(position)
        self.reductions: Reductions | None = None
        if allowance and self.remote and subplans.sites.pushes:
            self.reductions = Reductions(self.sizes, subplans, allowance)

    def _add_operand(self, position: int) -> None:
        mask, operand, subplans = 1 << position, self.graph.operands[position], self.subplans
        estimate = subplans.estimate(operand)
        plans = self.plans[mask] = Plans(mask, estimate.rows, bool(operand.props.outer))
        is_remote, is_join = subplans.sites.is_remote(operand), is_any(operand, (Join, JoinGraph))
        for engine, (cost, expression) in subplans.computed(operand).items():
            tree = plans.complete[engine] = Tree(cost, mask, estimate.rows)
            tree.leaf_cost = 0.0 if is_join else cost
            if is_remote:
                access = Access(mask, engine, expression, estimate)
                tree.last_read = Reading(access, cost, estimate.rows)
        if is_remote:
            self.remote |= mask
            self.stored[mask] = {rows.scan.table.engine: rows for rows in stored_rows(operand)}

    def costs(self) -> dict[str, float]:
        """What the whole graph costs in each engine that can compute it."""
        everything = self.plans[self.connections.everything]
        in_sources = {engine: tree.cost for engine, tree in everything.complete.items()}
        return in_sources | {LOCAL: self.best_in(everything, LOCAL).cost}

    def start_again(self) -> None:
        """Let pairs be considered anew, for a wider search. The best trees stay until beaten."""
        self._considered.clear()

    @property
    def pairs_considered(self) -> int:
        return len(self._considered)

    def consider(self, left: int, right: int) -> None:
        """Price every way to join two sets, which `Connections.oriented` has put in order."""
        if (left, right) in self._considered:
            return
        self._considered.add((left, right))
        checkpoint()
        first, second, edge = self.plans[left], self.plans[right], self._edge(left, right)
        plans = self.plans.get(left | right)
        if plans is None:
            is_correlated = first.is_correlated or second.is_correlated or edge.is_correlated
            plans = Plans(left | right, self.sizes.join(left, right), is_correlated)
            self.plans[left | right] = plans
        if not plans.is_correlated and plans.mask.bit_count() <= MAX_JOINED_IN_SOURCE:
            for engine in self._sources_of(first, second):
                if edge.runs_in(engine):
                    self._join_in_source(plans, edge, first, second, engine)
        self._join_locally(plans, edge, first, second)
        if self.reductions:
            self._reduce(plans, edge, supplier=first, receiver=second)
            self._reduce(plans, edge, supplier=second, receiver=first)

    def _sources_of(self, first: Plans, second: Plans) -> Iterable[str]:
        """Those that hold a side of a join, and the clusters, to which both could be sent."""
        engines = first.complete | first.reduced | second.complete | second.reduced
        engines.pop(LOCAL, None)
        clusters = self.subplans.sites.clusters
        return dict.fromkeys([*engines, *clusters]) if clusters else engines

    def _edge(self, left: int, right: int) -> Edge:
        connections = self.connections
        meets_on = (
            -right if right in connections.requires else connections.shared_classes(left, right)
        )
        key = meets_on, connections.due(left, right)
        edge = self._edges.get(key)
        if edge is None:
            edge = self._edges[key] = Edge(connections, self.subplans, left, right)
        return edge

    def _join_locally(self, plans: Plans, edge: Edge, first: Plans, second: Plans) -> None:
        left, right = self.best_in(first, LOCAL), self.best_in(second, LOCAL)
        pairs = [(left, right)]
        for engine in second.complete if left.suppliers else ():
            if reread := self._reread(plans, second, engine, left):
                pairs.append((left, self.fetched(reread, engine)))
        for engine in first.complete if right.suppliers else ():
            if reread := self._reread(plans, first, engine, right):
                pairs.append((self.fetched(reread, engine), right))
        for left, right in pairs:
            cost = (
                left.cost + right.cost + self._local_join(edge, left.rows, right.rows, plans.rows)
            )
            if cost < plans.complete.get(LOCAL, NO_TREE).cost:
                self._keep(plans, LOCAL, Tree(cost, plans.mask, plans.rows, left, right))

    def _local_join(self, edge: Edge, left: float, right: float, rows: float) -> float:
        cost = self._costs.join(LOCAL, max(left, 1.0), max(right, 1.0), rows, edge.is_keyed)
        return cost + self._penalties[LOCAL]

    def _join_in_source(
        self, plans: Plans, edge: Edge, first: Plans, second: Plans, engine: str
    ) -> None:
        lefts, rights = self._inputs(first, edge, engine), self._inputs(second, edge, engine)
        for left in lefts:
            self._probe(plans, edge, engine, left, second)
        for right in rights if edge.kind is JoinKind.INNER else ():
            self._probe(plans, edge, engine, right, first)
        for left in lefts:
            for right in rights:
                self._read_both(plans, edge, engine, left, right)
            if left.waiting and (reread := self._reread(plans, second, engine, left)):
                self._read_both(plans, edge, engine, left, reread)
        for right in rights:
            if right.waiting and (reread := self._reread(plans, first, engine, right)):
                self._read_both(plans, edge, engine, reread, right)

    def _inputs(self, plans: Plans, edge: Edge, engine: str) -> list[Tree]:
        """The trees that a source could join. It must read nothing of an operand that waits."""
        best, reduced = self.best_in(plans, engine), plans.reduced.get(engine)
        inputs = [] if best is NO_TREE else [best]
        if reduced and not edge.reads & reduced.waiting:
            present = self.connections.classes_of(reduced.mask & ~reduced.waiting)
            if not edge.classes & ~present:
                inputs.append(reduced)
        return inputs

    def _probe(self, plans: Plans, edge: Edge, engine: str, outer: Tree, inner: Plans) -> None:
        """Look the inner operand up in an index, once for each outer row."""
        stored = self.stored[inner.mask].get(engine) if inner.mask in self.stored else None
        if stored is None:
            return
        probes = self._costs.lookups(
            max(outer.rows, 1.0), edge.probe(inner.mask, stored), stored.scan
        )
        leaf = inner.complete[engine]
        tree = self._joined(plans, engine, outer.cost + probes, outer, leaf)
        if tree and edge.kind is JoinKind.INNER and leaf.last_read:
            tree.last_read = leaf.last_read._replace(is_probed=True)

    def _read_both(self, plans: Plans, edge: Edge, engine: str, left: Tree, right: Tree) -> None:
        cost = left.cost + right.cost
        if cost >= plans.best(engine, left.waiting | right.waiting).cost:
            return
        first, second = self._join_input(left, engine), self._join_input(right, engine)
        rows = self._rows_of_join(plans, left, right)
        cost += self._costs.join(engine, first.rows, second.rows, rows, edge.is_keyed)
        cost += self._costs.source_join_overhead(engine, first, second)
        tree = self._joined(plans, engine, cost, left, right)
        if tree and edge.kind is JoinKind.INNER:
            leaves = [side for side in (left, right) if side.left is None and side.last_read]
            tree.last_read = max(leaves, key=_rows).last_read if leaves else None

    def _join_input(self, tree: Tree, engine: str) -> JoinInput:
        plans = self.plans[tree.mask]
        is_shipped = engine not in plans.complete and engine not in plans.reduced
        return JoinInput(max(tree.rows, 1.0), tree.leaf_cost, is_shipped)

    def _rows_of_join(self, plans: Plans, left: Tree, right: Tree) -> float:
        """Operands that wait have not yet multiplied the rows that they match."""
        rows = plans.rows
        for side in left, right:
            if side.waiting:
                rows *= side.rows / self.sizes.rows[side.mask]
        return rows

    def _joined(
        self, plans: Plans, engine: str, cost: float, left: Tree, right: Tree
    ) -> Tree | None:
        """The join of two trees in a source, if it is the best so far."""
        waiting = left.waiting | right.waiting
        cost += self._penalties[engine]
        if cost >= plans.best(engine, waiting).cost:
            return None
        rows = self._rows_of_join(plans, left, right)
        return self._keep(plans, engine, Tree(cost, plans.mask, rows, left, right, waiting))

    def _reduce(self, plans: Plans, edge: Edge, supplier: Plans, receiver: Plans) -> None:
        """Materialize the supplier, and let its keys reduce the receiver's latest operand."""
        if not receiver.mask & self.remote or supplier.is_correlated:
            return
        assert self.reductions is not None
        keys = self.best_in(supplier, LOCAL)
        ahead = keys.cost + self._costs.buffer(keys.rows, self.connections.needed(keys.mask))
        if ahead >= plans.complete[LOCAL].cost:
            return
        for engine, before in (*receiver.complete.items(), *receiver.reduced.items()):
            read = before.last_read
            if read is None or _is_beaten(plans, engine, ahead + before.cost - read.cost):
                continue
            if (reduced := self.reductions.reduce(read, keys)) is None:
                continue
            rows = before.rows * reduced.rows / read.rows
            cost = ahead + before.cost + reduced.cost - read.cost
            cost += self._local_join(edge, rows, keys.rows, plans.rows)
            tree = Tree(cost, plans.mask, rows, before, keys, before.waiting | keys.mask, reduced)
            tree.is_reduction, tree.suppliers = True, (*before.suppliers, *keys.suppliers, keys)
            tree.leaf_cost = reduced.cost if before.leaf_cost else 0.0
            if receiver.mask in self.connections.requires:  # the source can join nothing to it
                tree, engine = self.fetched(tree, engine), LOCAL
            if tree.cost < plans.best(engine, tree.waiting).cost:
                self._keep(plans, engine, tree)

    def _reread(self, joined: Plans, plans: Plans, engine: str, other: Tree) -> Tree | None:
        """An operand, reduced by keys that the other side of its join materializes anyway."""
        leaf, best = plans.complete.get(engine), None
        if not (self.reductions and leaf and leaf.last_read) or leaf.left:
            return None
        if _is_beaten(joined, engine, other.cost):
            return None
        for supplier in other.suppliers:
            read = self.reductions.reduce(leaf.last_read, supplier)
            if read and (best is None or read.rows < best.rows):
                best = read
        if best is None:
            return None
        leaf_cost = best.cost if leaf.leaf_cost else 0.0
        return Tree(best.cost, plans.mask, best.rows, last_read=best, leaf_cost=leaf_cost)

    def _keep(self, plans: Plans, engine: str, tree: Tree) -> Tree:
        if tree.left and tree.right and not tree.is_reduction:
            tree.suppliers = tree.left.suppliers + tree.right.suppliers
        (plans.reduced if tree.waiting else plans.complete)[engine] = tree
        plans.moved.clear()
        return tree

    def best_in(self, plans: Plans, engine: str) -> Tree:
        """The cheapest way to have a set in an engine. Rows go between sources through DuckDB."""
        best = plans.moved.get(engine)
        if best is not None:
            return best
        best = plans.complete.get(engine, NO_TREE)
        if engine == LOCAL:
            for source, tree in (*plans.complete.items(), *plans.reduced.items()):
                if (
                    tree.cost < best.cost
                    and (fetched := self.fetched(tree, source)).cost < best.cost
                ):
                    best = fetched
        elif (local := self.best_in(plans, LOCAL)).cost < best.cost and not plans.is_correlated:
            columns = self.connections.needed(plans.mask)
            cost = local.cost + self._costs.ship(engine, max(plans.rows, 1.0), columns)
            if cost < best.cost:
                best = Tree(cost, plans.mask, plans.rows, local, suppliers=local.suppliers)
        plans.moved[engine] = best
        return best

    def fetched(self, tree: Tree, source: str) -> Tree:
        """A tree's rows in DuckDB, where the operands that wait are joined."""
        cost, rows = tree.cost, self.sizes.rows[tree.mask] if tree.waiting else tree.rows
        if source != LOCAL:
            columns = self.connections.needed(tree.mask & ~tree.waiting)
            cost += self._costs.fetch(source, max(tree.rows, 1.0), columns)
        return Tree(cost, tree.mask, rows, tree, suppliers=tree.suppliers)


def _is_beaten(plans: Plans, source: str, spent: float) -> bool:
    """Whether the source joins the whole set for less than has been spent before keys are sent."""
    return (
        source != LOCAL and plans.complete.get(source, NO_TREE).cost <= spent + LOCAL_STEP_SECONDS
    )


def _rows(tree: Tree) -> float:
    return tree.rows
