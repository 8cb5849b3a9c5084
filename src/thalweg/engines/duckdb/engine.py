"""The engine that holds files, DataFrames and local tables, and runs what no source can."""

from __future__ import annotations

import os
from collections.abc import Hashable, Iterable, Sequence
from contextlib import ExitStack
from functools import cached_property
from threading import RLock
from typing import Any

import duckdb

from thalweg.algebra.relations import Operator, Scan
from thalweg.algebra.scalars import Scalar, columns_of
from thalweg.algebra.tables import LOCAL, Table
from thalweg.algebra.types import SqlType
from thalweg.engines.duckdb.files import File, Files
from thalweg.engines.duckdb.frames import frame_source
from thalweg.engines.duckdb.instance import MEMORY, Instance, StrPath, reading
from thalweg.engines.duckdb.quoting import identifier
from thalweg.engines.duckdb.sources import Source
from thalweg.engines.duckdb.stored import Catalog
from thalweg.engines.duckdb.tables import LocalTable
from thalweg.engines.interface import CostProfile, Engine, Snapshot
from thalweg.engines.sql.dialect import Scope
from thalweg.errors import SourceError


class Attachment:
    """A source under its name: a view, which is made again for each version of the source."""

    def __init__(self, instance: Instance, name: str, source: Source) -> None:
        self.name = name
        self._instance = instance
        self._source = source
        self._view = identifier(MEMORY, "main", name)
        self._current: tuple[Hashable, LocalTable] | None = None
        self._cleanup = ExitStack()
        self._lock = RLock()

    def table(self) -> LocalTable:
        with self._lock, reading(self.name):
            version = self._source.version()
            if self._current is None or self._current[0] != version:
                self._current = version, self._open()
            return self._current[1]

    def _open(self) -> LocalTable:
        with ExitStack() as cleanup:
            contents = self._source.open(self._instance, cleanup)
            self._instance.run(f"CREATE OR REPLACE VIEW {self._view} AS FROM {contents.reference}")
            table = LocalTable(self.name, self._view, contents)
            cleanup.callback(table.sample.drop)
            self._cleanup.close()
            self._cleanup = cleanup.pop_all()
        return table

    def close(self) -> None:
        with self._lock:
            self._instance.run(f"DROP VIEW IF EXISTS {self._view}")
            self._cleanup.close()


class LocalEngine(Engine):
    kind = "duckdb"

    def __init__(
        self,
        database: StrPath | None = None,
        time_zone: str | None = None,
        memory_limit: str | None = None,
        threads: int | None = None,
        temp_directory: StrPath | None = None,
    ) -> None:
        super().__init__(LOCAL)
        try:
            self._instance = Instance(database, time_zone, memory_limit, threads, temp_directory)
        except (duckdb.Error, OSError) as error:
            raise SourceError(f"Cannot start the local engine: {error}") from error
        self._home = Catalog(self._instance, self._instance.home)
        self._attached: dict[str, Attachment] = {}
        self._lock = RLock()

    @cached_property
    def time_zone(self) -> str:
        return str(self._instance.value("SELECT current_setting('TimeZone')"))

    @cached_property
    def profile(self) -> CostProfile:
        return CostProfile(
            scan_row=3e-9,
            scan_byte=6e-10,
            columnar=True,
            join_row=1.5e-8,
            aggregate_row=8e-9,
            group=6e-8,
            sort_row=4e-9,
            operation=1.5e-9,
            decimal_operation=3e-9,
            fetch_row=5e-9,
            fetch_value=5e-9,
            ship_value=3e-9,
            workers=self._instance.value("SELECT current_setting('threads')"),
        )

    def attach(self, name: str, source: Any, **options: Any) -> None:
        if isinstance(source, File):
            source, options = source.path, source.options | options
        if isinstance(source, str | os.PathLike | list | tuple):
            opened: Source = Files(File(source, **options))
        else:
            opened = frame_source(source)
        with self._lock:
            self.detach(name)
            self._attached[name.lower()] = Attachment(self._instance, name, opened)

    def detach(self, name: str) -> None:
        with self._lock:
            if attachment := self._attached.pop(name.lower(), None):
                attachment.close()

    def changed(self) -> None:
        """Take note that a statement may have created, filled, altered or dropped a table."""
        with self._lock:
            self._home.forget()

    def cursor(self, tables: Sequence[Table] = ()) -> duckdb.DuckDBPyConnection:
        """A connection for one query on one thread. It can read every table looked up so far."""
        return self._instance.cursor()

    def table(self, name: str, schema: str | None = None) -> Table | None:
        if (schema or "main").lower() == "main" and (found := self._attached.get(name.lower())):
            return found.table()
        with self._lock:
            return self._home.table(name, schema)

    def table_names(self) -> list[tuple[str | None, str]]:
        with self._lock:
            return [(None, found.name) for found in self._attached.values()] + [
                (None if schema == "main" else schema, name)
                for schema, name in self._home.names().values()
            ]

    def runs(self, operator: Operator) -> bool:
        return True

    def evaluates(self, scalar: Scalar) -> bool:
        return True

    def accepts(self, type: SqlType) -> bool:
        return True

    def snapshot(self, tables: Sequence[Table]) -> Snapshot:
        raise TypeError("Local SQL runs on a cursor, not through a snapshot")

    def selectivity(self, scan: Scan, predicates: Iterable[Scalar]) -> float | None:
        from thalweg.engines.duckdb.dialect import DuckDbDialect

        predicates = tuple(predicates)
        names = {column: column.field.name for column in scan.columns if column.field}
        used = columns_of(predicates)
        if not isinstance(scan.table, LocalTable) or not used <= names.keys():
            return None
        scope = Scope({column: identifier(names[column]) for column in used})
        condition = " AND ".join(DuckDbDialect().scalar(term, scope) for term in predicates)
        return scan.table.sample.share(condition or "true", {names[column] for column in used})

    def close(self) -> None:
        self._instance.close()
