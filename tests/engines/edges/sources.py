"""A table of edge values in each engine, and its copy in DuckDB. A new engine adds a `Source`."""

import random
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import product

import duckdb
import pyarrow as pa

from testbed.databases import blind_collation
from tests.engines.edges.values import VALUES
from tests.engines.fragments import scan_of
from thalweg.algebra.relations import Scan
from thalweg.engines.duckdb.dialect import DuckDbDialect
from thalweg.engines.interface import SourceOptions
from thalweg.engines.mysql import MySqlEngine
from thalweg.engines.postgres import PostgresEngine
from thalweg.engines.spark import SparkEngine
from thalweg.engines.sql.dialect.dialect import Scope
from thalweg.engines.sql.writing.block import Block
from thalweg.engines.sql.writing.writer import Writer
from thalweg.engines.sqlite import SqliteEngine

SIDE = max(map(len, VALUES.values())) + 1  # with null
INFINITIES = {"inf", "-inf", "infinity", "-infinity"}
LATIN = ["", "abc", "ABC", "abc ", "ábc", "?bc", "€", "straße", "a\\b"]
SECONDS = ["2024-02-29 00:00:00", "2024-01-31 23:59:59", "2024-02-01 00:00:00"]
LABELS = ["abc", "Zebra", "ab", "1", "it's"]


@dataclass(frozen=True)
class Source:
    engine: type
    server: str | None  # the fixture
    columns: dict[str, str]  # its own types, and DuckDB's for the values put in them
    spell: Callable[[str, str], str]  # a constant, from its text and DuckDB's type
    lacks: Callable[[str], bool]  # whether it cannot store a value
    special: dict[str, list[str]] = field(default_factory=dict)  # values by its own type
    setup: str = ""
    index: str = "CREATE INDEX edges_{0} ON edges ({0})"
    create: str = "CREATE TABLE edges ({columns}); {indexes}; INSERT INTO edges VALUES {rows}"
    slow: bool = False  # to start a statement, so that cases are run together, or sampled


def _quoted(text):
    return "'" + text.replace("'", "''") + "'"


def _hex(text, type):
    if type == "BLOB":
        return text.encode().decode("unicode_escape").encode("latin1").hex()
    return text.encode().hex()


def _sqlite(text, type):
    if type in ("BLOB", "VARCHAR"):
        return f"CAST(x'{_hex(text, type)}' AS {'BLOB' if type == 'BLOB' else 'TEXT'})"
    if type == "TIMESTAMP" and len(text) % 2:
        return _quoted(text.replace(" ", "T"))
    return {"true": "1", "false": "0", "inf": "9e999", "-inf": "-9e999"}.get(text) or _quoted(text)


def _mysql(text, type):
    if type in ("BLOB", "VARCHAR"):
        return f"{'_binary' if type == 'BLOB' else '_utf8mb4'} x'{_hex(text, type)}'"
    return text if type == "BOOLEAN" else _quoted(text.removesuffix("+00"))


def _postgres(text, type):
    return _quoted(f"\\x{_hex(text, type)}" if type == "BLOB" else text)


def _spark(text, type):
    """Spark has no infinite dates of its own, but meets DuckDB's in files."""
    if type in ("BLOB", "VARCHAR"):
        return f"CAST(x'{_hex(text, type)}' AS {'BINARY' if type == 'BLOB' else 'STRING'})"
    if text.endswith("infinity") and type == "DATE":
        return f"date_from_unix_date({text.replace('infinity', str(2**31 - 1))})"
    if text == "infinity":
        return f"CAST(timestamp_micros({2**63 - 1}) AS TIMESTAMP_NTZ)"
    own = {"TIMESTAMP": "TIMESTAMP_NTZ", "TIMESTAMP WITH TIME ZONE": "TIMESTAMP_LTZ"}
    return f"CAST({_quoted(text)} AS {own.get(type, type)})"


def _alike(*types):
    return dict(zip(types, types, strict=True))


_COMMON = _alike("BIGINT", "DECIMAL(10,2)", "DECIMAL(15,4)", "DECIMAL(38,9)", "DATE")
_ENUM = f"ENUM({', '.join(map(_quoted, LABELS))})"
_MYSQL = {
    **_COMMON,
    **_alike("SMALLINT", "INTEGER", "FLOAT", "DOUBLE"),
    "BIT(1)": "BOOLEAN",
    "INTEGER UNSIGNED": "UINTEGER",
    "BIGINT UNSIGNED": "UBIGINT",
    "VARCHAR(20)": "VARCHAR",
    "VARCHAR(20) COLLATE utf8mb4_bin": "VARCHAR",
    "VARCHAR(20) CHARACTER SET latin1": "VARCHAR",
    _ENUM: "VARCHAR",
    "DATETIME": "TIMESTAMP",
    "DATETIME(6)": "TIMESTAMP",
    "TIMESTAMP(6) NULL": "TIMESTAMP WITH TIME ZONE",
    "VARBINARY(20)": "BLOB",
}


def _mysql_source(server, columns):
    special = {"VARCHAR(20) CHARACTER SET latin1": LATIN, _ENUM: LABELS, "DATETIME": SECONDS}
    lacks = (INFINITIES | {"nan"}).__contains__
    return Source(MySqlEngine, server, columns, _mysql, lacks, special, "SET time_zone = '+00:00';")


