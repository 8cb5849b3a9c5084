"""What a user writes in place of a table or a database."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import inf

import duckdb

from thalweg.algebra.scalars import Column
from thalweg.algebra.spelling import quote
from thalweg.algebra.tables import LOCAL, Field, Statistics, Table
from thalweg.algebra.types import Family, SqlType, sql_type
from thalweg.engines.interface import CostProfile, Visible
from thalweg.engines.sql.catalog.index_order import IndexKey, usable_orders
from thalweg.engines.sql.catalog.tables import StoredTable
from thalweg.engines.sql.dialect.dialect import Dialect
from thalweg.engines.sql.engine import Variant
from thalweg.errors import QueryError
from thalweg.scratch import scratch_cursor

Names = Sequence[str | Sequence[str]]
"""Lists of columns. A name alone is a list of one."""


@dataclass(frozen=True)
class DeclaredTable:
    """`columns` gives each column's DuckDB type. A key is unique, never null, and has an index."""

    rows: float
    columns: Mapping[str, str]
    keys: Names = ()
    indexes: Names = ()
    not_null: Sequence[str] = ()
    statistics: Mapping[str, Statistics] = field(default_factory=dict)
    file: str | None = None  # the Parquet file or glob of a local table, which a cluster may see

    def local_table(self, name: str) -> Table:
        """The table as DuckDB would hold it."""
        return self._table(LOCAL, name, quote(name), lambda _, name, type, __: Field(name, type))

    def source_table(self, source: str, variant: Variant, path: Sequence[str]) -> Table:
        """The table that an engine of this variant would find in its catalog."""
        dialect = variant.dialect.in_time_zone("UTC")
        shown, reference = ".".join([source, *path]), ".".join(map(dialect.quote, path))
        table = self._table(source, shown, reference, variant.usual_field)
        fields = {field.name: field for field in table.fields}
        orders = usable_orders(
            [_ascending(fields[name], dialect) for name in index]
            for index in table.indexes
            if dialect.indexed(table, Column(index[0], fields[index[0]].type, fields[index[0]]))
        )
        return replace(table, transactional=variant.transactional, index_orders=orders)

    def _table(
        self,
        engine: str,
        shown: str,
        reference: str,
        make_field: Callable[[str, str, SqlType, bool], Field],
    ) -> StoredTable:
        keys = _lists(self.keys)
        indexes = tuple(dict.fromkeys(keys + _lists(self.indexes)))
        self._check(shown, [name for index in indexes for name in index])
        required = {*self.not_null, *(name for key in keys for name in key)}
        leading = {index[0] for index in indexes}
        known = {key[0]: Statistics(self.rows) for key in keys if len(key) == 1}
        known |= self.statistics
        fields = tuple(
            replace(
                make_field(shown, name, type_named(type), name in leading),
                nullable=name not in required,
                statistics=known.get(name, Statistics()),
            )
            for name, type in self.columns.items()
        )
        files = () if self.file is None else (self.file,)
        return StoredTable(engine, shown, reference, fields, self.rows, keys, indexes, files=files)

    def _check(self, shown: str, indexed: Sequence[str]) -> None:
        if not self.columns:
            raise QueryError(f"{shown} is declared with no columns")
        if not (isinstance(self.rows, int | float) and 0 <= self.rows < inf):
            raise QueryError(f"{shown} cannot have {self.rows!r} rows")
        for name in (*indexed, *self.not_null, *self.statistics):
            if name not in self.columns:
                raise QueryError(f"{shown} is declared with no column named {name}")


@dataclass(frozen=True)
class DeclaredDatabase:
    """Tables by "name" or "schema.name". With no profile, the kind's own, on a loopback link.

    A cluster may be given its size, as `workers`, and the folders that are `visible` to it.
    """

    kind: str
    tables: Mapping[str, DeclaredTable]
    profile: CostProfile | None = None
    workers: int | None = None  # cores
    visible: Visible = ()


def type_named(name: str) -> SqlType:
    try:
        return sql_type(str(scratch_cursor().sqltype(name)))
    except (duckdb.Error, TypeError):
        raise QueryError(f"{name!r} is not a DuckDB type") from None


def _ascending(field: Field, dialect: Dialect) -> IndexKey | None:
    """The key of an ordinary index. No database's usual collation sorts text as DuckDB does."""
    if field.read != "{0}" or field.type.family is Family.TEXT:
        return None
    return IndexKey(field.name, descending=False, nulls_first=dialect.nulls_are_least)


def _lists(names: Names) -> tuple[tuple[str, ...], ...]:
    listed = [names] if isinstance(names, str) else names
    return tuple((each,) if isinstance(each, str) else tuple(each) for each in listed if each)
