"""Tables as SQLite's schema describes them."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Container, Hashable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from thalweg.algebra.spelling import quote
from thalweg.algebra.types import (
    BIGINT,
    BLOB,
    DATE,
    DOUBLE,
    TIMESTAMP,
    TIMESTAMPTZ,
    UUID,
    VARCHAR,
    Family,
)
from thalweg.engines.sql.catalog.index_order import IndexKey, usable_orders
from thalweg.engines.sql.catalog.sampling import NATIVE_ROWS
from thalweg.engines.sql.catalog.tables import StoredField, StoredTable, declared_type
from thalweg.engines.sql.pooled import SourceCatalog
from thalweg.engines.sql.quoting import as_subquery
from thalweg.engines.sqlite.catalog import fields, inference, statistics
from thalweg.engines.sqlite.catalog.column_sample import ColumnSample
from thalweg.engines.sqlite.catalog.fields import SqliteTable
from thalweg.engines.sqlite.driver.connection import COLLATIONS, SqliteConnection
from thalweg.engines.sqlite.python_functions import Origin
from thalweg.lazy import lazy_property

# Merged into a join or an aggregate, a full-text search is refused. A guard repeats what it reads.
_IN_PLACE = re.compile(r"\b(match|bm25|highlight|snippet|matchinfo|offsets|random\w*)\b", re.I)
_COMPOUND = re.compile(r"\b(union|intersect|except|values)\b", re.I)
# Since 3.41, a view says BLOB of a column that has no type, or several.
_VIEWS_SAY_BLOB = sqlite3.sqlite_version_info >= (3, 41)
_TABLES = "SELECT name FROM sqlite_master WHERE type IN ('table', 'view')"


class _Column(NamedTuple):
    name: str
    declared: str
    required: bool
    key_position: int


class _Index(NamedTuple):
    columns: tuple[str | None, ...]  # None for an expression
    collations: tuple[str, ...]
    descending: tuple[bool, ...]
    unique: bool
    primary: bool

    @property
    def searchable(self) -> tuple[str, ...]:
        """Its columns, up to an expression or an application's collation."""
        leading = []
        for column, collation in zip(self.columns, self.collations, strict=True):
            if not column or collation not in COLLATIONS:
                break
            leading.append(column)
        return tuple(leading)


def _table_names(connection: SqliteConnection) -> list[str]:
    return [name for (name,) in connection.rows(_TABLES) if not name.startswith("sqlite_")]


def _find(connection: SqliteConnection, name: str) -> str | None:
    """The stored spelling of a name. SQLite itself folds only ASCII."""
    if found := connection.rows(f"{_TABLES} AND name = ? COLLATE NOCASE", [name]):
        return str(found[0][0])
    return next(
        (other for other in _table_names(connection) if other.lower() == name.lower()), None
    )


def _definition(connection: SqliteConnection, name: str) -> Hashable:
    """A view's columns can change while its own text does not."""
    texts = connection.rows("SELECT sql FROM sqlite_master WHERE tbl_name = ?", [name])
    return connection.file[0], tuple(texts), tuple(_columns(connection, name))


