"""Rows that add up others, whatever they are called.

Numbers often add up by chance, so a sum needs more to count as a total:

    a,10    a,10    a,12.5     a,10
    b,20    b,20    b,30       b,20
    All,30  ,30     c,41       c,30
                    Net,83.5   d,60

The first has a label, the second a gap, and the third too many digits for chance. The last is data.

A long table is not read through. A subtotal is at most its column's largest number, so the search
for the first one ends once the rows above add up to much more than that. Where terms cancel they
never do, and `ledgers` searches instead.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from math import inf, isclose

from thalweg.engines.duckdb.files.column_types.inference import Sizes
from thalweg.engines.duckdb.files.tabular.rows import Row, is_value
from thalweg.errors import SourceError

_FOOT_ROWS = 5  # a grand total may have an average, a tax or some notes below it
_COLUMNS_CHECKED = 32  # a total shows in most columns of numbers, so a wide file's first will do

_TOTAL = re.compile("((grand )?totals?|sum):?", re.IGNORECASE)
_HINT = re.compile(
    r"tota(a?l[eis]?|les|ux)\b|\bs[ou]mm?[ae]?\b|summe\b|gesamt|итог|[合总總小][計计]|^(over)?all$",
    re.IGNORECASE,
)
_DIGIT = re.compile("[0-9]")
_PLAIN = re.compile(r"-?[0-9]{1,25}(\.[0-9]{1,2})?")
_AMOUNT = re.compile(
    r"(?:[A-Za-z]{1,3}(?=[ $]))?\W{0,4}?([0-9][0-9.,'\s]{0,24}?)(?:[.,]([0-9]{1,2}|[0-9]{4,}))?"
    r"\W{0,3}(?: [A-Za-z]{1,3})?"
)
_CLOCK = re.compile("([0-9]{1,9}):([0-5][0-9])(?::([0-5][0-9]))?")
_SECONDS = re.compile(r"PT([0-9]+\.[0-9]+)S")  # a sheet's durations

ROUNDING = 0.005  # how far a labelled total may be from the sum of rounded terms
MOST_CONFIRMATIONS = 2  # later subtotals, after which even a small sum is no chance
_THIRD_ID = 3  # in every numbered list, it is the sum of the two above it
_ENOUGH_TERMS, _MANY_TERMS = 3, 10
_ENOUGH_DIGITS, _LARGE_ENOUGH = 3, 20
_TWO_GROUPS = 4  # times the largest number: the most that two groups and their subtotals add up to


@dataclass
class _Sum:
    value: float = 0.0
    magnitude: float = 0.0  # the sum without signs
    terms: int = 0

    def add(self, amount: float) -> None:
        self.value += amount
        self.magnitude += abs(amount)
        self.terms += 1

    def is_shown_by(self, amount: float, tolerance: float = 1e-9) -> bool:
        is_near = isclose(amount, self.value, rel_tol=tolerance)
        return is_near and self.terms > 1 and amount != _THIRD_ID

    def is_total(self, row: Row, terms: Sequence[Row], spare_terms: int = 0) -> bool:
        """Whether chance would seldom put it in this row. `terms` are some of the rows in it."""
        digits = len(f"{abs(self.value):.9e}".partition("e")[0].replace(".", "").rstrip("0"))
        has_one_sign = isclose(abs(self.value), self.magnitude)
        are_enough = self.terms - spare_terms >= _ENOUGH_TERMS
        if (are_enough and digits >= _ENOUGH_DIGITS) or (
            has_one_sign and self.terms >= _MANY_TERMS
        ):
            return True
        if are_enough and _is_bare(row, terms):
            return True
        is_odd = _has_gap(row, terms) or (are_enough and has_one_sign and digits > 1)
        is_odd = is_odd or (are_enough and _is_set_apart(row, terms))
        return is_odd and abs(self.value) >= _LARGE_ENOUGH and _is_greatest(row, terms)


class _Column:
    """Adds up one column from the top, and refuses a row that shows the sum."""

    def __init__(self, path: str, at: int, ends: Sequence[Row]) -> None:
        self._path, self._ends = path, ends
        self._first = amount_in(ends[0], at)
        self._all = _Sum()
        self._subtotal: Row | None = None  # a doubtful one, which the next must confirm
        self._below_subtotal = _Sum()

    def add(self, row: Row, amount: float) -> None:
        if not amount:
            return
        if self._subtotal:
            is_alike = self._below_subtotal.is_shown_by(amount) and _is_labelled(row)
            if is_alike or self._is_total(row, amount, self._below_subtotal):
                raise self._refusal(self._subtotal)
            self._below_subtotal.add(amount)
        if self._all.is_shown_by(amount, ROUNDING):
            if _is_labelled(row):
                raise self._refusal(row)
            if self._is_total(row, amount, self._all):
                is_plain = self._all.terms >= _MANY_TERMS and _is_bare(
                    row, self._ends[:_MANY_TERMS]
                )
                if is_plain or row.line >= self._ends[-_FOOT_ROWS:][0].line:
                    raise self._refusal(row)
                self._subtotal, self._below_subtotal = row, _Sum()
        elif self._all.terms == 1 and amount == self._all.value and _is_labelled(row):
            self._subtotal = row  # of a group of one
        self._all.add(amount)

    def has_passed(self, largest: float) -> bool:
        """Whether the first two subtotals would have been met by now."""
        return self._all.magnitude > _TWO_GROUPS * largest

    def finish(self) -> None:
        first, *others = self._ends
        if not self._first:
            return
        whole = self._all
        below = _Sum(whole.value - self._first, whole.magnitude - abs(self._first), whole.terms - 1)
        is_labelled = below.is_shown_by(self._first, ROUNDING) and _is_labelled(first)
        # Sorted from the top, the first of three or four numbers is their sum too often.
        if is_labelled or (
            below.is_shown_by(self._first) and below.is_total(first, others, spare_terms=2)
        ):
            raise SourceError(
                f"line {first.line} of {self._path} looks like a total of the rows below it."
                " Pass footer=0 to keep it as a row, and leave it out with WHERE"
            )

    def _is_total(self, row: Row, amount: float, above: _Sum) -> bool:
        if not above.is_shown_by(amount):
            return False
        terms = [r for r in self._ends if r.line < row.line][-above.terms :]
        return above.is_total(row, terms)

    def _refusal(self, row: Row) -> SourceError:
        return total_refusal(self._path, row.line, is_last=row.line == self._ends[-1].line)


def refuse_totals(path: str, ends: Sequence[Row], rows: Iterable[Row]) -> None:
    """`ends` are the first and the last of a table's `rows`. The rest is read only on suspicion."""
    if not ends:
        return
    _refuse_named_total(path, ends)
    numeric = columns_of_amounts(ends)
    amounts = {at: [amount_in(row, at) for row in ends] for at in numeric}
    is_marked = any(
        _is_labelled(row) or _has_gap(row, ends[1:-_FOOT_ROWS])
        for row in (ends[0], *ends[-_FOOT_ROWS:])
    )
    columns = {at: _Column(path, at, ends) for at in numeric}
    doubted = [at for at in numeric if _stands_out(amounts[at], is_marked)]
    if doubted:
        for row in rows:
            for at in doubted:
                columns[at].add(row, amount_in(row, at))
    for at, column in columns.items():
        if at not in doubted:
            for row, amount in zip(ends, amounts[at], strict=True):
                column.add(row, amount)
        column.finish()


