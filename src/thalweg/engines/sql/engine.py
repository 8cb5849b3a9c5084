"""The part of an engine that follows from its dialect."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar, NamedTuple

from thalweg.algebra.relations import Operator, Scan, Sort
from thalweg.algebra.scalars import Scalar, SortKey
from thalweg.algebra.tables import Field, Table
from thalweg.algebra.types import SqlType
from thalweg.engines.interface import (
    CostProfile,
    Engine,
    IndexWalk,
    Request,
)
from thalweg.engines.sql.catalog.tables import StoredTable
from thalweg.engines.sql.dialect.dialect import Dialect
from thalweg.engines.sql.dialect.index_walks import index_walk, is_in_index_order
from thalweg.engines.sql.writing.requests import OutlineWriter


class Variant(NamedTuple):
    """What planning needs of one kind of server, for when there is none to connect to."""

    dialect: type[Dialect]
    profile: CostProfile  # on a loopback link
    # Given a table's name, and a column's name, type and whether it leads an index: the field that
    # the catalog would make for a column of the stored type that is usual for that type.
    usual_field: Callable[[str, str, SqlType, bool], Field]
    transactional: bool = True


class SqlEngine(Engine):
    keeps_order = True
    # By the names under which they are declared, and recorded in dumps.
    variants: ClassVar[Mapping[str, Variant]] = {}
    # The dataclasses and named tuples of its own that its fields are made of, for dumps to hold.
    field_classes: ClassVar[tuple[type, ...]] = ()

    @property
    @abstractmethod
    def dialect(self) -> Dialect: ...

    def runs(self, operator: Operator) -> bool:
        return self.dialect.runs(operator)

    def evaluates(self, scalar: Scalar) -> bool:
        return self.dialect.evaluates(scalar)

    def accepts(self, type: SqlType) -> bool:
        return self.dialect.accepts(type)

    def indexed(self, table: Table, scalar: Scalar) -> bool:
        return self.dialect.indexed(table, scalar)

    def index_gives_order(self, table: Table, order: Sequence[SortKey]) -> bool:
        if not (order and isinstance(table, StoredTable) and table.index_orders):
            return False
        if not is_in_index_order(self.dialect, table, order):
            return False
        scan = Scan(table, tuple(key.column for key in order))
        return self.runs(Sort(scan, tuple(order)))

    def index_walk(self, scan: Scan, order: Sequence[SortKey]) -> IndexWalk | None:
        return index_walk(self.dialect, scan, order)

    def describe(self, request: Request) -> str:
        writer = OutlineWriter(self.dialect, request.relation)
        return writer.statement(request.relation, request.columns)