class SqliteCatalog(SourceCatalog):
    def __init__(
        self, connection: SqliteConnection, types: Mapping[str, str], mistyped: Container[str]
    ) -> None:
        """`mistyped` has the references of tables whose first rows proved misleading."""
        self._connection = connection
        self._types = types
        self._mistyped = mistyped

    def table(self, name: str, schema: str | None) -> SqliteTable | None:
        if schema is not None and schema.lower() != "main":
            return None
        if (stored_name := _find(self._connection, name)) is None:
            return None
        return statistics.analyzed(self._connection, self._described(stored_name))

    def table_names(self) -> list[tuple[str | None, str]]:
        return [(None, name) for name in sorted(_table_names(self._connection))]

    def is_current(self, table: StoredTable) -> bool:
        connection = self._connection
        assert table.path is not None
        if connection.verified.get(table) != connection.schema_version:
            if _definition(connection, table.path[1]) != table.definition:
                return False
            connection.verified[table] = connection.schema_version
        return True

    def is_resized(self, table: StoredTable) -> bool:
        assert isinstance(table, SqliteTable)
        return bool(self._connection.finds(table.resized, statistics.SIZE_BUDGET))

    def _described(self, name: str) -> SqliteTable:
        connection = self._connection
        [(kind, no_rowid, strict)] = connection.rows(
            "SELECT type, wr, strict FROM pragma_table_list(?) WHERE schema = 'main'", [name]
        )
        columns, indexes = _columns(connection, name), _indexes(connection, name)
        primary = [column.name for column in columns if column.key_position]
        ordinary = kind in ("table", "shadow")
        # Any other primary key has an index of its own.
        alias = primary if ordinary and not any(index.primary for index in indexes) else []
        indexes += [_Index((column,), ("BINARY",), (False,), True, True) for column in alias]
        table = SqliteTable(connection.name, f"{connection.name}.{name}", quote(name), (), 0)
        table = replace(table, path=("main", name), is_view=not ordinary)
        table = replace(table, searched=table.reference in self._mistyped)
        described = {
            column.name: self._field(table, column, indexes, strict or column.name in alias)
            for column in columns
        }
        for column_name in alias:
            described[column_name] = replace(described[column_name], nullable=False)
        hidden = {column.name.lower() for column in columns}
        rowids = [word for word in ("rowid", "_rowid_", "oid") if word not in hidden]
        leading = (index.searchable for index in indexes)
        return replace(
            table,
            fields=tuple(described.values()),
            keys=tuple(
                tuple(map(str, index.columns))
                for index in indexes
                if index.unique
                and all(_stays_distinct(described.get(c or "")) for c in index.columns)
            ),
            indexes=tuple(dict.fromkeys(filter(None, leading))),
            index_orders=usable_orders(
                keys for index in indexes for keys in _index_orders(index, described)
            ),
            definition=_definition(connection, name),
            rowid=rowids[0] if ordinary and rowids and not no_rowid else None,
            rowid_alias=alias[0] if alias else None,
            clustered_by=_clustering_column(indexes) if ordinary and no_rowid else None,
        )

    def native(self, sql: str) -> SqliteTable:
        """The driver hides the types of a query's columns, but not those of a view's.

        The view lives in the connection's memory, until the transaction ends.
        """
        name, query = self._connection.name, as_subquery(sql)
        if _IN_PLACE.search(sql):
            query = f"(SELECT * FROM {query} LIMIT -1 OFFSET 0)"
        self._connection.rows(f"CREATE TEMP VIEW thalweg_native AS SELECT * FROM {query}")
        table = SqliteTable(name, f"{name}.native", query, (), NATIVE_ROWS, is_view=True)
        table = replace(table, searched=query in self._mistyped)
        columns = _columns(self._connection, "thalweg_native")
        return replace(table, fields=tuple(self._field(table, c, [], False) for c in columns))

    def _field(
        self, table: SqliteTable, column: _Column, indexes: list[_Index], enforced: bool
    ) -> StoredField:
        name, declared = column.name, column.declared
        path = (*(table.path or ("main", "native")), name)
        chosen = declared_type(self._types, path, (declared, fields.base_name(declared)))
        natural = fields.type_of(declared)
        if natural is BLOB and table.is_view and _VIEWS_SAY_BLOB:
            natural = None
        compound = table.is_view and self._mixes_affinities(table.reference)
        sample = ColumnSample(self._connection, table.reference, quote(name))
        if chosen:
            type, origin = chosen, Origin.CHOSEN
        elif natural and compound and natural in (BIGINT, DOUBLE):
            type, origin = sample.confirm(natural, table.searched), Origin.INFERRED
        elif natural:
            type, origin = natural, Origin.DECLARED
        else:
            type = sample.infer(declared, table.searched)
            is_decimal = type.family is Family.DECIMAL and fields.names_a_decimal(declared)
            origin = Origin.DECLARED if is_decimal else Origin.INFERRED
        nullable = not (column.required and (type is VARCHAR or (enforced and type is natural)))
        field = StoredField(name, type, nullable, stored_type=declared, table=table.name)
        if not fields.is_guarded(type):
            return replace(field, read="nullif(CAST({0} AS TEXT), '')", carried=True)
        collations = [
            collation
            for index in indexes
            for indexed, collation in zip(index.columns, index.collations, strict=True)
            if indexed == name and collation in COLLATIONS
        ]
        collation = min(collations, default="BINARY")
        loose = fields.loose_probe(type, collation) if collations else None
        if type is VARCHAR and (chosen or not fields.holds_text(declared)):
            read, probe = "(CAST({0} AS TEXT) || '')", loose  # with no collation
        elif enforced and type is natural is BIGINT:
            read, probe = "{0}", None
        else:
            read = fields.guard(type, table.name, name, origin)
            # Numbers are stored as numbers only where the declaration has SQLite convert them.
            spelled = type in (UUID, DATE, TIMESTAMP, TIMESTAMPTZ)
            as_declared = type is natural or (type.family is Family.DECIMAL and not chosen)
            probe = fields.probe(type, collation) if spelled or as_declared else loose
        if probe and "BINARY" in collations and self._is_binary_by_default(table):
            # Newer SQLites use no index for an OR that has a COLLATE.
            probe = replace(probe, column="{0}", strays=probe.strays.replace(probe.column, "{0}"))
        is_guess = origin is Origin.INFERRED and type in (VARCHAR, BLOB)
        if is_guess and inference.may_be_placeholders(sample.values):
            read = fields.until_a_number(read, table.name, name)
        if compound:
            probe = None
        return replace(field, read=read, probe=probe, indexed=bool(collations) or table.is_view)

    def _is_binary_by_default(self, table: SqliteTable) -> bool:
        """Whether an index of the table can be BINARY only because its column is."""
        query = "SELECT 1 FROM sqlite_master WHERE tbl_name = ? AND sql LIKE '%collate%binary%'"
        return table.path is not None and not self._connection.rows(query, table.path[1:])

    def _mixes_affinities(self, sql: str) -> bool:
        """Whether it may read a compound query, whose column can hold each branch's kind of value.

        A test of the stored value would then miss rows.
        """
        texts = [sql]
        for text in texts:
            words = _words(text)
            texts += [view for name, view in self._views if name <= words and view not in texts]
        return any(map(_COMPOUND.search, texts))

    @lazy_property
    def _views(self) -> list[tuple[set[str], str]]:
        listed = self._connection.rows("SELECT name, sql FROM sqlite_master WHERE type = 'view'")
        return [(_words(name), sql) for name, sql in listed]


