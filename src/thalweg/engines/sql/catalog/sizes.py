"""When a table has grown or shrunk so much that its statistics must be taken again."""

from __future__ import annotations

from typing import NamedTuple

_FACTOR = 2
FEW_ROWS = 100  # a change of so many can make no plan slow
FEW_PAGES = 2


class SizeRange(NamedTuple):
    """The sizes for which statistics hold, in whatever unit a source can give at no cost."""

    least: float
    most: float

    @classmethod
    def around(cls, size: float, slack: float) -> SizeRange:
        return cls(size / _FACTOR - slack, size * _FACTOR + slack)

    def holds(self, size: float) -> bool:
        return self.least <= size <= self.most

    def condition(self, size: str) -> str:
        """Likewise, as SQL."""
        return f"{size} BETWEEN {self.least:.0f} AND {self.most:.0f}"
