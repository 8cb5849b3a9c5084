"""Sets of ranges, as tables of a low and a high bound. Both belong to the range, and null is open.

Every change here only adds values to a set, and none beyond its first and last bound.
"""

from __future__ import annotations

from bisect import bisect_right
from datetime import UTC
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from thalweg.algebra.tables import Statistics
from thalweg.engines.sql.driver.arrays import from_numpy

Bounds = list[tuple[Any, Any]]
_NAMES = ["low", "high"]


def merged(ranges: pa.Table) -> pa.Table:
    """The same values, as sorted ranges that neither overlap nor touch."""
    count = len(ranges)
    if not count:
        return ranges
    bounds = pa.concat_arrays([column.combine_chunks() for column in ranges.columns])
    ranks = _numbers(pc.rank(bounds, tiebreaker="dense").cast(pa.int64()), np.int64)  # nulls last
    is_open = _numbers(bounds.is_null().cast(pa.int8()), np.int8)[:count]
    lows, highs = np.where(is_open, 0, ranks[:count]), ranks[count:]
    order = np.argsort(lows)
    order = order[lows[order] <= highs[order]]
    if not len(order):
        return ranges.slice(0, 0)
    reach = np.maximum.accumulate(highs[order])
    starts = np.flatnonzero(np.concatenate([[True], lows[order][1:] > reach[:-1]]))
    ends = np.append(starts[1:], len(order)) - 1
    of_rank = np.zeros(ranks.max() + 1, np.int64)
    of_rank[ranks] = np.arange(len(bounds))
    apart = pa.table([_taken(bounds, order[starts]), _taken(bounds, of_rank[reach[ends]])], _NAMES)
    is_discrete = pa.types.is_integer(bounds.type) or pa.types.is_temporal(bounds.type)
    return bridged(apart, 1) if is_discrete else apart


def bridged(ranges: pa.Table, gap: float) -> pa.Table:
    """Without the gaps up to this wide, in the units in which Arrow holds the values."""
    return _with_gaps(ranges, np.flatnonzero(_gaps(ranges) > gap))


def coarsened(ranges: pa.Table, count: int) -> pa.Table:
    """At most so many ranges, with the widest gaps between them."""
    if len(ranges) <= count:
        return ranges
    widest = np.argsort(-_gaps(ranges), kind="stable")[: count - 1]
    return _with_gaps(ranges, np.sort(widest))


def divided(ranges: pa.Table, count: int) -> pa.Table:
    """Closed ranges of integers, cut where that makes about so many of like width."""
    if len(ranges) >= count or not pa.types.is_integer(ranges[0].type):
        return ranges
    if any(column.null_count for column in ranges.columns):
        return ranges
    bounds = bounds_of(ranges)
    width = -(-sum([high - low + 1 for low, high in bounds]) // count)
    pieces = [
        (start, min(start + width - 1, high))
        for low, high in bounds
        for start in range(low, high + 1, width)
    ]
    type = ranges[0].type
    stored = np.dtype(str(type))
    ends = [from_numpy(np.array(values, stored), type) for values in zip(*pieces, strict=True)]
    return pa.table(ends, _NAMES)


def bounds_of(ranges: pa.Table) -> Bounds:
    """The ranges as the values that literals hold."""
    return list(zip(*map(_values, ranges.columns), strict=True))


def covered_share(bounds: Bounds, statistics: Statistics | None) -> float | None:
    """About what share of a column's values lie in the ranges, if its statistics tell."""
    if statistics is None or not (statistics.histogram or statistics.common):
        return None
    lows = [low for low, _ in bounds[1:]]

    def is_covered(value: Any) -> bool:
        low, high = bounds[bisect_right(lows, value)]
        return (low is None or low <= value) and (high is None or value <= high)

    common, histogram = statistics.common, statistics.histogram
    rest = 1 - statistics.null_fraction - sum(common.values())
    share = sum([part for value, part in common.items() if is_covered(value)])
    return share + (rest * sum(map(is_covered, histogram)) / len(histogram) if histogram else 0.0)


def _gaps(ranges: pa.Table) -> NDArray[Any]:
    """The width of each. Text has none, so its gaps are ranked such that any few lie evenly."""
    count = len(ranges) - 1
    after, before = ranges[1].combine_chunks()[:count], ranges[0].combine_chunks()[1:]
    if pa.types.is_temporal(after.type):
        stored = pa.int32() if pa.types.is_date32(after.type) else pa.int64()
        after, before = after.view(stored), before.view(stored)
    elif pa.types.is_string(after.type) or pa.types.is_large_string(after.type):
        numbers = np.arange(1, count + 1)
        return np.asarray(numbers & -numbers)
    ends, starts = (_numbers(v.cast(pa.float64(), safe=False), np.float64) for v in (after, before))
    return np.asarray((starts / 2 - ends / 2).clip(max=1e300) * 2)


def _with_gaps(ranges: pa.Table, kept: NDArray[Any]) -> pa.Table:
    """Gap n follows range n."""
    firsts, lasts = np.concatenate([[0], kept + 1]), np.append(kept, len(ranges) - 1)
    return pa.table([_taken(ranges[0], firsts), _taken(ranges[1], lasts)], _NAMES)


def _taken(values: pa.Array, positions: NDArray[Any]) -> pa.Array:
    return values.take(from_numpy(positions.astype(np.int64), pa.int64()))


def _numbers(values: pa.Array, type: Any) -> NDArray[Any]:
    """`to_numpy` would import pandas."""
    if not len(values):
        return np.zeros(0, type)
    return np.frombuffer(values.buffers()[1], type)[values.offset : values.offset + len(values)]


def _values(column: pa.ChunkedArray) -> list[Any]:
    if not (pa.types.is_timestamp(column.type) and column.type.tz):
        return list(column.to_pylist())
    naive = column.cast(pa.timestamp("us")).to_pylist()
    return [moment and moment.replace(tzinfo=UTC) for moment in naive]
