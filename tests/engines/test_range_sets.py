"""Merging and coarsening ranges, against the sets of integers that they stand for."""

from itertools import pairwise
from random import Random

import pyarrow as pa
import pytest

from thalweg.engines.sql.dialect.range_sets import bounds_of, coarsened, divided, merged

VALUES = range(-5, 205)


def members(bounds):
    return {
        value
        for low, high in bounds
        for value in VALUES
        if (low is None or low <= value) and (high is None or value <= high)
    }


def table(bounds, type):
    return pa.table([pa.array(side, type) for side in zip(*bounds, strict=True)], ["a", "b"])


@pytest.mark.parametrize("seed", range(40))
def test_merging_keeps_the_values_and_coarsening_loses_none(seed):
    random = Random(seed)
    lows = [random.randrange(200) for _ in range(random.randint(1, 30))]
    bounds = [(low, low + random.randint(-2, 8)) for low in lows]
    bounds += random.sample([(None, 3), (None, 20), (190, None)], random.randint(0, 2))
    ranges = merged(table(bounds, pa.int64()))
    apart = bounds_of(ranges)
    assert members(apart) == members(bounds)
    assert all(high + 1 < low for (_, high), (low, _) in pairwise(apart))
    few = bounds_of(coarsened(ranges, 3))
    assert len(few) == min(3, len(apart))
    assert members(few) >= members(apart)


def test_the_widest_gaps_stay():
    ranges = table([(0, 1), (3, 4), (50, 51), (55, 56), (99, 100)], pa.int32())
    assert bounds_of(coarsened(ranges, 3)) == [(0, 4), (50, 56), (99, 100)]


def test_text_is_ordered_by_its_bytes():
    ranges = merged(table([("a", "c"), ("é", None), ("B", "Z"), ("b", "z")], pa.string()))
    assert bounds_of(ranges) == [("B", "Z"), ("a", "z"), ("é", None)]
    assert bounds_of(coarsened(ranges, 1)) == [("B", None)]


@pytest.mark.parametrize("count", [1, 2, 3, 7, 500])
def test_dividing_keeps_each_value_in_one_range(count):
    bounds = [(-3, 40), (50, 50), (90, 200)]
    ranges = pa.table(
        [pa.array(ends, pa.int16()) for ends in zip(*bounds, strict=True)], ["a", "b"]
    )
    pieces = bounds_of(divided(ranges, count))
    assert members(pieces) == members(bounds)
    assert sum(high - low + 1 for low, high in pieces) == len(members(bounds))
    assert len(pieces) >= min(count, len(members(bounds)))
