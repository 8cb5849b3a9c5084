"""The rows of a table that other tables refer to most, fetched by key and kept for estimates."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import closing
from typing import Any, NamedTuple

import pyarrow as pa

from thalweg.algebra.relations import Scan
from thalweg.algebra.scalars import Column, Literal, predicate
from thalweg.algebra.tables import Field, Table
from thalweg.algebra.types import Family
from thalweg.cancellation import current
from thalweg.engines.interface import Engine, Request, Unshippable
from thalweg.engines.sql.catalog.row_sample import RowSample
from thalweg.engines.sql.catalog.tables import StoredField
from thalweg.errors import DataError, StaleCatalog

_MOST_KEYS = 5_000
_SHORT_TEXT = 64  # bytes, on average
_FIXED_WIDTH = (
    *(Family.BOOLEAN, Family.INTEGER, Family.DECIMAL, Family.FLOAT, Family.DOUBLE),
    *(Family.DATE, Family.TIMESTAMP, Family.TIMESTAMPTZ),
)


class KeyRows(NamedTuple):
    values: frozenset[Any] = frozenset()  # that were asked for
    rows: RowSample | None = None

    def including(
        self, engine: Engine, table: Table, key: Field, wanted: Collection[Any]
    ) -> KeyRows:
        """Earlier keys are kept too, so that queries which take turns ask only once each."""
        if self.values.issuperset(wanted):
            return self
        values = self.values.union(wanted) if len(self.values) < _MOST_KEYS else frozenset(wanted)
        return KeyRows(values, _fetched(engine, table, key, sorted(values)))


def _fetched(engine: Engine, table: Table, key: Field, values: list[Any]) -> RowSample | None:
    fields = [key, *(field for field in table.fields if field is not key and _is_small(field))]
    columns = tuple(Column(field.name, field.type, field) for field in fields)
    condition = predicate("in", columns[0], *(Literal(value, key.type) for value in values))
    scan = Scan(table, columns, (condition,))
    if not (engine.indexed(table, columns[0]) and engine.evaluates(condition)):
        return None
    try:
        with closing(engine.snapshot([table])) as snapshot, current().on_cancel(snapshot.cancel):
            snapshot.verify()
            fetch = snapshot.fetch(Request(scan, columns, rows=len(values)))
            batches = [batch for part in fetch.parts for batch in part.batches()]
    except StaleCatalog:
        raise
    except (DataError, Unshippable):  # the query itself may read no such value
        return None
    arrays = pa.Table.from_batches(batches, fetch.schema).columns
    return RowSample({f.name: array for f, array in zip(fields, arrays, strict=True)}, False)


def _is_small(field: Field) -> bool:
    """A column whose type was inferred is left out: one of its values could change that type."""
    if isinstance(field, StoredField) and (field.carried or field.inferred):
        return False
    if field.type.family is Family.TEXT:
        return 0 < (field.statistics.width or 0) <= _SHORT_TEXT
    return field.type.family in _FIXED_WIDTH
