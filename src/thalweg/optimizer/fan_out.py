"""Which joins of a graph can multiply rows. Statistics have a say, so this only steers costs."""

from __future__ import annotations

from thalweg.algebra.equality import equated
from thalweg.algebra.properties import Columns
from thalweg.algebra.relations import JoinKind, Relation, Scan
from thalweg.algebra.scalars import NO_COLUMNS, Column, in_order
from thalweg.optimizer.estimates.estimator import Estimator
from thalweg.optimizer.estimates.joins import MOST_ROWS
from thalweg.optimizer.join_graph.graph import JoinGraph, operands_in
from thalweg.optimizer.sites import expressions
from thalweg.optimizer.tuning import FAN_OUT_SURPRISE, NEARLY_UNIQUE


class FanOut:
    """A column that is in a class of equal ones goes by the name of the class's first."""

    def __init__(self, graph: JoinGraph, estimate: Estimator) -> None:
        self._estimate = estimate
        self._connections = connections = estimate.join_sizes(graph).connections
        self._names = {column: equal[0] for equal in graph.classes for column in equal}
        singles = operands_in(connections.everything)
        self._partners: dict[int, dict[Column, int]] = {single: {} for single in singles}
        """For each operand's columns, the operands whose values they are equated with."""
        for members, mask in zip(connections.classes, connections.class_masks, strict=True):
            for owner, column in members.items():
                self._partners[owner][column] = mask & ~owner
        conditions = [*graph.predicates, *(c for link in graph.links for c in link.conditions)]
        for sides in filter(None, map(equated, conditions)):
            for own, other in (sides, sides[::-1]):
                if type(own) is Column and own in connections.owners:
                    partners = self._partners[connections.owners[own]]
                    partners[own] = partners.get(own, 0) | connections.mask_of(other.columns)
        self.grains = dict(zip(singles, map(self._grains, singles, graph.operands), strict=True))
        """For each operand, the sets of columns on which hardly any two of its rows agree."""
        self.many_to_many = self._count_many_to_many()
        """How many joins meet repeated keys on both sides, in whatever order they are made."""

    def feared_rows(self, estimated: float) -> float:
        """The graph's size if its filters favour the busiest keys, as they often do."""
        surprising, busiest = estimated, 1.0
        for _ in range(self.many_to_many):
            surprising = min(surprising * FAN_OUT_SURPRISE, MOST_ROWS)
        for single, operand in zip(self.grains, self._connections.graph.operands, strict=True):
            scan = expressions(operand)[0]
            if type(scan) is Scan and NO_COLUMNS not in self.grains[single]:
                fields = [column.field for column in self._partners[single] if column.field]
                shares = [max(field.statistics.common.values(), default=0.0) for field in fields]
                repeats = min(shares, default=0.0) * scan.table.rows
                busiest = min(busiest * max(repeats, 1.0), MOST_ROWS)
        return surprising + busiest

    def named(self, columns: Columns) -> Columns:
        return frozenset([self._names.get(column, column) for column in columns])

    def matched(self, mask: int, other: int) -> Columns:
        """The columns of one set of operands that a join with another equates."""
        return frozenset(
            [
                self._names.get(column, column)
                for single in operands_in(mask)
                for column, partners in self._partners[single].items()
                if partners & other
            ]
        )

    def _grains(self, single: int, operand: Relation) -> list[Columns]:
        kind = self._connections.link(single).kind
        if operand.props.max_rows <= 1 or kind is JoinKind.SEMI or kind is JoinKind.ANTI:
            return [NO_COLUMNS]
        # A filter leaves fewer repeats on average, but a common value keeps many. So it is ignored.
        first = expressions(operand)[0]
        whole = (
            self._estimate.whole_table(first) if type(first) is Scan else self._estimate(operand)
        )
        joined_on = frozenset(self._partners[single])
        candidates = {joined_on, *(column.columns for column in joined_on)} - {NO_COLUMNS}
        enough = NEARLY_UNIQUE * whole.rows
        unique = [c for c in candidates if whole.combinations(in_order(c)) >= enough]
        return [self.named(columns) for columns in (*operand.props.keys, *unique)]

    def _count_many_to_many(self) -> int:
        """A fact table and all that it looks up have no more rows than it has. Count the others."""
        unreached, facts = self._connections.everything, 0
        stars: list[int] = []
        for single in sorted(self.grains, key=lambda single: len(self.grains[single])):
            if not any(single & star for star in stars):
                stars.append(self._looked_up_from(single))
        for star in sorted(stars, key=int.bit_count, reverse=True):
            facts += bool(star & unreached)
            unreached &= ~star
        return facts - 1

    def _looked_up_from(self, reached: int) -> int:
        """The operands in which a row of this one has at most one match, however indirectly."""
        while True:
            before = reached
            for single in operands_in(self._connections.everything & ~reached):
                if self.grains[single]:
                    matched = self.matched(single, reached)
                    if any(grain <= matched for grain in self.grains[single]):
                        reached |= single
            if reached == before:
                return reached
