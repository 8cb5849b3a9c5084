"""Put a world's tables in their homes, and a copy of each in the oracle."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import duckdb

import thalweg
from testbed.databases import Database
from testbed.fuzzer.kinds import VALUES, Kind, quoted
from testbed.fuzzer.worlds import LOCAL_HOMES, Field, Table, World
from testbed.placement import Placement
from thalweg.engines.spark.literals import string as spark_string

_NUMERIC = (Kind.INTEGER, Kind.DECIMAL, Kind.DOUBLE, Kind.BOOLEAN)


@dataclass(frozen=True)
class Loader:
    """How one home's SQL differs."""

    preamble: str = ""
    analyze: str = "ANALYZE {}"
    utc: str = "+00:00"  # what follows an instant
    null: str = ""  # what follows a column that may be null
    quote: Callable[[str], str] = quoted

    def statements(self, table: Table) -> Iterator[str]:
        name, key = table.name, ", ".join(table.key)
        columns = [
            f"{f.name} {f.storage.declared}{self.null if f.nullable else ' NOT NULL'}"
            for f in table.fields
        ]
        if key:
            nullable = any(f.nullable for f in table.fields if f.name in table.key)
            columns.append(f"{'UNIQUE' if nullable else 'PRIMARY KEY'} ({key})")
        yield f"CREATE TABLE {name} ({', '.join(columns)})"
        for index in table.indexes:
            yield f"CREATE INDEX {'_'.join((name, *index))} ON {name} ({', '.join(index)})"
        yield from self.insert(table)
        if table.analyzed:
            yield self.analyze.format(name)

    def insert(self, table: Table) -> Iterator[str]:
        if rows := [f"({', '.join(map(self._value, table.fields, row))})" for row in table.rows]:
            yield f"INSERT INTO {table.name} VALUES {', '.join(rows)}"

    def _value(self, field: Field, value: str | None) -> str:
        if value is None or field.kind in _NUMERIC:
            return value or "NULL"
        return self.quote(value + self.utc * (field.kind is Kind.INSTANT))


class SparkLoader(Loader):
    """Spark has no keys or indexes, and turns no text into a date unasked."""

    def statements(self, table: Table) -> Iterator[str]:
        return super().statements(replace(table, key=(), indexes=()))

    def _value(self, field: Field, value: str | None) -> str:
        sql = super()._value(field, value)
        return sql if field.kind is Kind.TEXT else f"CAST({sql} AS {field.storage.declared})"


LOADERS = {
    "spark": SparkLoader(analyze="ANALYZE TABLE {} COMPUTE STATISTICS", quote=spark_string),
    "postgres": Loader(
        "CREATE EXTENSION IF NOT EXISTS citext; DROP TYPE IF EXISTS label;"
        f"CREATE TYPE label AS ENUM ({', '.join(map(quoted, VALUES[Kind.TEXT]))});"
    ),
    "mysql": Loader(
        "SET time_zone = '+00:00';",
        "ANALYZE TABLE {}",
        utc="",
        null=" NULL",
        quote=lambda text: quoted(text.replace("\\", "\\\\")),
    ),
    "sqlite": Loader("PRAGMA synchronous = OFF;"),
}


class Loaded(NamedTuple):
    session: Any
    oracle: duckdb.DuckDBPyConnection


@contextmanager
def loaded(world: World, databases: Mapping[str, Database]) -> Iterator[Loaded]:
    remote = {table.name: table.home for table in world.tables if table.home not in LOCAL_HOMES}
    with closing(_oracle(world)) as oracle, TemporaryDirectory() as folder:
        local = {t.name: _local(t, oracle, folder) for t in world.tables if t.name not in remote}
        urls = {f"{home}_db": databases[home].url for home in remote.values()}
        if "spark_db" in urls:
            urls["spark_db"] = thalweg.Database(urls["spark_db"], visible=[folder])
        placement = Placement(urls, {name: f"{home}_db" for name, home in remote.items()}, local)
        try:
            for home in dict.fromkeys(remote.values()):
                loader, tables = LOADERS[home], [t for t in world.tables if t.home == home]
                statements = [sql for table in tables for sql in loader.statements(table)]
                databases[home].execute(loader.preamble + ";".join(statements))
            with placement.connect(time_zone=world.zone, threads=1) as session:
                yield Loaded(session, oracle)
        finally:
            for home in dict.fromkeys(remote.values()):
                names = [name for name in remote if remote[name] == home]
                databases[home].execute(";".join(f"DROP TABLE IF EXISTS {n}" for n in names))


def _oracle(world: World) -> duckdb.DuckDBPyConnection:
    oracle = duckdb.connect(config={"threads": 1})
    oracle.execute(f"SET GLOBAL TimeZone = {quoted(world.zone)}")
    for table in world.tables:
        columns = ", ".join(f"{field.name} {field.storage.copied}" for field in table.fields)
        oracle.execute(
            ";".join([f"CREATE TABLE {table.name} ({columns})", *Loader().insert(table)])
        )
    return oracle


def _local(table: Table, oracle: duckdb.DuckDBPyConnection, folder: str) -> Any:
    if table.home == "arrow":
        return oracle.table(table.name).to_arrow_table()
    path = str(Path(folder, f"{table.name}.parquet"))
    oracle.table(table.name).write_parquet(path)
    return path


def script(world: World) -> str:
    """The world as SQL, for a person to read."""
    lines = [f"-- time zone {world.zone}"]
    for table in world.tables:
        lines += [f"-- in {table.home}"]
        lines += [f"{sql};" for sql in LOADERS.get(table.home, Loader()).statements(table)]
    return "\n".join(lines)
