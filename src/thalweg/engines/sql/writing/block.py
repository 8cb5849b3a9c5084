"""One SELECT while it is being written."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from thalweg.algebra.scalars import Column
from thalweg.engines.sql.dialect.dialect import Scope


@dataclass
class Block:
    """Operators add clauses to a block for as long as SQL's order of evaluation allows."""

    source: str  # the FROM clause
    scope: Scope
    where: list[str] = field(default_factory=list)
    tail: str = ""  # GROUP BY, ORDER BY and LIMIT
    joined: bool = False
    computed: bool = False  # some value would not turn null on the padded side of an outer join
    sealed: bool = False  # it must become a subquery before anything is added
    filler: str = "1"  # selected when no column is needed
    copies: int = 1  # of a stored column in a value of its subqueries, were they merged into it

    def copies_in(self, columns: Sequence[Column]) -> int:
        """The same bound for these values of its own. Each mention of a column has a dot."""
        return self.copies * max([1, *(self.scope.values[c].count(".") for c in columns)])

    @property
    def item(self) -> str:
        """The FROM clause as the right side of a join."""
        return f"({self.source})" if self.joined else self.source

    def select(self, columns: Sequence[Column], names: Sequence[str]) -> str:
        values = self.scope.values
        items = [f"{values[column]} AS {name}" for column, name in zip(columns, names, strict=True)]
        sql = f"SELECT {', '.join(items) or f'{self.filler} AS c0'} FROM {self.source}"
        if self.where:
            sql += f" WHERE {' AND '.join(self.where)}"
        return sql + self.tail


def numbered(count: int, prefix: str = "c") -> list[str]:
    """Column names that are short enough for any engine."""
    return [f"{prefix}{position}" for position in range(count)]
