"""SQL text to statements."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from thalweg.binder.parsing import long_lists, pivots
from thalweg.binder.parsing.expressions import unsupported
from thalweg.binder.parsing.queries import QueryReader
from thalweg.binder.parsing.query_text import QueryText
from thalweg.binder.parsing.serialization import Json, query_tree, require_valid
from thalweg.binder.parsing.tokens import Words, code_tokens, split
from thalweg.binder.syntax import OpenPivot, Query, Reference, Span, spliced
from thalweg.errors import QueryError

_QUERY_START = re.compile(
    r"\(|(select|from|with|values|table|pivot|pivot_wider|pivot_longer|unpivot|summarize)\b",
    re.IGNORECASE,
)
_DESCRIBE = re.compile(r"describe\b", re.IGNORECASE)


class ViewClauses(NamedTuple):
    """The parts of CREATE VIEW or DROP VIEW."""

    path: tuple[str, ...]
    conditional: bool  # IF NOT EXISTS, or IF EXISTS
    replace: bool = False
    columns: tuple[str, ...] = ()
    query: str = ""


@dataclass(frozen=True, eq=False)
class Statement:
    """One statement. `kind` is "query", "create view", "drop view" or "other"."""

    kind: str
    text: str
    tree: Query | None = None
    references: tuple[Reference, ...] = ()  # CTEs are not among them
    names: frozenset[str] = frozenset()  # a column that is not named here is unused, unless "*" is
    open_pivots: tuple[OpenPivot, ...] = ()  # innermost first; `tree` lacks their values
    surplus: tuple[Span, ...] = ()  # parts of long IN lists, which decide no type
    queries: int = 0  # itself and those inside it
    view: ViewClauses | None = None


def parse(sql: str, as_typed: bool = False) -> list[Statement]:
    """Unless `as_typed`, calls such as `query_table('t')` become the queries that they mean."""
    return [parse_statement(str(words), as_typed) for words in split(sql)]


def parse_statement(text: str, as_typed: bool = False) -> Statement:
    """For the text of one statement, from its first token to its last."""
    if not begins_as_query(text) and not _DESCRIBE.match(text):
        require_valid(text)
        return _other(text)
    if statement := _without_long_lists(text, as_typed):
        return statement
    if tree := query_tree(text):
        return _query(text, tree, QueryText(text, (), ()), as_typed)
    return _with_open_pivots(text, as_typed) or Statement("other", text)


def begins_as_query(text: str) -> bool:
    """One that begins with WITH may yet turn out to be an INSERT or the like."""
    return _QUERY_START.match(text) is not None


def _without_long_lists(text: str, as_typed: bool) -> Statement | None:
    """None if there are none, or if anything is amiss. The whole text is then parsed."""
    data = text.encode()
    if not (runs := long_lists.long_runs(data)):
        return None
    source = QueryText(text, (), runs)
    try:
        tree = query_tree(long_lists.with_markers(data, runs))
        statement = _query(text, tree, source, as_typed) if tree else None
    except QueryError:
        return None
    return None if source.unconfirmed_runs else statement


def _with_open_pivots(text: str, as_typed: bool) -> Statement | None:
    if not (columns := pivots.open_columns(text)):
        return None
    insertions = [insertion for column in columns for insertion in column.insertions]
    marked = spliced(text, insertions)
    tree = query_tree(marked)
    if tree is None:
        return None
    return _query(text, tree, QueryText(marked, insertions, ()), as_typed, columns)


def _query(
    text: str,
    tree: Json,
    source: QueryText,
    as_typed: bool,
    open_columns: Sequence[pivots.OpenColumn] = (),
) -> Statement:
    reader = QueryReader(source)
    query = reader.query(tree)
    tables = reader.tables
    if tables.dynamic and not as_typed:
        subqueries = [(*span, subquery) for span, subquery in tables.dynamic.items()]
        return parse_statement(spliced(text, subqueries))
    if any(column.marker not in tables.pivot_queries for column in open_columns):
        raise unsupported("this PIVOT needs its values listed with IN (...)")
    open_pivots = [
        OpenPivot(
            column.span, column.column, tables.pivot_queries[column.marker], column.pivot_span
        )
        for column in open_columns
    ]
    return Statement(
        "query",
        text,
        query,
        tables.references(),
        frozenset(reader.expressions.names),
        tuple(open_pivots),
        source.surplus(),
        reader.selects,
    )


def _other(text: str) -> Statement:
    words = Words(text, code_tokens(text))
    if words.take("drop view"):
        conditional = bool(words.take("if exists"))
        view = ViewClauses(words.path(), conditional)
        words.take("cascade", "restrict")
        words.expect_end()
        return Statement("drop view", text, view=view)
    if words.take("create"):
        replace = words.take("or replace")
        words.take("temp", "temporary")
        if words.take("view"):
            view = _view_definition(words, bool(replace))
            return Statement("create view", text, view=view)
    return Statement("other", text)


def _view_definition(words: Words, replace: bool) -> ViewClauses:
    conditional = bool(words.take("if not exists"))
    path = words.path()
    columns = tuple(item.name() for item in words.bracketed().items()) if words.at("(") else ()
    if not words.take("as"):
        raise unsupported(f"{words.peek().upper()} in CREATE VIEW")
    return ViewClauses(path, conditional, replace, columns, str(words.rest()))
