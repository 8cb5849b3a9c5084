"""Sides of join conditions that become columns of their operands, before the joins are ordered."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from thalweg.algebra.properties import Columns
from thalweg.algebra.relations import Join, JoinKind, Relation, projected, walk
from thalweg.algebra.scalars import Column, Scalar, columns_of, predicate
from thalweg.optimizer.join_graph.graph import Link
from thalweg.optimizer.normalize.fallible import Comparison, computed_first, tightly_joined

_BOUNDS = ("<", "<=", ">", ">=")


@dataclass
class RegionDraft:
    """A region's operands and conditions, before they become a graph. They are changed in place."""

    operands: list[Relation]
    links: list[Link]
    conditions: list[Scalar]

    def compute_bounds(self) -> None:
        """Compute in a one-row operand its side of a comparison, so that an index can serve it.

            FROM shop.orders, (SELECT max(day) AS last FROM loads) WHERE day > last - 7

        `last - 7` becomes a column `bound` of the subquery, and the condition `day > bound`.
        """
        for position, operand in enumerate(self.operands):
            if operand.props.max_rows > 1 or self.links[position].kind is not JoinKind.INNER:
                continue
            columns, bounds = operand.props.columns, []
            for number, condition in enumerate(self.conditions):
                if (comparison := Comparison.of(condition)) is None:
                    continue
                _, first, second = comparison
                for own, other in (first, second), (second, first):
                    if own.args and own.columns <= columns and other.columns.isdisjoint(columns):
                        bound = Column("bound", own.type)
                        bounds.append((bound, own))
                        args = [bound if arg is own else arg for arg in condition.args]
                        self.conditions[number] = condition.with_args(args)
            self.operands[position] = projected(operand, bounds)

    def can_wait(self, condition: Scalar) -> bool:
        """Whether the condition can be applied after the joins, with no join needing it as a key.

        `a.code::INT > 5` can, since it reads one table. `a.code::INT = b.id` can only if other
        conditions already leave few pairs of `a` and `b`.
        """
        owners = [self.operands[position] for position in self._owners(condition.columns)]
        if condition.columns.difference(*[owner.props.columns for owner in owners]):
            return False  # it may be a key to an enclosing query
        match owners:
            case []:
                return True
            case [only]:
                leaves = (node.props.columns for node in walk(only) if not node.inputs)
                return sum([not condition.columns.isdisjoint(leaf) for leaf in leaves]) <= 1
            case [left, right]:
                linked = [c for link in self.links for c in link.conditions]
                return tightly_joined(left, right, [*self.conditions, *linked])
        return False

    def join_by(self, comparison: Comparison) -> bool:
        """Make the comparison a join condition, if nothing else connects its sides.

            FROM a JOIN x USING (k) JOIN b ON a.code::INT = b.id

        `a.code::INT` becomes a column above the join of `a` and `x`, so the cast sees only the rows
        of `a` that pass that join. Returns whether the comparison was used.
        """
        known = frozenset().union(*[operand.props.columns for operand in self.operands])
        sides = comparison.first, comparison.second
        ties = [c for c in self.conditions if not self._is_other_bound(c, comparison)]
        groups = [self._connected(side.columns, ties) for side in sides]
        if not columns_of(sides) <= known or set(groups[0]) & set(groups[1]):
            return False
        if any(self.links[group[0]].kind is not JoinKind.INNER for group in groups):
            return False
        keys = [self._key(side, ties) for side in sides]
        self.conditions.append(predicate(comparison.name, *keys))
        return True

    def _is_other_bound(self, condition: Scalar, comparison: Comparison) -> bool:
        """Whether both are bounds between the same two operands, as those of a BETWEEN are.

        DuckDB computes both on every row, to join by them.
        """
        other = Comparison.of(condition) if comparison.name in _BOUNDS else None
        if other is None or other.name not in _BOUNDS:
            return False
        owners = self._owners(columns_of((comparison.first, comparison.second)))
        return len(owners) == 2 and owners == self._owners(condition.columns)

    def _key(self, side: Scalar, ties: Sequence[Scalar]) -> Scalar:
        if not side.fallible:
            return side
        first, *others = self._connected(side.columns, ties)
        joined = self.operands[first]
        for position in others:
            joined = Join(joined, self.operands[position], *self.links[position])
        self.operands[first], key = computed_first(joined, side)
        for position in reversed(others):
            del self.operands[position], self.links[position]
        return key

    def _owners(self, columns: Columns) -> list[int]:
        return [i for i, o in enumerate(self.operands) if not columns.isdisjoint(o.props.columns)]

    def _connected(self, columns: Columns, conditions: Sequence[Scalar]) -> list[int]:
        """The operands that conditions tie to these columns, directly or through others."""
        ties = [set(self._owners(condition.columns)) for condition in conditions]
        for position, link in enumerate(self.links):
            ties.append({position, *self._owners(columns_of(link.conditions))})
        found = set(self._owners(columns))
        while reached := [tie for tie in ties if tie & found and not tie <= found]:
            found.update(*reached)
        return sorted(found)
