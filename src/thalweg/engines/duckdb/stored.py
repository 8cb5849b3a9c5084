"""Tables in DuckDB's own storage: those that users create, and those of `.duckdb` files."""

from __future__ import annotations

import re
import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakSet

import duckdb

from thalweg.cancellation import POLL_SECONDS, STOP_SECONDS, Cancellation, current
from thalweg.engines.duckdb.files.source import Files
from thalweg.engines.duckdb.instance import MEMORY, TEMPORARY_PREFIX, Instance, reading
from thalweg.engines.duckdb.quoting import constant, identifier
from thalweg.engines.duckdb.sources import Contents
from thalweg.engines.duckdb.tables import Definition, LocalTable
from thalweg.errors import Cancelled

_COLLATED = re.compile(r'(thalweg_\d+) (VARCHAR COLLATE [\w."]+)(?=,|\);)')


class StoredCatalog:
    """The tables of one DuckDB catalog. They are listed once, and again after `forget`."""

    def __init__(
        self,
        instance: Instance,
        name: str,
        *,
        attached: bool = False,
        temporary_schema: str | None = None,
    ) -> None:
        """Given a session's `temporary_schema`, it has only that one. Otherwise it has no such."""
        self.name = name
        self._instance = instance
        self._attached = attached  # the views of an attached file are read as tables
        self._temporary_schema = temporary_schema
        self._names: dict[tuple[str, str], tuple[str, str]] | None = None
        self._tables: dict[tuple[str, str], LocalTable] = {}

    def names(self) -> dict[tuple[str, str], tuple[str, str]]:
        """The schema and name of each table, by their lower case."""
        if self._names is None:
            here = f"WHERE database_name = {constant(self.name)} AND NOT internal"
            if self._temporary_schema is None:
                here += f" AND NOT starts_with(schema_name, '{TEMPORARY_PREFIX}')"
            else:
                here += f" AND schema_name = '{self._temporary_schema}'"
            query = f"SELECT schema_name, table_name FROM duckdb_tables() {here}"
            views = f" UNION ALL SELECT schema_name, view_name FROM duckdb_views() {here}"
            if self._attached:
                query += views
            elif self.name != MEMORY:  # the binder has only the views of the file's `main`
                query += f"{views} AND schema_name <> 'main'"
            found = sorted(self._run(query))
            self._names = {(schema.lower(), name.lower()): (schema, name) for schema, name in found}
        return self._names

    def table(self, name: str, schema: str | None) -> LocalTable | None:
        key = (schema or "main").lower(), name.lower()
        if (found := self.names().get(key)) and key not in self._tables:
            with reading(name):
                self._tables[key] = self._describe(*found)
        return self._tables.get(key)

    def qualifier(self, schema: str) -> str | None:
        """What users write before the name of a table in this schema."""
        parts = [self.name] if self._attached else []
        if schema not in ("main", self._temporary_schema):
            parts.append(schema)
        return ".".join(parts) or None

    def forget(self) -> None:
        for table in self._tables.values():
            table.sample.drop()
        self._names, self._tables = None, {}

    def _run(self, sql: str) -> list[tuple[Any, ...]]:
        return self._instance.run(sql)

    def _contents(self, reference: str) -> Contents:
        return Contents(self._instance, reference)

    def _describe(self, schema: str, name: str) -> LocalTable:
        this_table = (
            f"WHERE database_name = {constant(self.name)} AND schema_name = {constant(schema)}"
            f" AND table_name = {constant(name)}"
        )
        defining = f"SELECT sql FROM duckdb_tables() {this_table}"
        definition = Definition(defining, self._run(defining))
        constraints = self._run(
            "SELECT constraint_type, constraint_column_names FROM duckdb_constraints()"
            f" {this_table} ORDER BY constraint_index"
        )
        reference = identifier(self.name, schema, name)
        return LocalTable(
            ".".join(filter(None, (self.qualifier(schema), name))),
            reference,
            self._contents(reference),
            self._columns(reference),
            required={columns[0] for kind, columns in constraints if kind == "NOT NULL"},
            keys=tuple(tuple(c) for kind, c in constraints if kind in ("PRIMARY KEY", "UNIQUE")),
            definition=definition,
        )

    def _columns(self, reference: str) -> dict[str, str]:
        """Types with their collations, which DuckDB shows only in the definition of a table."""
        columns = {name: type for name, type, *_ in self._run(f"DESCRIBE FROM {reference}")}
        if "VARCHAR" not in columns.values():
            return columns
        names = {f"thalweg_{position}": name for position, name in enumerate(columns)}
        [(definition,)] = self._run(
            f"CREATE OR REPLACE TEMP TABLE thalweg_copy ({', '.join(names)})"
            f" AS FROM {reference} LIMIT 0; SELECT sql FROM duckdb_tables()"
            " WHERE database_name = 'temp' AND table_name = 'thalweg_copy'"
        )
        return columns | {names[name]: type for name, type in _COLLATED.findall(definition)}


class Definitions:
    """Counts the statements that create, alter or drop something, as each begins and as it ends."""

    def __init__(self) -> None:
        self.version = 0

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Writes take turns, so the count is odd exactly while one runs."""
        self.version += 1
        try:
            yield
        finally:
            self.version += 1

    def changed_since(self, version: int) -> bool:
        return self.version != version or version % 2 == 1


class DatabaseFile(StoredCatalog):
    """A `.duckdb` file, attached read-only, and attached again once it has been replaced."""

    def __init__(self, instance: Instance, name: str, file: Files) -> None:
        super().__init__(instance, name, attached=True)
        self.file = file
        self._version: Hashable = None
        self._readers: WeakSet[Cancellation] = WeakSet()

    def names(self) -> dict[tuple[str, str], tuple[str, str]]:
        self.refresh()
        return super().names()

    def table(self, name: str, schema: str | None) -> LocalTable | None:
        table = super().table(name, schema)
        self._readers.add(current())
        return table

    def close(self) -> None:
        """DuckDB keeps a file open, and will not open it again, while any statement reads it."""
        for reader in list(self._readers):
            if reader is not current() and not reader.ended:
                reader.cancel(Cancelled(f"{self.name} was detached or replaced during the query"))
        self.forget()
        if self._version is not None:
            self._version = None
            self._instance.tidy_up(f"DETACH DATABASE IF EXISTS {identifier(self.name)}")

    def refresh(self) -> None:
        with reading(self.name):
            if (version := self.file.version()) != self._version:
                self.close()
                self._attach(version[0].path)
                self._version = version

    def _attach(self, path: str) -> None:
        statement = f"ATTACH {constant(path)} AS {identifier(self.name)} (TYPE duckdb, READ_ONLY)"
        deadline = time.monotonic() + STOP_SECONDS
        while True:
            try:
                self._instance.run(statement)
                return
            except duckdb.ResourceInUseException:  # its readers have yet to stop
                if time.monotonic() > deadline:
                    raise
                time.sleep(POLL_SECONDS)
