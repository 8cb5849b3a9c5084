"""Tables whose stored values must be rewritten or checked to become DuckDB's."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import duckdb

from thalweg.algebra.scalars import Column, Scalar
from thalweg.algebra.tables import Field, Table
from thalweg.algebra.types import SqlType, sql_type
from thalweg.engines.sql.catalog.index_order import IndexOrder
from thalweg.errors import DataError, QueryError
from thalweg.scratch import scratch_cursor

_NUMBER = re.compile(r"-?(\d+\.?\d*|Infinity)|NaN")


@dataclass(frozen=True)
class Probe:
    """How to test a stored column so that its index serves, and no true match is lost.

    `column` is a template over the stored column, and the others over a copied value.
    """

    column: str = "{0}"
    equal: tuple[str, ...] = ("{0}",)  # every way in which the value may be stored
    bounds: tuple[str, str] | None = ("{0}", "{0}")  # no lower, and no higher, than any of them
    exact: bool = False  # what passes `equal` needs no second test
    strays: str = ""  # passed by the stored values that the others may miss


@dataclass(frozen=True, eq=False)
class StoredField(Field):
    table: str = ""
    probe: Probe | None = None
    indexed: bool = False
    carried: bool = False  # it travels as text and is checked on arrival, so nothing may use it


@dataclass(frozen=True, eq=False, repr=False)
class StoredTable(Table):
    path: tuple[str, str] | None = None  # schema and name, unless it is a native query
    definition: Hashable = None  # differs once the table has been altered
    is_view: bool = False
    index_orders: tuple[IndexOrder, ...] = ()  # that the dialect's ORDER BY can use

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


def misfit(
    table: str, column: str, type: str, value: object, example: str | None = None
) -> DataError:
    """`table` is named as users write it, with its source. `example` is a type to suggest."""
    is_number = type.startswith("DECIMAL") and _NUMBER.fullmatch(str(value))
    example = example or ("DOUBLE" if is_number else "VARCHAR")  # as text, numbers sort wrongly
    return DataError(
        f"Column {column} of {table} holds {value!r:.200}, which does not fit {type}."
        f" {advice(table, column, example)}"
    )


def advice(table: str, column: str, example: str) -> str:
    key = f"{table.partition('.')[2]}.{column}"
    return (
        f"Declare another type in the source's options, such as types={{{key!r}: {example!r}}}; a"
        " key may also be the source's name for a type"
    )
