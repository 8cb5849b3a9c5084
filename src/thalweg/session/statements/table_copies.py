"""Copies of the tables that a statement reads outside the one query that is planned for it.

    MERGE INTO t USING shop.orders AS o JOIN shop.items AS i ON ... ON ...

runs as

    WITH thalweg_copies AS MATERIALIZED (<the plan of a union of both tables' rows, as structs>)
    MERGE INTO t USING (<the orders among them>) AS o JOIN (<the items>) AS i ON ... ON ...

One query fetches them all, so they come from one snapshot.
"""

from __future__ import annotations

from collections.abc import Iterator

from thalweg.algebra.spelling import quote
from thalweg.binder import parse
from thalweg.binder.parsing.tokens import Words, code_tokens
from thalweg.binder.syntax import Edit, Reference, spliced
from thalweg.errors import QueryError
from thalweg.session.output.result import Result
from thalweg.session.statements.context import StatementContext

_COPIES = "thalweg_copies"


class TableCopies:
    def __init__(self, context: StatementContext) -> None:
        self._context = context
        self._numbers: dict[str, int] = {}  # of each thing copied, as a FROM clause names it

    def of(self, rows: str) -> str:
        """A subquery that reads a copy of a table, or of another subquery."""
        number = self._numbers.setdefault(rows, len(self._numbers))
        return f"(SELECT unnest(row_{number}) FROM {_COPIES} WHERE part = {number})"

    def within(self, text: str, before: str = "", after: str = "") -> str:
        """The text, reading copies of databases' tables. It is a query with what surrounds it."""
        query = f"{before}{text}{after}"
        [statement] = parse(query, True)
        edits = [
            edit
            for reference in statement.references
            if len(before) <= reference.start < len(before) + len(text)
            for edit in self._replacement(query, reference)
        ]
        return spliced(query, edits).removeprefix(before).removesuffix(after)

    def execute(self, ctes: str, statement: str) -> Result:
        """Fetch the copies, and run a statement with its own WITH clause, if it has one."""
        if not self._numbers:
            return self._context.execute(f"{ctes} {statement}")
        query = " UNION ALL BY NAME ".join(
            f"SELECT {number} AS part, thalweg_copy AS row_{number} FROM {rows} AS thalweg_copy"
            for rows, number in self._numbers.items()
        )
        own = Words(ctes, code_tokens(ctes))
        opening = own.take("with recursive", "with") or "with"
        others = f", {own.rest()}" if own else ""
        before = f"{opening} {_COPIES} AS MATERIALIZED ("
        return self._context.execute_over(before, query, f"){others} {statement}")

    def _replacement(self, query: str, reference: Reference) -> Iterator[Edit]:
        table = query[reference.start : reference.end]
        if not self._context.needs_planning(f"FROM {table}"):
            return
        copy = self.of(table)
        named = reference.start, reference.end, f"{copy} AS {quote(reference.parts[-1])}"
        has_alias = not _parses(spliced(query, [named]))  # since it cannot have two
        yield (reference.start, reference.end, copy) if has_alias else named


def _parses(sql: str) -> bool:
    try:
        parse(sql, True)
    except QueryError:
        return False
    return True
