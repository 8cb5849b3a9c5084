"""Key reduction: compute some operands of a join first, and send their keys to another's source.

    SELECT ... FROM vips JOIN shop.orders USING (customer_id)

`vips` is materialized, and `shop` is asked only for the orders `WHERE customer_id IN (its keys)`.
That is valid since a row that matches no key leaves no trace in the join.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import log
from typing import NamedTuple

from thalweg.algebra.relations import Relation, Scan
from thalweg.algebra.runtime_filters import apart, is_bounds
from thalweg.algebra.scalars import Buffer, Column, Scalar
from thalweg.algebra.tables import LOCAL
from thalweg.optimizer.estimates.estimate import Estimate, KeyTest
from thalweg.optimizer.estimates.extents import bounds_test
from thalweg.optimizer.estimates.join_sizes import JoinSizes
from thalweg.optimizer.joins.operand_keys import OperandKeys
from thalweg.optimizer.joins.trees import Access, Plans, Reading, Supply, Tree
from thalweg.optimizer.key_sinking import KeyPairs, sink
from thalweg.optimizer.subplans import Subplans
from thalweg.optimizer.tuning import (
    FILTERING_SHARE,
    FURTHER_FILTER_ROWS,
    SIMILAR_KEY_COUNTS,
)
from thalweg.optimizer.waits import NO_SOURCES


@dataclass
class Allowance:
    """How many more times, in this query, keys may be tried on more than a scan."""

    tries: int


class Filtering(NamedTuple):
    test: KeyTest
    share: float  # of an operand's rows, which pass it


class Reductions:
    """Prices what the keys of a set of operands would do for another operand."""

    def __init__(
        self, sizes: JoinSizes, plans: Mapping[int, Plans], subplans: Subplans, allowance: Allowance
    ) -> None:
        self._sizes = sizes
        self._plans = plans
        self._connections = sizes.connections
        self._subplans = subplans
        self._allowance = allowance
        self._keys = OperandKeys(sizes.connections, subplans.sites)
        self._buffers: dict[int, Buffer] = {}
        self._filters: dict[tuple[Access, Tree], list[Filtering]] = {}
        self._subqueries: dict[object, Reading | None] = {}
        self._sunk: dict[object, Relation | None] = {}

    def buffer(self, supplier: int) -> Buffer:
        """It gets its name if a tree that uses it is offered."""
        buffer = self._buffers.get(supplier)
        if buffer is None:
            buffer = self._buffers[supplier] = Buffer("")
            self._subplans.waits.declare(buffer, self._plans[supplier].origins)
        return buffer

    def reduce(self, reading: Reading, supplier: Tree) -> Reading | None:
        """The reading with one more set of keys, or with their bounds, if those would filter it."""
        access = reading.access
        if (filters := self._filters.get((access, supplier))) is None:
            filters = self._filters[access, supplier] = self._filters_of(access, supplier)
        readings = [r for filter in filters if (r := self._reduced(reading, supplier, *filter))]
        if len(readings) < 2:
            return readings[0] if readings else None
        return min(readings, key=self._cost_in_duckdb)

    def _cost_in_duckdb(self, reading: Reading) -> float:
        engine, columns = reading.access.engine, self._connections.needed(reading.access.operand)
        if engine == LOCAL:
            return reading.cost
        return reading.cost + self._subplans.costs.fetch(engine, reading.rows, columns)

    def _reduced(
        self, reading: Reading, supplier: Tree, test: KeyTest, share: float
    ) -> Reading | None:
        access, costs = reading.access, self._subplans.costs
        supplies = (*reading.supplies, Supply(supplier, test))
        if type(access.expression) is not Scan:
            return self._reduce_subquery(access, supplies)
        if reading.is_probed:
            cost = reading.cost + costs.key_set(access.engine, test)
            cost -= self._wait(access, reading.supplies)
        else:
            cost = costs.reduced_scan(access.expression, [supply.test for supply in supplies])
        cost += self._wait(access, supplies)
        return Reading(access, cost, reading.rows * share, supplies, reading.is_probed)

    def _wait(self, access: Access, supplies: Sequence[Supply]) -> float:
        origins = [self._plans[supply.supplier.mask].origins for supply in supplies]
        return self._subplans.waits.for_sources(access.engine, NO_SOURCES.union(*origins))

    def _reduce_subquery(self, access: Access, supplies: tuple[Supply, ...]) -> Reading | None:
        """Only the rewritten operand shows how far the keys sink, and what that saves.

        Finding that out is dear, so the answer stands for about as many keys on the same columns.
        """
        likeness = access, *map(_likeness, supplies)
        if likeness not in self._subqueries:
            self._subqueries[likeness] = self._price_subquery(access, supplies)
        reading = self._subqueries[likeness]
        return reading and reading._replace(supplies=supplies)

    def _price_subquery(self, access: Access, supplies: tuple[Supply, ...]) -> Reading | None:
        subplans = self._subplans
        if self._allowance.tries <= 0:
            return None
        self._allowance.tries -= 1
        for supplier, test in supplies:
            subplans.estimate.declare(self.buffer(supplier.mask), test.supplier)
        reduced = self.rewritten(access, supplies)
        subplan = subplans.computed(reduced).get(access.engine) if reduced else None
        if reduced is None or subplan is None:
            return None
        return Reading(access, subplan.cost, subplans.estimate(reduced).rows)

    def rewritten(self, access: Access, supplies: Sequence[Supply]) -> Relation | None:
        """The operand with a key filter for each supply, unless the last reaches no scan."""
        if not supplies:
            return access.expression
        identity = access, tuple([(supplier.mask, test.pairs) for supplier, test in supplies])
        if identity not in self._sunk:
            *earlier, (supplier, test) = supplies
            before = self.rewritten(access, earlier) or access.expression
            after = sink(before, test.pairs, self.buffer(supplier.mask), self._subplans.sites)
            self._sunk[identity] = None if after is before else after
        return self._sunk[identity]

    def _filters_of(self, access: Access, supplier: Tree) -> list[Filtering]:
        """The ways in which a supplier could filter an operand."""
        if not (pairs := self._keys.supplied(access, supplier.mask)):
            return []
        spreads = {
            column: self._sizes.spread(column, supplier.mask, self._fewest_rows(supplier, column))
            for _, key in pairs
            for column in key.columns
        }
        keys = Estimate(max(supplier.rows, 1.0), spreads)
        ways = self._by_keys(access, pairs, keys), self._by_bounds(access, pairs, keys)
        return [*filter(None, ways)]

    def _by_bounds(self, access: Access, pairs: KeyPairs, keys: Estimate) -> Filtering | None:
        if (test := bounds_test(access.estimate, pairs, keys)) is None:
            return None
        return Filtering(test, self._subplans.estimate.kept_share(access.estimate, test))

    def _by_keys(self, access: Access, pairs: KeyPairs, keys: Estimate) -> Filtering | None:
        estimate = self._subplans.estimate
        chosen: list[tuple[Scalar, Scalar]] = []
        kept = 1.0
        for part in apart(pairs):
            share = estimate.kept_share(access.estimate, KeyTest.of(part, keys))
            # Little is known of how many rows the keys on a computed value leave.
            is_known = all(type(own) is Column for own, _ in chosen)
            spared = access.estimate.rows * (kept if is_known else 1.0) * (1 - share)
            if share <= FILTERING_SHARE and (not chosen or spared >= FURTHER_FILTER_ROWS):
                chosen += part
                kept *= share
        return Filtering(KeyTest.of(chosen, keys), kept) if chosen else None

    def _fewest_rows(self, tree: Tree, column: Column) -> float:
        """A column has no more values than any join on its way up had rows."""
        owner, rows = self._connections.owners[column], self._sizes.rows
        fewest = rows[tree.mask]
        while tree.left is not None:
            tree = tree.left if tree.right is None or tree.left.mask & owner else tree.right
            fewest = min(fewest, rows[tree.mask])
        return fewest


def _likeness(supply: Supply) -> tuple[tuple[Scalar, ...], int]:
    operands = tuple([key if is_bounds(key) else own for own, key in supply.test.pairs])
    return operands, int(log(max(supply.test.key_count, 1.0), SIMILAR_KEY_COUNTS))
