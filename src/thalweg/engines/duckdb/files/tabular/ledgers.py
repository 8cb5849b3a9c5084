"""Subtotals among debits and credits, which may stand anywhere in a long file.

Where terms cancel, the running sum keeps coming back, and some row equals it by chance. So a
subtotal must also have a mark that no row above it has, a word or a gap:

    2024-01-30,rent,-800
    2024-01-31,sale,925.5
    ,Yhteensä,125.5

One pass of DuckDB finds the rows that equal the running sum. If any has a mark that the file's
first rows lack, a second finds the first rows with that mark.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice, pairwise, takewhile
from math import inf, isclose
from typing import Any, NamedTuple

from thalweg.engines.duckdb.files.column_types.inference import Sizes
from thalweg.engines.duckdb.files.tabular.rows import Row, is_value
from thalweg.engines.duckdb.files.tabular.totals import (
    MOST_CONFIRMATIONS,
    ROUNDING,
    amount_in,
    confirmations_needed,
    is_label,
    total_refusal,
)
from thalweg.engines.duckdb.quoting import constant

Run = Callable[[str], list[tuple[Any, ...]]]

_WORD = re.compile(r"[^\W\d_]+")
_MOST_SUMS, _MOST_MARKS = 200, 32  # for each column
_SELDOM = 20  # where more than one row in so many is a sum, only a label tells a subtotal
_NOISE = 1e-14  # of adding doubles, as a part of their sum without signs


class _Mark(NamedTuple):
    """Cells that are all empty, or one that holds a word."""

    places: tuple[int, ...]
    word: str = ""
    is_whole: bool = True  # the word fills its cell

    def is_on(self, row: Row) -> bool:
        cells = (row.cells[at].strip() if at < len(row.cells) else "" for at in self.places)
        return all(cell == self.word if self.is_whole else self.word in cell for cell in cells)

    def sql(self) -> str:
        test = "coalesce(trim(\"#{}\"), '') = {}" if self.is_whole else 'contains("#{}", {})'
        return " AND ".join(test.format(at, constant(self.word)) for at in self.places)


class _Suspect(NamedTuple):
    at: int  # the column
    row: Row  # with its place among the rows for a line
    mark: _Mark
    confirmations: int  # how many subtotals must follow it


def refuse_signed_subtotals(
    run: Run,
    cells: str,
    path: str,
    head: Sequence[Row],
    rows: Iterable[Row],
    sizes: Mapping[int, Sizes],
) -> None:
    """`cells` is a relation with the columns `#0`, `#1` and so on, and those that `sizes` read."""
    signed = {at: size for at, size in sizes.items() if size.signed_sql and size.sum < inf}
    if not signed:
        return
    amounts = ", ".join(f'{size.signed_sql} AS "#amount{at}"' for at, size in signed.items())
    sums = ", ".join(
        f'sum("#amount{at}") OVER down - "#amount{at}" AS "#above{at}"' for at in signed
    )
    running = (
        f'(SELECT *, row_number() OVER () AS "#row", {sums} FROM (SELECT *, {amounts} FROM {cells})'
        " WINDOW down AS (ROWS UNBOUNDED PRECEDING))"
    )
    suspects = [
        suspect
        for at, found in zip(signed, _sums(run, running, signed), strict=True)
        for suspect in islice(_suspects(at, found or (), head, signed[at]), _MOST_MARKS)
    ]
    if not suspects:
        return
    firsts = ", ".join(
        f'min(("#row", "#amount{at}", "#above{at}"), {1 + MOST_CONFIRMATIONS})'
        f' FILTER ("#amount{at}" <> 0 AND {mark.sql()})'
        for at, _, mark, _ in suspects
    )
    any_mark = " OR ".join({suspect.mark.sql() for suspect in suspects})
    [marked] = run(f"SELECT {firsts} FROM {running} WHERE {any_mark}")
    for suspect, found in zip(suspects, marked, strict=True):
        if found and _is_subtotal(suspect, found, signed[suspect.at]):
            lines = (row.line for row in rows if row.filled == suspect.row.filled)
            raise total_refusal(path, next(lines, suspect.row.line))


def _sums(run: Run, running: str, columns: Iterable[int]) -> tuple[Any, ...]:
    """For each column, the first rows that are near the sum above them."""
    tests = {
        at: f'abs("#amount{at}" - "#above{at}") < {ROUNDING} * abs("#amount{at}")' for at in columns
    }
    firsts = ", ".join(
        f'min(("#row", "#amount{at}", "#above{at}", [*COLUMNS(\'^#[0-9]+$\')]), {_MOST_SUMS})'
        f" FILTER ({test})"
        for at, test in tests.items()
    )
    return run(f"SELECT {firsts} FROM {running} WHERE {' OR '.join(tests.values())}")[0]


def _suspects(
    at: int, sums: Sequence[tuple[Any, ...]], head: Sequence[Row], sizes: Sizes
) -> Iterator[_Suspect]:
    are_common = len(sums) > _SELDOM and len(sums) * _SELDOM > sums[-1][0]
    seen: set[_Mark] = set()
    for number, amount, above, cells in sums:
        row = Row(number, [cell or "" for cell in cells])
        is_exact = _are_equal(amount, above, sizes)
        terms = [term for term in head[: number - 1] if term.filled != row.filled]
        for mark in _marks(row):
            is_named = is_label(mark.word, row, is_exact=is_exact)
            if mark in seen or not (is_named or (is_exact and not are_common)):
                continue
            seen.add(mark)
            if not any(mark.is_on(term) and amount_in(term, at) for term in terms):
                needed = confirmations_needed(row, amount, terms, is_named=is_named)
                yield _Suspect(at, row, mark, needed)


def _marks(row: Row) -> Iterator[_Mark]:
    cells = [cell.strip() for cell in row.cells]
    if gaps := tuple(at for at, cell in enumerate(cells) if not cell):
        yield _Mark(gaps)
    for at, cell in enumerate(cells):
        if not is_value(cell):
            yield from (_Mark((at,), word, word == cell) for word in _WORD.findall(cell))


def _is_subtotal(suspect: _Suspect, marked: Sequence[tuple[Any, ...]], sizes: Sizes) -> bool:
    """Whether it is the first row with its mark, and enough of the next add up their own groups."""
    are_sums = (
        _are_equal(amount, above - (earlier_above + earlier), sizes)
        for (_, earlier, earlier_above), (_, amount, above) in pairwise(marked)
    )
    is_first = marked[0][0] == suspect.row.line
    return is_first and sum(takewhile(bool, are_sums)) >= suspect.confirmations


def _are_equal(amount: float, total: float, sizes: Sizes) -> bool:
    return isclose(amount, total, abs_tol=_NOISE * sizes.sum)
