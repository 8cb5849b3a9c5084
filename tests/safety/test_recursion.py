"""Deep walks fit under Python's recursion limit, whatever it is."""

import sys

import pytest

from thalweg.cancellation import Cancellation, checkpoint
from thalweg.errors import Cancelled, QueryError
from thalweg.recursion import recursive, refusing_deep_queries


@recursive
def descend(levels, at_the_bottom):
    return descend(levels - 1, at_the_bottom) + 1 if levels else at_the_bottom()


def test_a_marked_walk_goes_deeper_than_the_limit():
    levels = 3 * sys.getrecursionlimit()
    assert descend(levels, lambda: 0) == levels


def test_a_cancel_reaches_the_bottom_of_a_deep_walk():
    cancellation = Cancellation()
    cancellation.cancel(Cancelled("stop"))
    with pytest.raises(Cancelled, match="stop"), cancellation.in_force():
        descend(sys.getrecursionlimit(), checkpoint)


def test_an_unmarked_walk_is_refused():
    def endless():
        endless()

    with pytest.raises(QueryError, match="nested too deeply"), refusing_deep_queries():
        endless()
