"""Sides of join conditions that become columns of their operands, before the joins are ordered."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import permutations

from thalweg.algebra.properties import Columns
from thalweg.algebra.relations import Join, JoinKind, Relation, projected, walk
from thalweg.algebra.scalars import Column, Scalar, columns_of, predicate
from thalweg.optimizer.join_graph.graph import Link
from thalweg.optimizer.normalize.fallible import Match, computed_first, tightly_joined


@dataclass
class Joining:
    """A region while it is being gathered. Its lists are changed in place."""

    operands: list[Relation]
    links: list[Link]
    conditions: list[Scalar]

    def compute_bounds(self) -> None:
        """What is computed from a single row travels as a value, which an index can then serve."""
        for position, operand in enumerate(self.operands):
            if operand.props.max_rows > 1 or self.links[position].kind is not JoinKind.INNER:
                continue
            columns, bounds = operand.props.columns, []
            for number, condition in enumerate(self.conditions):
                match = Match.of(condition)
                for own, other in permutations(match[1:]) if match else ():
                    if own.args and own.columns <= columns and other.columns.isdisjoint(columns):
                        bounds.append((bound := Column("bound", own.type), own))
                        args = [bound if arg is own else arg for arg in condition.args]
                        self.conditions[number] = condition.with_args(args)
            self.operands[position] = projected(operand, bounds)

    def can_wait(self, condition: Scalar) -> bool:
        """Whether the joins lose nothing if the condition is applied after them."""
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

    def bridge(self, match: Match) -> bool:
        """Join by the comparison, if nothing else connects its sides.

        A side that can fail becomes a column above all that is connected to it, and so sees only
        rows that pass those joins.
        """
        known = frozenset().union(*[operand.props.columns for operand in self.operands])
        sides = match.first, match.second
        groups = [self._connected(side.columns) for side in sides]
        if not columns_of(sides) <= known or set(groups[0]) & set(groups[1]):
            return False
        if any(self.links[group[0]].kind is not JoinKind.INNER for group in groups):
            return False
        self.conditions.append(predicate(match.name, *map(self._key, sides)))
        return True

    def _key(self, side: Scalar) -> Scalar:
        if not side.fallible:
            return side
        first, *others = self._connected(side.columns)
        joined = self.operands[first]
        for position in others:
            joined = Join(joined, self.operands[position], *self.links[position])
        self.operands[first], key = computed_first(joined, side)
        for position in reversed(others):
            del self.operands[position], self.links[position]
        return key

    def _owners(self, columns: Columns) -> list[int]:
        return [i for i, o in enumerate(self.operands) if not columns.isdisjoint(o.props.columns)]

    def _connected(self, columns: Columns) -> list[int]:
        """The operands that conditions tie to these columns, directly or through others."""
        ties = [set(self._owners(condition.columns)) for condition in self.conditions]
        for position, link in enumerate(self.links):
            ties.append({position, *self._owners(columns_of(link.conditions))})
        found = set(self._owners(columns))
        while reached := [tie for tie in ties if tie & found and not tie <= found]:
            found.update(*reached)
        return sorted(found)
