"""A run of joins with no order yet. Sets of its operands are bitmasks over their positions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from thalweg.algebra.properties import Columns, Properties, null_rejected
from thalweg.algebra.relations import JoinKind, Operator, Relation
from thalweg.algebra.scalars import Column, Predicates, Scalar, columns_of, predicate
from thalweg.cascades import Nary


class Link(NamedTuple):
    """How an operand joins the rest.

    An operand that is not inner is *attached*: it is always the right input, on its own, of a join
    whose left input has the columns that its conditions read. That is its only constraint.
    """

    kind: JoinKind
    conditions: Predicates = ()


INNER = Link(JoinKind.INNER)


def positions(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


def operands_in(mask: int) -> list[int]:
    """The mask of each operand of a set."""
    operands = []
    while mask:
        operands.append(lowest := mask & -mask)
        mask ^= lowest
    return operands


def is_single(mask: int) -> bool:
    return mask.bit_count() == 1


@dataclass(eq=False)
class JoinGraph(Nary[Properties], Operator):
    links: tuple[Link, ...]
    classes: tuple[tuple[Column, ...], ...]  # equal columns, each of another inner operand
    predicates: Predicates

    def scalars(self) -> Iterable[Scalar]:
        equalities = [
            predicate("=", first, other) for first, *rest in self.classes for other in rest
        ]
        return [*equalities, *self.predicates, *(c for link in self.links for c in link.conditions)]

    def columns_read(self) -> Columns:
        conditions = [condition for link in self.links for condition in link.conditions]
        return columns_of([*self.predicates, *conditions]).union(*self.classes)

    def _shape(self) -> Properties:
        props = Properties(frozenset())
        for operand, link in zip(self.operands, self.links, strict=True):
            if link.kind is JoinKind.INNER or link.kind is JoinKind.LEFT:
                props.columns |= operand.props.columns
            if link.kind is JoinKind.INNER:
                props.not_null |= operand.props.not_null
        props.not_null |= null_rejected(self.predicates).union(*self.classes) & props.columns
        return props

    def owners(self) -> dict[Column, int]:
        """For each column, the mask of the operand that supplies it."""
        return {
            column: 1 << position
            for position, operand in enumerate(self.operands)
            for column in operand.props.columns
        }

    def with_operand(self, position: int, operand: Relation) -> JoinGraph:
        return self.with_inputs(
            [*self.operands[:position], operand, *self.operands[position + 1 :]]
        )

    def part(self, mask: int, keep: Columns) -> Relation:
        """The join of some operands. Attached ones among them must read no operand outside."""
        members = list(positions(mask))
        if len(members) == 1:
            return self.operands[members[0]]
        inside = self._columns_in(mask)
        outside = self._bound() - inside
        return JoinGraph(
            tuple([self.operands[i] for i in members]),
            tuple([self.links[i] for i in members]),
            _classes([c for c in equal if c in inside] for equal in self.classes),
            tuple([p for p in self.predicates if p.columns.isdisjoint(outside)]),
            keep=keep,
        )

    def collapse(self, mask: int) -> tuple[JoinGraph, int]:
        """Join some operands first, and make them one operand, whose position is also returned."""
        first = next(positions(mask))
        if is_single(mask):
            return self, first
        inside = self._columns_in(mask)
        outside = self._bound() - inside
        others = [i for i in range(len(self.operands)) if i == first or not mask & 1 << i]
        rest = self.replace(
            operands=tuple([self.operands[i] for i in others]),
            links=tuple([INNER if i == first else self.links[i] for i in others]),
            classes=_classes(_one_inside(members, inside) for members in self.classes),
            predicates=tuple([p for p in self.predicates if not p.columns.isdisjoint(outside)]),
        )
        read_above = (rest.columns_read() | self.props.columns) & inside
        return rest.with_operand(first, self.part(mask, read_above)), first

    def _columns_in(self, mask: int) -> Columns:
        return frozenset().union(*[self.operands[i].props.columns for i in positions(mask)])


def _classes(candidates: Iterable[list[Column]]) -> tuple[tuple[Column, ...], ...]:
    return tuple([tuple(members) for members in candidates if len(members) > 1])


def _one_inside(equal: tuple[Column, ...], inside: Columns) -> list[Column]:
    first = next((column for column in equal if column in inside), None)
    return [column for column in equal if column is first or column not in inside]
