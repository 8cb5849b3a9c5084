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

_INEXACT = (Family.NULL, Family.OTHER)  # a table might not hold these as a query gives them


class Shapes:
    def __init__(self, local: LocalEngine) -> None:
        self._local = local
        self._made: dict[tuple[str, str, str], tuple[Table, str, bool]] = {}
        self._serial = count()
        self._lock = Lock()

    def of(self, table: Table, name: str, roughly: bool) -> str | None:
        """The full name of the table's shape. It ends in `name`, by which columns are qualified."""
        key = table.engine, table.name, name
        if not roughly and any(field.type.family in _INEXACT for field in table.fields):
            return None
        made = self._made.get(key)
        if made is None or made[0] is not table:
            with self._lock:
                schema = made[1] if made else f"{SHAPES}.s{next(self._serial)}"  # views may name it
                made = self._made[key] = table, schema, self._create(table, schema, name)
        return f"{made[1]}.{quote(name)}" if made[2] else None

    def _create(self, table: Table, schema: str, name: str) -> bool:
        columns = ", ".join(f"{quote(field.name)} {field.type.name}" for field in table.fields)
        try:
            with self._local.cursor() as cursor:
                cursor.execute(
                    f"ATTACH IF NOT EXISTS ':memory:' AS {SHAPES};"
                    f"CREATE SCHEMA IF NOT EXISTS {schema};"
                    f"CREATE OR REPLACE TABLE {schema}.{quote(name)} ({columns})"
                )
        except duckdb.Error:
            return False
        return True
