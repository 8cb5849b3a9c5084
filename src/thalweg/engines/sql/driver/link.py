"""The link to a server, measured on the round trips that look-ups make anyway."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from math import inf
from statistics import fmean, median

LOOPBACK_LATENCY, LOOPBACK_BANDWIDTH = 1e-4, 1e9  # seconds, and bytes per second
NEAR = 1e-3  # seconds of latency
_NOTICED_GAIN = NEAR / 2
_GIGABIT = 1.25e8  # bytes per second

# Together the pieces outlast the burst that a link allows. A slow link is sent only the first few.
PIECES, LEAST_PIECES, PIECE_BYTES = 64, 3, 32 << 10
_TRIAL_SECONDS = 0.05
_LEAST_STALL = 2.5e-3  # seconds, about what a busy machine keeps a process waiting
_STALL_FACTOR = 4  # times the usual gap between two pieces


class MeasuredLink:
    def __init__(self) -> None:
        self._quickest = self._latency = inf
        self._bandwidth: float | None = None

    @property
    def latency(self) -> float:
        """A slightly quicker trip leaves it as it is, so that plans and their costs hold still."""
        if self._quickest < self._latency - _NOTICED_GAIN:
            self._latency = self._quickest
        return max(self._latency, LOOPBACK_LATENCY)

    @property
    def bandwidth(self) -> float:
        """Until a query is large enough to repay a trial, what is usual at this distance."""
        return self._bandwidth or (LOOPBACK_BANDWIDTH if self.latency < NEAR else _GIGABIT)

    @property
    def is_tried(self) -> bool:
        return self._bandwidth is not None

    @property
    def trial_seconds(self) -> float:
        """For how long a server should go on sending the pieces of a trial."""
        return _TRIAL_SECONDS + 2 * min(self.latency, 1)

    def note_trip(self, seconds: float) -> None:
        """Noise only ever adds to a round trip, so the quickest counts."""
        self._quickest = min(self._quickest, seconds)

    def note_trial(self, arrivals: Sequence[float]) -> None:
        """Take the bandwidth from the times at which the pieces came."""
        if gaps := [later - earlier for earlier, later in pairwise(arrivals)]:
            self._bandwidth = PIECE_BYTES / fmean(self._without_stalls(gaps))

    def _without_stalls(self, gaps: Sequence[float]) -> list[float]:
        """In a stall, TCP waits a round trip to get up to speed, or a process waits for a core."""
        stall = max(_LEAST_STALL, self.latency / 2, _STALL_FACTOR * median(gaps))
        return [gap for gap in gaps if gap <= stall]
