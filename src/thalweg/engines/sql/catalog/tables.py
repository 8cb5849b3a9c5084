"""Tables whose stored values must be rewritten or checked to become DuckDB's."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import duckdb

from thalweg.algebra.scalars import Column, Scalar
from thalweg.algebra.tables import Field, Table
from thalweg.algebra.types import SqlType, sql_type
from thalweg.engines.sql.catalog.index_order import IndexOrder
from thalweg.engines.sql.catalog.row_sample import RowSample
from thalweg.errors import QueryError
from thalweg.scratch import scratch_cursor


@dataclass(frozen=True)
class Probe:
    """How to test a stored column so that its index serves, and no true match is lost.

    `column` is a template over the stored column, and the others over a copied value.

    SQLite may store one uuid in lower or in upper case, so `id = 'ab..'` gets the probe
    `id IN ('ab..', upper('ab..'))`. A date may be followed by any time of day, so it has no list
    of `equal` forms, and `day = '2024-05-01'` gets `day BETWEEN '2024-05-01' AND '2024-05-01~'`.
    """

    column: str = "{0}"
    equal: tuple[str, ...] = ("{0}",)  # every way in which the value may be stored
    bounds: tuple[str, str] | None = ("{0}", "{0}")  # no lower, and no higher, than any of them
    exact: bool = False  # what passes `equal` needs no second test
    strays: str = ""  # a test for values stored in another form, such as text among numbers


@dataclass(frozen=True, eq=False)
class StoredField(Field):
    table: str = ""
    probe: Probe | None = None
    indexed: bool = False
    carried: bool = False  # it travels as text and is checked on arrival, so nothing may use it
    inferred: bool = False  # its scale is neither the source's nor the user's, and may be changed
    exact_places: int | None = None  # a value with more shows the column to be an inexact quotient


@dataclass(frozen=True, eq=False, repr=False)
class StoredTable(Table):
    path: tuple[str, str] | None = None  # schema and name, unless it is a native query
    definition: Hashable = None  # differs once the table has been altered
    index_orders: tuple[IndexOrder, ...] = ()  # that the dialect's ORDER BY can use
    sample: RowSample | None = None

    @property
    def stored_fields(self) -> list[StoredField]:
        return [field for field in self.fields if isinstance(field, StoredField)]


def stored_field(scalar: Scalar) -> StoredField | None:
    field = scalar.field if isinstance(scalar, Column) else None
    return field if isinstance(field, StoredField) else None


def is_carried(scalar: Scalar) -> bool:
    field = stored_field(scalar)
    return field is not None and field.carried


def declared_type(
    types: Mapping[str, str], path: Sequence[str], type_names: Iterable[str]
) -> SqlType | None:
    """The type that the user gave a column, by its path or else by its type in the source."""
    folded = {key.lower(): name for key, name in types.items()}
    for key in (".".join(path), ".".join(path[1:]), *type_names):
        if name := folded.get(key.lower()):
            try:
                return sql_type(str(scratch_cursor().sqltype(name)))
            except duckdb.Error:
                raise QueryError(f"{name!r}, declared for {key}, is not a DuckDB type") from None
    return None


def require_declared_columns(types: Mapping[str, str], table: Table, names: Iterable[str]) -> None:
    """A key that starts with one of the table's names must end with one of its columns."""
    names = {name.lower() for name in names}
    columns = {field.name.lower() for field in table.fields}
    for key in types:
        owner, _, column = key.lower().rpartition(".")
        if owner in names and column not in columns:
            listed = ", ".join(field.name for field in table.fields)
            raise QueryError(
                f"types= names {key}, but {table.name} has no such column. It has {listed}"
            )
