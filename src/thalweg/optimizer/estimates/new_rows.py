"""Rows that were added after the statistics were taken, and lie past the histogram's end.

    WHERE created_at >= current_date

By yesterday's histogram no row passes. Yet such a query is written because some do.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import inf
from typing import Any

from thalweg.algebra.scalars import Call, Column, Literal, Scalar
from thalweg.algebra.types import Family
from thalweg.optimizer.tuning import FEWEST_NEW_ROWS, MOST_NEW_ROWS

_TIMES = (Family.DATE, Family.TIMESTAMP, Family.TIMESTAMPTZ)
_IN_ORDER = 0.9  # the correlation of a number that counts up as rows are added


def is_past_the_end(column: Column, value: Any) -> bool:
    ends = _ends(column)
    return ends is not None and bool(value > ends[1])


def share_past_the_end(column: Column, bounds: Sequence[Scalar]) -> float:
    """The share of rows within bounds that begin past a growing column's last known value.

    New rows are taken to be as dense as the old. With no upper bound, they are taken to go on
    for as far again as the lower bound lies past the end.
    """
    if (ends := _ends(column)) is None:
        return 0.0
    first, last = ends
    start, stop = -inf, inf  # past the end, as multiples of the known range
    for bound in bounds:
        constant = bound.args[-1]
        assert isinstance(bound, Call) and isinstance(constant, Literal)
        past = float((constant.value - last) / (last - first))
        if bound.name[0] == "<":
            stop = min(stop, past)
        else:
            start = max(start, past)
    if start < 0 or stop < start:
        return 0.0
    if start > 1:  # a table that had grown so much would have been looked up again
        return min(stop - start, FEWEST_NEW_ROWS)
    if stop == inf:
        return min(max(start, FEWEST_NEW_ROWS), MOST_NEW_ROWS)
    return min(stop - start, MOST_NEW_ROWS)


def _ends(column: Column) -> tuple[Any, Any] | None:
    """The least and the greatest known value of a time, or of a number that counts up."""
    if column.field is None:
        return None
    statistics, family = column.field.statistics, column.type.family
    counts_up = family is Family.INTEGER and statistics.correlation > _IN_ORDER
    if not (counts_up or family in _TIMES):
        return None
    known = [*statistics.histogram[:1], *statistics.histogram[-1:], *statistics.common]
    return (min(known), max(known)) if len(set(known)) > 1 else None
