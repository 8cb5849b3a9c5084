"""Engines that answer all that the optimizer asks, and refuse to run anything."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Self

from thalweg.algebra.scalars import Scalar
from thalweg.algebra.tables import Table
from thalweg.engines.declared.declarations import DeclaredDatabase
from thalweg.engines.declared.kinds import KINDS, kind_named
from thalweg.engines.duckdb import LocalEngine
from thalweg.engines.duckdb.stored import StoredCatalog
from thalweg.engines.interface import CostProfile, Engine, Snapshot, SourceOptions, Visible
from thalweg.engines.sql.caching import CachingEngine
from thalweg.engines.sql.dialect.dialect import Dialect
from thalweg.engines.sql.engine import SqlEngine
from thalweg.errors import SourceError

Path = tuple[str | None, str]
"""A table's schema, unless it is the default, and its name."""


NATIVE = "native query"
"""The schema of a native query, whose name is its text."""


def folded(name: str, schema: str | None) -> Path:
    return schema.lower() if schema else None, name.lower()


def no_rows(name: str) -> str:
    return f"{name} is only declared: a query of it can be explained, but not run"


def variant_of(engine: Engine) -> str | None:
    """The name of the kind that plans as this engine does, if there is one."""
    if not isinstance(engine, SqlEngine):
        return None
    return next((name for name, kind in KINDS.items() if kind.speaks(engine.dialect)), None)


class DeclaredEngine(CachingEngine):
    """Plans with the dialect and the allow-list of a real kind of engine."""

    def __init__(
        self,
        name: str,
        kind: str,
        tables: Mapping[Path, Table],
        profile: CostProfile | None = None,
        time_zone: str = "UTC",
        visible: Visible = (),
    ) -> None:
        super().__init__(name, SourceOptions(visible=visible))
        self._kind = kind_named(kind)
        self.kind = self._kind.name
        self.takes_outside_work = self.parallelizes_statements = self._kind.is_cluster
        self.counts_shipped_rows = self._kind.is_cluster
        self._dialect = self._kind.dialect(time_zone)
        self._profile = profile or self._kind.profile
        self._declared = {folded(name, schema): t for (schema, name), t in tables.items()}

    @classmethod
    def of(cls, name: str, database: DeclaredDatabase, time_zone: str = "UTC") -> Self:
        kind, tables = kind_named(database.kind), {}
        for written, declared in database.tables.items():
            schema, _, table = written.rpartition(".")
            path = [schema, table] if schema else [table]
            tables[schema or None, table] = declared.table(name, kind, path, f"{name}.{written}")
        profile = database.profile or kind.profile
        profile = replace(profile, workers=database.workers or profile.workers)
        return cls(name, database.kind, tables, profile, time_zone, database.visible)

    def in_time_zone(self, time_zone: str) -> Self:
        other = self._copy_for_time_zone(time_zone)
        other._dialect = self._kind.dialect(time_zone)
        return other

    @property
    def dialect(self) -> Dialect:
        return self._dialect

    @property
    def profile(self) -> CostProfile:
        return self._profile

    def look_up(self, name: str, schema: str | None) -> Table | None:
        return self._declared.get(folded(name, schema))

    def native(self, sql: str) -> Table:
        return self.look_up(sql, NATIVE) or super().native(sql)

    def table_names(self) -> list[Path]:
        return list(self._declared)

    def indexed(self, table: Table, scalar: Scalar) -> bool:
        known = self._kind.indexed(table, scalar)
        return super().indexed(table, scalar) if known is None else known

    def mirror(self, table: Table) -> Table | None:
        if not (table.files and all(map(self.sees, table.files))):
            return None
        return Table(self.name, table.name, self._kind.quote(table.name), table.fields, table.rows)

    def snapshot(self, tables: Sequence[Table]) -> Snapshot:
        raise SourceError(no_rows(self.name))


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
