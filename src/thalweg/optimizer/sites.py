"""Which sources could run what."""

from __future__ import annotations

from collections.abc import Mapping

from thalweg.algebra.properties import Properties
from thalweg.algebra.relations import Join, Operator, Relation, Scan, Sort, Write
from thalweg.algebra.scalars import Scalar
from thalweg.algebra.tables import LOCAL
from thalweg.cascades import Group
from thalweg.engines.interface import Engine
from thalweg.optimizer.joins.graph import JoinGraph

_MAX_CONDITIONS = 24  # a join with more is not worth checking against an allow-list


def original(relation: Relation) -> Relation:
    """The expression that founded a group, or the relation itself if it is no group."""
    return relation.logical[0] if isinstance(relation, Group) else relation


class Sites:
    """Asks the engines' allow-lists, and remembers their answers for one query."""

    def __init__(self, engines: Mapping[str, Engine], pushdown: str = "cost") -> None:
        self.engines = engines
        self.clusters = [name for name, engine in engines.items() if engine.takes_outside_work]
        self.eager = pushdown == "most"
        self._pushing = pushdown != "none"
        self._evaluates: dict[tuple[str, Scalar], bool] = {}
        self._candidates: dict[Properties, tuple[str, ...]] = {}

    def evaluates(self, engine: str, scalar: Scalar) -> bool:
        if engine == LOCAL:
            return True
        known = self._evaluates.get((engine, scalar))
        if known is None:
            known = self._pushing and not scalar.volatile and self.engines[engine].evaluates(scalar)
            self._evaluates[engine, scalar] = known
        return known

    def runs(self, engine: str, operator: Relation) -> bool:
        if isinstance(operator, Write):
            return engine == operator.destination.engine and self.engines[engine].runs(operator)
        if engine == LOCAL:
            return True
        if not self._pushing or not isinstance(operator, Operator):
            return False
        if isinstance(operator, Sort):  # a source keeps only the order at the top of a request
            return False
        if isinstance(operator, Join) and len(operator.conditions) > _MAX_CONDITIONS:
            return False
        if isinstance(operator, JoinGraph):
            return all(self.evaluates(engine, scalar) for scalar in operator.scalars())
        return self.engines[engine].runs(operator)

    def mirrored(self, cluster: str, scan: Scan) -> Scan | None:
        """A scan of local files as a cluster would run it, if that gives the same rows."""
        table = self.engines[cluster].mirror(scan.table) if scan.table.files else None
        if table is None or not all(column.field in table.fields for column in scan.columns):
            return None
        return scan.replace(table=table) if self.runs(cluster, scan) else None

    def candidates(self, relation: Relation) -> tuple[str, ...]:
        """The sources that might produce a relation from tables of their own."""
        found = self._candidates.get(relation.props)
        if found is None:
            found = self._candidates[relation.props] = self.candidates_for(original(relation))
        return found

    def candidates_for(self, operator: Relation) -> tuple[str, ...]:
        """The sources that hold one of this operator's inputs and can run it."""
        if isinstance(operator, Scan):
            return () if operator.table.engine == LOCAL else (operator.table.engine,)
        below = dict.fromkeys([e for input in operator.inputs for e in self.candidates(input)])
        return tuple([engine for engine in below if self.runs(engine, operator)])

    def home(self, relation: Relation) -> str:
        """The source that can produce a relation with nothing shipped to it, or else DuckDB."""
        engines = relation.props.engines
        if len(engines) == 1 and not relation.props.outer:
            for engine in self.candidates(relation):
                return engine
        return LOCAL
