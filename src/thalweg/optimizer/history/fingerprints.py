"""A name for a subplan's rows that is the same in every query and every plan that computes them.

Columns go by name, and join order, projections and transfers leave no trace. Two different subplans
may thus share a fingerprint, which costs no more than one poor estimate.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from hashlib import blake2b
from typing import NamedTuple

from thalweg.algebra.equality import equated_columns
from thalweg.algebra.parameters import reads_freely
from thalweg.algebra.plan import Transfer
from thalweg.algebra.properties import Properties
from thalweg.algebra.relations import (
    Aggregate,
    Filter,
    Join,
    JoinKind,
    Limit,
    Materialize,
    Operator,
    Project,
    Read,
    Relation,
    Scan,
    Sort,
    Window,
)
from thalweg.algebra.scalars import Buffer, Call, RuntimeFilter, Scalar
from thalweg.algebra.tables import Table
from thalweg.cascades import Group
from thalweg.optimizer.join_graph.graph import JoinGraph
from thalweg.recursion import recursive

_MOVE_ROWS = (Transfer, Materialize)
_KEEP_ROWS = (*_MOVE_ROWS, Project, Window, Sort)


class Fingerprint(NamedTuple):
    digest: str
    operands: tuple[str, ...] = ()  # of a run of joins: their digests, sorted


def table_digest(table: Table) -> str:
    """A table that is looked up again with another size starts afresh."""
    return _digest(table.engine, table.name, round(table.rows))


class Fingerprints:
    def __init__(
        self, buffered: Mapping[Buffer, Relation] | None = None, keys: bool = True
    ) -> None:
        """`buffered` says what an earlier plan of the same query has put into each buffer.

        Without `keys`, key filters leave no trace either.
        """
        self._keys = keys
        self._buffered = buffered or {}
        self._known: dict[Properties, Fingerprint] = {}

    @recursive
    def of(self, relation: Relation) -> Fingerprint:
        known = self._known.get(relation.props)
        if known is None:
            known = self._known[relation.props] = self._make(self.essence(relation))
        return known

    def essence(self, relation: Relation, ignored: tuple[type, ...] = _KEEP_ROWS) -> Relation:
        """The topmost operator that decides how many rows a relation has."""
        while True:
            if type(relation) is Group:
                relation = relation.find().members[0].expression
            elif isinstance(relation, ignored):
                relation = relation.inputs[0]
            elif type(relation) is Read and relation.buffer in self._buffered:
                relation = self._buffered[relation.buffer]
            else:
                return relation

    def operand(self, relation: Relation, kind: JoinKind) -> str:
        return _digest(kind.value, self.of(relation).digest)

    def _make(self, relation: Relation) -> Fingerprint:
        if self._is_joined(relation):
            return self._of_joins(relation)
        inputs = [self.of(input).digest for input in relation.inputs]
        own: object
        match relation:
            case Scan():
                conditions = [
                    p for p in relation.predicates if self._keys or not isinstance(p, RuntimeFilter)
                ]
                own = table_digest(relation.table), _spelled(conditions)
            case Aggregate():
                own = _spelled(key for _, key in relation.keys), relation.sets
            case Limit():
                own = relation.count, relation.offset
            case Read():
                own = relation.buffer.name
            case _:
                own = _spelled(relation.scalars() if isinstance(relation, Operator) else ())
        return Fingerprint(_digest(type(relation).__name__, own, inputs))

    def _is_joined(self, relation: Relation) -> bool:
        if type(relation) is Filter:
            relation = self.essence(relation.input, _MOVE_ROWS)
        if type(relation) is Join:
            return relation.kind is not JoinKind.FULL
        return type(relation) is JoinGraph

    def _of_joins(self, top: Relation) -> Fingerprint:
        """`a.x = b.x AND b.x = c.x` may be spelled in three ways, which name the same columns."""
        operands: list[str] = []
        conditions: list[Scalar] = []
        pending = [(top, JoinKind.INNER)]
        while pending:
            relation, kind = pending.pop()
            relation = self.essence(relation, _MOVE_ROWS)
            if kind is not JoinKind.INNER or not self._is_joined(relation):
                operands.append(self.operand(relation, kind))
                continue
            assert isinstance(relation, Join | JoinGraph | Filter)
            for condition in relation.scalars():
                conditions += equated_columns(condition) or [condition]
            pending += zip(relation.inputs, _kinds(relation), strict=True)
        operands.sort()
        return Fingerprint(_digest(operands, _spelled(conditions)), tuple(operands))


def _kinds(relation: Join | JoinGraph | Filter) -> list[JoinKind]:
    """How each input joins the others."""
    if isinstance(relation, JoinGraph):
        return [link.kind for link in relation.links]
    return [JoinKind.INNER, relation.kind] if isinstance(relation, Join) else [JoinKind.INNER]


@reads_freely
def _spelled(scalars: Iterable[Scalar]) -> list[str]:
    return sorted({" ".join(map(_word, scalar.walk())) for scalar in scalars})


def _word(scalar: Scalar) -> str:
    return f"{scalar.name}/{len(scalar.args)}" if isinstance(scalar, Call) else repr(scalar)


def _digest(*parts: object) -> str:
    return blake2b(ascii(parts).encode(), digest_size=8).hexdigest()
