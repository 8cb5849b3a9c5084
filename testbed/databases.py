"""One database on a server or in a file, as its administrator sees it."""

import sqlite3
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, ClassVar

import duckdb
import psycopg
import pyarrow as pa
import pyarrow.dataset
import pymysql
from pymysql.constants import CLIENT

READER = "reader"
READER_PASSWORD = "r3ader-s3cret"
ADMIN = "admin"
ADMIN_PASSWORD = "adm1n-s3cret"

Rows = list[tuple[Any, ...]]
Table = pa.Table | pyarrow.dataset.Dataset


class Database(ABC):
    """`url` is what a user would give Thalweg: it can only read. `admin_url` can do anything."""

    url: str
    admin_url: str
    quote_mark: ClassVar[str] = '"'
    type_names: ClassVar[dict[str, str]]
    """This engine's names for DuckDB's types, where they differ."""
    stop_analyzing: ClassVar[str] = ""
    """Keeps the server from gathering a table's statistics by itself."""

    @abstractmethod
    def execute(self, sql: str) -> Rows:
        """Run and commit SQL on a new administrator's connection, with no driver parameters."""

    def load(
        self,
        name: str,
        table: Table,
        primary_key: Sequence[str] = (),
        indexes: Sequence[Sequence[str] | str] = (),
        analyze: bool = True,
    ) -> None:
        """Create, fill, index and analyze a table. An index is a column or a list of columns."""
        target = self.quote(name)
        rows = duckdb.connect().from_arrow(table)
        columns = [
            f"{self.quote(field.name)} {self._type_name(rows, position)}"
            + ("" if field.nullable else " NOT NULL")
            for position, field in enumerate(table.schema)
        ]
        if primary_key:
            columns.append(f"PRIMARY KEY ({self._list(primary_key)})")
        self.execute(f"CREATE TABLE {target} ({', '.join(columns)})")
        if not analyze:
            self.execute(self.stop_analyzing.format(target))
        self._fill(target, table)
        for index in indexes:
            key = [index] if isinstance(index, str) else index
            index_name = self.quote("_".join([name, *key]))
            self.execute(f"CREATE INDEX {index_name} ON {target} ({self._list(key)})")
        if analyze:
            self._analyze(target)

    def quote(self, name: str) -> str:
        mark = self.quote_mark
        return mark + name.replace(mark, mark * 2) + mark

    def _list(self, names: Sequence[str]) -> str:
        return ", ".join(map(self.quote, names))

    def _type_name(self, rows: duckdb.DuckDBPyRelation, position: int) -> str:
        name = str(rows.types[position])
        return self.type_names.get(name, name)

    @abstractmethod
    def _fill(self, target: str, table: Table) -> None: ...

    @abstractmethod
    def _analyze(self, target: str) -> None: ...


class ServerDatabase(Database):
    scheme: ClassVar[str]

    def __init__(self, port: int, name: str) -> None:
        self.port = port
        self.name = name
        self.url = f"{self.scheme}://{READER}:{READER_PASSWORD}@127.0.0.1:{port}/{name}"
        self.admin_url = f"{self.scheme}://{ADMIN}:{ADMIN_PASSWORD}@127.0.0.1:{port}/{name}"


def blind_collation(name: str) -> str:
    """A statement that gives PostgreSQL a collation that ignores case and accents.

    That takes ICU, which conda-forge's older servers lack. There it is an ordinary collation.
    """
    return f"""DO $$ BEGIN
        CREATE COLLATION {name} (provider = icu, locale = 'und-u-ks-level1', deterministic = false);
    EXCEPTION WHEN feature_not_supported THEN
        CREATE COLLATION {name} FROM "C";
    END $$"""


class PostgresDatabase(ServerDatabase):
    scheme = "postgresql"
    stop_analyzing = "ALTER TABLE {} SET (autovacuum_enabled = false)"
    type_names: ClassVar = {
        "TINYINT": "SMALLINT",
        "FLOAT": "REAL",
        "DOUBLE": "DOUBLE PRECISION",
        "VARCHAR": "TEXT",
        "BLOB": "BYTEA",
    }

    def connect(self) -> psycopg.Connection[Any]:
        """An administrator's connection that commits each statement."""
        return psycopg.connect(self.admin_url, autocommit=True)

    def execute(self, sql: str) -> Rows:
        with self.connect() as connection:
            cursor = connection.execute(sql.encode())
            while cursor.nextset():
                pass
            return cursor.fetchall() if cursor.description else []

    def _fill(self, target: str, table: Table) -> None:
        statement = f"COPY {target} FROM STDIN (FORMAT csv, NULL 'NULL')"
        with (
            _as_csv(table, {"BLOB": r"'\x' || hex({})"}) as path,
            path.open("rb") as file,
            self.connect() as connection,
            connection.cursor().copy(statement.encode()) as copy,
        ):
            while chunk := file.read(1 << 20):
                copy.write(chunk)

    def _analyze(self, target: str) -> None:
        self.execute(f"VACUUM (FREEZE, ANALYZE) {target}")


