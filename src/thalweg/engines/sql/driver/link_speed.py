"""Measure the link to a server. Noise only ever adds time, so the best of several trials counts."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from time import perf_counter

Run = Callable[[str], object]
"""Runs a statement, and reads its whole result."""

_SHORTEST_TRANSFER = 1e-4  # seconds; anything less is lost in the noise of the round trip


def measure_latency(run: Run) -> float:
    """Seconds for a round trip."""
    return min(_seconds(run, "SELECT 1") for _ in range(3))


def measure_bandwidth(
    run: Run, latency: float, trials: Mapping[int, str], long_enough: float
) -> float:
    """Bytes per second. `trials` are statements by the size of their results, smallest first.

    They are run until one takes `long_enough` seconds, so a slow link is never sent much.
    """
    for size in trials:
        seconds = _seconds(run, trials[size]) - latency
        if seconds > long_enough:
            break
    seconds = min(seconds, _seconds(run, trials[size]) - latency)
    return size / max(seconds, _SHORTEST_TRANSFER)


def _seconds(run: Run, sql: str) -> float:
    start = perf_counter()
    run(sql)
    return perf_counter() - start
