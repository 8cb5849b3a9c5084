"""The engine that holds files, DataFrames and local tables, and runs what no source can."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from functools import cached_property
from threading import RLock
from typing import Any

import duckdb

from thalweg.algebra.relations import Operator, Scan
from thalweg.algebra.scalars import Scalar, columns_of
from thalweg.algebra.tables import LOCAL, Table
from thalweg.algebra.types import SqlType
from thalweg.engines.duckdb.attachments import Attachment
from thalweg.engines.duckdb.dialect import DuckDbDialect
from thalweg.engines.duckdb.files.options import File
from thalweg.engines.duckdb.files.source import Files
from thalweg.engines.duckdb.frames import Frame
from thalweg.engines.duckdb.instance import MEMORY, Instance, StrPath, reading
from thalweg.engines.duckdb.quoting import identifier
from thalweg.engines.duckdb.sources import Source
from thalweg.engines.duckdb.stored import Catalog, DatabaseFile
from thalweg.engines.duckdb.tables import LocalTable
from thalweg.engines.interface import CostProfile, Engine, Snapshot
from thalweg.engines.sql.dialect import Scope
from thalweg.errors import SourceError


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
        # DuckDB's TEMP tables end with their cursor, so ours are ordinary tables in memory.
        self._stored = [
            Catalog(self._instance, name) for name in dict.fromkeys((MEMORY, self._instance.home))
        ]
        self._attached: dict[str, Attachment] = {}
        self._databases: dict[str, DatabaseFile] = {}
        self._by_path: dict[tuple[str, str], Attachment] = {}
        self._lock = RLock()

    @cached_property
    def time_zone(self) -> str:
        return str(self._instance.value("SELECT current_setting('TimeZone')"))

    @cached_property
    def profile(self) -> CostProfile:
        """Measured on one thread, scanning Parquet and taking in Arrow."""
        return CostProfile(
            statement=3e-4,
            scan_row=2e-9,
            scan_byte=5e-10,
            columnar=True,
            join_row=8e-9,
            aggregate_row=3e-9,
            group=4e-8,
            sort_row=1.2e-9,
            operation=5e-10,
            decimal_operation=1.1e-9,
            fetch_row=1e-8,
            fetch_value=1.2e-8,
            ship_value=6e-10,
            workers=self._instance.value("SELECT current_setting('threads')"),
            memory=self._instance.value(
                "SELECT parse_formatted_bytes(current_setting('memory_limit'))"
            ),
        )

    def attach(self, name: str, source: Any, /, **options: Any) -> None:
        """Give a name to files or a frame, in place of whatever was attached under it."""
        with reading(name):
            found = _source(source, options)
        with self._lock:
            if any(("main", name.lower()) in catalog.names() for catalog in self._stored):
                raise SourceError(f"Cannot attach {name}: a local table has that name")
            self.detach(name)
            if isinstance(found, Files) and found.format == "duckdb":
                self._databases[name.lower()] = DatabaseFile(self._instance, name, found)
            else:
                self._attached[name.lower()] = Attachment(self._instance, name, found)

    def detach(self, name: str) -> None:
        with self._lock:
            if found := self._attached.pop(key := name.lower(), None) or self._databases.pop(
                key, None
            ):
                found.close()

    def file(self, path: str) -> Table:
        """Files that a query names by their path, read as they would be if attached."""
        with self._lock:
            if (key := (os.getcwd(), path)) not in self._by_path:
                with reading(path):
                    files = Files(File(path))
                view = self._instance.private_view(os.path.basename(path).partition(".")[0] or path)
                self._by_path[key] = Attachment(self._instance, path, files, view)
        return self._by_path[key].table()

    def reconsider(self) -> None:
        """Take note that its threads or its memory limit may have changed."""
        vars(self).pop("profile", None)

    def changed(self) -> None:
        """Take note that a statement may have created, filled, altered or dropped a table."""
        with self._lock:
            for catalog in self._stored:
                catalog.forget()

    def cursor(self, tables: Sequence[Table] = ()) -> duckdb.DuckDBPyConnection:
        """A connection for one query on one thread. It can read every table looked up so far."""
        return self._instance.cursor()

    def table(self, name: str, schema: str | None = None) -> Table | None:
        """For a table of a `.duckdb` file, `schema` is "file" or "file.schema"."""
        schema = (schema or "main").lower()
        with self._lock:
            for alias, database in self._databases.items():
                if schema == alias or schema.startswith(f"{alias}."):
                    return database.table(name, schema[len(alias) + 1 :])
            for catalog in self._stored:
                if stored := catalog.table(name, schema):
                    return stored
            attachment = self._attached.get(name.lower()) if schema == "main" else None
        return attachment.table() if attachment else None

    def table_names(self) -> list[tuple[str | None, str]]:
        with self._lock:
            return [(None, found.name) for found in self._attached.values()] + [
                (catalog.qualifier(schema), name)
                for catalog in (*self._stored, *self._databases.values())
                for schema, name in catalog.names().values()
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


def _source(source: Any, options: dict[str, Any]) -> Source:
    if isinstance(source, File):
        source, options = source.path, source.options | options
    if isinstance(source, str | os.PathLike | list | tuple):
        return Files(File(source, **options))
    if options:
        raise SourceError("reader options apply only to files")
    return Frame(source)
