"""Which engines could run what. For a group, each of its expressions has a say."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, tzinfo
from enum import StrEnum
from typing import NamedTuple

from thalweg.algebra.parameters import reads_freely, require
from thalweg.algebra.relations import (
    Join,
    Materialize,
    Opaque,
    Operator,
    Project,
    Recursion,
    Relation,
    Scan,
    Sort,
    Subquery,
    Write,
)
from thalweg.algebra.scalars import Column, RuntimeFilter, Scalar
from thalweg.algebra.tables import LOCAL
from thalweg.cascades import Group
from thalweg.engines.interface import Engine
from thalweg.optimizer.join_graph.graph import JoinGraph
from thalweg.optimizer.pins import PENALTY, Pin, pins_among
from thalweg.optimizer.tuning import MAX_JOIN_CONDITIONS
from thalweg.recursion import recursive


def expressions(relation: Relation) -> Sequence[Relation]:
    """All the expressions of a group, or the relation alone if it is no group."""
    return relation.logical if type(relation) is Group else (relation,)


def is_any(relation: Relation, kinds: type | tuple[type, ...]) -> bool:
    return any(isinstance(expression, kinds) for expression in expressions(relation))


class StoredRows(NamedTuple):
    """A relation that is a source's table as it stands, so that the table's indexes serve it."""

    expression: Relation  # the scan, perhaps under new names for its columns
    scan: Scan
    own_names: Mapping[Column, Scalar]


def stored_rows(relation: Relation) -> Iterator[StoredRows]:
    for expression in expressions(relation):
        if type(expression) is Scan:
            if expression.table.engine != LOCAL and expression.owns_columns:
                yield StoredRows(expression, expression, {})
        elif type(expression) is Project and _only_renames(expression):
            for scan in expressions(expression.input):
                if type(scan) is Scan and scan.table.engine != LOCAL and scan.owns_columns:
                    renamed = expression.with_inputs([scan])
                    yield StoredRows(renamed, scan, dict(expression.assignments))


def _only_renames(project: Project) -> bool:
    return all(type(scalar) is Column for _, scalar in project.assignments)


class Location(NamedTuple):
    """Where a relation's rows could come from."""

    engines: frozenset[str]  # all that hold a table of it, DuckDB included
    candidates: tuple[str, ...] = ()  # the sources that hold one, and could compute it
    homes: tuple[str, ...] = ()  # those of them that need nothing shipped


_NOWHERE = Location(frozenset())
_LOCAL = Location(frozenset({LOCAL}))


class Restraint(StrEnum):
    """What a source is held to, after a fragment has run for too long there. Loosest first."""

    NO_JOINS = "no joins"
    ONLY_SCANS = "only scans"  # with their own conditions, but no keys
    WHOLE_TABLES = "whole tables"

    def tighter(self) -> Restraint:
        return Restraint.ONLY_SCANS if self is Restraint.NO_JOINS else Restraint.WHOLE_TABLES


