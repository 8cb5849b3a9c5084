"""How much of a table its indexes would have a scan read, and where to cut a range of one."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from thalweg.algebra.relations import Scan
from thalweg.algebra.runtime_filters import RangeFilter
from thalweg.algebra.scalars import Call, Column, KeySetFilter, Literal, Scalar, is_call
from thalweg.algebra.tables import Statistics
from thalweg.algebra.types import BOOLEAN, Family
from thalweg.engines.interface import Engine, Request
from thalweg.engines.sql.dialect.range_sets import bounds_of

_LOWER, _UPPER = (">", ">="), ("<", "<=")
_IN_ORDER = 0.9  # the correlation of a column whose ranges lie together in storage
_DIVISIBLE = (Family.INTEGER, Family.DATE, Family.TIMESTAMP, Family.TIMESTAMPTZ)


class IndexRange(NamedTuple):
    """What a scan's conditions leave of one indexed column."""

    column: Column
    share: float  # of the table's rows. Zero where statistics do not tell
    # Values from one end to the other, with about as many rows between each and the next.
    quantiles: Sequence[Any] = ()

    @property
    def is_stretch(self) -> bool:
        """Whether it can be cut into pieces, each of whose rows lie together in storage."""
        field = self.column.field
        in_order = field is not None and abs(field.statistics.correlation) > _IN_ORDER
        return in_order and len(self.quantiles) > 1

    def pieces(self, count: int) -> list[tuple[Scalar, ...]]:
        """Up to `count` sets of conditions, of which each value but null passes exactly one."""
        if len(self.quantiles) < 2:
            return []
        cuts = sorted({self._value_at(way / count) for way in range(1, count)})
        return [
            tuple(
                Call(name, (self.column, Literal(cut, self.column.type)), BOOLEAN)
                for name, cut in ((">=", start), ("<", stop))
                if cut is not None
            )
            for start, stop in pairwise([None, *cuts, None])
        ]

    def _value_at(self, share: float) -> Any:
        position, fraction = divmod(share * (len(self.quantiles) - 1), 1)
        low, high = self.quantiles[int(position) : int(position) + 2]
        return low + (high - low) * round(fraction * 100) // 100


def narrowest_range(request: Request, engine: Engine, scan: Scan) -> IndexRange | None:
    """That of the index which the source is likeliest to use. None if no index is of use."""
    conditions = defaultdict[Column, list[Scalar]](list)
    for predicate in scan.predicates:
        if isinstance(predicate, KeySetFilter) and predicate.key_set not in request.keys:
            continue  # it was dropped
        for arg in predicate.args:
            if isinstance(arg, Column):
                conditions[arg] += _as_comparisons(predicate, request)
    ranges = [
        _range_of(column, own)
        for column, own in conditions.items()
        if engine.indexed(scan.table, column)
    ]
    if ranges:
        ranges += filter(None, (_after_equalities(i, conditions) for i in scan.table.indexes))
    return min(ranges, key=lambda found: found.share, default=None)


def _after_equalities(
    index: Sequence[str], conditions: Mapping[Column, Sequence[Scalar]]
) -> IndexRange | None:
    """The range of a later column, as of `day` in an index on `(status, day)` for one status."""
    by_name = {column.field.name: column for column in conditions if column.field}
    share = 1.0
    for position, name in enumerate(index):
        if (column := by_name.get(name)) is None:
            break
        found = _range_of(column, conditions[column])
        share *= found.share
        if not any(is_call(term, "=") or is_call(term, "in") for term in conditions[column]):
            return found._replace(share=share) if position and found.quantiles else None
    return None


def _as_comparisons(predicate: Scalar, request: Request) -> list[Scalar]:
    """A filter that has turned out to be one range is like the two tests of its ends."""
    if type(predicate) is not RangeFilter or len(ranges := request.keys[predicate.key_set]) != 1:
        return [predicate]
    [operand], [ends] = predicate.args, bounds_of(ranges)
    return [
        Call(name, (operand, Literal(end, operand.type)), BOOLEAN)
        for name, end in zip((">=", "<="), ends, strict=True)
        if end is not None
    ]


def _range_of(column: Column, conditions: Sequence[Scalar]) -> IndexRange:
    statistics = column.field.statistics if column.field else Statistics()
    share, lows, highs = 1 - statistics.null_fraction, [], []
    for condition in conditions:
        if is_call(condition, "is not null") or is_call(condition, "<>"):
            continue
        operand, *others = condition.args
        values = [other.value for other in others if isinstance(other, Literal)]
        if type(condition) is not Call or operand is not column or len(values) < len(others):
            return IndexRange(column, 0.0)
        if condition.name in ("=", "in"):
            share = min(share, sum(statistics.common.get(value, 0.0) for value in values))
        elif condition.name in _LOWER:
            lows += values
        elif condition.name in _UPPER:
            highs += values
        else:
            return IndexRange(column, 0.0)
    if not (lows or highs):
        return IndexRange(column, share)
    found = _between(column, statistics.histogram, lows, highs)
    return found if found.share <= share else IndexRange(column, share)


def _between(
    column: Column, histogram: Sequence[Any], lows: Sequence[Any], highs: Sequence[Any]
) -> IndexRange:
    if len(histogram) < 2 or column.type.family not in _DIVISIBLE:
        return IndexRange(column, 0.0)
    try:
        low, high = max([histogram[0], *lows]), min([histogram[-1], *highs])
    except TypeError:  # a null, or a constant of another kind
        return IndexRange(column, 0.0)
    if not (type(low) is type(high) is type(histogram[0]) and low < high):
        return IndexRange(column, 0.0)
    inside = histogram[bisect_right(histogram, low) : bisect_left(histogram, high)]
    share = (len(inside) + 1) / len(histogram)
    is_stored = column.field is not None and column.field.read == "{0}"
    return IndexRange(column, share, (low, *inside, high) if is_stored else ())
