"""Rows as a table for people: boxed text for terminals, and HTML for notebooks."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from itertools import accumulate, chain
from typing import NamedTuple
from unicodedata import combining, east_asian_width

from thalweg.terminal import printable

Cells = Sequence[str | None]

_NUMBER = re.compile(r"(U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\(.*\))")
_NARROWEST = 22  # a column is cut no further to fit a terminal


class Grid(NamedTuple):
    columns: Sequence[str]
    types: Sequence[str]
    batches: Iterable[Sequence[Cells]]
    limit: int | None = None  # a row beyond these only shows that there are more

    def lines(self, width: int | None = None) -> Iterator[str]:
        """Columns are as wide as the first batch needs.

        To fit a `width`, long values are cut short, and then the last columns are left out.
        """
        batches = iter(self.batches)
        first = next(batches, [])
        head: list[Cells] = [self.columns, [type.lower() for type in self.types]]
        measured = zip(*head, *first[: self.limit], strict=True)
        widths = [max(width_of(_shown(cell)) for cell in column) for column in measured]
        right = self._numeric()
        if width is not None:
            widths = _fitted(widths, right, width)
        hidden = len(self.columns) - len(widths)

        def rule(left: str, middle: str, end: str) -> str:
            return left + middle.join("─" * (size + 2) for size in widths) + end

        def line(cells: Cells) -> str:
            texts = map(_shown, cells)
            fitted = texts if width is None else map(_fit, texts, widths, right)
            return f"│ {' │ '.join(map(_padded, fitted, widths, right))} │"

        yield from (rule("┌", "┬", "┐"), *map(line, head), rule("├", "┼", "┤"))
        count = 0
        for count, row in enumerate(chain(first, chain.from_iterable(batches)), 1):
            if self.limit is None or count <= self.limit:
                yield line(row)
        yield rule("└", "┴", "┘")
        caption = self._caption(count)
        yield f"{caption}; {len(widths)} of {len(right)} columns fit" if hidden else caption

    def html(self) -> str:
        sides = ["right" if number else "left" for number in self._numeric()]

        def line(tag: str, cells: Iterable[str]) -> str:
            placed = zip(sides, cells, strict=True)
            return "".join(f'<{tag} style="text-align:{s}">{cell}</{tag}>' for s, cell in placed)

        rows = list(chain.from_iterable(self.batches))
        heading = zip(self.columns, self.types, strict=True)
        head = line("th", (f"{escape(c)}<br><small>{escape(t)}</small>" for c, t in heading))
        body = "".join(f"<tr>{line('td', map(_markup, row))}</tr>" for row in rows[: self.limit])
        return (
            # The classes keep Jupyter from reading "$" as mathematics.
            f'<table class="tex2jax_ignore mathjax_ignore"><thead><tr>{head}</tr></thead>'
            f"<tbody>{body}</tbody></table><small>{self._caption(len(rows))}</small>"
        )

    def _numeric(self) -> list[bool]:
        return list(map(is_number, self.types))

    def _caption(self, count: int) -> str:
        if self.limit is not None and count > self.limit:
            return f"first {counted(self.limit)}; there are more"
        return counted(count)


def is_number(type: str) -> bool:
    return bool(_NUMBER.fullmatch(type))


def counted(rows: int) -> str:
    return "1 row" if rows == 1 else f"{rows:,} rows"


def _shown(cell: str | None) -> str:
    return "NULL" if cell is None else printable(cell)


def _markup(cell: str | None) -> str:
    return "<i>NULL</i>" if cell is None else escape(_cut(cell, 200))


def width_of(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(map(_character_width, text))


def _character_width(character: str) -> int:
    if combining(character):
        return 0
    return 2 if east_asian_width(character) in "WF" else 1


def _fitted(widths: list[int], numeric: list[bool], room: int) -> list[int]:
    """A number is never cut, since it would read as another."""
    for most in range(max(min(max(widths), room), _NARROWEST), _NARROWEST - 1, -1):
        cut = [w if number else min(w, most) for w, number in zip(widths, numeric, strict=True)]
        fitting = sum(edge < room for edge in accumulate(width + 3 for width in cut))
        if fitting == len(cut):
            break
    return cut[: max(fitting, 1)]


def _cut(text: str, width: int) -> str:
    if width_of(text) <= width:
        return text
    text = text[: width - 1]
    while width_of(text) >= width:
        text = text[:-1]
    return text + "…"


def _fit(text: str, width: int, number: bool) -> str:
    return text if number else _cut(text, width)


def _padded(text: str, width: int, right: bool) -> str:
    gap = " " * (width - width_of(text))
    return gap + text if right else text + gap
