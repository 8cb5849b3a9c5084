"""The size of a relation, and how filters and joins change it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from math import inf, prod
from typing import NamedTuple

from thalweg.algebra.periods import DAY, Period
from thalweg.algebra.runtime_filters import apart, is_bounds
from thalweg.algebra.scalars import Call, Column, Literal, Scalar, is_call
from thalweg.algebra.types import BOOLEAN, DATE, Family
from thalweg.optimizer.estimates.buckets import bucket_count, periods_spanned
from thalweg.optimizer.estimates.common_values import CommonValues
from thalweg.optimizer.tuning import FEW_ROWS
from thalweg.recursion import recursive

# Functions with few results, whatever their arguments.
_RANGES = {"year": 20.0, "quarter": 4.0, "month": 12.0, "day": 31.0, "hour": 24.0, "dayofweek": 7.0}

_NEARLY_ALL = 0.9
_TRUTH_VALUES = 2.0
_DAYS = {"hour": 1 / 24, "day": 1.0, "week": 7.0, "month": 30.4, "quarter": 91.3, "year": 365.2}
_BY_UNIT = frozenset({"date_trunc", "date_diff", "datediff", "date_sub", "strftime"})
_FORMAT_LETTERS = {"year": "YyG", "month": "mbB", "week": "UWV", "day": "djaAuwx", "hour": "HIp"}
_FORMATTED = {letter: _DAYS[unit] for unit, own in _FORMAT_LETTERS.items() for letter in own}
"""The days for which each field of a format stays the same."""

Extent = tuple[float, float]
"""The least and the greatest value of an integer column."""


class Spread(NamedTuple):
    """A column's values. A filter on another column thins `distinct` but leaves `domain`."""

    distinct: float
    domain: float
    common: CommonValues | None = None
    extent: Extent | None = None


@dataclass(slots=True)
class Estimate:
    rows: float
    spreads: dict[Column, Spread]

    def spread(self, scalar: Scalar) -> Spread:
        if type(scalar) is Column:
            return self.spreads.get(scalar) or Spread(self.rows, self.rows)
        return self._computed_spread(scalar)

    @recursive
    def _computed_spread(self, scalar: Scalar) -> Spread:
        if is_bounds(scalar):
            return Spread(1.0, 1.0)
        if _casts_integer(scalar):
            return self.spread(scalar.args[0])
        if type(scalar) is Call and scalar.name == "case":
            count = sum(
                self.spread(result).distinct for result in (*scalar.args[1::2], scalar.args[-1])
            )
        else:
            count = prod([self.spread(arg).distinct for arg in scalar.args])
        if type(scalar) is Call or type(scalar) is Period:
            count = min(count, _RANGES.get(scalar.name, count), self._periods(scalar))
            count = min(count, max(1.0, bucket_count(scalar)))
        count = min(count, self.rows, _TRUTH_VALUES if scalar.type is BOOLEAN else inf)
        return Spread(count, count)

    def _periods(self, call: Call) -> float:
        """How many days, months or years a column's values span, if the call cuts it to those."""
        if isinstance(call, Period):
            return self._spanned(call.args[-1], call.grain.seconds / DAY or _DAYS["month"])
        if call.name == "cast":
            return self._spanned(call.args[0], 1.0) if call.type is DATE else inf
        if call.name in _DAYS:
            return self._spanned(call.args[-1], _DAYS[call.name])
        if call.name not in _BY_UNIT:
            return inf
        text = next((str(arg.value) for arg in call.args if type(arg) is Literal), "")
        times = [arg for arg in call.args if arg.columns]
        if call.name == "strftime":
            units = [_FORMATTED.get(letter, 0.0) for letter in re.findall(r"%-?([^%])", text)]
            days = min(units, default=0.0)
        else:
            days = _DAYS.get(text.lower().removesuffix("s"), 0.0)
        return sum([self._spanned(time, days) for time in times]) if days and times else inf

    def _spanned(self, time: Scalar, days: float) -> float:
        """How many periods of so many days hold a column's values."""
        while is_call(time, "cast"):
            time = time.args[0]
        if type(time) is not Column or time.field is None:
            return inf
        statistics = time.field.statistics
        if not statistics.histogram or not isinstance(statistics.histogram[0], date):
            return inf
        span = periods_spanned(statistics.histogram, timedelta(days), self.rows)
        left = min(1.0, self.spread(time).domain / (statistics.distinct or 1))
        return float(span * left + 1)

    def combinations(self, scalars: Iterable[Scalar]) -> float:
        """How many distinct rows the scalars make."""
        return min(self.rows, damped_product([self.spread(scalar).distinct for scalar in scalars]))

    def resized(self, rows: float) -> Estimate:
        """The same relation, known to have so many rows. More rows bring more of its values."""
        if rows <= self.rows:
            return self.thinned(rows / self.rows)
        growth = rows / self.rows
        spreads = {}
        for column, spread in self.spreads.items():
            is_unique = spread.distinct >= _NEARLY_ALL * self.rows
            most = rows if is_unique else max(spread.domain, spread.distinct)
            distinct = min(spread.distinct * growth, most)
            spreads[column] = spread._replace(
                distinct=distinct, domain=max(spread.domain, distinct)
            )
        return Estimate(rows, spreads)

    def thinned(self, share: float) -> Estimate:
        """What is left when each row survives by chance."""
        if share >= 1:
            return Estimate(self.rows, dict(self.spreads))
        rows, lost = max(1.0, self.rows * share), 1 - share
        spreads = {
            column: Spread(max(1.0, n * (1 - lost ** (self.rows / n))), domain, common, extent)
            for column, (n, domain, common, extent) in self.spreads.items()
        }
        return Estimate(rows, spreads)


class KeyTest(NamedTuple):
    """A key filter, as far as estimates and costs need to know it."""

    pairs: tuple[tuple[Scalar, Scalar], ...]  # a scalar of the filtered rows, and the key for it
    supplier: Estimate
    key_count: float

    @classmethod
    def of(cls, pairs: Sequence[tuple[Scalar, Scalar]], supplier: Estimate) -> KeyTest:
        return cls(tuple(pairs), supplier, supplier.combinations([key for _, key in pairs]))

    def parts(self) -> list[KeyTest]:
        """One for each filter that it takes."""
        if len(self.pairs) == 1 or len(groups := apart(self.pairs)) == 1:
            return [self]
        return [KeyTest.of(pairs, self.supplier) for pairs in groups]


def overlap(first: Extent | None, second: Extent | None) -> Extent | None:
    if first is None or second is None:
        return first or second
    low = max(first[0], second[0])
    return low, max(low, min(first[1], second[1]))


def damped_product(counts: list[float]) -> float:
    """Less than the product, since columns are seldom fully independent."""
    if len(counts) == 1:
        return counts[0]
    return float(prod([count ** (0.8**i) for i, count in enumerate(sorted(counts, reverse=True))]))


def _casts_integer(scalar: Scalar) -> bool:
    """Whether it only changes an integer's width, as joins across engines often must."""
    if not is_call(scalar, "cast"):
        return False
    return scalar.type.family is scalar.args[0].type.family is Family.INTEGER


def error_of(estimated: float, actual: float) -> float:
    """How many times too high or too low an estimate was. A few rows more or less do not count."""
    ratio = (actual + FEW_ROWS) / (estimated + FEW_ROWS)
    return max(ratio, 1 / ratio)
