"""The partial plans that the search of a join graph compares."""

from __future__ import annotations

from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from thalweg.algebra.relations import Relation
from thalweg.optimizer.estimates.estimate import Estimate, KeyTest
from thalweg.optimizer.waits import NO_SOURCES, Sources


@dataclass(eq=False, slots=True)
class Access:
    """One way to compute an operand: by one of its expressions, in one engine."""

    operand: int
    engine: str
    expression: Relation
    estimate: Estimate


class Supply(NamedTuple):
    """Keys that reduce an operand."""

    supplier: Tree  # which ends in DuckDB, and is materialized
    test: KeyTest


class Reading(NamedTuple):
    """An operand as a tree reads it."""

    access: Access
    cost: float
    rows: float
    supplies: tuple[Supply, ...] = ()
    is_probed: bool = False  # through an index, at the cost of the join above it


@dataclass(eq=False, slots=True)
class Tree:
    """A plan for a set of operands: an operand, a join, a move between engines, or a reduction.

    In a reduction the keys of `right` reduce an operand of `left`. Then `right` *waits* in DuckDB,
    while the source goes on joining. It is joined once the source's rows have been fetched.
    """

    cost: float
    mask: int
    rows: float  # that it yields. The operands that wait have only thinned them
    left: Tree | None = None  # a move has only this
    right: Tree | None = None
    waiting: int = 0
    last_read: Reading | None = None  # the operand that more keys could still reduce
    is_reduction: bool = False
    suppliers: tuple[Tree, ...] = ()  # that it materializes, whose keys can be used again
    leaf_cost: float = 0.0  # of its operand, if it reads just one in its own engine and no join


NO_TREE = Tree(inf, 0, 0.0)


@dataclass(slots=True)
class Plans:
    """The best trees for one set of operands."""

    mask: int
    rows: float
    is_correlated: bool  # so its rows cannot be moved or stored
    most_rows: float  # of any of its operands
    origins: Sources = NO_SOURCES  # the far sources that its operands read
    complete: dict[str, Tree] = field(default_factory=dict)  # by the engine that computes it
    reduced: dict[str, Tree] = field(default_factory=dict)  # likewise, with operands that wait
    moved: dict[str, Tree] = field(default_factory=dict)  # by where it is wanted

    def best(self, engine: str, waiting: int) -> Tree:
        """The tree that a new one has to beat."""
        return (self.reduced if waiting else self.complete).get(engine, NO_TREE)

    def enter(self, engine: str, tree: Tree) -> None:
        (self.reduced if tree.waiting else self.complete)[engine] = tree
        self.moved.clear()
