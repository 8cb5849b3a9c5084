"""Empty tables with the columns of real ones, on which DuckDB checks a query soonest.

A file's view reads the file's metadata, and a shadow computes each column. Shapes do neither.
Users' SQL never names them, so nothing can read one by mistake.
"""

from __future__ import annotations

from itertools import count
from threading import Lock

import duckdb

from thalweg.algebra.spelling import quote
from thalweg.algebra.tables import Table
from thalweg.algebra.types import Family
from thalweg.binder.catalog import SHAPES
from thalweg.engines.duckdb import LocalEngine


class Shapes:
    def __init__(self, local: LocalEngine) -> None:
        self._local = local
        self._made: dict[tuple[str, str, str], tuple[Table, str, str | None]] = {}
        self._serial = count()
        self._lock = Lock()

    def of(self, table: Table, name: str) -> str | None:
        """The full name of the table's shape. It ends in `name`, by which columns are qualified."""
        key = table.engine, table.name, name
        made = self._made.get(key)
        if made is None or made[0] is not table:
            with self._lock:
                schema = f"{SHAPES}.s{next(self._serial)}"
                stale = f"DROP SCHEMA IF EXISTS {made[1]} CASCADE;" if made else ""
                made = self._made[key] = table, schema, self._create(table, schema, name, stale)
        return made[2]

    def _create(self, table: Table, schema: str, name: str, before: str) -> str | None:
        if any(field.type.family in (Family.NULL, Family.OTHER) for field in table.fields):
            return None  # a table might not hold the type as a query gives it
        columns = ", ".join(f"{quote(field.name)} {field.type.name}" for field in table.fields)
        shape = f"{schema}.{quote(name)}"
        try:
            with self._local.cursor() as cursor:
                cursor.execute(
                    f"ATTACH IF NOT EXISTS ':memory:' AS {SHAPES}; {before}"
                    f"CREATE SCHEMA {schema}; CREATE TABLE {shape} ({columns})"
                )
        except duckdb.Error:
            return None
        return shape
