"""Keeps the bulk of a long IN list away from DuckDB's parser, whose tree has 200 bytes a value.

    WHERE id IN (1, 2, 3, ..., 999999, 1000000)
    WHERE id IN ('thalweg list 13',    1000000)

The run of constants is found by its looks, so it might lie inside a string or a comment. It counts
only if DuckDB then reports the marker as an item of an IN list, at the very place where it was put.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from thalweg.algebra.scalars import Literal
from thalweg.binder.scalars import literals
from thalweg.cancellation import checkpoint

_SHORTEST_RUN = 5_000  # bytes; DuckDB parses about 1,000 values in 7 ms
_SPACE = rb"[ \t\r\n]*+"
_NUMBER = re.compile(rb"-?\d{1,18}+(?:\.\d{1,18}+)?+")
_STRING = re.compile(rb"'(?:[^']++|'')*+'")


def _run_of(constant: re.Pattern[bytes]) -> bytes:
    """Each has its comma. One more follows, which stands for them all when types are checked."""
    return rb"(?:%b%b,%b(?=%b))++" % (constant.pattern, _SPACE, _SPACE, constant.pattern)


_LIST = re.compile(
    rb"\b[iI][nN]%b\(%b(%b|%b)" % (_SPACE, _SPACE, *map(_run_of, (_NUMBER, _STRING)))
)


class Run(NamedTuple):
    """Constants at the start of an IN list."""

    start: int  # in bytes
    data: bytes

    @property
    def marker(self) -> str:
        return f"'thalweg list {self.start}',"

    def values(self) -> Iterator[Literal]:
        are_strings = self.data.startswith(b"'")
        for match in (_STRING if are_strings else _NUMBER).finditer(self.data):
            checkpoint()
            text = match[0].decode()
            if are_strings:
                yield literals.string(text[1:-1].replace("''", "'"))
            else:
                number = literals.number(text)
                assert number is not None
                yield number


def long_runs(data: bytes) -> list[Run]:
    if len(data) < _SHORTEST_RUN:
        return []
    runs = (Run(match.start(1), match[1]) for match in _LIST.finditer(data))
    return [run for run in runs if len(run.data) >= _SHORTEST_RUN]


def with_markers(data: bytes, runs: list[Run]) -> str:
    """The text with a marker for each run. Spaces keep all the rest in its place."""
    marked = bytearray(data)
    for run in runs:
        marked[run.start : run.start + len(run.data)] = run.marker.encode().ljust(len(run.data))
    return marked.decode()
