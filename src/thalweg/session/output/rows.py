"""What a format needs of a result in order to write it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, Protocol

from thalweg.algebra.types import SqlType
from thalweg.session.running.run import Run

Row = tuple[Any, ...]


class RowSource(Protocol):
    columns: list[str]
    types: list[str]
    rows_read: int

    def not_null_types(self) -> list[SqlType]:
        """Those of the columns that are known to have no NULL."""

    def consume(self, statement: Callable[[Run], str]) -> int:
        """Run a statement that is written around the query's SQL, and give its count of rows."""

    def projected(self, select: str, limit: int | None = None) -> Iterator[list[Row]]:
        """Batches of a select list over the rows, in which `#1` is the first column."""
