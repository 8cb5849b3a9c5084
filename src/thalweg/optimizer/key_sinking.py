"""Carry a test for join keys down to the remote scans that it can filter."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from thalweg.algebra.equality import interchangeable
from thalweg.algebra.relations import (
    Aggregate,
    Filter,
    Join,
    JoinKind,
    Opaque,
    Operator,
    Project,
    Relation,
    Scan,
    SetOperation,
    Sort,
    Subquery,
    Window,
)
from thalweg.algebra.scalars import Buffer, Column, KeyFilter, KeySet, Scalar, is_call
from thalweg.algebra.tables import LOCAL
from thalweg.algebra.types import BOOLEAN
from thalweg.algebra.windows import WindowCall
from thalweg.optimizer.join_graph.graph import JoinGraph
from thalweg.optimizer.normalize.conditions import movable
from thalweg.optimizer.normalize.full_joins import on_each_side
from thalweg.optimizer.sites import Sites, expressions
from thalweg.recursion import recursive

KeyPairs = Sequence[tuple[Scalar, Scalar]]
"""Each a scalar of the relation to reduce, and the scalar of the buffer that it must equal."""

_ANY_BUFFER = Buffer("keys")


def sink(relation: Relation, pairs: KeyPairs, buffer: Buffer, sites: Sites) -> Relation:
    """The relation less some rows that match no key, or the same object if no scan can tell.

    The rows that do match are unchanged. Pairs that an operator stops are left behind.
    """
    return _Sinking(buffer, sites).into(relation, pairs)


def can_filter(sites: Sites, engine: str, operand: Scalar, key: Scalar) -> bool:
    """Whether a source can test a scalar of its table against a set of such keys."""
    return sites.evaluates(engine, _key_filter([(operand, key)], _ANY_BUFFER))


def _key_filter(pairs: KeyPairs, buffer: Buffer) -> KeyFilter:
    operands, keys = zip(*pairs, strict=True)
    return KeyFilter("in keys", operands, BOOLEAN, detail=KeySet(buffer, keys))


class _Sinking:
    def __init__(self, buffer: Buffer, sites: Sites) -> None:
        self._buffer = buffer
        self._sites = sites
        self._tried: set[object] = set()

    def into(self, relation: Relation, pairs: KeyPairs) -> Relation:
        """One expression of a group is enough: the rules derive the others from it again."""
        columns = relation.props.columns
        pairs = [pair for pair in pairs if pair[0].columns and pair[0].columns <= columns]
        if not pairs or not self._sites.is_remote(relation) or (relation, *pairs) in self._tried:
            return relation
        self._tried.add((relation, *pairs))
        for expression in expressions(relation):
            if (reduced := self._into_operator(expression, pairs)) is not expression:
                return reduced
        return relation

    @recursive
    def _into_operator(self, operator: Relation, pairs: KeyPairs) -> Relation:
        if isinstance(operator, Scan):
            return self._into_scan(operator, pairs)
        inputs = list(operator.inputs)
        for position, own in enumerate(_pairs_below(operator, pairs)):
            inputs[position] = self.into(inputs[position], own)
        return operator if tuple(inputs) == operator.inputs else operator.with_inputs(inputs)

    def _into_scan(self, scan: Scan, pairs: KeyPairs) -> Scan:
        engine, sites = scan.table.engine, self._sites
        if engine == LOCAL or not scan.owns_columns:
            return scan
        usable = [pair for pair in dict(pairs).items() if can_filter(sites, engine, *pair)]
        if not usable:
            return scan
        filter = _key_filter(usable, self._buffer)
        if len(usable) > 1 and not sites.evaluates(engine, filter):
            return scan
        # Keys of several columns say more than keys of each, of which an index would try every mix.
        kept = [
            p for p in scan.predicates if not (type(p) is KeyFilter and p.columns < filter.columns)
        ]
        return scan.replace(predicates=(*kept, filter))


def _pairs_below(operator: Relation, pairs: KeyPairs) -> list[KeyPairs]:
    """The pairs for each of the operator's leading inputs."""
    assert isinstance(operator, Operator)
    if not isinstance(operator, Project) and any(s.volatile for s in operator.scalars()):
        return []
    match operator:
        case Filter() | Sort() | Subquery():
            return [pairs]
        case Join() if operator.kind is not JoinKind.FULL:
            return [pairs, pairs if operator.kind is JoinKind.INNER else ()]
        case Join():
            split = [(sides, key) for own, key in pairs if (sides := on_each_side(own, operator))]
            return [[(sides[side], key) for sides, key in split] for side in (0, 1)]
        case Project():
            return [_renamed(pairs, dict(operator.assignments))]
        case Aggregate(sets=None):
            keys = dict(operator.keys)
            return [_renamed([p for p in pairs if p[0] in keys], keys)]
        case Window():
            calls = [call for call in operator.scalars() if isinstance(call, WindowCall)]
            return [[pair for pair in pairs if all(pair[0] in call.partition for call in calls)]]
        case Opaque():
            sources = dict(operator.passed)
            return [_renamed([p for p in pairs if p[0].columns <= sources.keys()], sources)]
        case SetOperation():
            plain = [pair for pair in pairs if isinstance(pair[0], Column)]
            names = (zip(operator.columns, branch, strict=True) for branch in operator.branches)
            return [_renamed(plain, dict(renaming)) for renaming in names]
        case JoinGraph():
            equals = {column: equal for equal in operator.classes for column in equal}
            spread = [(twin, key) for operand, key in pairs for twin in _twins(operand, equals)]
            return [spread if link.kind is JoinKind.INNER else () for link in operator.links]
    return []


def _twins(operand: Scalar, equals: Mapping[Column, Sequence[Column]]) -> Sequence[Scalar]:
    return equals.get(operand, [operand]) if isinstance(operand, Column) else [operand]


def _renamed(pairs: KeyPairs, definitions: Mapping[Column, Scalar]) -> KeyPairs:
    rewritten = [(_uncast(operand.substitute(definitions)), key) for operand, key in pairs]
    return [pair for pair in rewritten if movable(pair[0])]


def _uncast(operand: Scalar) -> Scalar:
    """An integer that is too large for its cast equals no key."""
    resized = is_call(operand, "cast") and interchangeable(operand.args[0].type, operand.type)
    return operand.args[0] if resized else operand
