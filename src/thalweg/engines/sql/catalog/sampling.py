"""A small sample of a source's table, and the statistics that it gives the table's fields."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import pyarrow as pa

from thalweg.algebra.scalars import Column
from thalweg.algebra.tables import Statistics
from thalweg.algebra.types import VARCHAR, Family
from thalweg.engines.sampling import column_statistics
from thalweg.engines.sql.catalog.row_sample import RowSample
from thalweg.engines.sql.catalog.tables import StoredField, StoredTable

T = TypeVar("T", bound=StoredTable)

SAMPLE_ROWS = 2_000  # few enough to read while the first query waits
UNKNOWN_ROWS = 100_000  # arbitrary, for a view that its source cannot count
NATIVE_ROWS = 1_000  # arbitrary, for a native query
_SAMPLED_LENGTH = 256
_IN_ORDER = 0.9  # the correlation of a column whose later rows have other values
_SAMPLED_AS_TEXT = (Family.UUID, Family.TIME)  # unlike their literals
_LONG = (Family.TEXT, Family.JSON, Family.BLOB)


def sampled_value(field: StoredField, quote: Callable[[str], str]) -> str:
    """SQL for what a sample needs of a value of the table `t`, which is never large."""
    if field.carried:
        return "NULL"
    value = field.read.format(f"t.{quote(field.name)}")
    return f"substr({value}, 1, {_SAMPLED_LENGTH})" if field.type.family in _LONG else value


def sample_statement(
    table: StoredTable, quote: Callable[[str], str], condition: str, limit: int = SAMPLE_ROWS
) -> str:
    """`condition` picks the rows. It calls the table `t`."""
    values = ", ".join(sampled_value(field, quote) for field in table.stored_fields)
    return f"SELECT {values} FROM {table.reference} AS t WHERE {condition} LIMIT {limit}"


def sampled_columns(table: StoredTable) -> list[Column]:
    """What `sample_statement` selects."""
    return [Column(f.name, VARCHAR if f.carried else f.type) for f in table.stored_fields]


def with_statistics(
    table: T,
    rows: float,
    sample: Sequence[pa.Array | None] | None,
    distinct: Mapping[str, float],
    only_first_rows: bool = False,
) -> T:
    """The table, described by a sample and by the distinct counts that the source knows.

    A field that has None in the sample keeps its statistics.
    """
    distinct = {**distinct, **{key[0]: rows for key in table.keys if len(key) == 1}}
    arrays = sample or [None] * len(table.fields)
    size = max([len(values) for values in arrays if values is not None], default=-1)
    sampled_every_row = size >= rows
    fields, kept = [], {}
    for field, values in zip(table.stored_fields, arrays, strict=True):
        statistics = field.statistics
        if values is not None and not field.carried:
            statistics = column_statistics(values, rows)
            if only_first_rows and not sampled_every_row and _goes_on(statistics):
                seen = len(values.unique())
                statistics = replace(statistics, distinct=seen * rows / size)
                statistics = replace(statistics, common={}, histogram=())
            elif field.type.family not in (Family.JSON, Family.BLOB):  # of no use once cut short
                kept[field.name] = values
            if field.type.family in _SAMPLED_AS_TEXT:
                statistics = replace(statistics, common={}, histogram=())
        if field.name in distinct and (values is None or not sampled_every_row):
            statistics = replace(statistics, distinct=distinct[field.name])
        fields.append(replace(field, statistics=statistics))
    row_sample = RowSample(kept, sampled_every_row) if kept else None
    return replace(table, rows=rows, fields=tuple(fields), sample=row_sample)


def _goes_on(first_rows: Statistics) -> bool:
    """Whether a column's values change as rows are added, so that later ones are unknown."""
    varies = len(first_rows.common) + len(first_rows.histogram) > 2
    return varies and abs(first_rows.correlation) > _IN_ORDER
