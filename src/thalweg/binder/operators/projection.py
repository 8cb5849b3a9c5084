"""The `Project` operator under a clause that needs columns, and has only scalars."""

from __future__ import annotations

from thalweg.algebra.relations import Relation, projected
from thalweg.algebra.scalars import Column, Scalar
from thalweg.binder.scalars.literals import with_fixed_type


class Projection:
    """Gives scalars columns. Those of an enclosing query are copied, since they are no input's."""

    def __init__(self, relation: Relation, correlated: bool) -> None:
        self._relation = relation
        self._correlated = correlated
        self._assignments: list[tuple[Column, Scalar]] = []
        self._known: dict[Scalar, Column] = {}

    def column(self, scalar: Scalar, name: str) -> Column:
        if type(scalar) is Column and not (
            self._correlated and scalar not in self._relation.props.columns
        ):
            return scalar
        if scalar.volatile or scalar not in self._known:
            self._known[scalar] = Column(str(name), scalar.type)
            self._assignments.append((self._known[scalar], with_fixed_type(scalar)))
        return self._known[scalar]

    def relation(self) -> Relation:
        return projected(self._relation, self._assignments)
