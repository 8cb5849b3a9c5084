"""Which sets of a join graph's operands can be joined, and on what."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from thalweg.algebra.properties import Columns
from thalweg.algebra.relations import JoinKind
from thalweg.algebra.scalars import Column, Predicates, Scalar, columns_of, predicate
from thalweg.optimizer.join_graph.graph import JoinGraph, Link, is_single, positions

_FEW_PREDICATES = 64
_ON_ONE_OR_NONE = -1


class JoinConditions(NamedTuple):
    """How two sets join."""

    kind: JoinKind
    conditions: Predicates
    afterwards: Predicates  # to filter the result of a join that is not inner


class Connections:
    def __init__(self, graph: JoinGraph) -> None:
        self.graph = graph
        self.everything = (1 << len(graph.operands)) - 1
        self.owners = graph.owners()
        self.classes = [{self.owners[c]: c for c in equal} for equal in graph.classes]
        """For each class of equal columns, its column in each operand."""
        self.class_masks = [sum(members) for members in self.classes]
        self.class_numbers = {c: n for n, equal in enumerate(graph.classes) for c in equal}
        self.requires: dict[int, int] = {}
        """For each attached operand, those that its conditions read."""
        singles = [1 << position for position in range(len(graph.operands))]
        self._reach = dict.fromkeys(singles, 0)  # by set: the operands that share a condition
        self._classes_of = dict.fromkeys(singles, 0)  # by set: a bit for each class that it is in
        self._readers: dict[Column, int] = {}  # the operands of every condition that reads it
        self._needed: dict[int, Columns] = {}
        self._touching: dict[int, list[int]] = {}  # the numbers of each operand's predicates
        self._equalities: dict[tuple[Column, Column], Scalar] = {}
        self._predicates = [(self._connect(p.columns), p) for p in graph.predicates]
        for number, members in enumerate(self.classes):
            for owner in members:
                self._reach[owner] |= self.class_masks[number]
                self._classes_of[owner] |= 1 << number
        for own, link in zip(singles, graph.links, strict=True):
            if link.kind is not JoinKind.INNER:
                self.requires[own] = self._connect(columns_of(link.conditions), own) & ~own
        self.first_inner = next(own for own in singles if own not in self.requires)

    def _connect(self, columns: Columns, also: int = 0) -> int:
        mask = self.mask_of(columns) | also
        for position in positions(mask):
            self._reach[1 << position] |= mask
        for column in columns:
            self._readers[column] = self._readers.get(column, 0) | mask
        return mask

    def mask_of(self, columns: Iterable[Column]) -> int:
        mask = 0
        for column in columns:
            mask |= self.owners.get(column, 0)
        return mask

    def link(self, operand: int) -> Link:
        return self.graph.links[operand.bit_length() - 1]

    def around(self, mask: int) -> int:
        """The operands outside a set that share a condition with it."""
        return _united(self._reach, mask) & ~mask

    def classes_of(self, mask: int) -> int:
        return _united(self._classes_of, mask)

    def shared_classes(self, left: int, right: int) -> int:
        return _united(self._classes_of, left) & _united(self._classes_of, right)

    def oriented(self, first: int, second: int) -> tuple[int, int] | None:
        """Two disjoint sets as the left and right of a join, if they may be joined yet."""
        if first in self.requires or (first > second and second not in self.requires):
            first, second = second, first
        if first in self.requires or self.requires.get(second, 0) & ~first:
            return None
        return first, second

    def between(self, left: int, right: int) -> JoinConditions:
        due = self.due(left, right)
        if right in self.requires:
            kind, conditions = self.link(right)
            return JoinConditions(kind, conditions, due)
        shared = positions(self.shared_classes(left, right))
        equalities = [self._equality(self.classes[number], left, right) for number in shared]
        return JoinConditions(JoinKind.INNER, (*equalities, *due), ())

    def due(self, left: int, right: int) -> Predicates:
        """The predicates that the join of two sets applies.

        A single operand has had none applied, and a larger set has had all that it can.
        """
        if not self._predicates:
            return ()
        applied = [side for side in (left, right) if not is_single(side)]
        return tuple(
            [
                condition
                for mask, condition in self._near(min(left, right, key=int.bit_count))
                if not mask & ~(left | right) and all(mask & ~side for side in applied)
            ]
        )

    def _near(self, side: int) -> list[tuple[int, Scalar]]:
        """The predicates that could fall due: in a dense graph, far fewer than all."""
        if len(self._predicates) < _FEW_PREDICATES:
            return self._predicates
        if not self._touching:
            for number, (mask, _) in enumerate(self._predicates):
                for position in positions(mask) if mask.bit_count() > 1 else [_ON_ONE_OR_NONE]:
                    self._touching.setdefault(position, []).append(number)
        wanted = (_ON_ONE_OR_NONE, *positions(side))
        numbers = {number for position in wanted for number in self._touching.get(position, ())}
        return [self._predicates[number] for number in sorted(numbers)]

    def _equality(self, members: dict[int, Column], left: int, right: int) -> Scalar:
        pair = _first_member(members, left), _first_member(members, right)
        if pair not in self._equalities:
            self._equalities[pair] = predicate("=", *pair)
        return self._equalities[pair]

    def needed(self, mask: int) -> Columns:
        """The columns of a set that the output, or a join still to come, reads."""
        columns = self._needed.get(mask)
        if columns is None:
            columns = self._needed[mask] = self._find_needed(mask)
        return columns

    def _find_needed(self, mask: int) -> Columns:
        if is_single(mask):
            return self.graph.operands[mask.bit_length() - 1].props.columns
        owners, rest = self.owners, ~mask
        output = [column for column in self.graph.props.columns if owners[column] & mask]
        read = [
            c for c, readers in self._readers.items() if readers & rest and owners.get(c, 0) & mask
        ]
        keys = [
            _first_member(members, mask)
            for members, operands in zip(self.classes, self.class_masks, strict=True)
            if operands & mask and operands & rest
        ]
        return frozenset(output + read + keys)

    def next_operand(self, joined: int) -> int:
        """An operand that can join a set: a neighbour, if any is ready."""
        ready = (
            1 << position
            for candidates in (self.around(joined), self.everything & ~joined)
            for position in positions(candidates)
            if self.oriented(joined, 1 << position)
        )
        return next(ready)


def _first_member(members: dict[int, Column], mask: int) -> Column:
    """A set's first member of a class stands for all of them."""
    for owner, column in members.items():
        if owner & mask:
            return column
    raise AssertionError("the set has no member of the class")


def _united(by_set: dict[int, int], mask: int) -> int:
    """The union of the bits of a set's operands, which is remembered."""
    bits = by_set.get(mask)
    if bits is None:
        bits = 0
        for position in positions(mask):
            bits |= by_set[1 << position]
        by_set[mask] = bits
    return bits
