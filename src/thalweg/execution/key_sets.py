"""How the keys that are ranges, or the elements of lists, are read from a buffer."""

from __future__ import annotations

from datetime import UTC, date, datetime

import pyarrow as pa

from thalweg.algebra.relations import Aggregate, Limit, Project, Relation, filtered
from thalweg.algebra.runtime_filters import Elements, Span
from thalweg.algebra.scalars import (
    AggregateCall,
    Column,
    KeySet,
    Literal,
    Scalar,
    Verbatim,
    predicate,
)
from thalweg.algebra.types import BIGINT, BOOLEAN, Family
from thalweg.engines.sql.dialect.range_sets import (
    bounds_of,
    bridged,
    coarsened,
    covered_share,
    merged,
)

MOST_RANGES_READ = 2_000_000
_ALWAYS_FEW_RANGES = 200
_LEAST_PART = 0.05  # of a table. Its newest rows may be missing from its statistics
_MOST_COVERED = 0.8  # of a column's values. Ranges that hold more only slow its scan down
_BUCKETS, _WIDEST = 100, 1 << 62  # as many as a histogram has; without one, a bucket's width
_FEW_RANGES = 4  # which a source tries in turn
_TELLING_GAP = 3.0  # buckets
_WRITABLE = {  # every source can write a value between these
    Family.DATE: (date(2, 1, 2), date(9998, 12, 30)),
    Family.TIMESTAMP: (datetime(2, 1, 2), datetime(9998, 12, 30)),
    Family.TIMESTAMPTZ: (datetime(2, 1, 2, tzinfo=UTC), datetime(9998, 12, 30, tzinfo=UTC)),
}


def with_lists_unnested(rows: Relation, key_set: KeySet) -> tuple[Relation, KeySet]:
    """The rows and the keys, with a row for each element where a key is those of a list."""
    keys = list(key_set.keys)
    for position, key in enumerate(keys):
        if type(key) is Elements:
            keys[position] = element = Column("element", key.type)
            rows = _computed_apart(rows, (element, Verbatim("unnest({})", key.args, key.type)))
    return rows, key_set._replace(keys=tuple(keys))


def bounds_query(rows: Relation, span: Span) -> tuple[Relation, list[Column]]:
    """The distinct pairs of bounds, and their columns."""
    rows = filtered(rows, [predicate("is not null", term) for term in span.required])
    low, high = Column("low", span.type), Column("high", span.type)
    rows = _computed_apart(rows, (low, span.low), (high, span.high))
    columns = [Column("low", span.type), Column("high", span.type)]
    return Aggregate(rows, tuple(zip(columns, _writable(low, high), strict=True))), columns


def buckets_query(rows: Relation, bounds: Span) -> tuple[Relation, list[Column]]:
    """The least and the greatest key in each stretch of the filtered column's values.

    A few stray keys then do not widen the bounds of all the others.
    """
    key, width = bounds.low, _bucket_width(bounds)
    bucket = Verbatim(f"({{}} // {width})", (key,), BIGINT)
    low, high = Column("low", key.type), Column("high", key.type)
    ends = (
        (low, AggregateCall("min", (key,), key.type)),
        (high, AggregateCall("max", (key,), key.type)),
    )
    possible = bounds.type.bounds
    assert possible is not None
    fits = Verbatim(f"({{}} BETWEEN {possible[0]} AND {possible[-1]})", (key,), BOOLEAN)
    return Aggregate(filtered(rows, [fits]), ((Column("bucket", BIGINT), bucket),), ends), [
        low,
        high,
    ]


def few_ranges(buckets: pa.Table, bounds: Span) -> pa.Table | None:
    """Ranges around the buckets, apart only where that spares many values."""
    ranges = merged(buckets)
    if len(ranges) > 1:
        ranges = coarsened(bridged(ranges, _bucket_width(bounds) * _TELLING_GAP), _FEW_RANGES)
    return worth_sending(ranges, bounds, _FEW_RANGES)


def worth_sending(ranges: pa.Table, span: Span, limit: int) -> pa.Table | None:
    """Ranges that hold all of these, unless they would hardly filter.

    The `limit` is for ranges all over the table. Those in a part of it can spare fewer rows.
    """
    ranges = merged(ranges)
    if not len(ranges):
        return ranges
    if len(ranges) > _ALWAYS_FEW_RANGES:
        spanned = covered_share(bounds_of(coarsened(ranges, 1)), span.detail)
        part = 1.0 if spanned is None else max(spanned, _LEAST_PART)
        ranges = coarsened(ranges, max(int(limit * part), _ALWAYS_FEW_RANGES))
    bounds = bounds_of(ranges)
    if bounds == [(None, None)] or (covered_share(bounds, span.detail) or 0.0) > _MOST_COVERED:
        return None
    return ranges


def _bucket_width(bounds: Span) -> int:
    histogram = bounds.detail.histogram if bounds.detail else ()
    return int(histogram[-1] - histogram[0]) // _BUCKETS + 1 if histogram else _WIDEST


def _computed_apart(rows: Relation, *assignments: tuple[Column, Scalar]) -> Relation:
    """The limit keeps the scalars from being copied into what reads them."""
    return Limit(Project(rows, assignments), (), None)


def _writable(low: Column, high: Column) -> tuple[Scalar, Scalar]:
    """An infinite or far bound is moved outwards."""
    type = low.type
    if type.family is Family.DOUBLE:
        finite = "(CASE WHEN isfinite({0}) THEN {0} END)"
        return Verbatim(finite, (low,), type), Verbatim(finite, (high,), type)
    if type.family not in _WRITABLE:
        return low, high
    first, last = (Literal(value, type) for value in _WRITABLE[type.family])
    return (
        Verbatim("(CASE WHEN {0} >= {1} THEN least({0}, {2}) END)", (low, first, last), type),
        Verbatim("(CASE WHEN {0} <= {2} THEN greatest({0}, {1}) END)", (high, first, last), type),
    )
