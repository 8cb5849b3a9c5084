"""A sample of a table's rows, from a few hundred of its pages however large it is."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa

from thalweg.algebra.scalars import Column
from thalweg.algebra.spelling import quote
from thalweg.algebra.tables import Statistics
from thalweg.algebra.types import Family
from thalweg.engines.interface import Request, Unshippable
from thalweg.engines.postgres.catalog.table_sample import table_sample
from thalweg.engines.postgres.catalog.tables import Freshness, PostgresTable
from thalweg.engines.postgres.driver.questions import Inquiry, Question
from thalweg.engines.postgres.fetching.arrow_decoding import Wire, wire_format
from thalweg.engines.postgres.fetching.binary_copy import decoded
from thalweg.engines.sql.catalog.row_sample import RowSample
from thalweg.engines.sql.catalog.sampling import SAMPLE_ROWS, sampled_value, with_statistics
from thalweg.engines.sql.dialect.dialect import Dialect
from thalweg.engines.sql.driver.inquiries import asking
from thalweg.engines.sql.writing.requests import RequestWriter
from thalweg.errors import DataError

_MOST_ROWS = 10 * SAMPLE_ROWS  # in case the table has far more than is thought
_MILLISECONDS = 1000
_ALONE = {"max_parallel_workers_per_gather": "0"}
_UNFORESEEN_SHARE = 0.05  # of a sample, above the last value that statistics know
_FAMILIES = (
    *(Family.BOOLEAN, Family.INTEGER, Family.DECIMAL, Family.FLOAT, Family.DOUBLE, Family.TEXT),
    *(Family.DATE, Family.TIME, Family.TIMESTAMP, Family.TIMESTAMPTZ),
)


class _Taken(NamedTuple):
    columns: dict[str, pa.Array]
    share: float  # of the table

    @property
    def size(self) -> int:
        return len(next(iter(self.columns.values())))


def row_sample(table: PostgresTable) -> Inquiry[RowSample | None]:
    taken = yield from _take(table)
    return taken and RowSample(taken.columns, is_whole_table=taken.share == 1)


def few_rows(request: Request, dialect: Dialect, source: str) -> Inquiry[list[pa.Array] | None]:
    """The columns of a small scan. It takes no snapshot, so they serve only for estimates."""
    try:
        sql = RequestWriter(dialect, request).text()
    except Unshippable:
        return None
    wires = [wire_format(column, source) for column in request.columns]
    values = [f"c{position}" for position in range(len(wires))]
    return (yield from _columns(values, wires, f"({sql}) AS q"))


def with_fresh_statistics(table: PostgresTable) -> Inquiry[PostgresTable]:
    """The table, with statistics from a sample if the server's own are out of date."""
    if table.sampling is None or table.sampling.freshness is Freshness.CURRENT:
        return table
    if (taken := (yield from _take(table))) is None:
        return table
    rows = taken.size / taken.share
    if table.sampling.pages is None or taken.size == _MOST_ROWS:  # the share is only a guess
        rows = max(table.rows, taken.size)
    sample = [taken.columns.get(field.name) for field in table.fields]
    sampled = with_statistics(table, rows, sample, {}, taken.size == _MOST_ROWS)
    pairs = zip(table.fields, sampled.fields, strict=True)
    if table.sampling.freshness is Freshness.STALE or any(
        _has_gone_past(known.statistics, found.statistics) for known, found in pairs
    ):
        return sampled
    return replace(table, sample=sampled.sample)


def _has_gone_past(known: Statistics, found: Statistics) -> bool:
    if not (values := [*known.histogram[-1:], *known.common]):
        return False
    last = max(values)
    past = sum([share for value, share in found.common.items() if value > last])
    if found.histogram:
        rest = 1 - found.null_fraction - sum(found.common.values())
        past += rest * sum([bound > last for bound in found.histogram]) / len(found.histogram)
    return past > _UNFORESEEN_SHARE


def _take(table: PostgresTable) -> Inquiry[_Taken | None]:
    """None if it finds no row, or if the server will not give it at once."""
    fields = [f for f in table.stored_fields if f.type.family in _FAMILIES and not f.carried]
    if table.sampling is None or not fields:
        return None
    wires = [wire_format(Column(field.name, field.type), table.engine) for field in fields]
    values = [f"({sampled_value(field, quote)})" for field in fields]
    rows, share = table_sample(table, table.sampling.pages, SAMPLE_ROWS)
    arrays = yield from _columns(values, wires, f"{rows} LIMIT {_MOST_ROWS}")
    if arrays is None or not len(arrays[0]):
        return None
    return _Taken({field.name: array for field, array in zip(fields, arrays, strict=True)}, share)


def _columns(
    values: Sequence[str], wires: Sequence[Wire], rows: str
) -> Inquiry[list[pa.Array] | None]:
    select = f"SELECT {', '.join(map(Wire.selected, wires, values))} FROM {rows}"
    question = Question(select, settings=_ALONE, is_copy=True, milliseconds=_MILLISECONDS)
    if (yield from asking(question)).error is not None:
        return None
    if not (batches := list(decoded(question.copied(), [wire.sent for wire in wires]))):
        return [pa.nulls(0, wire.type) for wire in wires]
    arrays = map(pa.concat_arrays, zip(*batches, strict=True))
    try:
        return [wire.convert(array) for wire, array in zip(wires, arrays, strict=True)]
    except DataError:  # the query itself may read no such value
        return None
