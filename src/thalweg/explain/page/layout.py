"""Where the boxes of a DAG go: in rows, each as near as it can be to those that it feeds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean

BOX_WIDTH, BOX_HEIGHT = 224, 58
ROW_GAP = 46
_LANE_WIDTH = 16
_GAP = 20


@dataclass(eq=False)
class Slot:
    """A box, or a lane that keeps a row's boxes clear of a line that passes through it."""

    row: int  # counted up from the result
    width: int
    x: float = 0.0  # of its middle
    y: float = 0.0  # of its top
    above: list[Slot] = field(default_factory=list)
    below: list[Slot] = field(default_factory=list)


class Layout:
    def __init__(self, names: Sequence[str], edges: Sequence[tuple[str, str]]) -> None:
        """Each name comes before those that it feeds."""
        self.boxes: dict[str, Slot] = {}
        for name in reversed(names):
            rows = [self.boxes[target].row + 1 for origin, target in edges if origin == name]
            self.boxes[name] = Slot(max(rows, default=0), BOX_WIDTH)
        self.routes = [self._route(origin, target) for origin, target in edges]
        slots = dict.fromkeys([*(s for route in self.routes for s in route), *self.boxes.values()])
        top = max(slot.row for slot in slots)
        rows_up = [[slot for slot in slots if slot.row == row] for row in range(top + 1)]
        for _ in range(2):
            for row in rows_up:
                _arrange(row, [fmean(o.x for o in s.below or [s]) for s in row])
            for row in reversed(rows_up):
                _arrange(row, [fmean(o.x for o in s.above + s.below or [s]) for s in row])
        left = min(slot.x - slot.width / 2 for slot in slots) - _GAP
        for slot in slots:
            slot.x -= left
            slot.y = 2 + (top - slot.row) * (BOX_HEIGHT + ROW_GAP)
        self.width = max(slot.x + slot.width / 2 for slot in slots) + _GAP
        self.height = 4 + top * (BOX_HEIGHT + ROW_GAP) + BOX_HEIGHT

    def _route(self, origin: str, target: str) -> list[Slot]:
        first, last = self.boxes[origin], self.boxes[target]
        lanes = [Slot(row, _LANE_WIDTH) for row in range(first.row - 1, last.row, -1)]
        route = [first, *lanes, last]
        for upper, lower in pairwise(route):
            upper.below.append(lower)
            lower.above.append(upper)
        return route


def _arrange(row: list[Slot], wanted: list[float]) -> None:
    """Put each slot as near as it can be to where it is wanted: those that overlap move as one."""
    runs: list[list[float]] = []  # for each slot of a run, where it would have the row begin
    ordered = sorted(zip(wanted, row, strict=True), key=lambda pair: pair[0])
    offsets: list[float] = []  # of each slot's middle, if the row had no gaps to spare
    offset = 0.0
    for x, slot in ordered:
        offsets.append(offset + slot.width / 2)
        offset += slot.width + _GAP
        runs.append([x - offsets[-1]])
        while len(runs) > 1 and fmean(runs[-2]) > fmean(runs[-1]):
            runs[-2:] = [runs[-2] + runs[-1]]
    starts = [fmean(run) for run in runs for _ in run]
    for (_, slot), start, offset in zip(ordered, starts, offsets, strict=True):
        slot.x = start + offset
