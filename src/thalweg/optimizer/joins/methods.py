"""The ways to join two sets of operands: in a source, in DuckDB, or by reducing one with keys.

    FROM vips JOIN shop.orders USING (customer_id)

`vips` can be shipped to `shop`, which then probes its index or reads `orders` whole. `orders` can
be fetched, and joined in DuckDB. Or it can be fetched only for the keys of `vips`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from thalweg.algebra.relations import Join, JoinKind
from thalweg.algebra.tables import LOCAL
from thalweg.cancellation import checkpoint
from thalweg.optimizer.costs import JoinInput
from thalweg.optimizer.joins.edges import Edge
from thalweg.optimizer.joins.table import JoinTable
from thalweg.optimizer.joins.trees import NO_TREE, Plans, Tree
from thalweg.optimizer.tuning import LOCAL_STEP_SECONDS, MAX_JOINED_IN_SOURCE


class JoinMethods:
    """Prices pairs of sets for one search, and enters the trees that win into the table."""

    def __init__(self, table: JoinTable) -> None:
        self.table = table
        self.priced: set[tuple[int, int]] = set()
        self._costs, self._sites = table.subplans.costs, table.subplans.sites
        self._penalties = {e: self._sites.pin_penalty(Join, e) for e in self._sites.engines}

    def price(self, left: int, right: int) -> None:
        """The sets are in the order that `Connections.oriented` gives."""
        if (left, right) in self.priced:
            return
        self.priced.add((left, right))
        checkpoint()
        table = self.table
        first, second, edge = table.plans[left], table.plans[right], table.edge(left, right)
        joined = table.plans_of_join(first, second, edge)
        if not joined.is_correlated and joined.mask.bit_count() <= MAX_JOINED_IN_SOURCE:
            for source in self._sources_of(first, second):
                if edge.runs_in(source):
                    self._in_source(joined, edge, first, second, source)
        self._in_duckdb(joined, edge, first, second)
        self._by_reduction(joined, edge, supplier=first, receiver=second)
        self._by_reduction(joined, edge, supplier=second, receiver=first)

    # In a source

    def _sources_of(self, first: Plans, second: Plans) -> Iterable[str]:
        """Those that hold a side of a join, and the clusters, to which both could be sent."""
        engines = first.complete | first.reduced | second.complete | second.reduced
        engines.pop(LOCAL, None)
        return dict.fromkeys([*engines, *self._sites.clusters])

    def _in_source(
        self, joined: Plans, edge: Edge, first: Plans, second: Plans, source: str
    ) -> None:
        lefts, rights = self._inputs(first, edge, source), self._inputs(second, edge, source)
        for left in lefts:
            self._probing(joined, edge, source, outer=left, inner=second)
        if edge.kind is JoinKind.INNER:
            for right in rights:
                self._probing(joined, edge, source, outer=right, inner=first)
        for left in lefts:
            for right in rights:
                self._reading_both(joined, edge, source, left, right)
            if left.waiting and (right_reduced := self._reusing_keys(joined, second, source, left)):
                self._reading_both(joined, edge, source, left, right_reduced)
        for right in rights:
            if right.waiting and (left_reduced := self._reusing_keys(joined, first, source, right)):
                self._reading_both(joined, edge, source, left_reduced, right)

    def _inputs(self, plans: Plans, edge: Edge, source: str) -> list[Tree]:
        """The trees that a source could join. It must read nothing of an operand that waits."""
        best, reduced = self.table.best_in(plans, source), plans.reduced.get(source)
        inputs = [] if best is NO_TREE else [best]
        if reduced and not edge.reads & reduced.waiting:
            present = self.table.connections.classes_of(reduced.mask & ~reduced.waiting)
            if not edge.classes & ~present:
                inputs.append(reduced)
        return inputs

    def _probing(self, joined: Plans, edge: Edge, source: str, outer: Tree, inner: Plans) -> None:
        """Look the inner operand up in an index, once for each outer row."""
        in_sources = self.table.stored.get(inner.mask)
        if not in_sources or (stored := in_sources.get(source)) is None:
            return
        probe, leaf = edge.probe(inner.mask, stored), inner.complete[source]
        cost = outer.cost + self._costs.lookups(max(outer.rows, 1.0), probe, stored.scan)
        tree = self._enter_join(joined, source, cost, outer, leaf)
        if tree and edge.kind is JoinKind.INNER and leaf.last_read:
            tree.last_read = leaf.last_read._replace(is_probed=True)

    def _reading_both(
        self, joined: Plans, edge: Edge, source: str, left: Tree, right: Tree
    ) -> None:
        cost = left.cost + right.cost
        if cost >= joined.best(source, left.waiting | right.waiting).cost:
            return
        first, second = self._join_input(left, source), self._join_input(right, source)
        rows = self._rows_of_join(joined, left, right)
        cost += self._costs.join(source, first.rows, second.rows, rows, edge.is_keyed)
        cost += self._costs.source_join_overhead(source, first, second, edge.is_keyed)
        tree = self._enter_join(joined, source, cost, left, right)
        leaves = [side for side in (left, right) if side.left is None and side.last_read]
        if tree and edge.kind is JoinKind.INNER and leaves:
            tree.last_read = max(leaves, key=lambda leaf: leaf.rows).last_read

    def _join_input(self, tree: Tree, source: str) -> JoinInput:
        plans = self.table.plans[tree.mask]
        is_shipped = source not in plans.complete and source not in plans.reduced
        most_rows = 0.0 if is_shipped else plans.most_rows
        return JoinInput(max(tree.rows, 1.0), tree.leaf_cost, is_shipped, most_rows)

    # In DuckDB

    def _in_duckdb(self, joined: Plans, edge: Edge, first: Plans, second: Plans) -> None:
        left, right = self.table.best_in(first, LOCAL), self.table.best_in(second, LOCAL)
        pairs = [(left, right)]
        if left.suppliers:
            pairs += [(left, reduced) for reduced in self._fetched_by_keys(joined, second, left)]
        if right.suppliers:
            pairs += [(reduced, right) for reduced in self._fetched_by_keys(joined, first, right)]
        for left, right in pairs:
            joining = self._local_join(edge, left.rows, right.rows, joined.rows)
            self._enter_join(joined, LOCAL, left.cost + right.cost + joining, left, right)

    def _local_join(self, edge: Edge, left: float, right: float, rows: float) -> float:
        return self._costs.join(LOCAL, max(left, 1.0), max(right, 1.0), rows, edge.is_keyed)

    def _fetched_by_keys(self, joined: Plans, operand: Plans, other: Tree) -> Iterator[Tree]:
        for engine in operand.complete:
            if reduced := self._reusing_keys(joined, operand, engine, other):
                yield self.table.fetched(reduced, engine)

    # With keys

    def _by_reduction(self, joined: Plans, edge: Edge, supplier: Plans, receiver: Plans) -> None:
        """Materialize the supplier, and let its keys reduce the receiver's latest operand."""
        table = self.table
        if not table.reductions or not receiver.mask & table.remote or supplier.is_correlated:
            return
        keys = table.best_in(supplier, LOCAL)
        ahead = keys.cost + self._costs.buffer(keys.rows, table.connections.needed(keys.mask))
        if ahead >= joined.complete[LOCAL].cost:
            return
        for engine, before in (*receiver.complete.items(), *receiver.reduced.items()):
            read = before.last_read
            if read is None or _is_beaten(joined, engine, ahead + before.cost - read.cost):
                continue
            if (reduced := table.reductions.reduce(read, keys)) is None:
                continue
            rows = before.rows * reduced.rows / read.rows
            cost = ahead + before.cost - read.cost + reduced.cost
            cost += self._local_join(edge, rows, keys.rows, joined.rows) + self._penalties[LOCAL]
            tree = Tree(cost, joined.mask, rows, before, keys, before.waiting | keys.mask, reduced)
            tree.is_reduction = True
            tree.suppliers = (*before.suppliers, *keys.suppliers, keys)
            tree.leaf_cost = reduced.cost if before.leaf_cost else 0.0
            if receiver.mask in table.connections.requires:  # the source can join nothing to it
                tree, engine = table.fetched(tree, engine), LOCAL
            if tree.cost < joined.best(engine, tree.waiting).cost:
                joined.enter(engine, tree)

    def _reusing_keys(self, joined: Plans, operand: Plans, engine: str, other: Tree) -> Tree | None:
        """An operand, reduced by keys that the other side of its join materializes anyway."""
        leaf, reductions = operand.complete.get(engine), self.table.reductions
        if reductions is None or leaf is None or leaf.left or leaf.last_read is None:
            return None
        if _is_beaten(joined, engine, other.cost):
            return None
        readings = [reductions.reduce(leaf.last_read, supplier) for supplier in other.suppliers]
        best = min(filter(None, readings), key=lambda reading: reading.rows, default=None)
        if best is None:
            return None
        leaf_cost = best.cost if leaf.leaf_cost else 0.0
        return Tree(best.cost, operand.mask, best.rows, last_read=best, leaf_cost=leaf_cost)

    # Entering a tree

    def _enter_join(
        self, joined: Plans, engine: str, cost: float, left: Tree, right: Tree
    ) -> Tree | None:
        """The join of two trees, if it is the best so far."""
        waiting = left.waiting | right.waiting
        cost += self._penalties[engine]
        if cost >= joined.best(engine, waiting).cost:
            return None
        rows = self._rows_of_join(joined, left, right)
        tree = Tree(cost, joined.mask, rows, left, right, waiting)
        tree.suppliers = left.suppliers + right.suppliers
        joined.enter(engine, tree)
        return tree

    def _rows_of_join(self, joined: Plans, left: Tree, right: Tree) -> float:
        """Operands that wait have not yet multiplied the rows that they match."""
        rows = joined.rows
        for side in left, right:
            if side.waiting:
                rows *= side.rows / self.table.sizes.rows[side.mask]
        return rows


def _is_beaten(joined: Plans, source: str, spent: float) -> bool:
    """Whether the source joins the whole set for less than is spent before any key is sent."""
    with_no_keys = joined.complete.get(source, NO_TREE)
    return source != LOCAL and with_no_keys.cost <= spent + LOCAL_STEP_SECONDS
