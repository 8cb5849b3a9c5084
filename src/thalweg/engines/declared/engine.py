"""Engines that answer all that the optimizer asks, and refuse to run anything."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Self

from thalweg.algebra.relations import Operator, Scan
from thalweg.algebra.scalars import Scalar
from thalweg.algebra.spelling import quote
from thalweg.algebra.tables import Table
from thalweg.engines.declared.declarations import DeclaredDatabase
from thalweg.engines.declared.variants import variant_named
from thalweg.engines.duckdb import LocalEngine
from thalweg.engines.duckdb.stored import StoredCatalog
from thalweg.engines.interface import (
    CAPABILITIES,
    CostProfile,
    Engine,
    Snapshot,
    Visible,
    capabilities_of,
)
from thalweg.engines.sql.dialect.dialect import Dialect
from thalweg.engines.sql.engine import SqlEngine
from thalweg.engines.visibility import seen_as
from thalweg.errors import SourceError

Path = tuple[str | None, str]
"""A table's schema, unless it is the default, and its name."""


NATIVE = "native query"
"""The schema of a native query, whose name is its text."""


def folded(name: str, schema: str | None) -> Path:
    return schema.lower() if schema else None, name.lower()


def no_rows(name: str) -> str:
    return f"{name} is only declared: a query of it can be explained, but not run"


class DescribedEngine(Engine):
    """Has tables, a profile and capabilities, but no language: it runs nothing but scans."""

    def __init__(
        self,
        name: str,
        tables: Mapping[Path, Table],
        profile: CostProfile,
        capabilities: Sequence[str] = (),
        visible: Visible = (),
    ) -> None:
        super().__init__(name)
        self._tables = {folded(name, schema): table for (schema, name), table in tables.items()}
        self._profile = profile
        self._visible = visible
        for capability in CAPABILITIES:
            setattr(self, capability, capability in capabilities)

    @property
    def profile(self) -> CostProfile:
        return self._profile

    def table(self, name: str, schema: str | None = None) -> Table | None:
        return self._tables.get(folded(name, schema))

    def table_names(self) -> list[Path]:
        return list(self._tables)

    def native(self, sql: str) -> Table:
        return self.table(sql, NATIVE) or super().native(sql)

    def runs(self, operator: Operator) -> bool:
        return isinstance(operator, Scan)

    def evaluates(self, scalar: Scalar) -> bool:
        return False

    def sees(self, path: str) -> bool:
        return self.takes_outside_work and seen_as(self._visible, path) is not None

    def mirror(self, table: Table) -> Table | None:
        if not (table.files and all(map(self.sees, table.files))):
            return None
        return Table(self.name, table.name, self._quote(table.name), table.fields, table.rows)

    def in_time_zone(self, time_zone: str) -> Self:
        return self

    def snapshot(self, tables: Sequence[Table]) -> Snapshot:
        raise SourceError(no_rows(self.name))

    def _quote(self, name: str) -> str:
        return quote(name)


class DeclaredEngine(SqlEngine, DescribedEngine):
    """Plans with the dialect and the capabilities of a real engine."""

    def __init__(
        self,
        name: str,
        kind: str,
        tables: Mapping[Path, Table],
        profile: CostProfile | None = None,
        time_zone: str = "UTC",
        visible: Visible = (),
    ) -> None:
        real, variant = variant_named(kind)
        super().__init__(name, tables, profile or variant.profile, capabilities_of(real), visible)
        self.kind = real.kind
        self._dialect = variant.dialect.in_time_zone(time_zone)

    @classmethod
    def of(cls, name: str, database: DeclaredDatabase, time_zone: str = "UTC") -> Self:
        variant = variant_named(database.kind)[1]
        tables = {}
        for written, declared in database.tables.items():
            schema, _, table = written.rpartition(".")
            path = [schema, table] if schema else [table]
            tables[schema or None, table] = declared.source_table(name, variant, path)
        profile = database.profile or variant.profile
        profile = replace(profile, workers=database.workers or profile.workers)
        return cls(name, database.kind, tables, profile, time_zone, database.visible)

    @property
    def dialect(self) -> Dialect:
        return self._dialect

    def in_time_zone(self, time_zone: str) -> Self:
        other = copy(self)
        other._dialect = self._dialect.in_time_zone(time_zone)
        return other

    def _quote(self, name: str) -> str:
        return self._dialect.quote(name)


class DeclaredLocal(LocalEngine):
    """DuckDB, with declared tables beside any real ones."""

    def __init__(
        self,
        time_zone: str | None,
        threads: int | None,
        profile: CostProfile | None = None,
        memory_limit: str | None = None,
    ) -> None:
        super().__init__(time_zone=time_zone, threads=threads, memory_limit=memory_limit)
        self.declared: dict[Path, Table] = {}
        if profile is not None:
            self.profile = profile

    def table_beside(self, stored: StoredCatalog, name: str, schema: str | None) -> Table | None:
        path = folded(name, None if (schema or "").lower() == "main" else schema)
        return self.declared.get(path) or super().table_beside(stored, name, schema)

    def table_names_beside(self, stored: StoredCatalog) -> list[Path]:
        return [*self.declared, *super().table_names_beside(stored)]
