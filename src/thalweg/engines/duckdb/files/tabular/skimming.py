"""One quick look through a long file, for the few lines that are worth parsing."""

from __future__ import annotations

import re
from itertools import islice
from typing import NamedTuple, TextIO

from thalweg.cancellation import checkpoint

_PIECE_CHARACTERS = 1 << 20
_EXCERPT_CHARACTERS = 1 << 14
_MOST_GAPS = 200  # with more, empty lines are the file's habit, and part no tables


class Excerpt(NamedTuple):
    lines_above: int
    lines: list[str]


def skim(text: TextIO, delimiter: str, last_lines: int) -> tuple[list[Excerpt], Excerpt]:
    """What follows each empty row, and the last lines."""
    blank = f" \t{re.escape(delimiter)}"
    gap = re.compile(f"\n[{blank}]*+\n(?=[{blank}]*+[^\n])")
    below_gaps: dict[int, list[str]] = {}
    lines_above, last = 0, ""
    while piece := text.read(_PIECE_CHARACTERS) + text.readline():
        checkpoint()
        if "\r" in piece:
            piece = piece.replace("\r\n", "\n").replace("\r", "\n")
        window = last + piece  # they overlap, so that what a piece cuts off is met again
        for found in islice(gap.finditer(window), _MOST_GAPS - len(below_gaps)):
            below = window[found.end() : found.end() + _EXCERPT_CHARACTERS]
            below_gaps[lines_above + window.count("\n", 0, found.end())] = _lines(below)
        last = "\n".join(window.rsplit("\n", last_lines + 1)[-last_lines - 1 :])
        lines_above += window.count("\n") - last.count("\n")
    return [Excerpt(*item) for item in below_gaps.items()], Excerpt(lines_above, _lines(last))


def _lines(text: str) -> list[str]:
    return re.findall(".*\n|.+", text)
