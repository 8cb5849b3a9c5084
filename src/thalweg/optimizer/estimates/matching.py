"""How the values of two joined columns meet. Every estimate of a join or a key filter uses this."""

from __future__ import annotations

from typing import NamedTuple

from thalweg.optimizer.estimates.estimate import Spread, overlap

# Lists of common values may be out of date, so they never make a join next to nothing.
_LEAST_OF_UNIFORM = 0.05


class Match(NamedTuple):
    chance: float  # that a row of each side has the same value
    spread: Spread  # of the pairs that do


def matching_universe(left: Spread, right: Spread) -> float:
    """How many values two joined columns are drawn from.

    The smaller domain is taken to lie within the larger, as a foreign key's does.
    """
    return max(left.distinct, right.distinct, min(left.domain, right.domain), 1.0)


def match(left: Spread, right: Spread) -> Match:
    universe = matching_universe(left, right)
    chance, first, second = 1 / universe, left.common, right.common
    if first and second and (first.is_skewed or second.is_skewed):
        listed_chance, common = first.joined(second, universe)
        chance = max(listed_chance, chance * _LEAST_OF_UNIFORM)
    elif common := first or second:
        chance *= max(common.filled, _LEAST_OF_UNIFORM)
        common = common.among((right if first else left).distinct / universe)
    else:
        common = None
    distinct = max(1.0, left.distinct * right.distinct / universe)
    extent = overlap(left.extent, right.extent)
    return Match(chance, Spread(distinct, min(left.domain, right.domain), common, extent))


def share_with_keys(own: Spread, keys: Spread, key_rows: float, key_count: float) -> float:
    """The share of rows whose value is one of `key_count`, which come from `key_rows` rows."""
    universe = matching_universe(own, keys)
    uniform = min(1.0, key_count / universe)
    if not (own.common and own.common.is_skewed and keys.common):
        return uniform
    share = own.common.share_with_keys(keys.common, key_rows, key_count, universe)
    return min(1.0, max(share, uniform * _LEAST_OF_UNIFORM))
