"""The common values of a join key, which decide the size of a join on skewed data.

If one user of 40,000 wrote 5% of the posts and 5% of the comments, that user alone gives a hundred
times the pairs that evenly spread keys would.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from heapq import nlargest
from math import sqrt
from operator import itemgetter
from typing import Any
from weakref import WeakKeyDictionary

from thalweg.algebra.tables import Statistics

MOST_LISTED = 200
_SKEWED = 3  # times the average share, which the most common value must have
_BEYOND_CHANCE = 3e-4  # and this share, since a sample meets some values twice by luck
_NONE_LEFT = 1e-3  # of the rows, below which a list is taken to be whole

_by_statistics: WeakKeyDictionary[Statistics, CommonValues] = WeakKeyDictionary()


class CommonValues:
    __slots__ = ("filled", "is_skewed", "least", "present", "rest", "shares")

    def __init__(
        self, shares: Mapping[Any, float], rest: float, is_skewed: bool, present: float = 1.0
    ) -> None:
        self.shares = shares  # of all rows, by value
        self.rest = rest  # the share of the rows that hold any other value
        self.filled = rest + sum(shares.values())  # the share that are not null
        self.is_skewed = is_skewed
        self.least = min(shares.values(), default=0.0)  # no unlisted value has a greater share
        self.present = present  # the chance that a value has passed the joins so far

    @classmethod
    def of(cls, statistics: Statistics) -> CommonValues | None:
        if not any(statistics.common.values()):
            return None
        known = _by_statistics.get(statistics)
        if known is None:
            shares = dict(nlargest(MOST_LISTED, statistics.common.items(), key=itemgetter(1)))
            filled = 1 - statistics.null_fraction
            average = filled / max(statistics.distinct or 0, len(shares))
            rest = filled - sum(shares.values())
            is_skewed = max(shares.values()) > max(_SKEWED * average, _BEYOND_CHANCE)
            known = cls(shares, rest if rest > _NONE_LEFT else 0.0, is_skewed)
            _by_statistics[statistics] = known
        return known

    @classmethod
    def of_key(cls, passes: Mapping[Any, bool], rows: float) -> CommonValues:
        """Of a unique column with so many rows, of which some values are known to be in or out."""
        shares = {value: is_in / rows for value, is_in in passes.items()}
        return cls(shares, max(1 - sum(shares.values()), 0.0), is_skewed=False)

    def filtered(self, passes: Callable[[Any], bool], share: float) -> CommonValues | None:
        """After a condition on the column itself, which keeps this share of the rows."""
        kept = {value: own for value, own in self.shares.items() if passes(value)}
        listed = sum(kept.values())
        if not listed:
            return None
        total = max(share, listed)
        shares = {value: own / total for value, own in kept.items()}
        return CommonValues(shares, 1 - listed / total, self.is_skewed, self.present)

    def grouped(self, rows: float, groups: float, most_per_value: float) -> CommonValues:
        """After so many rows have become so many groups."""
        most = most_per_value * self.present
        counts = {value: min(rows * share, most) for value, share in self.shares.items()}
        listed = sum(counts.values())
        total = max(groups, listed)
        shares = {value: count / total for value, count in counts.items()}
        is_skewed = self.is_skewed and most_per_value > 1
        return CommonValues(shares, 1 - listed / total, is_skewed, self.present)

    def among(self, share_of_values: float) -> CommonValues:
        """After a join with a side that holds some of the values, none more often than others."""
        shares, filled = self.shares, self.filled
        if filled < 1 - _NONE_LEFT:
            shares = {value: share / filled for value, share in shares.items()}
        elif share_of_values >= 1:
            return self
        present = self.present * min(share_of_values, 1.0)
        return CommonValues(shares, self.rest / filled, self.is_skewed, present)

    def joined(self, other: CommonValues, universe: float) -> tuple[float, CommonValues | None]:
        """The chance that a row of each side agrees, and the values of the pairs that do."""
        mine, theirs = self.shares, other.shares
        overlap = self._overlap(other)
        my_unlisted = self._unlisted_share(other, overlap, universe)
        their_unlisted = other._unlisted_share(self, overlap, universe)
        pairs = {value: share * theirs.get(value, their_unlisted) for value, share in mine.items()}
        pairs |= {v: share * my_unlisted for v, share in theirs.items() if v not in mine}
        unlisted = max(universe - len(pairs), 0.0)
        if self.is_skewed and other.is_skewed:
            by_chance = unlisted * self._average_rest(universe) * other._average_rest(universe)
            alike = overlap * sqrt(self._squares_of_rest() * other._squares_of_rest())
            rest = max(by_chance, alike)
        else:
            skewed, even = (self, other) if self.is_skewed else (other, self)
            in_neither = unlisted / max(universe - len(skewed.shares), 1.0)
            rest = in_neither * skewed._rest_with_even(even, universe)
        chance = rest + sum(pairs.values())
        if not chance:
            return 0.0, None
        shares = {value: share / chance for value, share in pairs.items()}
        both = CommonValues(shares, rest / chance, True, self.present * other.present)
        # A listed value that one side has ruled out says nothing of the unlisted ones.
        both.least = min(self._next_share(universe) * other._next_share(universe), rest) / chance
        return chance, both

    def share_with_keys(
        self, keys: CommonValues, key_rows: float, key_count: float, universe: float
    ) -> float:
        """The share of the rows whose value is among the distinct values of `key_rows` others."""
        # Rows that a join has only repeated bring no more keys.
        draws = min(key_rows, key_count / keys.rest) if keys.rest else key_rows
        present = keys.present
        chances = {value: min(draws * share, present) for value, share in keys.shares.items()}
        listed = sum(chances.values())
        scale = min(1.0, key_count / listed) if listed else 0.0
        other_keys = max(key_count - listed, 0.0) if keys.rest else 0.0
        other_chance = min(1.0, other_keys / max(universe - len(chances), 1.0))
        mine, unlisted = self.shares, self._unlisted_share(keys, self._overlap(keys), universe)
        reached = matched = 0.0
        for value, chance in chances.items():
            share = mine.get(value, unlisted)
            reached += share
            matched += share * chance
        return matched * scale + max(self.filled - reached, 0.0) * other_chance

    def _average_rest(self, universe: float) -> float:
        return self.rest / max(universe - len(self.shares), 1.0)

    def _next_share(self, universe: float) -> float:
        """The share of a value that is nearly common enough to be listed.

        A filter that keeps few of the busiest keys, or most, does much the same to the next.
        """
        if self.is_skewed:
            return self.least
        average, count = self._average_rest(universe), len(self.shares)
        of_listed = (self.filled - self.rest + average) / (count + 1)
        return sqrt(average * of_listed)

    def _rest_with_even(self, even: CommonValues, universe: float) -> float:
        """The chance that a row with an unlisted value agrees with one of a side with no skew."""
        nearly_listed = min(self.least * len(self.shares), self.rest)
        others = self.rest - nearly_listed
        return nearly_listed * even._next_share(universe) + others * even._average_rest(universe)

    def _overlap(self, other: CommonValues) -> float:
        """How far two skewed columns favour the same values, from 0 to 1."""
        if not (self.is_skewed and other.is_skewed and self.shares and other.shares):
            return 0.0
        in_both = len(self.shares.keys() & other.shares.keys())
        return in_both / min(len(self.shares), len(other.shares))

    def _unlisted_share(self, other: CommonValues, overlap: float, universe: float) -> float:
        """The share of a value that only the other side lists.

        The more the lists overlap, the likelier it is that the value just missed this one.
        """
        average = self._average_rest(universe)
        if not (average and overlap):
            return average
        least_listed = max(self.least, average)
        raised = average * (least_listed / average) ** (overlap / 2)
        return float(min(raised, self.rest / max(len(other.shares) * (1 - overlap), 1)))

    def _squares_of_rest(self) -> float:
        """The sum of the unlisted values' squared shares, if they go on falling by Zipf's law."""
        return self.least * min(self.least * len(self.shares), self.rest)
