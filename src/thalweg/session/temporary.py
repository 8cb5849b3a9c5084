"""Temporary tables, beside those of a database file."""

from __future__ import annotations

from functools import cached_property

from thalweg.algebra.tables import Table
from thalweg.engines.duckdb import LocalEngine
from thalweg.engines.duckdb.instance import MEMORY
from thalweg.engines.duckdb.stored import Catalog


class StoringEngine(LocalEngine):
    """DuckDB's TEMP tables end with their cursor, so ours are ordinary tables in memory."""

    @cached_property
    def _temporary(self) -> Catalog:
        return Catalog(self._instance, MEMORY)

    def table(self, name: str, schema: str | None = None) -> Table | None:
        with self._lock:
            found = self._temporary.table(name, schema)
        return found or super().table(name, schema)

    def table_names(self) -> list[tuple[str | None, str]]:
        with self._lock:
            return super().table_names() + [(None, n) for _, n in self._temporary.names().values()]

    def changed(self) -> None:
        with self._lock:
            super().changed()
            self._temporary.forget()
