"""The scale of a decimal column for which the source declares none that DuckDB has.

Such a column starts with a usual type. When a sample or a query meets a value that needs another
scale, the column gets one that holds all the values met so far. Every value is checked as it is
read, so none is rounded, and no view is run only to find its types.
"""

from __future__ import annotations

from collections.abc import Iterable

from thalweg.algebra.types import SqlType
from thalweg.engines.sql.catalog.wide_decimals import Digits

SCALE_SAMPLE_ROWS = 1_000


class InferredScales:
    """The digits met in the columns of one source. A table is known by its SQL `reference`."""

    def __init__(self) -> None:
        self._digits: dict[tuple[str, str], Digits] = {}
        self._quotients: set[tuple[str, str]] = set()

    def type_of(self, reference: str, column: str, usual: SqlType) -> SqlType:
        return self._digits.get((reference, column), Digits()).decimal_type(usual) or usual

    def note_sample(self, reference: str, column: str, numbers: Iterable[str]) -> None:
        """A value that no scale would hold with the others is left for its query to refuse."""
        known = self._digits.get((reference, column), Digits())
        for digits in map(Digits.of, numbers):
            if known.merged(digits).fit_a_decimal:
                known = known.merged(digits)
        self._digits[reference, column] = known

    def widen(self, reference: str, column: str, digits: Digits) -> bool:
        """False if no scale holds these digits with the earlier ones."""
        if not digits.fit_a_decimal:
            return False
        # After a conflict the earlier ones are forgotten, since their rows may be gone.
        merged = digits.merged(self._digits.pop((reference, column), Digits()))
        if merged.fit_a_decimal:
            self._digits[reference, column] = merged
        return merged.fit_a_decimal

    def note_quotient(self, reference: str, column: str) -> None:
        self._quotients.add((reference, column))

    def is_quotient(self, reference: str, column: str) -> bool:
        return (reference, column) in self._quotients
