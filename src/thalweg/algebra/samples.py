"""USING SAMPLE and TABLESAMPLE."""

from __future__ import annotations

from typing import NamedTuple


class SampleClause(NamedTuple):
    method: str  # reservoir, bernoulli or system
    size: float
    is_percentage: bool
    seed: int | None = None

    def __str__(self) -> str:
        """What follows USING SAMPLE."""
        sql = f"{self.method}({self.size} {'PERCENT' if self.is_percentage else 'ROWS'})"
        return sql if self.seed is None else f"{sql} REPEATABLE ({self.seed})"

    @property
    def share(self) -> float:
        """Of the rows, if its size is a percentage."""
        return self.size / 100

    @property
    def is_by_chance(self) -> bool:
        """Whether each row is drawn whatever becomes of the others, so that their number varies."""
        return self.is_percentage and self.method != "reservoir"
