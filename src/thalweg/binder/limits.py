"""How large a query may be. Past a limit it is refused before any work that could take long."""

from __future__ import annotations

from typing import NamedTuple

from thalweg.errors import QueryError


class Ceiling(NamedTuple):
    most: int
    what: str

    def check(self, amount: int) -> None:
        if amount > self.most:
            raise self.refusal()

    def refusal(self) -> QueryError:
        return QueryError(f"The query is past the limit of {self.most:,} {self.what}")


CHARACTERS = Ceiling(8_000_000, "characters")
NESTING = Ceiling(1_000, "levels of nested expressions")  # DuckDB's parser enforces it
QUERY_NESTING = Ceiling(200, "levels of nested queries")
CHAIN = Ceiling(1_000, "levels of CTEs, views and subqueries that read each other")
CTES = Ceiling(5_000, "CTEs in scope")
JOINED_TABLES = Ceiling(256, "tables in one FROM clause")
TABLE_REFERENCES = Ceiling(5_000, "table references, views and CTEs included")

LONG_SQL = 100_000
"""Characters, which DuckDB parses in about 0.1 seconds. It cannot be interrupted while it does."""
