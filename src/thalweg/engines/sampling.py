"""The statistics of a column, from a sample of its values and the table's row count."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from thalweg.algebra.tables import Statistics

SAMPLE_ROWS = 20_000
_COMMON_VALUES = 200
_BUCKETS = 100
_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_FREQUENT = 10  # sightings past which a value says nothing about the unseen ones


def column_statistics(sample: pa.Array | pa.ChunkedArray, rows: float) -> Statistics:
    """`sample` holds rows picked uniformly and kept in storage order, in the column's own type."""
    if not len(sample):
        return Statistics(distinct=0.0 if rows == 0 else None)
    if pa.types.is_dictionary(sample.type):
        sample = sample.cast(sample.type.value_type)
    values = sample.drop_null()
    null_fraction = 1 - len(values) / len(sample)
    if not len(values):
        return Statistics(distinct=0.0, null_fraction=1.0)
    width = _width(values)
    try:
        ordered = values.take(pc.sort_indices(values))
        tally = pc.value_counts(ordered)
    except pa.ArrowException:  # lists, structs, intervals
        return Statistics(null_fraction=null_fraction, width=width)
    seen, counts = tally.field("values"), tally.field("counts").to_pylist()
    distinct = _distinct(counts, max(rows, len(sample)) * (1 - null_fraction))
    common = _common(counts, distinct)
    return Statistics(
        distinct=distinct,
        null_fraction=null_fraction,
        width=width,
        common={
            value: counts[at] / len(sample)
            for at in common
            if (value := _literal(seen[at])) is not None
        },
        histogram=_histogram(seen, counts, set(common)),
        correlation=_correlation(values),
    )


def _width(values: pa.Array | pa.ChunkedArray) -> float:
    if pa.types.is_string(values.type) or pa.types.is_binary(values.type):
        return float(pc.mean(pc.binary_length(values)).as_py())
    return float(values.nbytes / len(values))


def _distinct(counts: list[int], rows: float) -> float:
    """Haas and Stokes' first-order jackknife, on the rare values only so that skew is harmless."""
    rare = [count for count in counts if count <= _FREQUENT]
    if not rare:
        return float(len(counts))
    sampled, once, share = sum(rare), rare.count(1), sum(counts) / rows
    estimate = sampled * len(rare) / (sampled - once + once * share)
    return min(rows, len(counts) - len(rare) + estimate)


def _common(counts: list[int], distinct: float) -> list[int]:
    """The positions of the values whose counts say more than the average does."""
    if len(counts) <= _COMMON_VALUES and distinct < len(counts) + 1:
        return list(range(len(counts)))
    average = sum(counts) / distinct
    floor = max(average + 4 * average**0.5, 4)  # beyond what chance gives
    found = [at for at, count in enumerate(counts) if count > floor]
    return sorted(found, key=lambda at: -counts[at])[:_COMMON_VALUES]


def _histogram(seen: pa.Array, counts: list[int], common: set[int]) -> tuple[Any, ...]:
    others = [at for at, count in enumerate(counts) if at not in common for _ in range(count)]
    if len(others) < 2:
        return ()
    last = len(others) - 1
    buckets = min(_BUCKETS, last)
    bounds = (_literal(seen[others[step * last // buckets]]) for step in range(buckets + 1))
    return tuple(bound for bound in bounds if bound is not None)


def _correlation(values: pa.Array | pa.ChunkedArray) -> float:
    """Spearman's, on a thinned sample. Ties keep storage order, as they do in an index."""
    order = pc.sort_indices(values[:: max(1, len(values) // 1000)]).to_pylist()
    if len(order) < 2:
        return 1.0
    squares: int = sum((rank - at) ** 2 for rank, at in enumerate(order))
    return 1 - 6 * squares / (len(order) ** 3 - len(order))


def _literal(scalar: pa.Scalar) -> Any:
    """The value as a literal holds it, or None where none can: NaN, infinite dates, structs."""
    try:
        if pa.types.is_timestamp(scalar.type):  # `as_py` would import pandas
            moment = datetime(1970, 1, 1, tzinfo=UTC if scalar.type.tz else None)
            return moment + timedelta(
                microseconds=scalar.value * _NANOSECONDS[scalar.type.unit] // 1000
            )
        value = scalar.as_py()
    except (OverflowError, ValueError):
        return None
    return None if value != value or isinstance(value, dict | list | tuple) else value
