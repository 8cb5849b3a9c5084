"""Periods of a clock, such as the days in Paris, by which a source can group times."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import NamedTuple, Self

from thalweg.algebra.scalars import Column, Verbatim
from thalweg.algebra.types import DOUBLE

MINUTE, HOUR, DAY, WEEK = 60, 3_600, 86_400, 604_800
MONTH = 0  # which has no fixed length
_NAMES = {MINUTE: "minute", HOUR: "hour", DAY: "day", WEEK: "week", MONTH: "month"}
ORIGIN = int(datetime(2000, 1, 3, tzinfo=UTC).timestamp())
"""The Monday from which `time_bucket` counts."""


class Grain(NamedTuple):
    """A division of a clock's time. The hour of the day is `Grain(HOUR, cycle=24)`."""

    seconds: int
    cycle: int = 0  # if set, periods that are so many apart count as the same

    def __str__(self) -> str:
        name = _NAMES.get(self.seconds, f"{self.seconds // MINUTE} minutes")
        return f"{name} of the {Grain(self.seconds * self.cycle)}" if self.cycle else name

    def determines(self, other: Grain) -> bool:
        """Whether all the times in one of its periods are in one period of the other."""
        if self.seconds == MONTH or self.cycle:
            return self == other
        return (other.seconds or DAY) % self.seconds == 0


class Offsets(NamedTuple):
    """How far a clock is ahead of UTC over some years. All numbers are seconds."""

    bounds: tuple[int, ...]  # since 1970: the start, each change of the clock, and the end
    ahead: tuple[int, ...]  # between each bound and the next


class Period(Verbatim):
    """A grouping key whose value means nothing, and is never read.

    Two times have the same one only if they are in the same period and have the same offset, or
    else are in the same second. Any finer key would do, so DuckDB's is the time itself.
    """

    __slots__ = ()

    @classmethod
    def of(cls, time: Column, grain: Grain, offsets: Offsets) -> Self:
        return cls("{}", (time,), DOUBLE, detail=(grain, offsets))

    @property
    def grain(self) -> Grain:
        grain: Grain = self.detail[0]
        return grain

    @property
    def offsets(self) -> Offsets:
        offsets: Offsets = self.detail[1]
        return offsets