class Sites:
    """Asks the engines' allow-lists, and remembers their answers for one query."""

    def __init__(
        self,
        engines: Mapping[str, Engine],
        pushdown: str = "cost",
        pin: Pin = None,
        zone: tzinfo = UTC,
        restraints: Mapping[str, Restraint] | None = None,
    ) -> None:
        self.restraints = restraints or {}
        self.engines = dict(engines)
        self.zone = zone  # the session's
        self.clusters = [name for name, engine in engines.items() if engine.takes_outside_work]
        self.eager = pushdown == "most"
        self.pushes = pushdown != "none"
        self._pins = pins_among(pin, engines)
        self._evaluates: dict[tuple[str, Scalar], bool] = {}
        self._operators: dict[Relation, Location] = {}
        self._groups: dict[Relation, tuple[int, Location]] = {}  # with how many members it had

    def evaluates(self, engine: str, scalar: Scalar) -> bool:
        if engine == LOCAL:
            return True
        known = self._evaluates.get((engine, scalar))
        if known is None:
            may_push = self.pushes and not scalar.volatile
            known = may_push and _evaluates(self.engines[engine], scalar)
            restraint = self.restraints.get(engine)
            if restraint is Restraint.ONLY_SCANS and isinstance(scalar, RuntimeFilter):
                known = False
            known = known and restraint is not Restraint.WHOLE_TABLES
            self._evaluates[engine, scalar] = known
        return known

    def runs(self, engine: str, operator: Relation) -> bool:
        if type(operator) is Write:
            return engine == operator.destination.engine and self.engines[engine].runs(operator)
        if engine == LOCAL:
            is_scan = type(operator) is Scan
            return not is_scan or self.locate(operator) is _LOCAL
        if not self.pushes or not isinstance(operator, Operator):
            return False
        if self.is_held_back(engine, type(operator)):
            return False
        if type(operator) is Sort:  # a source keeps only the order at the top of a request
            return False
        if type(operator) is Join and len(operator.conditions) > MAX_JOIN_CONDITIONS:
            return False
        if type(operator) is JoinGraph:
            return all(self.evaluates(engine, scalar) for scalar in operator.scalars())
        return _runs(self.engines[engine], operator)

    def is_held_back(self, source: str, kind: type[Relation]) -> bool:
        restraint = self.restraints.get(source)
        if restraint is Restraint.NO_JOINS:
            return kind in (Join, JoinGraph, Subquery)
        return restraint is not None and kind is not Scan

    def pin_penalty(self, kind: type[Relation], engine: str) -> float:
        """What is added to the cost of such an operator, if the user wants it in another engine."""
        return 0.0 if self._pins.get(kind, engine) == engine else PENALTY

    def mirrored(self, cluster: str, scan: Scan) -> Scan | None:
        """A scan of local files as a cluster would run it, if that gives the same rows."""
        table = self.engines[cluster].mirror(scan.table) if scan.table.files else None
        if table is None or not all(column.field in table.fields for column in scan.columns):
            return None
        return scan.replace(table=table) if self.runs(cluster, scan) else None

    def clusters_for(self, operator: Relation) -> list[str]:
        """The clusters that could run an operator, even if every input must be shipped to them."""
        if not operator.inputs or operator.props.outer:
            return []
        return [cluster for cluster in self.clusters if self.runs(cluster, operator)]

    def is_remote(self, relation: Relation) -> bool:
        """Whether some way to compute it reads a source."""
        return not self.locate(relation).engines <= _LOCAL.engines

    def locate(self, relation: Relation) -> Location:
        if type(relation) is not Group:
            location = self._operators.get(relation)
            if location is None:
                location = self._operators[relation] = self._locate_operator(relation)
            return location
        members = relation.find().members
        seen, location = self._groups.get(relation, (0, _NOWHERE))
        if seen != len(members):
            self._groups[relation] = len(members), location  # for a group that reads itself
            for member in members:
                location = _either(location, self.locate(member.expression))
            self._groups[relation] = len(members), location
        return location

    @recursive
    def _locate_operator(self, operator: Relation) -> Location:
        if type(operator) is Scan:
            if not operator.owns_columns:
                return _NOWHERE  # until `read_own_columns` has rewritten it
            engine = operator.table.engine
            own = (engine,)
            return _LOCAL if engine == LOCAL else Location(frozenset(own), own, own)
        below = [self.locate(input) for input in operator.inputs]
        if type(operator) is Materialize or all(input is _LOCAL for input in below):
            return _LOCAL
        engines = frozenset().union(*[input.engines for input in below])
        if type(operator) in (Opaque, Recursion):
            return Location(engines | _LOCAL.engines)
        holders = {engine: None for input in below for engine in input.candidates}
        candidates = tuple([engine for engine in holders if self.runs(engine, operator)])
        if operator.props.outer:
            return Location(engines, candidates)
        homes = [e for e in candidates if all(e in input.homes for input in below)]
        return Location(engines, candidates, tuple(homes))


@reads_freely
def _evaluates(engine: Engine, scalar: Scalar) -> bool:
    """A reused plan asks again about what it sends. What was refused may suit other values."""
    can_evaluate = engine.evaluates(scalar)
    if scalar.has_parameters and not can_evaluate:
        require((engine, scalar), _refuses, engine, scalar)
    return can_evaluate


@reads_freely
def _runs(engine: Engine, operator: Operator) -> bool:
    if engine.runs(operator):
        return True
    for scalar in operator.scalars():
        if scalar.has_parameters:
            _evaluates(engine, scalar)
    return False


def _refuses(engine: Engine, scalar: Scalar) -> bool:
    return not engine.evaluates(scalar)


def _either(first: Location, second: Location) -> Location:
    if first is _NOWHERE or first == second:
        return second
    return Location(
        first.engines | second.engines,
        tuple(dict.fromkeys(first.candidates + second.candidates)),
        tuple(dict.fromkeys(first.homes + second.homes)),
    )
