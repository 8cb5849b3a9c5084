"""The size of a relation, and how filters and joins change it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

from thalweg.algebra.scalars import Call, Column, Scalar

# Functions with few results, whatever their arguments.
_RANGES = {"year": 20.0, "quarter": 4.0, "month": 12.0, "day": 31.0, "hour": 24.0, "dayofweek": 7.0}


class Spread(NamedTuple):
    """A column's values. A filter on another column thins `distinct` but leaves `domain`."""

    distinct: float
    domain: float


@dataclass(slots=True)
class Estimate:
    rows: float
    spreads: dict[Column, Spread]

    def spread(self, scalar: Scalar) -> Spread:
        if type(scalar) is Column:
            return self.spreads.get(scalar) or Spread(self.rows, self.rows)
        if type(scalar) is Call and scalar.name == "case":
            count = sum(
                self.spread(result).distinct for result in (*scalar.args[1::2], scalar.args[-1])
            )
        else:
            count = prod([self.spread(arg).distinct for arg in scalar.args])
        if type(scalar) is Call:
            count = min(count, _RANGES.get(scalar.name, count))
        count = min(count, self.rows)
        return Spread(count, count)

    def combinations(self, scalars: Iterable[Scalar]) -> float:
        """How many distinct rows the scalars make."""
        return min(self.rows, damped_product([self.spread(scalar).distinct for scalar in scalars]))

    def thinned(self, share: float) -> Estimate:
        """What is left when each row survives by chance."""
        if share >= 1:
            return Estimate(self.rows, dict(self.spreads))
        rows, lost = max(1.0, self.rows * share), 1 - share
        spreads = {
            column: Spread(max(1.0, distinct * (1 - lost ** (self.rows / distinct))), domain)
            for column, (distinct, domain) in self.spreads.items()
        }
        return Estimate(rows, spreads)


def damped_product(counts: list[float]) -> float:
    """Less than the product, since columns are seldom fully independent."""
    if len(counts) == 1:
        return counts[0]
    return float(prod([count ** (0.8**i) for i, count in enumerate(sorted(counts, reverse=True))]))


def matching_universe(left: Spread, right: Spread) -> float:
    """How many values two joined columns are drawn from.

    The smaller domain is taken to lie within the larger, as a foreign key's does.
    """
    return max(left.distinct, right.distinct, min(left.domain, right.domain), 1.0)
