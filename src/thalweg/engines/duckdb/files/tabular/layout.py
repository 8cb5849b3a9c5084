"""Where the header and the data are in a grid of cells that a person arranged."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import count, pairwise
from typing import NamedTuple

from thalweg.engines.duckdb.files.column_types.value_formats import MISSING
from thalweg.engines.duckdb.files.options import Options
from thalweg.engines.duckdb.files.tabular.rows import Row, is_value
from thalweg.errors import SourceError

HEAD_ROWS = 200
_FRACTION = re.compile(r"-?[0-9]*[.,][0-9]+")
_COLUMNS_CHECKED = 100  # for a second header
BLOCK_ROWS = 6  # of a second table: a title, a header, and enough to show what its columns hold
_ADDRESS = re.compile(r"[^\s@]+@[^\s@.]+\.\S+|\w+://\S+")
_CODE = re.compile(r"(?:[^\s0-9]*+[0-9]){3}\S*")
_MARKS = re.compile("[0-9@/]")  # of codes, addresses and paths, and seldom of a column's name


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
    refuse_second_header(path, first, rows[1:], rows[1:], options)
    for at in range(2, len(rows)):
        if _follows_gap(rows[at], rows[at - 1]):
            refuse_second_table(path, first, rows[1:at], rows[at : at + BLOCK_ROWS], options)
    # A header that stops short of the data is more likely a line of the preamble.
    width = first.extent if options.skip is None else len(first.cells)
    return Layout(unique([cell.strip() for cell in first.cells[:width]]), first, first.line)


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
    values = (cell for row in rest for cell in row.filled)
    directly_above = below.line == title.line + 1 and below.extent > 1
    if like_a_name and directly_above and not any(map(is_value, values)):
        raise SourceError(
            f"line {title.line} of {path} holds only {name!r}, so line {below.line} may be a header"
            f" or a row of data. Pass skip={title.line}, with header=False if it is data"
        )


def _is_header(path: str, row: Row, head: Sequence[Row]) -> bool:
    values = [cell for cell in row.filled if is_value(cell)]
    if not values and (code := _code_like_those_below(row, head)):
        raise _header_or_data(path, row, code)
    if not values or _is_above_an_index(row, head):
        return True
    if len(values) == len(row.filled) and not any(r.filled for r in head if r.line < row.line):
        return False
    raise _header_or_data(path, row, values[0])


def _header_or_data(path: str, row: Row, value: str) -> SourceError:
    return SourceError(
        f"line {row.line} of {path} holds {value!r}, so it may be a header or a row of data."
        " Pass header=True or header=False, and skip= for the lines above it"
    )


def _code_like_those_below(row: Row, head: Sequence[Row]) -> str | None:
    """An address above addresses, or a code above codes of its length, is no column's name."""
    for at, cell in enumerate(row.cells[:_COLUMNS_CHECKED]):
        is_address = _ADDRESS.fullmatch(cell)
        if not (is_address or _CODE.fullmatch(cell)):
            continue
        below = [c for r in head if r.line > row.line for c in r.cells[at : at + 1] if c.strip()]
        are_codes = (len(c) == len(cell) and _CODE.fullmatch(c) and not is_value(c) for c in below)
        if below and all(map(_ADDRESS.fullmatch, below) if is_address else are_codes):
            return cell
    return None


def _is_above_an_index(row: Row, head: Sequence[Row]) -> bool:
    """pandas leaves the corner empty, and its names may be whole numbers: `,0,1` or `,2025`."""
    index = [other.cells[0].strip() for other in head if other.line > row.line and other.filled]
    has_corner = not row.cells[0].strip() and len(row.filled) == len(row.cells) - 1
    return (
        has_corner and bool(index) and all(index) and not any(map(_FRACTION.fullmatch, row.filled))
    )


def _columns_of_values(rows: Sequence[Row]) -> list[int]:
    """The positions at which most of these rows have a number or a date."""
    counts = Counter(
        at
        for row in rows
        for at, cell in enumerate(row.cells[:_COLUMNS_CHECKED])
        if is_value(cell.strip())
    )
    return [at for at, values in counts.items() if values * 2 > len(rows)]


