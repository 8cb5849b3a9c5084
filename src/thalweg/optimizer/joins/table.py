"""The best trees found for each set of a join graph's operands, in each engine.

A large graph has far more trees than the memo could hold, so they are compared here, at the cost
model's prices. Only the best few are then offered to the memo.
"""

from __future__ import annotations

from thalweg.algebra.relations import Join
from thalweg.algebra.tables import LOCAL
from thalweg.optimizer.join_graph.graph import JoinGraph
from thalweg.optimizer.joins.edges import Edge
from thalweg.optimizer.joins.reductions import Allowance, Reductions
from thalweg.optimizer.joins.trees import NO_TREE, Access, Plans, Reading, Tree
from thalweg.optimizer.sites import StoredRows, is_any, stored_rows
from thalweg.optimizer.subplans import Subplans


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
        self.pairs_priced = 0  # by the latest search
        self.is_complete = False  # whether a wider search could add nothing
        self._edges: dict[object, Edge] = {}
        for position in range(len(graph.operands)):
            self._add_operand(position)
        self.reductions: Reductions | None = None
        if allowance and self.remote and subplans.sites.pushes:
            self.reductions = Reductions(self.sizes, self.plans, subplans, allowance)

    def _add_operand(self, position: int) -> None:
        mask, operand, subplans = 1 << position, self.graph.operands[position], self.subplans
        estimate = subplans.estimate(operand)
        plans = Plans(mask, estimate.rows, bool(operand.props.outer), subplans.most_rows(operand))
        plans.origins = subplans.waits.origins(operand)
        self.plans[mask] = plans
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

    def edge(self, left: int, right: int) -> Edge:
        connections = self.connections
        attached = right if right in connections.requires else None
        classes = 0 if attached else connections.shared_classes(left, right)
        key = attached, classes, connections.due(left, right)
        edge = self._edges.get(key)
        if edge is None:
            edge = self._edges[key] = Edge(connections, self.subplans, left, right)
        return edge

    def plans_of_join(self, first: Plans, second: Plans, edge: Edge) -> Plans:
        mask = first.mask | second.mask
        plans = self.plans.get(mask)
        if plans is None:
            rows = self.sizes.join(first.mask, second.mask)
            is_correlated = first.is_correlated or second.is_correlated or edge.is_correlated
            most_rows = max(first.most_rows, second.most_rows)
            plans = self.plans[mask] = Plans(mask, rows, is_correlated, most_rows)
            plans.origins = first.origins | second.origins
        return plans

    def best_in(self, plans: Plans, engine: str) -> Tree:
        """The cheapest way to have a set in an engine. Rows go between sources through DuckDB."""
        best = plans.moved.get(engine)
        if best is None:
            best = self._best_in_duckdb(plans) if engine == LOCAL else self._best_in(plans, engine)
            plans.moved[engine] = best
        return best

    def _best_in_duckdb(self, plans: Plans) -> Tree:
        best = plans.complete.get(LOCAL, NO_TREE)
        for source, tree in (*plans.complete.items(), *plans.reduced.items()):
            if tree.cost < best.cost:
                fetched = self.fetched(tree, source)
                best = fetched if fetched.cost < best.cost else best
        return best

    def _best_in(self, plans: Plans, source: str) -> Tree:
        computed, local = plans.complete.get(source, NO_TREE), self.best_in(plans, LOCAL)
        if computed.cost <= local.cost or plans.is_correlated:
            return computed
        columns = self.connections.needed(plans.mask)
        cost = local.cost + self.subplans.costs.ship(source, max(plans.rows, 1.0), columns)
        cost += self.subplans.waits.for_sources(source, plans.origins)
        if computed.cost <= cost:
            return computed
        return Tree(cost, plans.mask, plans.rows, local, suppliers=local.suppliers)

    def fetched(self, tree: Tree, source: str) -> Tree:
        """A tree's rows in DuckDB, where the operands that wait are joined."""
        cost = tree.cost
        if source != LOCAL:
            columns = self.connections.needed(tree.mask & ~tree.waiting)
            cost += self.subplans.costs.fetch(source, max(tree.rows, 1.0), columns)
        rows = self.sizes.rows[tree.mask] if tree.waiting else tree.rows
        return Tree(cost, tree.mask, rows, tree, suppliers=tree.suppliers)
