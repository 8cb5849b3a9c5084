"""The stretch of its values in which an integer column lies.

    FROM trips JOIN payments USING (trip_id) WHERE requested_at >= '2025-10-01'

Ids grow with time, so the trips of the last quarter have the last ids. Both columns then follow the
order in which rows are stored, as their statistics show.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import sqrt

from thalweg.algebra.runtime_filters import bounds_for, can_be_bounded
from thalweg.algebra.scalars import Column, Scalar
from thalweg.algebra.tables import Statistics
from thalweg.optimizer.estimates.estimate import Estimate, Extent, KeyTest, overlap
from thalweg.optimizer.estimates.selectivity import position, shares_between
from thalweg.optimizer.tuning import BOUNDED_SHARE, MANY_KEYS

_IN_ORDER = 0.9  # the least correlation of a column with the order of rows
_MANY_BUCKETS, _STRAY_WIDTHS = 20, 3
_ERRANT_DEVIATIONS = 2  # how far from its place a row is still expected


def whole_extent(statistics: Statistics) -> Extent | None:
    """Without the few strays that can make an outer bucket far wider than the others."""
    bounds = statistics.histogram
    if len(bounds) < 2:
        return None
    low, high = bounds[0], bounds[-1]
    if len(bounds) > _MANY_BUCKETS:
        widest = _STRAY_WIDTHS * (bounds[-2] - bounds[1]) / len(bounds)
        low, high = max(low, bounds[1] - widest), min(high, bounds[-2] + widest)
    return float(min([low, *statistics.common])), float(max([high, *statistics.common]))


def narrow_extents(rows: Estimate, by_column: Mapping[Column | None, Sequence[Scalar]]) -> None:
    """Take in what a scan's conditions say of the keys of its `rows`."""
    keys = [(key, spread) for key, spread in rows.spreads.items() if spread.extent and key.field]
    for column, conditions in by_column.items() if keys else ():
        if column is None or column.field is None:
            continue
        own = column.field.statistics
        if abs(own.correlation) < _IN_ORDER or not (kept := shares_between(column, conditions)):
            continue
        for key, _ in keys:
            assert key.field is not None
            if key is column or abs(key.field.statistics.correlation) >= _IN_ORDER:
                spread, extent = rows.spreads[key], _carried(kept, own, key.field.statistics)
                rows.spreads[key] = spread._replace(extent=overlap(spread.extent, extent))


def share_within(operand: Scalar, own: Extent | None, keys: Extent | None) -> float:
    """The share of the values in an operand's `own` extent that lie in that of the keys."""
    if own is None or (both := overlap(own, keys)) is None:
        return 1.0
    field = operand.field if type(operand) is Column else None

    def size(extent: Extent) -> float:
        low, high = extent
        if field is None or len(bounds := field.statistics.histogram) < 2:
            return high - low
        return position(bounds, high) - position(bounds, low)

    return size(both) / size(own) if size(own) > 0 else 1.0


def bounds_test(
    input: Estimate, pairs: Sequence[tuple[Scalar, Scalar]], supplier: Estimate
) -> KeyTest | None:
    """The best test of bounds, if many keys lie in one stretch of a column of the input."""
    best, least = None, BOUNDED_SHARE
    for own, key in pairs if supplier.rows >= MANY_KEYS else ():
        if type(own) is Column and can_be_bounded((own, key)):
            keys = supplier.spread(key)
            share = share_within(own, input.spread(own).extent, keys.extent)
            if share <= least and keys.distinct >= MANY_KEYS:
                best, least = KeyTest(((own, bounds_for(own, key)),), supplier, 1.0), share
    return best


def _carried(kept: tuple[float, float], filtered: Statistics, key: Statistics) -> Extent:
    """The key's values in the rows that have this part of the filtered column's."""
    low, high = kept
    if filtered.correlation * key.correlation < 0:
        low, high = 1 - high, 1 - low
    blur = 0.0 if key is filtered else _displacement(filtered) + _displacement(key)
    return _quantile(key, low - blur), _quantile(key, high + blur)


def _displacement(statistics: Statistics) -> float:
    """As a share of the table. Spearman's correlation is 1 less 6 times its mean square."""
    return _ERRANT_DEVIATIONS * sqrt(max(1 - abs(statistics.correlation), 0.0) / 6)


def _quantile(statistics: Statistics, share: float) -> float:
    bounds = statistics.histogram
    place = min(max(share, 0.0), 1.0) * (len(bounds) - 1)
    bucket = min(int(place), len(bounds) - 2)
    return float(bounds[bucket] + (place - bucket) * (bounds[bucket + 1] - bounds[bucket]))
