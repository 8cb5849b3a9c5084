"""Carry a test for join keys down to the remote scans that it can filter."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from thalweg.algebra.equality import interchangeable
from thalweg.algebra.properties import Columns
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
from thalweg.algebra.runtime_filters import AnyFilter, apart, filter_by
from thalweg.algebra.scalars import Buffer, Column, KeyFilter, Scalar, is_call
from thalweg.algebra.tables import LOCAL
from thalweg.algebra.windows import WindowCall
from thalweg.optimizer.join_graph.graph import JoinGraph
from thalweg.optimizer.normalize.conditions import movable
from thalweg.optimizer.normalize.full_joins import on_each_side
from thalweg.optimizer.scan_keys import testable
from thalweg.optimizer.sites import Sites, expressions
from thalweg.recursion import recursive

KeyPairs = Sequence[tuple[Scalar, Scalar]]
"""Each a scalar of the relation to reduce, and the scalar of the buffer that it must equal.

That key may also be a `Span` or `Elements`, and the first of a pair may be a whole `AnyFilter`.
"""


def sink(relation: Relation, pairs: KeyPairs, buffer: Buffer, sites: Sites) -> Relation:
    """The relation less some rows that match no key, or the same object if no scan can tell.

    The rows that do match are unchanged. Pairs that an operator stops are left behind.
    """
    return _Sinking(buffer, sites).into(relation, pairs)


class _Sinking:
    def __init__(self, buffer: Buffer, sites: Sites) -> None:
        self._buffer = buffer
        self._sites = sites
        self._tried: set[object] = set()

    def into(self, relation: Relation, pairs: KeyPairs) -> Relation:
        """One expression of a group is enough: the rules derive the others from it again."""
        pairs = _within(pairs, relation.props.columns)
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
        predicates = scan.predicates
        for group in apart(testable(sites, scan, pairs)):
            filter = self._filter(group)
            if len(group) > 1 and not sites.evaluates(engine, filter):
                continue
            if type(filter) is KeyFilter:
                # Keys of several columns say more than keys of each, of which an index would try
                # every mix.
                predicates = tuple(
                    p
                    for p in predicates
                    if not (type(p) is KeyFilter and p.columns < filter.columns)
                )
            predicates += (filter,)
        return scan if predicates is scan.predicates else scan.replace(predicates=predicates)

    def _filter(self, pairs: KeyPairs) -> Scalar:
        operand = pairs[0][0]
        if isinstance(operand, AnyFilter):
            return operand.supplied_by(self._buffer)
        return filter_by(pairs, self._buffer)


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
            plain = [pair for pair in pairs if not isinstance(pair[0], AnyFilter)]
            split = [(sides, key) for own, key in plain if (sides := on_each_side(own, operator))]
            return [[(sides[side], key) for sides, key in split] for side in (0, 1)]
        case Project():
            return [_renamed(pairs, dict(operator.assignments))]
        case Aggregate(sets=None):
            keys = dict(operator.keys)
            return [_renamed(_on_keys(pairs, keys), keys)]
        case Window():
            calls = [call for call in operator.scalars() if isinstance(call, WindowCall)]
            return [_on_keys(pairs, set.intersection(*[set(call.partition) for call in calls]))]
        case Opaque():
            sources = dict(operator.passed)
            return [_renamed([p for p in pairs if p[0].columns <= sources.keys()], sources)]
        case SetOperation():
            usable = _on_keys(pairs, operator.columns)
            names = (zip(operator.columns, branch, strict=True) for branch in operator.branches)
            return [_renamed(usable, dict(renaming)) for renaming in names]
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


def _within(pairs: KeyPairs, columns: Columns) -> KeyPairs:
    """Those that read only these columns. An OR may lose terms to that end."""
    kept = []
    for operand, key in pairs:
        if operand.columns and operand.columns <= columns:
            kept.append((operand, key))
        elif isinstance(operand, AnyFilter):
            narrowed = operand.rewritten(lambda term: term if term.columns <= columns else None)
            kept += [(narrowed, key)] if narrowed else []
    return kept


def _on_keys(pairs: KeyPairs, keys: Collection[Scalar]) -> KeyPairs:
    """Those that keep or drop all of the rows that agree on the keys."""
    exact = frozenset(
        [k for k in keys if isinstance(k, Column) and interchangeable(k.type, k.type)]
    )
    return [
        *(p for p in pairs if p[0] in keys),
        *_within([p for p in pairs if p[0] not in keys], exact),
    ]