def _clustering_column(indexes: list[_Index]) -> str | None:
    primary = next(index for index in indexes if index.primary)
    return primary.columns[0] if primary.collations[0] == "BINARY" else None


def _index_orders(
    index: _Index, described: Mapping[str, StoredField]
) -> Iterator[list[IndexKey | None]]:
    """Only a column with no guard is sorted as it is stored: a rowid, or a STRICT integer."""
    keys: list[IndexKey | None] = []
    for name, collation, descending in zip(
        index.columns, index.collations, index.descending, strict=True
    ):
        field = described.get(name or "")
        if field is None or field.read != "{0}" or collation != "BINARY":
            break
        keys.append(IndexKey(field.name, bool(descending), nulls_first=not descending))
    yield keys
    if keys and (first := keys[0]):  # SQLite can read the first column's nulls in a separate pass
        yield [first._replace(nulls_first=not first.nulls_first), *keys[1:]]


def _words(text: str) -> set[str]:
    return {*re.findall(r"\w+", text.lower())}


def _stays_distinct(field: StoredField | None) -> bool:
    """Other types have several spellings of one value."""
    if field is None or field.probe is None:
        return field is not None and field.read == "{0}"
    return field.type in (BIGINT, VARCHAR) and not field.probe.strays


def _columns(connection: SqliteConnection, table: str) -> list[_Column]:
    query = 'SELECT name, type, "notnull", pk FROM pragma_table_xinfo(?) WHERE hidden <> 1'
    return [_Column(*row) for row in connection.rows(query, [table])]


def _indexes(connection: SqliteConnection, table: str) -> list[_Index]:
    listed = 'SELECT name, "unique", origin FROM pragma_index_list(?) WHERE NOT partial'
    keyed = 'SELECT name, upper(coll), "desc" FROM pragma_index_xinfo(?) WHERE key ORDER BY seqno'
    indexes = []
    for name, unique, origin in connection.rows(listed, [table]):
        columns, collations, descending = zip(*connection.rows(keyed, [name]), strict=True)
        indexes.append(_Index(columns, collations, descending, bool(unique), origin == "pk"))
    return indexes
