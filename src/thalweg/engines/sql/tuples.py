"""Python rows from a cursor, in batches that are bounded in bytes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import itemgetter, length_hint
from typing import Any

_STEP_ROWS = 16  # read between looks at how large they are


def fetch_batch(
    fetchmany: Callable[[int], list[Any]], unbounded: Sequence[int], most_rows: int, most_bytes: int
) -> tuple[list[Any], bool]:
    """Some rows, and whether they are the last.

    Rows may grow at any point of a result, so the `unbounded` columns are measured as they come.
    """
    getters = [itemgetter(position) for position in unbounded]
    rows: list[Any] = []
    size, step = 0, 1 if unbounded else most_rows
    while step and size < most_bytes:
        more = fetchmany(step)
        rows += more
        if len(more) < step:
            return rows, True
        for value_of in getters:
            size += sum(map(length_hint, map(value_of, more)))
        step = min(2 * step, _STEP_ROWS, most_rows - len(rows))
    return rows, False
