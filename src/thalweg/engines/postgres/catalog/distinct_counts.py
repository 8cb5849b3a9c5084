"""Correct the server's count of an indexed column's distinct values.

ANALYZE reads 30,000 rows, and takes the values that it missed to be as frequent as those that it
saw. Where a few customers place most orders, or a value's rows lie together, it counts several
times too few. But a histogram's bounds are a fair sample of the rows, and an index tells how often
each occurs. A row whose value occurs n times stands for 1/n of a value (Horvitz and Thompson).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from thalweg.algebra.spelling import quote
from thalweg.algebra.tables import Statistics
from thalweg.engines.interface import Detached, LockWait
from thalweg.engines.postgres.catalog.fields import PostgresField
from thalweg.engines.postgres.catalog.tables import PostgresTable
from thalweg.engines.postgres.driver.connection import ServerError
from thalweg.engines.postgres.driver.server import Server
from thalweg.engines.postgres.literals import string
from thalweg.errors import DataError

_LEAST_ROWS = 100_000  # of a smaller table, ANALYZE has seen enough
_LEAST_DISTINCT = 3_000  # with fewer, it has seen most values many times
_LEAST_BOUNDS, _MOST_BOUNDS = 50, 200
_MOST_COUNTED = 50  # rows of one value
_NOTICED_ERROR = 1.4  # a hundred bounds are themselves off by a fifth or so
_TYPES = ("int4", "int8", "text", "varchar", "uuid")
_LIMITS = (
    "SET LOCAL statement_timeout = 100; SET LOCAL enable_seqscan = off;"
    " SET LOCAL enable_bitmapscan = off"
)


def with_distinct_counts(server: Server, table: PostgresTable) -> PostgresTable:
    """The table as it was, if the server will not answer at once."""
    if table.rows < _LEAST_ROWS or not (table.self_contained and table.sampling):
        return table
    doubtful = [f for f in table.fields if isinstance(f, PostgresField) and _is_doubtful(f, table)]
    if not doubtful:
        return table
    select = f"SELECT {', '.join(_occurrences(table, field) for field in doubtful)}"
    try:
        with server.borrow() as connection:
            connection.execute(_LIMITS)
            [row] = connection.rows(select)
    except (ServerError, DataError, LockWait, Detached):
        return table
    corrected = {
        field.name: _corrected(field.statistics, table.rows, [*map(int, counts.split())])
        for field, counts in zip(doubtful, row, strict=True)
    }
    fields = (replace(f, statistics=corrected.get(f.name, f.statistics)) for f in table.fields)
    return replace(table, fields=tuple(fields))


def _is_doubtful(field: PostgresField, table: PostgresTable) -> bool:
    statistics = field.statistics
    values = table.rows * (1 - statistics.null_fraction)
    return (
        "=" in field.lookups
        and field.stored.name in _TYPES
        and not field.stored.dimensions
        and len(statistics.histogram) >= _LEAST_BOUNDS
        and _LEAST_DISTINCT <= (statistics.distinct or 0) < values / _NOTICED_ERROR
    )


def _occurrences(table: PostgresTable, field: PostgresField) -> str:
    """SQL for how often each bound occurs. The first and the last are no random picks."""
    bounds = field.statistics.histogram[1:-1]
    listed = ", ".join(string(str(bound)) for bound in bounds[:: len(bounds) // _MOST_BOUNDS + 1])
    type = "text" if field.stored.name == "varchar" else field.stored.name
    column = f"t.{quote(field.name)}::{type}"
    matches = f"SELECT FROM ONLY {table.relation} AS t WHERE {column} = picked.bound"
    count = f"(SELECT count(*) FROM ({matches} LIMIT {_MOST_COUNTED}) AS found)"
    each_bound = f"unnest(ARRAY[{listed}]::{type}[]) AS picked (bound)"
    return f"(SELECT string_agg({count}::text, ' ') FROM {each_bound})"


def _corrected(statistics: Statistics, rows: float, occurrences: Sequence[int]) -> Statistics:
    """A bound that occurs no more has been deleted since."""
    known, counts = statistics.distinct or 1.0, [count for count in occurrences if count]
    if len(counts) < _LEAST_BOUNDS / 2:
        return statistics
    uncommon = rows * (1 - statistics.null_fraction - sum(statistics.common.values()))
    frequent = max(2 * _MOST_COUNTED, uncommon / known)  # a guess, where counting stopped
    per_row = fmean(1 / (count if count < _MOST_COUNTED else frequent) for count in counts)
    distinct = len(statistics.common) + uncommon * per_row
    is_wrong = distinct > known * _NOTICED_ERROR
    return replace(statistics, distinct=distinct) if is_wrong else statistics
