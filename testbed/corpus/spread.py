"""Keep copies of a DuckDB database's tables in the sources, each in a place that a seed picks."""

import random
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import duckdb
import pyarrow as pa

import thalweg
from testbed.databases import Database
from testbed.placement import Placement, quote

_COMMON = {name: name for name in ["BIGINT", "DOUBLE", "VARCHAR", "DATE", "TIMESTAMP"]}
_SERVERS = _COMMON | {name: name for name in ["SMALLINT", "INTEGER", "FLOAT"]}
READ_BACK_AS = {
    "postgres": _SERVERS | {"BOOLEAN": "BOOLEAN", "TINYINT": "SMALLINT"},
    "mysql": _SERVERS | {"TINYINT": "TINYINT"},
    "sqlite": _COMMON
    | dict.fromkeys(["TINYINT", "SMALLINT", "INTEGER"], "BIGINT")
    | {"FLOAT": "DOUBLE", "BOOLEAN": "BOOLEAN"},
}
"""The types that each engine can hold, and what Thalweg promises to read each as."""


@dataclass(frozen=True)
class Copy:
    home: str
    rows: pa.Table


class Spread:
    def __init__(self, databases: Mapping[str, Database], seed: str) -> None:
        self._databases, self._seed = databases, seed
        self._copies: dict[str, Copy] = {}
        self._views: list[str] = []

    @property
    def homes(self) -> dict[str, str]:
        return {name: copy.home for name, copy in self._copies.items()}

    def follow(self, original: duckdb.DuckDBPyConnection) -> None:
        """Copy the tables that have changed, and drop those that are gone."""
        names = [
            row[0] for row in original.sql("SELECT table_name FROM duckdb_tables()").fetchall()
        ]
        for name in self._copies.keys() - names:
            self._drop(name)
        for name in names:
            columns = original.sql(f"DESCRIBE {quote(name)}").fetchall()
            copy = self._copy(original, name, columns)
            if copy != self._copies.get(name):
                self._drop(name)
                self._copies[name] = copy
                if copy.home != "local":
                    self._databases[copy.home].load(name, copy.rows, _integer_key(columns))
        views = original.sql("SELECT sql FROM duckdb_views() WHERE NOT internal ORDER BY view_oid")
        self._views = [row[0] for row in views.fetchall()]

    def connect(self, **options: Any) -> Any:
        remote = {name: f"{home}_db" for name, home in self.homes.items() if home != "local"}
        session = Placement(
            {f"{engine}_db": database.url for engine, database in self._databases.items()},
            remote,
            {name: copy.rows for name, copy in self._copies.items() if name not in remote},
        ).connect(**options)
        for view in self._views:
            with suppress(thalweg.Error):  # the queries that read it then count as refused
                session.sql(view)
        return session

    def oracle(self, shuffle: random.Random | None = None) -> duckdb.DuckDBPyConnection:
        """DuckDB holding every copy, with the rows in another order if `shuffle` is given."""
        oracle = duckdb.connect()
        for name, copy in self._copies.items():
            rows, count = copy.rows, copy.rows.num_rows
            if shuffle and count:
                rows = rows.take(shuffle.sample(range(count), count))
            oracle.from_arrow(rows).create(quote(name))
        for view in self._views:
            oracle.execute(view)
        return oracle

    def close(self) -> None:
        for name in list(self._copies):
            self._drop(name)

    def _copy(self, original: duckdb.DuckDBPyConnection, name: str, columns: list[Any]) -> Copy:
        types = {column: kind for column, kind, *_ in columns}
        able = [e for e in self._databases if READ_BACK_AS[e].keys() >= set(types.values())]
        home = random.Random(f"{self._seed} {name}").choice([*able, "local"])
        casts = ", ".join(
            f"{quote(column)}::{READ_BACK_AS[home][kind]} AS {quote(column)}"
            if home != "local"
            else quote(column)
            for column, kind in types.items()
        )
        rows = original.sql(f"SELECT {casts} FROM {quote(name)}").to_arrow_table()
        fields = [
            field.with_nullable(nullable == "YES")
            for field, (_, _, nullable, *_) in zip(rows.schema, columns, strict=True)
        ]
        return Copy(home, rows.cast(pa.schema(fields)))

    def _drop(self, name: str) -> None:
        copy = self._copies.pop(name, None)
        if copy and copy.home != "local":
            database = self._databases[copy.home]
            database.execute(f"DROP TABLE {database.quote(name)}")


def _integer_key(columns: list[Any]) -> list[str]:
    """The primary key, unless it holds text, which a source's collation could find repeated."""
    key = {column: kind for column, kind, _, mark, *_ in columns if mark == "PRI"}
    return list(key) if all("INT" in kind for kind in key.values()) else []