def refuse_second_header(
    path: str, header: Row, head: Sequence[Row], rows: Iterable[Row], options: Options
) -> None:
    """That is a row of words in all the columns where `head` has values, with more rows below it.

    It may be data, as `Basic,Free` is. So it must follow a gap, have several different words, or
    stand at the top with empty cells in it or above it, as the halves of one header have.
    """
    if options.header is not None or options.footer is not None:
        return
    names = [name.lstrip("\ufeff") for name in header.filled]
    wordless = (*MISSING, *options.nulls)
    declared = [at for at, name in enumerate(header.cells) if name.strip() in options.types]
    typed: list[int] | None = None  # found late, since most tables have no row of words
    above, at_top = header, True
    for row, _below in pairwise(rows):
        follows_gap = _follows_gap(row, above)
        above = row
        if any(is_value(cell.strip()) for cell in row.cells):
            at_top = False
            continue
        typed = _columns_of_values(head) if typed is None else typed
        if not typed:
            return
        cells = [row.cells[at].strip() if at < len(row.cells) else "" for at in typed]
        are_words = all(cell not in wordless and any(map(str.isalpha, cell)) for cell in cells)
        is_repeat = [cell.lstrip("\ufeff") for cell in row.filled] == names
        is_half = at_top and (len(row.filled) != len(names) or header.extent > len(names))
        is_expected = options.all_varchar or set(typed) <= set(declared)
        stands_out = follows_gap or (not is_expected and (is_half or len(set(cells)) > 1))
        if are_words and stands_out and not is_repeat:
            raise _another_header(path, row, header)


def refuse_second_table(
    path: str, header: Row, above: Sequence[Row], block: Sequence[Row], options: Options
) -> None:
    """`block` follows an empty row. Among text, only the way it is written shows a header.

    It has one of the first header's names. Or it is written like that header, and either unlike
    the rows above in two columns, or at the place where a column begins to hold something else.
    """
    if options.header is not None or options.footer is not None:
        return
    if block and len(block[0].filled) == 1:  # a title
        block = block[1:]
    if len(block) < 2:
        return
    row, *below = block
    names, known = ([cell.lstrip("\ufeff") for cell in r.filled] for r in (row, header))
    if names == known or len(set(names)) < max(len(names), 2):
        return
    if any(is_value(name) or name in (*MISSING, *options.nulls) for name in names):
        return
    if {name.lower() for name in names} & {name.lower() for name in known}:
        raise _another_header(path, row, header)
    if not set(map(_style, names)) <= set(map(_style, known)):
        return
    unlike = 0
    for at in range(min(len(row.cells), _COLUMNS_CHECKED)):
        own, before, after = (_styles(rows, at) for rows in ([row], above, below))
        unlike += bool(own and before) and own.isdisjoint(before)
        has_changed = (before == {"marked"}) != (after == {"marked"}) and before.isdisjoint(after)
        if len(above) > 1 and (unlike > 1 or (has_changed and before and after and below[1:])):
            raise _another_header(path, row, header)


def _styles(rows: Sequence[Row], at: int) -> set[str]:
    return {_style(cell) for row in rows if (cell := "".join(row.cells[at : at + 1]).strip())}


def _style(cell: str) -> str:
    if _MARKS.search(cell):
        return "marked"
    return "upper" if cell.isupper() else "capitalized" if cell[:1].isupper() else "lower"


def _follows_gap(row: Row, above: Row) -> bool:
    return row.line > above.line + max(above.text.count("\n"), 1)


def _another_header(path: str, row: Row, header: Row) -> SourceError:
    return SourceError(
        f"line {row.line} of {path} looks like another header than line {header.line}."
        " Pass skip= or footer= to leave out what is above or below your table, or"
        " header=True to keep it as a row"
    )


def unique(names: Sequence[str]) -> tuple[str, ...]:
    """Repeats get a suffix, as DuckDB gives them."""
    taken = {name.lower() for name in names}
    seen: set[str] = set()
    result = []
    for name in names:
        if name and name.lower() in seen:
            name = next(new for n in count(1) if (new := f"{name}_{n}").lower() not in taken)
            taken.add(name.lower())
        seen.add(name.lower())
        result.append(name)
    return tuple(result)
