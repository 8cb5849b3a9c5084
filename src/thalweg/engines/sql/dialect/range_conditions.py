"""The condition that a value lies in one of many ranges.

An index serves an OR of the ranges, but a scan would try each of them on every row. So a binary
search goes first, which costs a row only a few comparisons:

    CASE WHEN x <= 20 THEN x >= 10 WHEN x <= 40 THEN x >= 30 ELSE FALSE END
    AND (x >= 10 AND x <= 20 OR x >= 30 AND x <= 40)

Without an index, the OR is only one range around them all, by which partitions can be skipped.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from math import ceil, sqrt
from typing import NamedTuple

import pyarrow as pa

from thalweg.algebra.scalars import Column, Literal, Scalar, predicate
from thalweg.algebra.types import SqlType
from thalweg.engines.interface import Unshippable
from thalweg.engines.sql.catalog.tables import Probe
from thalweg.engines.sql.dialect.dialect import Dialect, Scope
from thalweg.engines.sql.dialect.range_sets import bounds_of, bridged, coarsened, covered_share

Written = Sequence[tuple[str | None, str | None]]
"""Sorted ranges, as the SQL of each bound. Only the first and the last can be open."""

_FEW_RANGES = 4  # which are as quickly tried in turn
_ARMS = 4  # of one CASE. With fewer, it would nest too deep for SQLite
_TERMS = 16  # of one OR
_LEAST_SHARE = 0.005  # which a histogram cannot tell from none
_BOUND = "\0"  # stands for a bound in a spelling. No statement can hold it


def in_ranges(
    dialect: Dialect, operand: Scalar, ranges: pa.Table, scope: Scope, by_index: bool
) -> str:
    """Holds in the ranges, and of no row for two sets that lie apart.

    Raises `Unshippable` if a bound cannot be written."""
    value, tests = dialect.scalar(operand, scope), []
    if isinstance(operand, Column) and (probe := dialect.range_probe(operand, scope)):
        tests.append(_probed(dialect, operand, probe, ranges, scope, by_index))
        if probe.bounds == Probe.bounds and not probe.strays:  # it takes the bounds as they are
            return tests[0]
    written = _written(dialect, ranges, operand.type)

    def exact(sql: str) -> str:
        return _binary_search(written, _Comparisons.exact(dialect, sql, operand.type))

    is_repeated = len(written) > 1
    tests.append(dialect.evaluated_once(value, exact) if is_repeated else exact(value))
    return f"({' AND '.join(tests)})"


def _probed(
    dialect: Dialect, column: Column, probe: Probe, ranges: pa.Table, scope: Scope, by_index: bool
) -> str:
    """The test of the stored values. Ranges whose probes overlap would find their rows twice."""
    if slack := dialect.probe_slack(column.type):
        ranges = bridged(ranges, slack)
    written = _written(dialect, ranges, column.type)
    compare = _Comparisons.by_probe(probe, scope.stored[column])
    is_listed = by_index or len(written) <= _FEW_RANGES
    sought = written if is_listed else _written(dialect, coarsened(ranges, 1), column.type)
    statistics = column.field.statistics if column.field else None
    share = max(covered_share(bounds_of(ranges), statistics) or 0.0, _LEAST_SHARE) / len(sought)

    def between(low: str | None, high: str | None) -> str:
        sides = compare.between(low, high)
        if by_index:
            each = min(1.0, sqrt(share) if len(sides) > 1 else share)
            sides = [dialect.with_share(side, each) for side in sides]
        return f"({' AND '.join(sides) or 'TRUE'})"

    test = _any_range(sought, between, dialect.rechecks_ranges)
    if len(written) > _FEW_RANGES:
        test = f"({_binary_search(written, compare)} AND {test})"
    return f"({test} OR {probe.strays.format(scope.stored[column])})" if probe.strays else test


def _written(dialect: Dialect, ranges: pa.Table, type: SqlType) -> Written:
    def written(value: object) -> str | None:
        if value is None:
            return None
        if not dialect.can_write(literal := Literal(value, type)):
            raise Unshippable
        return dialect.literal(literal)

    return [(written(low), written(high)) for low, high in bounds_of(ranges)]


class _Comparisons(NamedTuple):
    """How one value is compared with a bound."""

    at_least: Callable[[str], str]
    at_most: Callable[[str], str]

    @classmethod
    def exact(cls, dialect: Dialect, value: str, type: SqlType) -> _Comparisons:
        def comparison(name: str) -> Callable[[str], str]:
            call = predicate(name, Column("value", type), Column("bound", type))
            around = dialect.call(call, [value, _BOUND]).split(_BOUND)
            return lambda bound: bound.join(around)

        return cls(comparison(">="), comparison("<="))

    @classmethod
    def by_probe(cls, probe: Probe, stored: str) -> _Comparisons:
        assert probe.bounds is not None
        column, (low, high) = probe.column.format(stored), probe.bounds
        return cls(
            lambda bound: f"{column} >= {low.format(bound)}",
            lambda bound: f"{column} <= {high.format(bound)}",
        )

    def between(self, low: str | None, high: str | None) -> list[str]:
        return [*([self.at_least(low)] if low else []), *([self.at_most(high)] if high else [])]


def _binary_search(ranges: Written, compare: _Comparisons) -> str:
    """Only the first range that ends at the value or later can hold it."""
    if len(ranges) == 1:
        return f"({' AND '.join(compare.between(*ranges[0])) or 'TRUE'})"
    return _search(ranges, compare, is_bounded=False)


def _search(ranges: Written, compare: _Comparisons, is_bounded: bool) -> str:
    """`is_bounded`: the value is known not to lie past the last range."""
    if len(ranges) == 1:
        low = ranges[0][0]
        return compare.at_least(low) if low else "TRUE"
    arms, otherwise = [], "FALSE"
    parts = _parts(ranges, _ARMS)
    for part in parts:
        inside, end = _search(part, compare, is_bounded=True), part[-1][1]
        if end is None or (is_bounded and part is parts[-1]):
            otherwise = inside
        else:
            arms.append(f"WHEN {compare.at_most(end)} THEN {inside}")
    return f"CASE {' '.join(arms)} ELSE {otherwise} END"


def _any_range(
    ranges: Written, between: Callable[[str | None, str | None], str], nests: bool
) -> str:
    """An OR for an index. If it `nests`, each part of a long one lies within a range of its own."""
    if len(ranges) == 1:
        return between(*ranges[0])
    of_part = partial(_any_range, between=between, nests=nests)
    terms = [
        f"({between(part[0][0], part[-1][1])} AND {of_part(part)})"
        if nests and len(part) > 1
        else of_part(part)
        for part in _parts(ranges, _TERMS)
    ]
    return f"({' OR '.join(terms)})"


def _parts(ranges: Written, most: int) -> list[Written]:
    size = ceil(len(ranges) / most)
    return [ranges[start : start + size] for start in range(0, len(ranges), size)]
