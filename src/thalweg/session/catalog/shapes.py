"""Empty tables with the columns of real ones, on which DuckDB checks a query soonest.

A file's view reads the file's metadata, and a shadow computes each column. Shapes do neither.
Users' SQL never names them, so nothing can read one by mistake.
"""

from __future__ import annotations

from itertools import count
from threading import Lock
from typing import NamedTuple

import duckdb

from thalweg.algebra.spelling import quote
from thalweg.algebra.tables import Table
from thalweg.algebra.types import Family
from thalweg.binder.catalog import SHAPES
from thalweg.engines.duckdb import LocalEngine
from thalweg.recent import Recent

_INEXACT = (Family.NULL, Family.OTHER)  # a table might not hold these as a query gives them
_RECENT_SHAPES = 1000


class _Shape(NamedTuple):
    schema: str
    exists: bool  # false where DuckDB can make no table with those columns


class Shapes:
    def __init__(self, local: LocalEngine) -> None:
        self._local = local
        self._exact: Recent[_Shape] = Recent(_RECENT_SHAPES, self._drop)
        self._rough: dict[tuple[str, str, str], tuple[Table, _Shape]] = {}
        self._serial = count()
        self._lock = Lock()

    def of(self, table: Table, name: str, roughly: bool) -> str | None:
        """The full name of the table's shape. It ends in `name`, by which columns are qualified."""
        if roughly:
            shape = self._rough_shape(table, name)
        elif any(field.type.family in _INEXACT for field in table.fields):
            return None
        else:  # it never changes, so no other thread's older table can take its place
            key = name, *[(field.name, field.type) for field in table.fields]
            shape = self._exact.get(key, lambda: self._create(table, self._new_schema(), name))
        return f"{shape.schema}.{quote(name)}" if shape.exists else None

    def _rough_shape(self, table: Table, name: str) -> _Shape:
        """Views may name it, so it keeps its name when the table changes."""
        key = table.engine, table.name, name
        with self._lock:
            made = self._rough.get(key)
            if made is None or made[0] is not table:
                schema = made[1].schema if made else self._new_schema()
                made = self._rough[key] = table, self._create(table, schema, name)
        return made[1]

    def _new_schema(self) -> str:
        return f"{SHAPES}.s{next(self._serial)}"

    def _drop(self, shape: _Shape) -> None:
        with self._local.cursor() as cursor:
            cursor.execute(f"DROP SCHEMA IF EXISTS {shape.schema} CASCADE")

    def _create(self, table: Table, schema: str, name: str) -> _Shape:
        columns = ", ".join(f"{quote(field.name)} {field.type.name}" for field in table.fields)
        try:
            with self._local.cursor() as cursor:
                cursor.execute(
                    f"ATTACH IF NOT EXISTS ':memory:' AS {SHAPES};"
                    f"CREATE SCHEMA IF NOT EXISTS {schema};"
                    f"CREATE OR REPLACE TABLE {schema}.{quote(name)} ({columns})"
                )
        except duckdb.Error:
            return _Shape(schema, exists=False)
        return _Shape(schema, exists=True)
