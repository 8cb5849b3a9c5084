"""Plan a query again with stand-ins for its parameters and constants, those of views included.

In `SELECT city FROM t WHERE name = 'Ann' GROUP BY 1`, 'Ann' is replaced. The 1 stays, because the
query does not bind with another number there.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

import duckdb

from thalweg.algebra.spelling import spell_string
from thalweg.algebra.tables import Table
from thalweg.binder import Parameters, Resolved, Statement, View, bind, parse
from thalweg.binder.catalog import Resolution
from thalweg.binder.parsing.tokens import Token, tokens
from thalweg.binder.syntax import Reference
from thalweg.errors import DataError, QueryError, SourceError
from thalweg.optimizer import Optimization
from thalweg.optimizer.history.lessons import NO_LESSONS
from thalweg.session.dump.stand_ins import StandIns
from thalweg.session.planning.planned import Planned

_REFUSALS = (QueryError, DataError, SourceError)
_BEFORE_COUNT_OR_POSITION = ("limit", "offset", "$", "?", "#")


def anonymized(planned: Planned) -> tuple[Planned, list[str]]:
    """The new plan, and the constants that stay because the query does not bind without them."""
    with planned.local.describing() as cursor:
        rewriter = _Rewriter(planned, cursor)
        if not rewriter.binds(()):
            raise QueryError(
                "The query cannot be planned with stand-ins for its parameters, so it has no dump"
                " without values. Write any that names a field, a file or a format in the SQL"
            )
        replaced: set[str] = set()
        pending = [list(rewriter.constants)]
        while pending:  # most queries take all at once; otherwise halve, to find those that stay
            batch = pending.pop()
            if rewriter.binds(replaced.union(batch)):
                replaced.update(batch)
            elif len(batch) > 1:
                middle = len(batch) // 2
                pending += [batch[middle:], batch[:middle]]
        statement, catalog = rewriter.rewritten(replaced)
        query = bind(statement, rewriter.parameters, catalog, cursor)
    settings = replace(planned.settings, lessons=NO_LESSONS, restraints={})  # of the real constants
    again = replace(
        planned,
        settings=settings,
        statement=statement,
        parameters=rewriter.parameters,
        resolution=Resolution(statement, catalog),
        optimization=Optimization(query, planned.engines, settings),
    )
    return again, [constant for constant in rewriter.constants if constant not in replaced]


class _Rewriter:
    """Writes the query with some of its constants replaced.

    Constants with the same text get the same stand-in, so `SELECT x + 5 ... GROUP BY x + 5` binds.
    """

    def __init__(self, planned: Planned, cursor: duckdb.DuckDBPyConnection) -> None:
        self._statement = planned.statement
        self._known = planned.resolution
        self._cursor = cursor
        self._views = {m.target.name: m.target for m in self._known if isinstance(m.target, View)}
        statements = [self._statement, *(view.query for view in self._views.values())]
        values = {t.text: _value(t) for statement in statements for t in _constants(statement)}
        given = planned.parameters
        listed = list(given.values() if isinstance(given, Mapping) else given or ())
        stand_ins = StandIns([*values.values(), *listed], cursor)
        self.constants = {text: _spelled(stand_ins.of(value)) for text, value in values.items()}
        self.parameters: Parameters = stand_ins.of(given)
        # The text of a native query is left out whole, since a replay needs only its columns.
        natives = dict.fromkeys(r.native_sql for s in statements for r in s.references)
        self._natives = {
            sql: f"native query {number}" for number, sql in enumerate(filter(None, natives), 1)
        }

    def binds(self, replaced: Collection[str]) -> bool:
        try:
            statement, catalog = self.rewritten(replaced)
            for view in catalog.views.values():
                bind(view.query, None, catalog, self._cursor)
            bind(statement, self.parameters, catalog, self._cursor)
        except _REFUSALS:
            return False
        return True

    def rewritten(self, replaced: Collection[str]) -> tuple[Statement, _RewrittenCatalog]:
        views = {
            name: view._replace(query=self._rewrite(view.query, replaced))
            for name, view in self._views.items()
        }
        natives = {stand_in: sql for sql, stand_in in self._natives.items()}
        catalog = _RewrittenCatalog(self._known, views, natives)
        return self._rewrite(self._statement, replaced), catalog

    def _rewrite(self, statement: Statement, replaced: Collection[str]) -> Statement:
        text = statement.text
        edits = {t.start: (t.end, " ") for t in tokens(text) if t.kind == "comment"}
        for token in _constants(statement):
            if token.text in replaced:
                edits[token.start] = token.end, self.constants[token.text]
        for reference in statement.references:
            if reference.native_sql:
                arguments = reference.parts[0], self._natives[reference.native_sql]
                call = f"native({', '.join(map(spell_string, arguments))})"
                edits[reference.start] = reference.end, call
        pieces, done = [], 0
        for start, (end, replacement) in sorted(edits.items()):
            if start >= done:  # a comment may lie inside a call of native
                pieces += [text[done:start], replacement]
                done = end
        return parse("".join([*pieces, text[done:]]))[0]


class _RewrittenCatalog:
    """The names of the original query, with the rewritten views in place of the session's."""

    def __init__(
        self, known: Resolution, views: Mapping[str, View], natives: Mapping[str, str]
    ) -> None:
        self._known = known
        self._natives = natives
        self.views = views

    def look_ahead(self, statement: Statement) -> None:
        """Every name is known."""

    def resolve(self, reference: Reference) -> Resolved:
        if reference.native_sql:
            reference = reference._replace(native_sql=self._natives[reference.native_sql])
        meaning = self._known[reference]
        if isinstance(meaning.target, View):
            return meaning._replace(target=self.views[meaning.target.name])
        return meaning

    def resolve_in_databases(self, references: Sequence[Reference]) -> list[Resolved]:
        return [self.resolve(reference) for reference in references]

    def shape(self, table: Table, name: str, roughly: bool = False) -> str | None:
        return self._known.catalog.shape(table, name, roughly)

    def stores_rowid(self, table: Table) -> bool:
        return self._known.catalog.stores_rowid(table)

    def cursor(self) -> duckdb.DuckDBPyConnection:
        return self._known.catalog.cursor()

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return self._known.catalog.rows(sql)


def _constants(statement: Statement) -> Iterator[Token]:
    """Its strings and numbers, except those that name a table, count rows or give a position."""
    before = ""
    for token in tokens(statement.text):
        is_number = token.kind == "numeric_const" and before not in _BEFORE_COUNT_OR_POSITION
        is_constant = is_number or token.kind == "string_const"
        if is_constant and not _names_table(token, statement.references):
            yield token
        before = token.text.lower()


def _names_table(token: Token, references: Sequence[Reference]) -> bool:
    return any(reference.start <= token.start < reference.end for reference in references)


def _value(token: Token) -> str | int | float | Decimal:
    if token.kind == "string_const":
        return token.value
    digits = token.text.replace("_", "").lower()
    if "e" in digits:
        return float(digits)
    return Decimal(digits) if "." in digits else int(Decimal(digits))


def _spelled(value: str | int | float | Decimal) -> str:
    if isinstance(value, str):
        return spell_string(value)
    return f"{value}e0" if isinstance(value, float) else str(value)
