"""The size of each set of a join graph's operands, which is the same in whatever order they join.

A set has the product of its operands' rows, times a factor for each class of equal columns and
each predicate within it. So no plan can look cheaper than another only through its estimates.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from math import exp, log, prod
from typing import NamedTuple

from thalweg.algebra.relations import JoinKind
from thalweg.algebra.scalars import NO_COLUMNS, Column, Scalar, is_call
from thalweg.optimizer.estimates.domains import Domains
from thalweg.optimizer.estimates.estimate import Estimate, Spread
from thalweg.optimizer.estimates.joins import MOST_ROWS, joined
from thalweg.optimizer.estimates.matching import match
from thalweg.optimizer.estimates.range_shares import band_selectivity
from thalweg.optimizer.estimates.selectivity import selectivity
from thalweg.optimizer.join_graph.connections import Connections
from thalweg.optimizer.join_graph.graph import operands_in, positions


class _Agreement(NamedTuple):
    """Of some columns of one class."""

    log_chance: float  # that a row of each operand agrees on them all
    spread: Spread  # of the values on which they do
    repeats: float  # the most rows that one of them has for each value


class JoinSizes:
    def __init__(
        self,
        connections: Connections,
        operands: Sequence[Estimate],
        domains: Domains,
        errors: Mapping[int, float],
    ) -> None:
        """`errors` are the factors by which earlier runs have shown some sets to be larger."""
        self._errors = sorted(errors.items(), key=lambda error: -error[0].bit_count())
        self.connections = connections
        self._domains = domains
        self._operands = {1 << position: operand for position, operand in enumerate(operands)}
        self.rows = {mask: operand.rows for mask, operand in self._operands.items()}
        """By set. It may be less than one, so that sets can be compared."""
        self._spreads = {
            column: self._operands[owner].spread(column)
            for column, owner in connections.owners.items()
        }
        self._agreements: list[dict[int, _Agreement]] = [
            {owner: self._alone(owner, column) for owner, column in members.items()}
            for members in connections.classes
        ]
        self._matching_orders: dict[int, list[int]] = {}
        self._selectivities: dict[Scalar, float] = {}
        self._bands: dict[int, tuple[Scalar, float | None]] = {}
        self._attached: dict[int, float] = {}
        self._composite_keys = self._find_composite_keys()

    def join(self, left: int, right: int) -> float:
        """The rows of the union of two sets whose sizes are known. An attached one is the right."""
        both, connections = left | right, self.connections
        rows = self.rows.get(both)
        if rows is not None:
            return rows
        if right in connections.requires:
            rows = self.rows[left] * self._growth_by_attached(right)
        else:
            rows = self.rows[left] * self.rows[right]
            for number in positions(connections.shared_classes(left, right)):
                apart = sum([self._agreement(number, side).log_chance for side in (left, right)])
                rows *= exp(min(self._agreement(number, both).log_chance - apart, 0.0))
            if self._composite_keys:
                rows *= self._overlap(both) / (self._overlap(left) * self._overlap(right))
        for predicate in connections.due(left, right):
            rows *= self._selectivity(predicate)
        if self._errors:
            rows *= self._correction(both) / (self._correction(left) * self._correction(right))
        rows = self.rows[both] = min(max(rows, 1 / MOST_ROWS), MOST_ROWS)
        return rows

    def spread(self, column: Column, mask: int, most: float) -> Spread:
        """A column's values in a set, of which there can be no more than `most`."""
        number = self.connections.class_numbers.get(column)
        if number is None:
            distinct, domain, common, extent = self._spreads[column]
        else:
            # Other joins thin the rows, and a value is lost once all of its rows are.
            _, (distinct, domain, common, extent), repeats = self._agreement(number, mask)
            rows = self._rows_of_members(mask & self.connections.class_masks[number])
            lost = 1 - self.rows.get(mask, rows) / rows
            if lost > 0:
                distinct *= 1 - lost**repeats
        return Spread(max(min(distinct, most), 1.0), domain, common, extent)

    def estimate(self, mask: int, columns: Iterable[Column], rows: float) -> Estimate:
        return Estimate(max(rows, 1.0), {c: self.spread(c, mask, rows) for c in columns})

    def whole(self, columns: Iterable[Column]) -> Estimate:
        """The graph's estimate. No column has more values than a set that holds it has rows."""
        connections = self.connections
        steps = [joined_so_far := connections.first_inner]
        while joined_so_far != connections.everything:
            added = connections.next_operand(joined_so_far)
            self.join(joined_so_far, added)
            steps.append(joined_so_far := joined_so_far | added)
        spreads = {}
        for column in columns:
            owner = connections.owners[column]
            fewest = min([self.rows[mask] for mask in steps if mask & owner])
            spreads[column] = self.spread(column, joined_so_far, fewest)
        return Estimate(max(self.rows[joined_so_far], 1.0), spreads)

    def _correction(self, mask: int) -> float:
        """A set is taken to be as far off as the largest known sets within it."""
        factor = 1.0
        for known, error in self._errors:
            if known & mask == known:
                factor, mask = factor * error, mask ^ known
        return factor

    def _rows_of_members(self, members: int) -> float:
        """The size of the join of just some operands of one class."""
        if members not in self.rows:
            last = 1 << members.bit_length() - 1
            self._rows_of_members(members ^ last)
            self.join(members ^ last, last)
        return self.rows[members]

    def _alone(self, owner: int, column: Column) -> _Agreement:
        rows, spread = self.rows[owner], self._spreads[column]
        return _Agreement(0.0, spread, repeats=max(rows / spread.distinct, 1.0))

    def _agreement(self, number: int, mask: int) -> _Agreement:
        known, members = self._agreements[number], mask & self.connections.class_masks[number]
        agreement = known.get(members)
        if agreement is None:
            last = next(owner for owner in self._last_first(number) if owner & members)
            so_far, added = self._agreement(number, members ^ last), known[last]
            chance, spread = match(so_far.spread, added.spread)
            agreement = known[members] = _Agreement(
                so_far.log_chance + log(chance), spread, max(so_far.repeats, added.repeats)
            )
        return agreement

    def _last_first(self, number: int) -> list[int]:
        """A class's members are matched from the most values to the fewest.

        So neither the order of joins nor that of the FROM clause has a say.
        """
        order = self._matching_orders.get(number)
        if order is None:
            alone = self._agreements[number]

            def size(owner: int) -> tuple[float, float, float]:
                return alone[owner].spread.distinct, alone[owner].spread.domain, self.rows[owner]

            order = sorted(self.connections.classes[number], key=size)
            self._matching_orders[number] = order
        return order

    def _find_composite_keys(self) -> dict[int, list[tuple[int, float]]]:
        """For an operand that shares several classes with earlier ones: each, and their overlap.

        Sales and returns agree on both receipt and product far more often than by chance.
        """
        connections, found = self.connections, dict[int, list[tuple[int, float]]]()
        in_several = [m for m in self._operands if connections.classes_of(m).bit_count() > 1]
        for earlier, later in combinations(in_several, 2):
            shared = connections.shared_classes(earlier, later)
            if shared.bit_count() > 1:
                classes = [connections.classes[number] for number in positions(shared)]
                pairs = [(members[earlier], members[later]) for members in classes]
                left, right = self._operands[earlier], self._operands[later]
                by_chance = prod([self._domains.universe(left, right, [pair]) for pair in pairs])
                overlap = min(by_chance / self._domains.universe(left, right, pairs), MOST_ROWS)
                found.setdefault(later, []).append((earlier, overlap))
        return found

    def _overlap(self, mask: int) -> float:
        overlaps = [
            max([overlap for earlier, overlap in partners if earlier & mask], default=1.0)
            for operand, partners in self._composite_keys.items()
            if operand & mask
        ]
        return min(prod(overlaps), MOST_ROWS)

    def _growth_by_attached(self, operand: int) -> float:
        """How many rows come of each row that meets a left, semi or anti operand."""
        growth = self._attached.get(operand)
        if growth is None:
            kind, conditions = self.connections.link(operand)
            left = self._largest(self.connections.requires[operand])
            right = self._operands[operand]
            rows = joined(left, right, kind, conditions, NO_COLUMNS, self._domains).rows
            band = None if kind is JoinKind.ANTI else band_selectivity(conditions, left, right)
            if band is not None:
                pairs = left.rows * right.rows * band
                rows = max(pairs, left.rows) if kind is JoinKind.LEFT else pairs
            growth = rows / left.rows if kind is JoinKind.LEFT else min(rows / left.rows, 1.0)
            self._attached[operand] = growth
        return growth

    def _selectivity(self, predicate: Scalar) -> float:
        share = self._selectivities.get(predicate)
        if share is None:
            is_equality = is_call(predicate, "=") or is_call(predicate, "is not distinct from")
            sides = [self.connections.mask_of(arg.columns) for arg in predicate.args]
            if is_equality and all(sides) and not sides[0] & sides[1]:
                left, right = map(self._largest, sides)
                share = 1 / self._domains.universe(
                    left, right, [(predicate.args[0], predicate.args[1])]
                )
            else:
                read = self.connections.mask_of(predicate.columns)
                share = self._share_of_band(predicate, read)
                if share is None:
                    share = selectivity([predicate], self._largest(read))
            self._selectivities[predicate] = share
        return share

    def _share_of_band(self, predicate: Scalar, read: int) -> float | None:
        """Of the predicates that join two operands by a range, the first stands for them all."""
        connections = self.connections
        if read.bit_count() != 2 or connections.shared_classes(*operands_in(read)):
            return None
        if read not in self._bands:
            due = connections.due(*operands_in(read))
            conditions = [c for c in due if connections.mask_of(c.columns) == read]
            sides = [self._operands[mask] for mask in operands_in(read)]
            self._bands[read] = conditions[0], band_selectivity(conditions, *sides)
        first, share = self._bands[read]
        return share if share is None or predicate == first else 1.0

    def _largest(self, mask: int) -> Estimate:
        """The columns of some operands, with the rows of the largest."""
        operands = [self._operands[1 << position] for position in positions(mask)]
        if len(operands) == 1:
            return operands[0]
        spreads = {column: s for operand in operands for column, s in operand.spreads.items()}
        return Estimate(max([operand.rows for operand in operands], default=MOST_ROWS), spreads)