def columns_of_amounts(rows: Sequence[Row]) -> list[int]:
    positions = range(min(len(rows[0].cells), _COLUMNS_CHECKED) if rows else 0)
    return [at for at in positions if any(amount_in(row, at) for row in rows)]


def refuse_late_subtotals(
    path: str, head: Sequence[Row], rows: Iterable[Row], sizes: Mapping[int, Sizes]
) -> None:
    """For a table that goes on below its `head`. The `sizes` are those of whole columns."""
    unending = [*head, *[Row(sys.maxsize, [])] * _FOOT_ROWS]  # no row is taken for the last
    columns = {
        at: _Column(path, at, unending)
        for at, (largest, whole, _) in sizes.items()
        if _LARGE_ENOUGH <= largest <= whole / 2 * (1 + ROUNDING) < inf
        and sum(abs(amount_in(row, at)) for row in head) <= _TWO_GROUPS * largest
    }
    for row in takewhile(lambda _: columns, rows if columns else ()):
        for at, column in list(columns.items()):
            column.add(row, amount_in(row, at))
            if column.has_passed(sizes[at].largest):
                del columns[at]


def confirmations_needed(row: Row, amount: float, terms: Sequence[Row], *, is_named: bool) -> int:
    """How many more subtotals must follow a row that shows a sum of terms of both signs."""
    if is_named and len(terms) > 1:
        return 0
    if len(terms) >= _MANY_TERMS and _is_bare(row, terms[:_MANY_TERMS]):
        return 0
    is_total = terms and _Sum(amount, inf, len(terms)).is_total(row, terms)
    return 1 if is_named or is_total else MOST_CONFIRMATIONS


