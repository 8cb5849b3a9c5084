"""Tables as information_schema describes them.

Each query names one table, so that the server opens no other.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any, NamedTuple

from thalweg.algebra.types import DOUBLE, Family
from thalweg.engines.interface import SourceOptions
from thalweg.engines.mysql.catalog import statistics
from thalweg.engines.mysql.catalog.fields import FieldMaker, MySqlField, StoredColumn
from thalweg.engines.mysql.driver.connection import MySqlConnection
from thalweg.engines.mysql.driver.server import UTC
from thalweg.engines.mysql.literals import string
from thalweg.engines.sql.catalog.index_order import IndexKey, usable_orders
from thalweg.engines.sql.catalog.inferred_scales import SCALE_SAMPLE_ROWS, InferredScales
from thalweg.engines.sql.catalog.sampling import NATIVE_ROWS, UNKNOWN_ROWS
from thalweg.engines.sql.catalog.sizes import FEW_ROWS, SizeRange
from thalweg.engines.sql.catalog.tables import StoredTable, declared_type
from thalweg.engines.sql.pooled import SourceCatalog
from thalweg.engines.sql.quoting import as_subquery, backquoted

_SYSTEM_SCHEMAS = "'information_schema', 'performance_schema', 'mysql', 'sys'"
_ENFORCING = ("InnoDB", "MyISAM", "Aria", "MEMORY")  # others may declare keys and not check them
# The engines that honour WITH CONSISTENT SNAPSHOT. Some others, such as FEDERATED, claim
# transactions and keep no snapshot. A view has no engine, and may read tables of any.
_TRANSACTIONAL = ("InnoDB", "ROCKSDB")
# Each server has its own way to hide an index, and skips the comment that is meant for the other.
_IS_IN_USE = "/*!80000 AND is_visible = 'YES' */ /*M!100600 AND ignored = 'NO' */"

# A column alone, or in one function such as to_days().
_PARTITION_COLUMN = re.compile(r"(?:\w+\()?`((?:[^`]|``)+)`\)?")


class IndexColumn(NamedTuple):
    name: str  # of the index
    column: str | None  # None for an expression
    unique: bool
    ordered: bool
    direction: str | None  # "A" or "D". None if the index cannot give the column's order


class Definition(NamedTuple):
    columns: tuple[StoredColumn, ...]
    indexes: tuple[IndexColumn, ...]
    storage: str | None  # the engine, which a view lacks


@dataclass(frozen=True, eq=False, repr=False)
class MySqlTable(StoredTable):
    usual_rows: SizeRange | None = None  # by the server's own running count, which a view lacks


def _find(connection: MySqlConnection, schema: str, name: str) -> tuple[str, str] | None:
    """The stored spelling of a path. An exact match wins over one that differs in case."""
    if _storable(schema + name):
        exact = _about(connection, "tables", "table_schema, table_name", (schema, name))
        if (schema, name) in exact:
            return schema, name
    listed = connection.rows("SELECT schema_name FROM information_schema.schemata")
    schemas = [other for (other,) in listed if other.lower() == schema.lower()]
    for stored in sorted(schemas, key=lambda other: other != schema):
        names = "SELECT table_name FROM information_schema.tables WHERE table_schema ="
        for (other,) in sorted(connection.rows(f"{names} {string(stored)}")):
            if other.lower() == name.lower():
                return stored, other
    return None


def _storable(name: str) -> bool:
    return all(0 < ord(character) <= 0xFFFF for character in name)


def _about(
    connection: MySqlConnection, view: str, columns: str, path: tuple[str, str], rest: str = ""
) -> list[Any]:
    return connection.rows(f"{_select(view, columns, path)} {rest}")


def _select(view: str, columns: str, path: tuple[str, str]) -> str:
    return (
        f"SELECT {columns} FROM information_schema.{view}"
        f" WHERE table_schema = {string(path[0])} AND table_name = {string(path[1])}"
    )


def _definition(
    connection: MySqlConnection, path: tuple[str, str]
) -> tuple[Definition, int | None]:
    """What plans rely on, among the columns that the account may select, and the count of rows."""
    engine_and_rows = _select("tables", "max(concat_ws(' ', engine, table_rows))", path)
    columns = _about(
        connection,
        "columns",
        f"({engine_and_rows}),"  # here, to save every query a round trip
        " column_name, data_type, column_type, is_nullable = 'YES', character_maximum_length,"
        " numeric_precision, numeric_scale, character_set_name, collation_name",
        path,
        "AND privileges LIKE '%select%' ORDER BY ordinal_position",
    )
    indexes = _about(
        connection,
        "statistics",
        "index_name, column_name, NOT non_unique, index_type = 'BTREE',"
        f" IF(index_type = 'BTREE' AND sub_part IS NULL {_IS_IN_USE}, collation, NULL)",
        path,
        "ORDER BY index_name <> 'PRIMARY', index_name, seq_in_index",
    )
    storage, _, rows = (columns[0][0] or "" if columns else "").partition(" ")
    definition = Definition(
        tuple(StoredColumn(*row[1:]) for row in columns),
        tuple(IndexColumn(*row) for row in indexes),
        storage=storage if storage and not storage.isdigit() else None,
    )
    return definition, int(rows) if rows else None


def _partitioning(connection: MySqlConnection, path: tuple[str, str]) -> tuple[int, dict[str, int]]:
    """The number of partitions, and how many ways the column of each level divides them."""
    [(total, parts, *levels)] = _about(
        connection,
        "partitions",
        "count(*), count(DISTINCT partition_name),"
        " max(partition_expression), max(subpartition_expression)",
        path,
    )
    ways: dict[str, int] = {}
    for expression, count in zip(levels, (parts, total // max(parts, 1)), strict=True):
        if column := _PARTITION_COLUMN.fullmatch(expression or ""):
            name = column[1].replace("``", "`")
            ways[name] = ways.get(name, 1) * count
    return max(total, 1), ways


class MySqlCatalog(SourceCatalog):
    """MySQL's databases are the schemas. The default is the one that the URL names."""

    def __init__(
        self,
        connection: MySqlConnection,
        options: SourceOptions,
        database: str | None,
        scales: InferredScales,
    ) -> None:
        self._scales = scales
        self._connection = connection
        self._database = database
        self._rows_now: dict[StoredTable, int | None] = {}
        self._types = options.types
        server = connection.server
        self._maker = FieldMaker(server.byte_collation, options.time_zone in UTC, server.is_mariadb)

    def table(self, name: str, schema: str | None) -> StoredTable | None:
        connection, schema = self._connection, schema or self._database
        if schema is None or (path := _find(connection, schema, name)) is None:
            return None
        written = path[1:] if path[0] == self._database else path
        if (table := self._described(path, ".".join([connection.name, *written]))) is None:
            return None
        leading = "AND seq_in_index = 1 AND cardinality > 0 AND sub_part IS NULL"
        distinct = _about(connection, "statistics", "column_name, cardinality", path, leading)
        return statistics.analyzed(connection, table, dict(distinct))

    def table_names(self) -> list[tuple[str | None, str]]:
        found = self._connection.rows(
            "SELECT table_schema, table_name FROM information_schema.tables"
            f" WHERE table_schema NOT IN ({_SYSTEM_SCHEMAS}) OR table_schema = database()"
        )
        return [
            (None if schema == self._database else schema, name) for schema, name in sorted(found)
        ]

    def is_current(self, table: StoredTable) -> bool:
        assert table.path is not None
        definition, self._rows_now[table] = _definition(self._connection, table.path)
        return definition == table.definition

    def is_resized(self, table: StoredTable) -> bool:
        assert isinstance(table, MySqlTable)
        usual, rows = table.usual_rows, self._rows_now[table]
        return usual is not None and rows is not None and not usual.holds(rows)

    def _described(self, path: tuple[str, str], shown: str) -> StoredTable | None:
        connection = self._connection
        defined, rows = _definition(connection, path)
        about = _about(connection, "tables", "create_options", path)
        if about and not defined.columns:  # the server says why, as for a view of a dropped table
            connection.describe(f"SELECT * FROM {'.'.join(map(backquoted, path))}")
        if not (about and defined.columns):
            return None
        storage, (options,) = defined.storage, about[0]
        reference, is_view = ".".join(map(backquoted, path)), storage is None
        if not is_view:
            self._sample_wide_decimals(reference, defined.columns)
        fields = {c.name: self._field(shown, reference, path, c, is_view) for c in defined.columns}
        # The server trusts a MERGE table's keys, though each holds only within one of its parts.
        merged = (storage or "").upper() == "MRG_MYISAM"
        hidden = {part.column for part in defined.indexes if merged and part.unique}
        fields |= {name: _unkeyed(field) for name, field in fields.items() if name in hidden}
        indexes: defaultdict[str, list[IndexColumn]] = defaultdict(list)
        for part in defined.indexes:
            indexes[part.name].append(part)
        names = {index: [part.column or "" for part in parts] for index, parts in indexes.items()}
        leading = (
            tuple(takewhile(fields.__contains__, names[index]))
            for index, parts in indexes.items()
            if parts[0].ordered and parts[0].column not in hidden
        )
        keys = (
            tuple(names[index])
            for index, parts in indexes.items()
            if parts[0].unique and all(_stays_distinct(fields.get(name)) for name in names[index])
        )
        is_partitioned = "partitioned" in (options or "")
        partitions, partition_keys = _partitioning(connection, path) if is_partitioned else (1, {})
        return MySqlTable(
            connection.name,
            shown,
            reference,
            tuple(fields.values()),
            UNKNOWN_ROWS if rows is None else rows,
            keys=tuple(keys) if storage in _ENFORCING else (),
            indexes=tuple(dict.fromkeys(filter(None, leading))),
            transactional=storage in _TRANSACTIONAL,
            partitions=partitions,
            partition_keys=tuple(item for item in partition_keys.items() if item[0] in fields),
            path=path,
            definition=defined,
            is_view=is_view,
            usual_rows=None if rows is None else SizeRange.around(rows, FEW_ROWS),
            index_orders=usable_orders(
                [_index_key(part, fields.get(part.column or "")) for part in parts]
                for parts in indexes.values()
            ),
        )

    def native(self, sql: str) -> StoredTable:
        source, query = self._connection.name, as_subquery(sql)
        described = self._connection.describe(f"SELECT * FROM {query} AS t")
        shown, columns = f"{source}.native", map(StoredColumn.of_result, described)
        fields = tuple(self._field(shown, query, ("", "native"), c, True) for c in columns)
        return StoredTable(
            source, shown, query, fields, NATIVE_ROWS, transactional=False, is_view=True
        )

    def _sample_wide_decimals(self, reference: str, columns: Sequence[StoredColumn]) -> None:
        if names := [column.name for column in columns if column.usual_decimal]:
            texts = ", ".join(f"CAST({backquoted(name)} AS CHAR)" for name in names)
            rows = self._connection.rows(
                f"SELECT {texts} FROM {reference} LIMIT {SCALE_SAMPLE_ROWS}"
            )
            for position, name in enumerate(names):
                self._scales.note_sample(reference, name, (row[position] or "" for row in rows))

    def _field(
        self, shown: str, reference: str, path: tuple[str, str], column: StoredColumn, in_view: bool
    ) -> MySqlField:
        names = (column.column_type, column.data_type)
        chosen = declared_type(self._types, (*path, column.name), names)
        if chosen or not (usual := column.usual_decimal):
            return self._maker.field(shown, column, chosen, in_view)
        if self._scales.is_quotient(reference, column.name):
            return self._maker.field(shown, column, DOUBLE, in_view)
        inferred = self._scales.type_of(reference, column.name, usual)
        field = self._maker.field(shown, column, inferred, in_view)
        return replace(field, inferred=True, exact_places=column.exact_places if in_view else None)


def _index_key(part: IndexColumn, field: MySqlField | None) -> IndexKey | None:
    """A column that is read through an expression, as dates and most text are, must be sorted."""
    if field is None or field.read != "{0}" or part.direction is None:
        return None
    descending = part.direction == "D"
    return IndexKey(field.name, descending, nulls_first=not descending)


def _unkeyed(field: MySqlField) -> MySqlField:
    """The field, read through an expression that the server links with no index."""
    return replace(field, read=f"COALESCE({field.read})", probe=None)


def _stays_distinct(field: MySqlField | None) -> bool:
    if field is None or field.carried or field.type.family in (Family.FLOAT, Family.DOUBLE):
        return False
    return field.read == "{0}" or field.probe is not None
