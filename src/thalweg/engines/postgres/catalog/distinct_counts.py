"""Correct the server's count of an indexed column's distinct values.

ANALYZE reads 30,000 rows, and takes the values that it missed to be as frequent as those that it
saw. Where a few customers place most orders, or a value's rows lie together, it counts several
times too few. But a histogram's bounds are a fair sample of the rows, and an index tells how often
each occurs. A row whose value occurs n times stands for 1/n of a value (Horvitz and Thompson).

Where the statistics are about to be replaced, the server picks the rows itself, so that the count
need not wait a round trip for the new histogram.
"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from thalweg.algebra.spelling import quote
from thalweg.algebra.tables import Statistics
from thalweg.engines.postgres.catalog.fields import PostgresField
from thalweg.engines.postgres.catalog.table_sample import table_sample
from thalweg.engines.postgres.catalog.tables import Freshness, PostgresTable
from thalweg.engines.postgres.driver.questions import Inquiry, Question
from thalweg.engines.postgres.literals import string
from thalweg.engines.sql.driver.inquiries import asking

Occurrences = Mapping[str, Sequence[tuple[str, int]]]
"""By column, the values of some rows as text, each with how many rows have it."""

_LEAST_ROWS = 100_000  # of a smaller table, ANALYZE has seen enough
_LEAST_DISTINCT = 3_000  # with fewer, it has seen most values many times
_LEAST_BOUNDS, _MOST_BOUNDS = 50, 200
_MOST_COUNTED = 50  # rows of one value
_NOTICED_ERROR = 1.4  # a hundred bounds are themselves off by a fifth or so
_TYPES = ("int4", "int8", "text", "varchar", "uuid")
_PICKED_ROWS = 150  # some will have a common value, or none
_COMPARED_CHARACTERS = 256  # no common value is longer
_BY_INDEX = {"enable_seqscan": "off", "enable_bitmapscan": "off"}
_MILLISECONDS = 100


def occurrences(table: PostgresTable) -> Inquiry[Occurrences]:
    """Nothing, if the server will not answer at once."""
    if table.rows < _LEAST_ROWS or not (table.self_contained and table.sampling):
        return {}
    fields = [f for f in table.fields if isinstance(f, PostgresField) and _is_countable(f, table)]
    if table.sampling.freshness is Freshness.CURRENT:
        fields = [field for field in fields if _is_doubtful(field.statistics, table.rows)]
        picking, picks = "", [_bounds(field) for field in fields]
    else:
        rows, _ = table_sample(table, table.sampling.pages, _PICKED_ROWS)
        names = [quote(field.name) for field in fields]
        picking = f"WITH picks AS (SELECT {', '.join(names)} FROM {rows} LIMIT {_MOST_BOUNDS * 2}) "
        picks = [f"(SELECT {name} FROM picks WHERE {name} IS NOT NULL)" for name in names]
    if not fields:
        return {}
    counts = ", ".join(_counts(table, *pair) for pair in zip(fields, picks, strict=True))
    question = Question(f"{picking}SELECT {counts}", settings=_BY_INDEX, milliseconds=_MILLISECONDS)
    if (yield from asking(question)).error is not None:
        return {}
    [row] = question.rows()
    return {field.name: json.loads(found or "[]") for field, found in zip(fields, row, strict=True)}


def with_distinct_counts(table: PostgresTable, counted: Occurrences) -> PostgresTable:
    fields = tuple(
        replace(field, statistics=_corrected(field.statistics, table.rows, counted[field.name]))
        if field.name in counted and _is_doubtful(field.statistics, table.rows)
        else field
        for field in table.fields
    )
    return replace(table, fields=fields) if counted else table


def _is_countable(field: PostgresField, table: PostgresTable) -> bool:
    is_scalar = field.stored.name in _TYPES and not field.stored.dimensions
    return "=" in field.lookups and is_scalar and (field.name,) not in table.keys


def _is_doubtful(statistics: Statistics, rows: float) -> bool:
    values = rows * (1 - statistics.null_fraction)
    has_bounds = len(statistics.histogram) >= _LEAST_BOUNDS
    return has_bounds and _LEAST_DISTINCT <= (statistics.distinct or 0) < values / _NOTICED_ERROR


def _type(field: PostgresField) -> str:
    return "text" if field.stored.name == "varchar" else field.stored.name


def _bounds(field: PostgresField) -> str:
    """As a FROM item. The first and the last are no random picks."""
    bounds = field.statistics.histogram[1:-1]
    listed = ", ".join(string(str(bound)) for bound in bounds[:: len(bounds) // _MOST_BOUNDS + 1])
    return f"unnest(ARRAY[{listed}]::{_type(field)}[])"


def _counts(table: PostgresTable, field: PostgresField, picks: str) -> str:
    """SQL for how often each of the picked values occurs."""
    type = _type(field)
    is_same = f"t.{quote(field.name)}::{type} = picked.value::{type}"
    matches = f"SELECT FROM ONLY {table.relation} AS t WHERE {is_same} LIMIT {_MOST_COUNTED}"
    count = f"(SELECT count(*) FROM ({matches}) AS found)"
    text = f"substr(picked.value::text, 1, {_COMPARED_CHARACTERS})"
    return f"(SELECT json_agg(json_build_array({text}, {count})) FROM {picks} AS picked (value))"


def _corrected(
    statistics: Statistics, rows: float, counted: Sequence[tuple[str, int]]
) -> Statistics:
    """A bound that occurs no more has been deleted since."""
    common = set(map(str, statistics.common))
    counts = [count for value, count in counted if count and value not in common]
    known = statistics.distinct or 1.0
    if len(counts) < _LEAST_BOUNDS / 2:
        return statistics
    uncommon = rows * (1 - statistics.null_fraction - sum(statistics.common.values()))
    frequent = max(2 * _MOST_COUNTED, uncommon / known)  # a guess, where counting stopped
    per_row = fmean(1 / (count if count < _MOST_COUNTED else frequent) for count in counts)
    distinct = len(statistics.common) + uncommon * per_row
    is_wrong = distinct > known * _NOTICED_ERROR
    return replace(statistics, distinct=distinct) if is_wrong else statistics