SOURCES = {
    "sqlite": Source(
        SqliteEngine,
        None,
        {
            **_COMMON,
            **_alike("BOOLEAN", "DOUBLE", "TIME", "TIMESTAMP", "UUID", "BLOB", "JSON"),
            "INT": "INTEGER",
            "TEXT": "VARCHAR",
            "TEXT COLLATE NOCASE": "VARCHAR",
            "TEXT COLLATE RTRIM": "VARCHAR",
            "TIMESTAMPTZ": "TIMESTAMP WITH TIME ZONE",
        },
        _sqlite,
        {"infinity", "-infinity"}.__contains__,
    ),
    "mariadb": _mysql_source("mysql_server", _MYSQL | _alike("UUID")),
    "mysql": _mysql_source("oracle_mysql_server", _MYSQL | _alike("JSON")),
    "spark": Source(
        SparkEngine,
        "spark_server",
        {
            **_COMMON,
            **_alike("BOOLEAN", "SMALLINT", "INTEGER", "FLOAT", "DOUBLE"),
            "STRING": "VARCHAR",
            "STRING COLLATE UNICODE_CI_AI_RTRIM": "VARCHAR",
            "TIMESTAMP_NTZ": "TIMESTAMP",
            "TIMESTAMP_LTZ": "TIMESTAMP WITH TIME ZONE",
            "BINARY": "BLOB",
        },
        _spark,
        lambda text: False,
        setup="SET TIME ZONE 'UTC'; DROP TABLE IF EXISTS edges;",
        create="CREATE TABLE edges ({columns}); INSERT INTO edges"
        " SELECT /*+ COALESCE(1) */ * FROM VALUES {rows}",
        slow=True,
    ),
    "postgres": Source(
        PostgresEngine,
        "postgres_server",
        {
            **_COMMON,
            **_alike("BOOLEAN", "SMALLINT", "INTEGER", "TIME", "TIMESTAMP", "INTERVAL", "UUID"),
            "REAL": "FLOAT",
            "DOUBLE PRECISION": "DOUBLE",
            "TEXT": "VARCHAR",
            "TEXT COLLATE loose": "VARCHAR",
            "label": "VARCHAR",
            "TIMESTAMPTZ": "TIMESTAMP WITH TIME ZONE",
            "BYTEA": "BLOB",
            "JSONB": "JSON",
        },
        _postgres,
        lambda text: "\0" in text,
        {"label": LABELS},
        f"CREATE TYPE label AS {_ENUM}; {blind_collation('loose')};",
    ),
}


class Edges:
    """Each stored type has columns `a` and `b`, which between them hold every pair of its values.

    `id` numbers the rows, and `bunch` gathers them in small groups. Each `a` has an index.
    """

    def __init__(self, source, database, zone):
        pairs = list(product(range(SIDE), repeat=2))
        chance = random.Random(0)
        stored = {
            "id": ("INTEGER", "INTEGER", [str(i) for i in range(len(pairs))]),
            "bunch": ("INTEGER", "INTEGER", [str(chance.randrange(150)) for _ in pairs]),
        }
        for number, (own, type) in enumerate(source.columns.items()):
            values = [
                None,
                *(v for v in source.special.get(own, VALUES[type]) if not source.lacks(v)),
            ]
            for side, letter in enumerate("ab"):
                texts = [values[pair[side] % len(values)] for pair in pairs]
                stored[f"{letter}{number}"] = (own, type, texts)
        _create(source, database, stored)
        self.zone, self.slow = zone, source.slow
        self.engine = source.engine("source", database.url, SourceOptions(time_zone=zone))
        self.table = self.engine.table("edges")
        self.scan, self.columns = scan_of(self.table)
        self.duck = duckdb.connect(config={"threads": 1})
        self.duck.execute(f"SET TimeZone = '{zone}'")
        self.duck.register("texts", pa.table({name: texts for name, (*_, texts) in stored.items()}))
        casts = (f"CAST({c.name} AS {c.type.name}) AS {c.name}" for c in self.scan.columns)
        self.duck.execute(f"CREATE TABLE edges AS SELECT {', '.join(casts)} FROM texts")

    def side(self, letter):
        return [c for c in self.scan.columns if c.name[0] == letter and c.name[1:].isdigit()]

    def local(self, relation, columns, buffers=None):
        """DuckDB's result for a fragment, on the copy."""
        return self.duck.sql(_OnCopy(DuckDbDialect(), buffers).statement(relation, columns))


class _OnCopy(Writer):
    def _block(self, relation, outer):
        if not isinstance(relation, Scan):
            return super()._block(relation, outer)
        alias = self._alias()
        scope = Scope({column: f"{alias}.{column.name}" for column in relation.columns})
        return Block(f"edges AS {alias}", scope, self._conditions(relation.predicates, scope))


def _create(source, database, stored):
    columns = ", ".join(f"{name} {own}" for name, (own, _, _) in stored.items())
    constants = [
        ["NULL" if text is None else source.spell(text, type) for text in texts]
        for _, type, texts in stored.values()
    ]
    rows = ", ".join(f"({', '.join(row)})" for row in zip(*constants, strict=True))
    indexed = [name for name, (_, type, _) in stored.items() if name[0] == "a" and type != "JSON"]
    indexes = "; ".join(map(source.index.format, indexed))
    script = source.create.format(columns=columns, indexes=indexes, rows=rows)
    database.execute(f"{source.setup} {script}")
