"""Rows that add up others, whatever they are called."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from math import isclose

from thalweg.engines.duckdb.files.rows import Row, is_value
from thalweg.errors import SourceError

TOTAL = "(?i) *((grand )?totals?|sum):? *"
"""A label that makes a total of the last row, whether or not its numbers add up."""

LABEL_COLUMNS = 10  # a label stands near the left
COLUMNS_CHECKED = 32  # a total shows in most columns of numbers, so a wide file's first will do

# Among a few small numbers one is often the sum by chance, so there the label must hint at it.
_ENOUGH_TERMS, _LARGE_ENOUGH = 3, 20
_HINT = re.compile(r"tota|\bs[ou]mm?[ae]?\b|summe\b|gesamt|итог|[合总總小][計计]", re.IGNORECASE)
_AMOUNT = re.compile(r"\W{0,3}?([0-9][0-9.,'\s]{0,24}?)(?:[.,]([0-9]{1,2}|[0-9]{4,}))?\W{0,3}")
_THIRD_ID = 3  # in every numbered list, it is the sum of the two above it
_DIGITS_COMPARED = 6


def refuse_labelled_total(path: str, last: Row) -> None:
    label, *others = last.filled
    if re.fullmatch(TOTAL, label) and others and all(map(is_value, others)):
        raise _last_is_total(path, last)


def refuse_grand_total(path: str, first: Row, last: Row, total: float, terms: int) -> None:
    """All but one of a column's values, so many `terms`, add up to `total`, which is that one."""
    if (_is_hinted(last) or _is_unlikely(total, terms)) and _shows(last, total):
        raise _last_is_total(path, last)
    # Sorted from the top, the first of three or four numbers is their sum too often.
    if (_is_hinted(first) or _is_unlikely(total, terms - 2)) and _shows(first, total):
        raise SourceError(
            f"line {first.line} of {path} looks like a total of the rows below it."
            " Pass footer=0 to keep it as a row, and leave it out with WHERE"
        )


def refuse_totals(path: str, rows: Sequence[Row], *, are_all: bool) -> None:
    """`rows` are the first ones of the table, or all of them."""
    first, last = rows[0], rows[-1]
    if are_all:
        refuse_labelled_total(path, last)
    for column in range(min(len(first.cells), COLUMNS_CHECKED)):
        cells = ((row, row.cells[column]) for row in rows if column < len(row.cells))
        amounts = [(row, amount) for row, cell in cells if (amount := _amount(cell))]
        half = sum(amount for _, amount in amounts) / 2
        if are_all and len(amounts) > 2 and any(isclose(half, amounts[at][1]) for at in (0, -1)):
            refuse_grand_total(path, first, last, half, len(amounts) - 1)
        _refuse_subtotals(path, list(_subtotals(amounts)), last)


def _refuse_subtotals(path: str, found: Sequence[tuple[Row, float, int]], last: Row) -> None:
    if not found or found[0][0] is last:
        return
    row, total, _ = found[0]
    # With no label, one match among so many rows is chance. The next run must end in one too.
    recurs = sum(_is_unlikely(total, terms) for _, total, terms in found[:2]) == 2
    if recurs or (_is_hinted(row) and total != _THIRD_ID):
        raise SourceError(
            f"line {row.line} of {path} looks like a total of the rows above it. Pass footer=0"
            " to keep such rows, and leave them out with WHERE, or footer= with the number of"
            " rows from there to the end"
        )


def _subtotals(amounts: Sequence[tuple[Row, float]]) -> Iterator[tuple[Row, float, int]]:
    """Each row that is the sum of those since the last such row, with that sum and their number."""
    total, terms = 0.0, 0
    for row, amount in amounts:
        if terms > 1 and isclose(amount, total):
            yield row, total, terms
            total, terms = 0.0, 0
        else:
            total, terms = total + amount, terms + 1


def _amount(cell: str) -> float | None:
    """Near enough to find a sum: a last mark is decimal, unless three digits follow it."""
    found = _AMOUNT.fullmatch(cell)
    if found is None:
        return None
    amount = float(f"{re.sub('[^0-9]', '', found[1])}.{found[2] or 0}")
    return -amount if any(sign in cell for sign in "-−(") else amount


def _is_hinted(row: Row) -> bool:
    return any(_HINT.search(cell) for cell in row.filled[:LABEL_COLUMNS])


def _is_unlikely(total: float, terms: int) -> bool:
    return terms >= _ENOUGH_TERMS and abs(total) >= _LARGE_ENOUGH


def _shows(row: Row, number: float) -> bool:
    mantissa = f"{number:.9e}".partition("e")[0]
    return _leading_digits(mantissa) in map(_leading_digits, row.filled)


def _leading_digits(text: str) -> str:
    return re.sub("[^0-9]", "", text).strip("0")[:_DIGITS_COMPARED]


def _last_is_total(path: str, last: Row) -> SourceError:
    return SourceError(
        f"line {last.line} of {path} looks like a total of the rows above it."
        " Pass footer=1 to leave it out, or footer=0 to keep it as a row"
    )
