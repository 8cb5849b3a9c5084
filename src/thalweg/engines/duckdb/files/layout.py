"""Where the header and the data are in a grid of cells that a person arranged."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from itertools import count, pairwise
from typing import NamedTuple

from thalweg.engines.duckdb.files.options import Options
from thalweg.engines.duckdb.files.spellings import MISSING, NUMBERS, TEMPORAL
from thalweg.errors import SourceError

_VALUE = re.compile("|".join(f"(?:{spelling.pattern})" for spelling in NUMBERS + TEMPORAL))

TOTAL = "(?i) *((grand )?totals?|sum):? *"


class Row(NamedTuple):
    line: int  # where it starts, from 1
    cells: list[str]
    text: str = ""  # as it stands in a delimited file

    @property
    def filled(self) -> list[str]:
        return [cell.strip() for cell in self.cells if cell.strip()]

    @property
    def extent(self) -> int:
        """How many cells it has, up to its last filled one."""
        return next((at for at in range(len(self.cells), 0, -1) if self.cells[at - 1].strip()), 0)


class Layout(NamedTuple):
    names: tuple[str, ...]  # of each field; empty where the header has none
    header: Row | None
    first_line: int  # nothing above it belongs to the table


def find_layout(path: str, head: Sequence[Row], options: Options) -> Layout | None:
    """The layout that the first rows show, or None if they are all empty."""
    rows = [row for row in head if row.filled]
    if not rows:
        return None
    if options.skip is None and options.header is not False:
        if (titles := _title_rows(rows)) == 1:
            _refuse_lone_name(path, *rows)
        rows = rows[titles:]
    first = rows[0]
    if options.header is False or (options.header is None and not _is_header(path, first, head)):
        return Layout(tuple(f"column{at}" for at in range(len(first.cells))), None, first.line)
    if options.header is None and options.footer is None:
        _refuse_second_header(path, first, rows[1:])
    # A header that stops short of the data is more likely a line of the preamble.
    width = first.extent if options.skip is None else len(first.cells)
    return Layout(_unique([cell.strip() for cell in first.cells[:width]]), first, first.line)


def _title_rows(rows: Sequence[Row]) -> int:
    """How many rows stand above the table: lone cells, and short ones that a gap sets apart."""
    widths = sorted(row.extent for row in rows[len(rows) // 2 :])
    width = widths[len(widths) // 2]
    titles = 0
    for at, (row, below) in enumerate(pairwise(rows[:-1])):
        lone = len(row.filled) == 1 and (
            row.extent < below.extent or row.extent < width or len(below.filled) > 2
        )
        set_apart = row.extent < width and below.line > row.line + 1
        if (lone and titles == at) or set_apart:
            titles = at + 1
        elif row.extent >= width:
            break
    return titles


def _refuse_lone_name(path: str, title: Row, below: Row, *rest: Row) -> None:
    """Numbers or dates under words show which row is the header. Text alone does not."""
    name = title.filled[0]
    like_a_name = len(title.filled) == 1 and (" " not in name or name.islower())
    values = (cell for row in rest for cell in row.filled if not cell.isalpha())
    directly_above = below.line == title.line + 1 and below.extent > 1
    if like_a_name and directly_above and not any(map(_VALUE.fullmatch, values)):
        raise SourceError(
            f"line {title.line} of {path} holds only {name!r}, so line {below.line} may be a header"
            f" or a row of data. Pass skip={title.line}, with header=False if it is data"
        )


def _is_header(path: str, row: Row, head: Sequence[Row]) -> bool:
    values = [cell for cell in row.filled if _VALUE.fullmatch(cell) and not cell.isalpha()]
    if not values:
        return True
    if len(values) == len(row.filled) and not any(r.filled for r in head if r.line < row.line):
        return False
    raise SourceError(
        f"line {row.line} of {path} holds {values[0]!r}, so it may be a header or a row of data."
        " Pass header=True or header=False, and skip= for the lines above it"
    )


def refuse_total(path: str, last: Row) -> None:
    label, *others = last.filled
    if re.fullmatch(TOTAL, label) and others and all(map(_VALUE.fullmatch, others)):
        raise total_error(path, last)


def total_error(path: str, last: Row) -> SourceError:
    return SourceError(
        f"line {last.line} of {path} looks like a total of the rows above it."
        " Pass footer=1 to leave it out, or footer=0 to keep it as a row"
    )


def _refuse_second_header(path: str, header: Row, rows: Sequence[Row]) -> None:
    """That is a row of words over columns of numbers or dates, at the top or after a gap."""
    names = [name.lstrip("\ufeff") for name in header.filled]
    are_values = [[_is_value(cell.strip()) for cell in row.cells] for row in rows]
    counts = Counter(at for flags in are_values for at, is_value in enumerate(flags) if is_value)
    typed = [at for at, values in counts.items() if values * 2 > len(rows)]
    at_top = True
    for above, row, flags in zip([header, *rows], rows, are_values, strict=False):
        at_top = at_top and not any(flags)
        follows_gap = row.line > above.line + max(above.text.count("\n"), 1)
        if any(flags) or not (at_top or follows_gap) or row is rows[-1]:
            continue
        cells = [row.cells[at].strip() if at < len(row.cells) else "" for at in typed]
        are_words = all(cell not in MISSING and any(map(str.isalpha, cell)) for cell in cells)
        if cells and are_words and [c.lstrip("\ufeff") for c in row.filled] != names:
            raise SourceError(
                f"line {row.line} of {path} looks like another header than line {header.line}."
                " Pass skip= or footer= to leave out what is above or below your table, or"
                " header=True to keep it as a row"
            )


def _is_value(cell: str) -> bool:
    return any(map(str.isdigit, cell)) and _VALUE.fullmatch(cell) is not None


def _unique(names: Sequence[str]) -> tuple[str, ...]:
    """Repeats get a suffix, as DuckDB gives them."""
    taken = {name.lower() for name in names}
    unique: dict[str, str] = {}
    result = []
    for name in names:
        if name and name.lower() in unique:
            name = next(new for n in count(1) if (new := f"{name}_{n}").lower() not in taken)
            taken.add(name.lower())
        unique[name.lower()] = name
        result.append(name)
    return tuple(result)
