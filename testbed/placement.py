"""Where each table is, and sessions in which a query can name it without saying where."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb

NARROW_INTEGERS = ("SMALLINT", "INTEGER")


@dataclass(frozen=True)
class Placement:
    databases: dict[str, str]
    """Each database's URL, by the name that it is attached under."""
    remote: dict[str, str]
    """The name of the database that holds each remote table."""
    local: dict[str, Any]
    """Each other table's file or DataFrame."""
    time_zone: str | None = None
    """The sessions' time zone, if not the machine's."""

    @property
    def views(self) -> list[str]:
        return [
            f"CREATE VIEW {quote(table)} AS SELECT * FROM {database}.{quote(table)}"
            for table, database in self.remote.items()
        ]

    def connect(self, **options: Any) -> Any:
        import thalweg  # the peer reads placements too, and lacks this

        if self.time_zone:
            options.setdefault("time_zone", self.time_zone)
        session = thalweg.connect(self.databases | self.local, **options)
        for view in self.views:
            session.sql(view)
        return session


def oracle_over(
    files: Mapping[str, Path], in_sqlite: Collection[str] = (), time_zone: str | None = None
) -> duckdb.DuckDBPyConnection:
    """DuckDB alone, with every table as a view of its Parquet file. SQLite's integers are wide."""
    oracle = duckdb.connect()
    if time_zone:
        oracle.execute(f"SET TimeZone = '{time_zone}'")
    for table, file in files.items():
        rows = oracle.read_parquet(str(file))
        types = zip(rows.columns, map(str, rows.types), strict=True)
        narrow = [
            quote(name) for name, type in types if type in NARROW_INTEGERS and table in in_sqlite
        ]
        if narrow:
            rows = rows.project(f"* REPLACE ({', '.join(f'{n}::BIGINT AS {n}' for n in narrow)})")
        rows.create_view(table)
    return oracle


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
