"""What each kind of engine is like before it connects: its SQL, its columns and its speed."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import replace

from thalweg.algebra.scalars import Literal, Scalar
from thalweg.algebra.spelling import quote
from thalweg.algebra.tables import Field, Table
from thalweg.algebra.types import BIGINT, VARCHAR, Family, SqlType
from thalweg.engines.interface import CostProfile
from thalweg.engines.mysql import engine as mysql
from thalweg.engines.mysql.catalog.fields import FieldMaker, StoredColumn
from thalweg.engines.mysql.dialect import literals as mysql_literals
from thalweg.engines.mysql.dialect.dialect import MySqlDialect
from thalweg.engines.mysql.driver.server import Server
from thalweg.engines.postgres import profile as postgres
from thalweg.engines.postgres.catalog.tables import make_field
from thalweg.engines.postgres.dialect import index_conditions
from thalweg.engines.postgres.dialect.dialect import AsciiDialect, PostgresDialect
from thalweg.engines.postgres.dialect.literals import type_name
from thalweg.engines.spark import engine as spark
from thalweg.engines.spark.dialect.dialect import SparkDialect
from thalweg.engines.sql.catalog.tables import StoredField
from thalweg.engines.sql.dialect.dialect import Dialect
from thalweg.engines.sqlite import engine as sqlite
from thalweg.engines.sqlite.catalog import fields as sqlite_fields
from thalweg.engines.sqlite.dialect.dialect import SqliteDialect, Utf16Dialect
from thalweg.errors import QueryError

_LOOPBACK = 1e-4, 1e9  # seconds for a round trip, and bytes per second


class Kind:
    """DuckDB's own, of which the others are variations."""

    is_cluster = False

    def quote(self, name: str) -> str:
        return quote(name)

    def field(self, table: str, name: str, type: SqlType, indexed: bool) -> Field:
        """A column of the stored type that is usual for `type`."""
        return Field(name, type)


class SourceKind(Kind, ABC):
    name: str  # as the real engine gives it
    profile: CostProfile

    @abstractmethod
    def dialect(self, time_zone: str) -> Dialect: ...

    def speaks(self, dialect: Dialect) -> bool:
        return type(dialect) is type(self.dialect("UTC"))

    def indexed(self, table: Table, scalar: Scalar) -> bool | None:
        """None where the table's list of indexes decides."""
        return None


class Postgres(SourceKind):
    name = "postgres"
    profile = replace(postgres.WORK, workers=2, latency=_LOOPBACK[0], bandwidth=_LOOPBACK[1])

    def __init__(self, dialect: type[PostgresDialect]) -> None:
        self._dialect = dialect

    def dialect(self, time_zone: str) -> Dialect:
        return self._dialect(time_zone)

    def field(self, table: str, name: str, type: SqlType, indexed: bool) -> Field:
        stored = "jsonb" if type.family is Family.JSON else type_name(type) or "text"
        modifier = (type.precision << 16 | type.scale) + 4 if type.precision else -1
        chain = [("base", stored, modifier, None)]
        column = {"name": name, "chain": chain, "declared": stored, "collation": None}
        return replace(make_field(column, table, type), lookups=frozenset("=" * indexed))

    def indexed(self, table: Table, scalar: Scalar) -> bool:
        return index_conditions.indexed(scalar)


class MySql(SourceKind):
    name = "mysql"

    def __init__(self, is_mariadb: bool) -> None:
        self._server = Server(is_mariadb, 16 << 20, "")
        self.profile = replace(
            mysql.PROFILE, hash_joins=not is_mariadb, latency=_LOOPBACK[0], bandwidth=_LOOPBACK[1]
        )

    def dialect(self, time_zone: str) -> Dialect:
        return MySqlDialect(self._server)

    def speaks(self, dialect: Dialect) -> bool:
        """The two servers have different collations for bytes."""
        text = Literal("\\", VARCHAR)
        return super().speaks(dialect) and self._server.byte_collation in dialect.literal(text)

    def quote(self, name: str) -> str:
        return mysql_literals.quote(name)

    def field(self, table: str, name: str, type: SqlType, indexed: bool) -> Field:
        stored = _MYSQL_TYPES.get(type.family, "varchar")
        if type.bounds is not None:
            stored = {1: "tinyint", 2: "smallint", 4: "int", 8: "bigint"}.get(type.width, "varchar")
        spelled = f"{stored} unsigned" if type.bounds and not type.bounds.start else stored
        text = ("utf8mb4", "utf8mb4_general_ci") if stored == "varchar" else (None, None)
        column = StoredColumn(name, stored, spelled, True, 255, type.precision, type.scale, *text)
        return FieldMaker(self._server.byte_collation, True).field(table, column, type)


_MYSQL_TYPES = {
    Family.BOOLEAN: "tinyint",
    Family.DECIMAL: "decimal",
    Family.FLOAT: "float",
    Family.DOUBLE: "double",
    Family.DATE: "date",
    Family.TIME: "time",
    Family.TIMESTAMP: "datetime",
    Family.TIMESTAMPTZ: "timestamp",
    Family.BLOB: "blob",
    Family.JSON: "json",
}


class Sqlite(SourceKind):
    name = "sqlite"
    profile = sqlite.PROFILE

    def __init__(self, dialect: type[SqliteDialect]) -> None:
        self._dialect = dialect

    def dialect(self, time_zone: str) -> Dialect:
        return self._dialect()

    def field(self, table: str, name: str, type: SqlType, indexed: bool) -> Field:
        """As in a STRICT table, whose integers need no guard."""
        field = StoredField(name, type, table=table, indexed=indexed)
        if type is BIGINT:
            return field
        if not sqlite_fields.is_guarded(type):
            return replace(field, carried=True)
        read = sqlite_fields.guard(type, table, name)
        return replace(field, read=read, probe=sqlite_fields.probe(type, "BINARY"))


class Spark(SourceKind):
    name = "spark"
    profile = replace(spark.PROFILE, workers=8, latency=_LOOPBACK[0])
    is_cluster = True

    def dialect(self, time_zone: str) -> Dialect:
        return SparkDialect()

    def quote(self, name: str) -> str:
        return SparkDialect().quote(name)

    def indexed(self, table: Table, scalar: Scalar) -> bool:
        return False


KINDS: dict[str, SourceKind] = {
    "postgres": Postgres(PostgresDialect),
    "postgres-ascii": Postgres(AsciiDialect),
    "mysql": MySql(is_mariadb=False),
    "mariadb": MySql(is_mariadb=True),
    "spark": Spark(),
    "sqlite": Sqlite(SqliteDialect),
    "sqlite-utf16": Sqlite(Utf16Dialect),
}


def kind_named(name: str) -> SourceKind:
    if name not in KINDS:
        raise QueryError(f"There is no kind of engine named {name}. Choose from {', '.join(KINDS)}")
    return KINDS[name]