class MySqlDatabase(ServerDatabase):
    scheme = "mysql"
    stop_analyzing = "ALTER TABLE {} STATS_AUTO_RECALC = 0"
    quote_mark = "`"
    type_names: ClassVar = {
        "UTINYINT": "TINYINT UNSIGNED",
        "USMALLINT": "SMALLINT UNSIGNED",
        "UINTEGER": "INTEGER UNSIGNED",
        "UBIGINT": "BIGINT UNSIGNED",
        "TIME": "TIME(6)",
        "TIMESTAMP": "DATETIME(6)",
        "TIMESTAMP WITH TIME ZONE": "TIMESTAMP(6)",
        "BLOB": "LONGBLOB",
    }

    def connect(self) -> "pymysql.Connection[Any]":
        """An administrator's connection that commits each statement."""
        return pymysql.connect(
            host="127.0.0.1",
            port=self.port,
            user=ADMIN,
            password=ADMIN_PASSWORD,
            database=self.name,
            autocommit=True,
            local_infile=True,
            client_flag=CLIENT.MULTI_STATEMENTS,
            ssl_disabled=True,
        )

    def execute(self, sql: str) -> Rows:
        with self.connect() as connection, connection.cursor() as cursor:
            cursor.execute(sql)
            rows = cursor.fetchall()
            while cursor.nextset():
                rows = cursor.fetchall()
            return list(rows)

    def _type_name(self, rows: duckdb.DuckDBPyRelation, position: int) -> str:
        if str(rows.types[position]) != "VARCHAR":
            return super()._type_name(rows, position)
        [(longest,)] = rows.aggregate(f"coalesce(max(length(#{position + 1})), 0)").fetchall()
        return f"VARCHAR({max(longest, 64)})" if longest <= 700 else "LONGTEXT"

    def _fill(self, target: str, table: Table) -> None:
        spellings = {
            "BOOLEAN": "{}::INTEGER",
            "BLOB": "hex({})",
            "TIMESTAMP WITH TIME ZONE": "make_timestamp(epoch_us({}))",
        }
        variables = ", ".join(f"@v{i}" for i in range(len(table.schema)))
        assignments = ", ".join(
            f"{self.quote(field.name)} = "
            + (f"unhex(@v{i})" if "binary" in str(field.type) else f"@v{i}")
            for i, field in enumerate(table.schema)
        )
        with _as_csv(table, spellings) as path:
            # A local load turns errors into warnings.
            warnings = self.execute(
                f"SET time_zone = '+00:00'; LOAD DATA LOCAL INFILE '{path}' INTO TABLE {target}"
                " CHARACTER SET utf8mb4 FIELDS TERMINATED BY ',' ENCLOSED BY '\"' ESCAPED BY ''"
                f" ({variables}) SET {assignments}; SHOW WARNINGS"
            )
        if warnings:
            raise ValueError(f"MySQL changed the rows of {target}: {warnings[0]}")

    def _analyze(self, target: str) -> None:
        self.execute(f"ANALYZE TABLE {target}")


class SqliteDatabase(Database):
    type_names: ClassVar = {"VARCHAR": "TEXT", "BIGINT": "INTEGER"}

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        self.url = self.admin_url = str(path)
        if not self.path.exists():
            self.execute("VACUUM")  # writes the file's header

    def connect(self) -> sqlite3.Connection:
        """A connection that commits each statement."""
        return sqlite3.connect(self.path, isolation_level=None)

    def execute(self, sql: str) -> Rows:
        rows, statement = [], ""
        with closing(self.connect()) as connection:
            for piece in sql.rstrip("; \n").split(";"):
                statement += piece + ";"
                if sqlite3.complete_statement(statement):
                    rows, statement = connection.execute(statement).fetchall(), ""
            return connection.execute(statement).fetchall() if statement else rows

    def _fill(self, target: str, table: Table) -> None:
        rows = _respelled(
            table, dict.fromkeys(["DECIMAL", "DATE", "TIME", "TIMESTAMP"], "{}::TEXT")
        )
        insert = f"INSERT INTO {target} VALUES ({', '.join('?' * len(table.schema))})"
        with closing(sqlite3.connect(self.path)) as connection, connection:
            for batch in rows.to_arrow_reader(100_000):
                columns = (column.to_pylist() for column in batch.columns)
                connection.executemany(insert, zip(*columns, strict=True))

    def _analyze(self, target: str) -> None:
        self.execute(f"ANALYZE {target}")


def _respelled(table: Table, spellings: dict[str, str]) -> duckdb.DuckDBPyRelation:
    """The table, with each column of a type in `spellings` put through that SQL template."""
    rows = duckdb.connect().from_arrow(table)
    return rows.project(
        ", ".join(
            spellings.get(str(kind).partition("(")[0], "{}").format(f"#{number}") + f" AS c{number}"
            for number, kind in enumerate(rows.types, 1)
        )
    )


@contextmanager
def _as_csv(table: Table, spellings: dict[str, str]) -> Iterator[Path]:
    """A file in which every value is quoted, and a bare NULL is null."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.csv")
        _respelled(table, spellings).write_csv(
            str(path), header=False, na_rep="NULL", quoting="all"
        )
        yield path
