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
    # The most copies of one stored column in a value, were its subqueries merged into it. There
    # are four of x in `SELECT y * y FROM (SELECT x + x AS y FROM t)`.
    copies: int = 1

    def copies_in(self, columns: Sequence[Column]) -> int:
        """The same bound for these values of its own. Each mention of a column has a dot."""
        mentions = [self.scope.values[column].count(".") for column in columns]
        return self.copies * max([1, *mentions])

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