def is_label(word: str, row: Row, *, is_exact: bool) -> bool:
    """Whether the word calls its row a total. Beside an exact sum, it may follow a date."""
    return _HINT.search(word) is not None and (is_exact or _is_labelled(row))


def total_refusal(path: str, line: int, *, is_last: bool = False) -> SourceError:
    advice = (
        "footer=1 to leave it out, or footer=0 to keep it as a row"
        if is_last
        else "footer=0 to keep such rows, and leave them out with WHERE, or footer= with the"
        " number of rows from there to the end"
    )
    return SourceError(
        f"line {line} of {path} looks like a total of the rows above it. Pass {advice}"
    )


def _refuse_named_total(path: str, ends: Sequence[Row]) -> None:
    """The last row with numbers is a total if it says just that, whether or not they add up."""
    for row in reversed(ends[-_FOOT_ROWS:]):
        label, *others = row.filled
        if _TOTAL.fullmatch(label) and others and all(map(is_value, others)):
            raise total_refusal(path, row.line, is_last=row is ends[-1])
        if any(map(is_value, row.filled)):
            return


def _stands_out(amounts: Sequence[float], is_marked: bool) -> bool:
    """Whether a row at either end may be the sum of a long table, which dwarfs its terms.

    One that is marked by a label or a gap need only be the largest, or have terms that cancel.
    """
    largest = max(map(abs, [amounts[0], *amounts[-_FOOT_ROWS:]]))
    between = max(map(abs, amounts[1:-_FOOT_ROWS]), default=0)
    if is_marked:
        return largest > between or min(amounts) < 0 < max(amounts)
    return largest > _ENOUGH_TERMS * between


def _is_labelled(row: Row) -> bool:
    """A label comes before the numbers and dates. Past them, `Colgate Total` is a product."""
    leading = takewhile(lambda cell: not is_value(cell), row.filled)
    return any(map(_HINT.search, leading)) or any(map(_TOTAL.fullmatch, row.filled))


def _has_gap(row: Row, terms: Sequence[Row]) -> bool:
    """Whether a cell is empty where all the terms fill it, or a word where they have values."""
    cells = zip(row.cells[:_COLUMNS_CHECKED], *(term.cells for term in terms), strict=False)
    return any(all(_rank(own) < _rank(other) for other in others) for own, *others in cells)


def _is_bare(row: Row, terms: Sequence[Row]) -> bool:
    """Whether it holds nothing but what may be sums, where most of the terms fill more cells."""
    filled = row.filled
    fuller = sum(len(term.filled) > len(filled) for term in terms)
    largest = [max(abs(amount_in(term, at)) for term in terms) for at in range(len(row.cells))]
    are_sums = all(
        abs(amount_in(row, at)) > largest[at] for at, cell in enumerate(row.cells) if cell.strip()
    )
    return fuller * 2 > len(terms) and (are_sums or len(filled) == 1)


def _is_set_apart(row: Row, terms: Sequence[Row]) -> bool:
    """Whether it is the first to follow an empty row."""
    first, last = terms[0].line, terms[-1].line
    return last - first == len(terms) - 1 and row.line > last + 1


def _is_greatest(row: Row, terms: Sequence[Row]) -> bool:
    """Whether it tops its terms in every column where it has a number, as a row of sums does."""
    amounts = {at: abs(amount_in(row, at)) for at in range(min(len(row.cells), _COLUMNS_CHECKED))}
    return all(
        amount >= abs(amount_in(term, at))
        for at, amount in amounts.items()
        if amount
        for term in terms
    )


def _rank(cell: str) -> int:
    return bool(text := cell.strip()) + is_value(text)


def amount_in(row: Row, at: int) -> float:
    """Near enough to find a sum: a last mark is decimal, unless three digits follow it.

    A duration counts in hours, and anything else as 0.
    """
    cell = row.cells[at].strip() if at < len(row.cells) else ""
    if _PLAIN.fullmatch(cell):
        return float(cell)
    if not _DIGIT.search(cell):
        return 0.0
    if found := _AMOUNT.fullmatch(cell):
        amount = float(f"{re.sub('[^0-9]', '', found[1])}.{found[2] or 0}")
        return -amount if "-" in cell or "−" in cell or "(" in cell else amount
    if found := _CLOCK.fullmatch(cell):
        return sum(int(part) / 60**place for place, part in enumerate(found.groups("0")))
    found = _SECONDS.fullmatch(cell)
    return float(found[1]) / 3600 if found else 0.0
