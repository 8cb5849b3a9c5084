"""A tree of the join table as logical operators. The memo places them again, at the same prices."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from thalweg.algebra.relations import Filter, Join, Materialize, Relation
from thalweg.algebra.runtime_filters import Span, is_bounds
from thalweg.algebra.scalars import Column, columns_of
from thalweg.optimizer.estimates.estimate import Estimate, Spread
from thalweg.optimizer.join_graph.connections import Connections
from thalweg.optimizer.joins.table import JoinTable
from thalweg.optimizer.joins.trees import Reading, Tree
from thalweg.recursion import recursive


class Joined(NamedTuple):
    relation: Relation
    mask: int


def join_of(connections: Connections, left: Joined, right: Joined) -> Relation:
    kind, conditions, afterwards = connections.between(left.mask, right.mask)
    needed = connections.needed(left.mask | right.mask)
    keep = needed | columns_of(afterwards)
    join = Join(left.relation, right.relation, kind, conditions, keep=keep)
    return Filter(join, afterwards, keep=needed) if afterwards else join


class TreeBuilder:
    def __init__(self, table: JoinTable, tree: Tree) -> None:
        self._table = table
        self._tree = tree
        self._readings: dict[int, Reading] = {}  # of the operands that keys reduce
        pending = [tree]
        while pending:  # from the top, where a reading has the most keys
            node = pending.pop()
            if (read := node.last_read) and read.supplies:
                self._readings.setdefault(read.access.operand, read)
            pending += [input for input in (node.left, node.right) if input]
        self._key_spreads: dict[Tree, dict[Column, Spread]] = {}  # by supplier
        for read in self._readings.values():
            for supplier, test in read.supplies:
                self._key_spreads.setdefault(supplier, {}).update(test.supplier.spreads)

    @property
    def sends_keys(self) -> bool:
        return bool(self._readings)

    @property
    def sends_ranges(self) -> bool:
        tests = [test for read in self._readings.values() for _, test in read.supplies]
        return any(type(key) is Span and not is_bounds(key) for t in tests for _, key in t.pairs)

    def relation(self, buffer_name: Callable[[], str]) -> Relation:
        table = self._table
        for supplier, spreads in reversed(self._key_spreads.items()):
            assert table.reductions is not None
            buffer = table.reductions.buffer(supplier.mask)
            buffer.name = buffer.name or buffer_name()
            table.subplans.estimate.declare(buffer, Estimate(max(supplier.rows, 1.0), spreads))
        joined, waiting = self._build(self._tree)
        assert not waiting
        return joined.relation

    @recursive
    def _build(self, tree: Tree) -> tuple[Joined, list[Joined]]:
        """The operands that a tree has joined, and those that wait."""
        waiting: list[Joined] = []
        if tree.left is None:
            joined = self._operand(tree.mask)
        elif tree.right is None:
            joined, waiting = self._build(tree.left)
            for supplier in waiting:
                is_last = supplier is waiting[-1]
                joined = self._join(joined, supplier, tree.rows if is_last else tree.left.rows)
            waiting = []
        else:
            joined, waiting = self._build(tree.left)
            right, also_waiting = self._build(tree.right)
            waiting += also_waiting
            if not tree.is_reduction:
                joined = self._join(joined, right, tree.rows)
            else:
                waiting.append(right)
                if joined.mask not in self._readings:  # a join, which now has fewer rows
                    self._remember(joined, tree.rows)
        if tree in self._key_spreads:
            joined = self._materialized(joined)
        return joined, waiting

    def _operand(self, mask: int) -> Joined:
        operand = self._table.graph.operands[mask.bit_length() - 1]
        reductions = self._table.reductions
        if reductions and (read := self._readings.get(mask)):
            operand = reductions.rewritten(read.access, read.supplies) or operand
        return Joined(operand, mask)

    def _join(self, first: Joined, second: Joined, rows: float) -> Joined:
        connections = self._table.connections
        in_order = connections.oriented(first.mask, second.mask) == (first.mask, second.mask)
        left, right = (first, second) if in_order else (second, first)
        joined = Joined(join_of(connections, left, right), left.mask | right.mask)
        self._remember(joined, rows)
        return joined

    def _remember(self, joined: Joined, rows: float) -> None:
        table, relation = self._table, joined.relation
        estimate = table.sizes.estimate(joined.mask, relation.props.columns, rows)
        table.subplans.estimate.remember(relation, estimate)

    def _materialized(self, joined: Joined) -> Joined:
        table = self._table
        assert table.reductions is not None
        stored = Materialize(joined.relation, table.reductions.buffer(joined.mask))
        table.subplans.estimate.remember(stored, table.subplans.estimate(joined.relation))
        return Joined(stored, joined.mask)
