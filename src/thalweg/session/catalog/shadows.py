"""Stand-ins for remote tables, against which DuckDB checks a query. Reading one is an error."""

from __future__ import annotations

from hashlib import sha256

import duckdb

from thalweg.algebra.spelling import quote, spell_cast, spell_string
from thalweg.algebra.tables import Table
from thalweg.engines.duckdb import LocalEngine
from thalweg.engines.duckdb.local_session import LocalSession
from thalweg.errors import QueryError
from thalweg.recent import Recent

_RECENT_NATIVES = 32


class Shadows:
    """The shadows of one database's tables, in a DuckDB catalog of the same name."""

    def __init__(self, local: LocalEngine, database: str) -> None:
        self._local = local
        self._database = quote(database)
        self._tables: dict[tuple[str, str], Table] = {}
        self._natives: Recent[str] = Recent(_RECENT_NATIVES, self._drop_native)
        run(local, f"ATTACH ':memory:' AS {self._database}")

    def define(self, table: Table, schema: str | None, name: str) -> str:
        """The full name of the table's shadow, which is made again if the table has changed."""
        schema = (schema or "main").lower()
        place = f"{self._database}.{quote(schema)}"
        view = f"{place}.{quote(name)}"
        if self._tables.get((schema, name.lower())) is not table:
            refusal = f"{table.name} can only be read by a query that Thalweg plans"
            query = shadow_query(table, refusal)
            making_place = "" if schema == "main" else f"CREATE SCHEMA IF NOT EXISTS {place}; "
            run(self._local, f"{making_place}CREATE OR REPLACE VIEW {view} AS {query}")
            self._tables[schema, name.lower()] = table
        return view

    def define_native(self, table: Table, sql: str) -> str:
        schema = f"native {sha256(sql.encode()).hexdigest()[:16]}"  # a user's view may name it
        return self.define(table, self._natives.get(schema, lambda: schema), "native")

    def _drop_native(self, schema: str) -> None:
        self._tables.pop((schema, "native"), None)
        run(self._local, f"DROP SCHEMA IF EXISTS {self._database}.{quote(schema)} CASCADE")

    def drop(self, schema: str | None, name: str) -> None:
        schema = (schema or "main").lower()
        if self._tables.pop((schema, name.lower()), None):
            run(self._local, f"DROP VIEW {self._database}.{quote(schema)}.{quote(name)}")

    def close(self) -> None:
        run(self._local, f"DETACH {self._database}")


def shadow_query(table: Table, refusal: str) -> str:
    """A query with the table's columns, which fails with this message if it is run."""
    # With plain NULLs, DuckDB would see that a filter passes nothing, and skip the error.
    # `error()` would count as volatile, which DuckDB forbids in places, so a cast fails instead.
    failure = f"(SELECT {spell_string(refusal)}::INTEGER::VARCHAR AS e)"
    columns = [f"{spell_cast('s.e', f.type)} AS {quote(f.name)}" for f in table.fields]
    return f"SELECT {', '.join(columns) or 's.e'} FROM {failure} AS s WHERE s.e = ''"


def run(local: LocalEngine | LocalSession, sql: str) -> None:
    try:
        with local.cursor() as cursor:
            cursor.execute(sql)
    except duckdb.Error as error:
        raise QueryError(str(error)) from None
