"""Which sets of a join graph's operands can be joined, and on what."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from thalweg.algebra.properties import Columns
from thalweg.algebra.relations import JoinKind
from thalweg.algebra.scalars import Column, Predicates, Scalar, columns_of, predicate
from thalweg.optimizer.joins.graph import JoinGraph, positions

_FEW_PREDICATES = 64


class Meeting(NamedTuple):
    """How two sets join."""

    kind: JoinKind
    conditions: Predicates
    afterwards: Predicates  # to filter the result of a join that is not inner


class Connections:
    def __init__(self, graph: JoinGraph) -> None:
        self.graph = graph
        self.everything = (1 << len(graph.operands)) - 1
        self.neighbours = [0] * len(graph.operands)
        self.requires: dict[int, int] = {}  # an attached operand, and those its conditions read
        self._owners = graph.owners()
        self._output = graph.props.columns
        self._readers: dict[Column, int] = {}  # the operands of every condition that reads it
        self._equals: dict[Column, tuple[int, int]] = {}  # its class, and the members before it
        self._touching: dict[int, list[int]] = {}  # by operand, or -1 for those on one or none
        self._equalities: dict[tuple[Column, Column], Scalar] = {}
        self._predicates = [(self._connect(p.columns), p) for p in graph.predicates]
        self._classes = [self._connect_class(equal) for equal in graph.classes]
        for position, link in enumerate(graph.links):
            if link.kind is not JoinKind.INNER:
                own = 1 << position
                self.requires[own] = self._connect(columns_of(link.conditions), own) & ~own

    def mask_of(self, columns: Iterable[Column]) -> int:
        mask = 0
        for column in columns:
            mask |= self._owners.get(column, 0)
        return mask

    def _connect(self, columns: Columns, also: int = 0) -> int:
        mask = self.mask_of(columns) | also
        self._link(mask)
        for column in columns:
            self._readers[column] = self._readers.get(column, 0) | mask
        return mask

    def _connect_class(self, equal: tuple[Column, ...]) -> tuple[int, list[tuple[int, Column]]]:
        members = [(self._owners[column], column) for column in equal]
        mask, earlier = self.mask_of(equal), 0
        self._link(mask)
        for owner, column in members:
            self._equals[column] = mask, earlier
            earlier |= owner
        return mask, members

    def _link(self, mask: int) -> None:
        for position in positions(mask):
            self.neighbours[position] |= mask

    def around(self, mask: int) -> int:
        """The operands outside a set that share a condition with it."""
        reached = 0
        for position in positions(mask):
            reached |= self.neighbours[position]
        return reached & ~mask

    def oriented(self, first: int, second: int) -> tuple[int, int] | None:
        """Two disjoint sets as the left and right of a join, if they may be joined yet."""
        if first in self.requires or (first > second and second not in self.requires):
            first, second = second, first
        if first in self.requires or self.requires.get(second, 0) & ~first:
            return None
        return first, second

    def meeting(self, left: int, right: int) -> Meeting:
        both = left | right
        # A single operand has had no predicate applied; a larger set has had all that it can.
        due = [
            condition
            for mask, condition in self._near(min(left, right, key=int.bit_count))
            if not mask & ~both
            and (mask & ~left or not left & left - 1)
            and (mask & ~right or not right & right - 1)
        ]
        if right in self.requires:
            kind, conditions = self.graph.links[right.bit_length() - 1]
            return Meeting(kind, conditions, tuple(due))
        equalities = [
            self._equality(members, left, right)
            for mask, members in self._classes
            if mask & left and mask & right
        ]
        return Meeting(JoinKind.INNER, (*equalities, *due), ())

    def _near(self, side: int) -> list[tuple[int, Scalar]]:
        """The predicates that could fall due: in a dense graph, far fewer than all."""
        if len(self._predicates) < _FEW_PREDICATES:
            return self._predicates
        if not self._touching:
            for number, (mask, _) in enumerate(self._predicates):
                for position in positions(mask) if mask & mask - 1 else [-1]:
                    self._touching.setdefault(position, []).append(number)
        numbers = {
            n for position in (-1, *positions(side)) for n in self._touching.get(position, ())
        }
        return [self._predicates[number] for number in sorted(numbers)]

    def _equality(self, members: list[tuple[int, Column]], left: int, right: int) -> Scalar:
        """A set's first member of a class stands for all of them."""
        pair = (
            next(column for owner, column in members if owner & left),
            next(column for owner, column in members if owner & right),
        )
        if pair not in self._equalities:
            self._equalities[pair] = predicate("=", *pair)
        return self._equalities[pair]

    def needed(self, mask: int, available: Iterable[Column]) -> Columns:
        """The columns of a set that the output, or a join still to come, reads."""
        rest = ~mask
        return frozenset(
            [
                column
                for column in available
                if column in self._output
                or self._readers.get(column, 0) & rest
                or ((equal := self._equals.get(column)) and equal[0] & rest and not equal[1] & mask)
            ]
        )

    def next_operand(self, joined: int) -> int:
        """An operand that can join a set: a neighbour, if any is ready."""
        ready = (
            1 << position
            for candidates in (self.around(joined), self.everything & ~joined)
            for position in positions(candidates)
            if self.oriented(joined, 1 << position)
        )
        return next(ready)
