"""Fetched columns that are finished as they arrive, and need nothing from DuckDB.

Each of DuckDB's statements takes a third of a millisecond or more, which is most of a small query.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import pyarrow as pa

from thalweg.algebra.scalars import SortKey
from thalweg.algebra.types import HUGEINT, Family, SqlType
from thalweg.engines.sql.driver.arrow_decoding import cast_decoder
from thalweg.execution.spool import Spool

FEW_ROWS = 2_048  # up to which Arrow is surely the quicker, and needs no way to be cancelled

# Arrow orders these, and tells them apart, as DuckDB does. It differs on NaN and on -0.0.
_COMPARED_ALIKE = (
    Family.BOOLEAN,
    Family.INTEGER,
    Family.DECIMAL,
    Family.TEXT,
    Family.DATE,
    Family.TIMESTAMP,
    Family.TIMESTAMPTZ,
)
_TYPES = {
    Family.BOOLEAN: pa.bool_(),
    Family.FLOAT: pa.float32(),
    Family.DOUBLE: pa.float64(),
    Family.TEXT: pa.string(),
    Family.BLOB: pa.binary(),
    Family.DATE: pa.date32(),
    Family.TIME: pa.time64("us"),
    Family.TIMESTAMP: pa.timestamp("us"),
    Family.TIMESTAMPTZ: pa.timestamp("us", "UTC"),
    Family.UUID: pa.uuid(),
}


class Fetched(NamedTuple):
    """Some of a fetch's columns."""

    spool: Spool
    table: pa.Table | None  # the whole fetch, unless it is still arriving, or has been spilled
    positions: list[int]
    types: list[SqlType]

    @property
    def is_few(self) -> bool:
        return self.table is not None and self.table.num_rows <= FEW_ROWS

    @property
    def is_comparable(self) -> bool:
        return all(type.family in _COMPARED_ALIKE for type in self.types)

    def in_order(self, keys: Fetched, order: Sequence[SortKey]) -> Fetched | None:
        """Sorted by other columns of the same fetch, if Arrow can do that as well as DuckDB."""
        if self.table is None or not (self.is_few and keys.is_comparable):
            return None
        names = self.table.schema.names
        sorting = [
            (
                names[position],
                "descending" if key.descending else "ascending",
                "at_start" if key.nulls_first else "at_end",
            )
            for position, key in zip(keys.positions, order, strict=True)
        ]
        return self._replace(table=self.table.sort_by(sorting))

    def to_arrow(self, names: Sequence[str], time_zone: str) -> pa.Table | None:
        """As DuckDB would give them. Any rows that are still arriving are waited for."""
        if any(type.family is Family.UUID for type in self.types):  # DuckDB gives their text
            return None
        table = self.table
        if table is None:
            table = pa.Table.from_batches(list(self.spool.drain()), self.spool.schema)
        columns = [table.column(position) for position in self.positions]
        for position, type in enumerate(self.types):
            if type.family is Family.TIMESTAMPTZ:
                columns[position] = columns[position].cast(pa.timestamp("us", time_zone))
        return pa.Table.from_arrays(columns, list(names))


def is_finished(arrived: pa.DataType, decoder: str, type: SqlType) -> bool:
    """Whether it holds values of the type already, so that its decoder would change none."""
    exact, idle_decoders = _finished_form(type)
    return decoder in idle_decoders and exact is not None and arrived == exact


@cache
def _finished_form(type: SqlType) -> tuple[pa.DataType | None, tuple[str, ...]]:
    return _arrow_type(type), ("{0}", cast_decoder(type))


def _arrow_type(type: SqlType) -> pa.DataType | None:
    if type.family is Family.DECIMAL:
        return pa.decimal128(type.precision, type.scale)
    if type is HUGEINT:
        return pa.decimal128(38, 0)
    if type.bounds is not None and type.width <= 8:
        return pa.type_for_alias(f"{'int' if type.bounds.start else 'uint'}{type.width * 8}")
    return _TYPES.get(type.family)
