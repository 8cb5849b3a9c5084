"""Conditions that can fail on some rows, and so must not move onto more of them.

Left where they were written, they would reduce nothing and hide join keys. So each is split into a
loose copy that cannot fail, which moves like any other condition, and a `Recheck` that stays.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from thalweg.algebra.equality import join_keys
from thalweg.algebra.properties import Columns
from thalweg.algebra.relations import Join, Relation, projected
from thalweg.algebra.scalars import (
    COMPARISONS,
    TRUE,
    Attempt,
    Call,
    Column,
    Scalar,
    all_of,
    any_of,
    is_call,
    only_if,
    predicate,
)
from thalweg.algebra.tables import LOCAL
from thalweg.algebra.types import Family
from thalweg.optimizer.normalize.conditions import movable, simplified
from thalweg.optimizer.sites import Sites

_MATCHING = frozenset({*COMPARISONS, "is not distinct from"}) - {"<>"}
_READ_FROM_TEXT = frozenset(Family) - {Family.TEXT, Family.JSON, Family.NULL, Family.OTHER}


def loosened(condition: Scalar) -> Scalar:
    """What passes the rows that the condition passes or fails on, and never fails itself."""
    misfits: list[Scalar] = []

    def tried(scalar: Scalar) -> Scalar:
        if not scalar.fallible:
            return scalar
        args = [tried(arg) for arg in scalar.args]
        if not (is_call(scalar, "cast") and _parses(args[0], scalar)):
            return scalar.with_args(args)
        # Catching an error takes a thousand times as long as this.
        value = Call("try_cast", args, scalar.type)
        misfits.append(all_of([predicate("is not null", *args), predicate("is null", value)]))
        return value

    loose = any_of([tried(condition), *misfits])
    return Attempt.of(loose) if loose.fallible else loose


def needs_loosening(condition: Scalar, relation: Relation, sites: Sites) -> bool:
    """What a source can evaluate never fails there, so it is left whole for that source."""
    engine, *others = relation.props.engines
    remote = not others and engine != LOCAL and sites.evaluates(engine, condition)
    return condition.fallible and not condition.volatile and not remote


def _parses(text: Scalar, value: Scalar) -> bool:
    return text.type.family is Family.TEXT and value.type.family in _READ_FROM_TEXT


class Match(NamedTuple):
    """A comparison by which rows could be joined, if its two sides were computed first."""

    name: str
    first: Scalar
    second: Scalar

    @staticmethod
    def of(condition: Scalar) -> Match | None:
        if type(condition) is not Call or condition.name not in _MATCHING:
            return None
        first, second = condition.args
        if not first.columns or not second.columns:
            return None
        if _parses(first, second):
            first = Call("cast", (first,), second.type, fallible=True)
        elif _parses(second, first):
            second = Call("cast", (second,), first.type, fallible=True)
        elif condition.with_args([Column("", arg.type) for arg in condition.args]).fallible:
            return None
        return Match(condition.name, first, second)

    def between(self, left: Columns, right: Columns) -> bool:
        sides = self.first.columns, self.second.columns
        return any(one <= left and other <= right for one, other in (sides, sides[::-1]))

    def can_wait(self, left: Relation, right: Relation, conditions: Sequence[Scalar]) -> bool:
        """Whether other conditions join the two so tightly that this need not be a key as well."""
        pairs = list(join_keys(conditions, left.props.columns, right.props.columns))
        return bool(pairs) and (
            self.name in COMPARISONS.keys() - {"="}
            or left.props.has_key(frozenset([key for key, _ in pairs if type(key) is Column]))
            or right.props.has_key(frozenset([key for _, key in pairs if type(key) is Column]))
        )


def computed_first(relation: Relation, key: Scalar) -> tuple[Relation, Scalar]:
    """The relation and the key, which becomes one of its columns if it can fail."""
    if movable(key):
        return relation, key
    column = Column(min([c.name for c in key.columns]), key.type)
    return projected(relation, [(column, key)]), column


def with_safe_keys(join: Join) -> Join:
    """An outer, semi or anti join whose keys cannot fail, and whose other conditions come last."""
    conditions = simplified(join.conditions)
    safe, late = [c for c in conditions if movable(c)], []
    inputs = list(join.inputs)
    sides = [input.props.columns for input in inputs]
    for condition in [c for c in conditions if not movable(c)]:
        match = Match.of(condition)
        if (
            match is None
            or not match.between(*sides)
            or match.can_wait(join.left, join.right, safe)
        ):
            late.append(condition)
            safe += [loosened(condition)] * any(condition.columns <= side for side in sides)
            continue
        keys = []
        for key in match[1:]:
            side = key.columns <= sides[1]
            own = [c for c in safe if c.columns <= sides[side]] * key.fallible
            inputs[side], key = computed_first(inputs[side], only_if(own, key))
            keys.append(key)
        safe.append(predicate(match.name, *keys))
    guards = [condition for condition in safe if not condition.columns <= sides[1]]
    last = [only_if(guards, only_if(late, TRUE))] if late else []
    return join.replace(left=inputs[0], right=inputs[1], conditions=(*safe, *last))
