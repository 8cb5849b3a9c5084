"""A row of a CSV file or a sheet, before anything is known of its types."""

from __future__ import annotations

import re
from typing import NamedTuple

from thalweg.engines.duckdb.files.column_types.value_formats import NUMBERS, TEMPORAL

_VALUE = re.compile("|".join(f"(?:{spelling.pattern})" for spelling in NUMBERS + TEMPORAL))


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


def is_value(cell: str) -> bool:
    """Whether it is a number or a time. A word such as `NaN` is none."""
    return any(map(str.isdigit, cell)) and _VALUE.fullmatch(cell) is not None
