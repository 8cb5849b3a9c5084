"""A sample of a table, at a small and bounded cost, and in one round trip as a rule."""

from __future__ import annotations

import random
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import pyarrow as pa

from thalweg.algebra.scalars import Column
from thalweg.algebra.types import Family
from thalweg.engines.mysql.driver.connection import Rejected
from thalweg.engines.mysql.driver.messages import longest_statement
from thalweg.engines.mysql.driver.questions import Inquiry, Question
from thalweg.engines.mysql.driver.server import Server
from thalweg.engines.sql.catalog.sampling import (
    SAMPLE_ROWS,
    sample_statement,
    sampled_columns,
    with_statistics,
)
from thalweg.engines.sql.catalog.tables import StoredTable
from thalweg.engines.sql.driver.arrow_decoding import typed_batch
from thalweg.engines.sql.quoting import backquoted
from thalweg.errors import DataError

_BUDGET = 0.5  # seconds for a statement whose work is bounded
_VIEW_BUDGET = 0.06  # a view may be any amount of work
_RUNS = 200  # of neighbouring rows, each one descent of the index
_SMALL_TABLE = 100_000  # rows, which take some tens of milliseconds to go through
_LOW, _SPAN, _WIDTH = "@_low", "@_span", "@_width"  # of the key, and of one run of it


class Sample(NamedTuple):
    rows: float  # in the whole table
    arrays: list[pa.Array] | None
    only_first_rows: bool

    def describe(self, table: StoredTable, distinct: Mapping[str, float]) -> StoredTable:
        return with_statistics(table, self.rows, self.arrays, distinct, self.only_first_rows)


def sample(server: Server, table: StoredTable) -> Inquiry[Sample]:
    rows = table.rows
    if table.is_view:
        spread = []
    elif rows <= SAMPLE_ROWS:
        spread = _counted_sampling(server, table)
    else:
        spread = _spread(server, table)
    yield spread
    if spread and not spread[0].error and (arrays := _arrays(spread[-1], table)):
        if rows <= SAMPLE_ROWS:
            [(rows,)] = spread[0].rows()
        if len(arrays[0]) >= min(rows, SAMPLE_ROWS / 10):
            return Sample(rows, arrays, only_first_rows=len(arrays[0]) == 2 * SAMPLE_ROWS)
    yield [first_rows := _sampling(server, table, "TRUE", SAMPLE_ROWS)]
    return _of_first_rows(rows, _arrays(first_rows, table))


def requested_rows(
    server: Server, sql: str, columns: Sequence[Column], source: str
) -> Inquiry[list[pa.Array] | None]:
    """Rows for estimates, if they come quickly and fit their types."""
    question = Question(server.with_time_limit(sql, _BUDGET), in_batches=True)
    if len(question.sql.encode()) > longest_statement(server.max_message, [sql]):
        return None
    yield [question]
    return _typed(question, columns, source)


def _of_first_rows(rows: float, arrays: list[pa.Array] | None) -> Sample:
    if arrays is not None:
        found = len(arrays[0])
        rows = found if found < SAMPLE_ROWS else max(rows, found + 1)
    return Sample(rows, arrays, only_first_rows=True)


def _counted_sampling(server: Server, table: StoredTable) -> list[Question]:
    """The server's own count lags behind a load, so a table that seems tiny is counted."""
    count = f"SELECT count(*) FROM (SELECT 1 FROM {table.reference} LIMIT {2 * _SMALL_TABLE}) AS t"
    return [
        Question(server.with_time_limit(count, _BUDGET)),
        _sampling(server, table, f"RAND(0) * ({count}) < {SAMPLE_ROWS}", 2 * SAMPLE_ROWS),
    ]


def _spread(server: Server, table: StoredTable) -> list[Question]:
    """Questions of which the last picks rows from all over the table, if that is cheap."""
    integers = {f.name for f in table.fields if f.type.family is Family.INTEGER and f.read == "{0}"}
    leading = [index[0] for index in table.indexes[:1] if index[0] in integers]
    share = SAMPLE_ROWS / table.rows
    # Runs of a key that repeats would miss its common values, or hold little else.
    if table.rows <= _SMALL_TABLE and tuple(leading) not in table.keys:
        return [_sampling(server, table, f"RAND(0) < {share:.6f}", 2 * SAMPLE_ROWS)]
    if not leading:
        return []
    key = f"t.{backquoted(leading[0])}"
    runs = _sampling(server, table, _runs(key, share), 2 * SAMPLE_ROWS)
    return [_measuring(table, key, share), runs]


def _measuring(table: StoredTable, key: str, share: float) -> Question:
    """The ends of the key stay on the server, which saves a round trip."""
    span = f"(CAST(max({key}) AS DECIMAL(21)) - min({key}) + 1)"
    width = f"greatest(1, round({span} * {share / _RUNS:.15f}))"
    return Question(
        f"SELECT min({key}) + 0.0, {span}, {width} INTO {_LOW}, {_SPAN}, {_WIDTH}"
        f" FROM {table.reference} AS t"
    )


def _runs(key: str, share: float) -> str:
    """A short run from each stretch of an integer key. The last has the newest rows."""
    chance = random.Random(0)
    places = [(run + chance.uniform(0, 1 - share)) / _RUNS for run in range(_RUNS - 1)]
    starts = [f"{_LOW}+floor({_SPAN}*{place:.9f})" for place in places]
    starts.append(f"{_LOW}+{_SPAN}-{_WIDTH}")
    return " OR ".join(f"{key} BETWEEN {start} AND {start}+{_WIDTH}-1" for start in starts)


def _sampling(server: Server, table: StoredTable, condition: str, limit: int) -> Question:
    sql = sample_statement(table, backquoted, condition, limit)
    budget = _VIEW_BUDGET if table.is_view else _BUDGET
    return Question(server.with_time_limit(sql, budget), in_batches=True)


def _arrays(sampling: Question, table: StoredTable) -> list[pa.Array] | None:
    return _typed(sampling, sampled_columns(table), table.engine)


def _typed(question: Question, columns: Sequence[Column], source: str) -> list[pa.Array] | None:
    no_rows = [pa.nulls(0, pa.binary())] * len(columns)
    with suppress(Rejected, DataError):
        batches = [no_rows, *(batch.columns() for batch in question.batches())]
        arrays = [pa.concat_arrays(pieces) for pieces in zip(*batches, strict=True)]
        return list(typed_batch(arrays, columns, source).columns)
    return None
