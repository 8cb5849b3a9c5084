"""A last row that adds up the others, whatever it is called."""

from __future__ import annotations

import re
from collections.abc import Sequence
from math import isclose, isfinite

from thalweg.engines.duckdb.files.delimited import DelimitedFile
from thalweg.engines.duckdb.files.layout import Row, total_error
from thalweg.engines.duckdb.instance import Instance

# Among a few small numbers the last is often the sum by chance, so there the label must hint at it.
_ENOUGH_TERMS, _LARGE_ENOUGH = 3, 20
_HINT = re.compile(r"tota|\bsum|gesamt|итог|[合总總][計计]", re.IGNORECASE)


def refuse_sum(
    instance: Instance, file: DelimitedFile, reference: str, numbers: Sequence[str]
) -> None:
    """`numbers` is SQL for the value of each numeric column."""
    if not numbers:
        return
    names = [f"n{position}" for position in range(len(numbers))]
    values = ", ".join(f"{sql}::DOUBLE AS {n}" for sql, n in zip(numbers, names, strict=True))
    # With its total, a column adds up to twice that. A parallel scan may not know which is last.
    facts = ", ".join(
        f"[sum({n}) / 2, count(nullif({n}, 0)) - 1, last({n}), min({n}), max({n})]" for n in names
    )
    [columns] = instance.run(f"SELECT {facts} FROM (SELECT {values} FROM {reference})")
    sums = [
        (total, terms)
        for total, terms, *ends in columns
        if terms > 1 and total and isfinite(total) and any(isclose(total, e or 0) for e in ends)
    ]
    if not sums:
        return
    [last] = file.last_rows(1)
    is_hinted = bool(_HINT.search(last.filled[0]))
    for total, terms in sums:
        is_unlikely = terms >= _ENOUGH_TERMS and abs(total) >= _LARGE_ENOUGH
        if (is_hinted or is_unlikely) and _shows(last, total):
            raise total_error(file.name, last)


def _shows(row: Row, number: float) -> bool:
    return _digits(f"{number:.9e}".partition("e")[0])[:6] in (_digits(c)[:6] for c in row.filled)


def _digits(text: str) -> str:
    return re.sub("[^0-9]", "", text).strip("0")
