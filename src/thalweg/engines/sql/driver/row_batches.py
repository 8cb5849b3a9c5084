"""Python rows from a cursor, in batches that are bounded in bytes."""

from __future__ import annotations

from collections.abc import Callable
from operator import length_hint
from typing import Any

_STEP_ROWS = 17  # a prime, so that wide rows which come at regular intervals are met


def fetch_batch(
    fetchmany: Callable[[int], list[Any]], may_be_wide: bool, most_rows: int, most_bytes: int
) -> tuple[list[Any], bool]:
    """Some rows, and whether they are the last.

    Rows may grow at any point of a result, so they come in steps, and the last of each is measured.
    """
    rows: list[Any] = []
    size, step = 0, 1 if may_be_wide else most_rows
    while step > 0 and size < most_bytes:
        more = fetchmany(step)
        rows += more
        if len(more) < step:
            return rows, True
        size += step * sum(map(length_hint, more[-1]))
        step = min(2 * step, _STEP_ROWS, most_rows - len(rows))
    return rows, False
