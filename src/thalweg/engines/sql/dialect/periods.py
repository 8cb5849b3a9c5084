"""Write a `Period` as arithmetic on seconds, so that a server needs no table of time zones.

The days of New York in 2024 are, in outline,

    CASE WHEN t < <10 March> THEN (t - 5 * 3600) // 86400
         WHEN t < <3 November> THEN (t - 4 * 3600) // 86400 ...
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from thalweg.algebra.periods import MONTH, ORIGIN, Period


class TimeSql(NamedTuple):
    """How an engine computes with one time. Seconds are whole, and counted from 1970 in UTC."""

    before: Callable[[int], str]  # a test that it is earlier than so many seconds
    seconds: str
    far_seconds: str  # the same, and right in any year
    quotient: str  # a template that divides two positive numbers, and gives an integer
    month: str  # a template over seconds: a positive number under a million, one for each month


def spell_period(period: Period, time: TimeSql) -> str:
    """A time outside the offsets' years gives its seconds, and any other a number inside them."""
    grain, (bounds, ahead) = period.grain, period.offsets
    start, offsets = bounds[0], sorted(set(ahead))

    def numbered(offset: int) -> str:
        if grain.seconds == MONTH:
            number = time.month.format(f"({time.seconds} + {offset:d})")
        else:
            periods_before = (start + offsets[0] - ORIGIN) // grain.seconds
            first = ORIGIN + periods_before * grain.seconds
            number = time.quotient.format(f"({time.seconds} + {offset - first})", grain.seconds)
        if grain.cycle:
            number = f"({number} % {grain.cycle})"
        return f"{number} * {len(offsets)} + {start + offsets.index(offset)}"

    numbers = [time.far_seconds, *map(numbered, ahead), time.far_seconds]

    def search(first: int, last: int) -> str:
        """Each bound comes after the number of the same position."""
        if first == last:
            return numbers[first]
        middle = (first + last) // 2
        earlier, later = search(first, middle), search(middle + 1, last)
        return f"CASE WHEN {time.before(bounds[middle])} THEN {earlier} ELSE {later} END"

    return f"({search(0, len(bounds))})"
