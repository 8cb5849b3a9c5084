"""INSERT, UPDATE, DELETE and MERGE on local tables.

One that reads a database is cut in two: a query, which is planned like any other, and a statement
that applies the query's rows to the table.

    DELETE FROM late WHERE id IN (SELECT id FROM shop.orders)

runs as

    DELETE FROM late WHERE rowid IN (
        <the plan of: SELECT late.rowid FROM late WHERE id IN (SELECT id FROM shop.orders)>)
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from thalweg.algebra.spelling import quote
from thalweg.binder.parsing.tokens import Words, code_tokens
from thalweg.binder.scalars.parameters import by_key
from thalweg.binder.syntax import spliced
from thalweg.errors import QueryError
from thalweg.session.output.result import Result
from thalweg.session.statements.context import StatementContext
from thalweg.session.statements.merge_source import (
    Aliased,
    lone_source,
    needed_rows,
    source_and_rest,
    subqueries,
)
from thalweg.session.statements.table_copies import TableCopies
from thalweg.session.statements.targets import existing_table, is_temporary

VERBS = ("insert", "update", "delete", "merge")
_QUERY_STARTS = ("select", "from", "with", "values", "table", "pivot", "unpivot", "(")
_AFTER_TARGET = ("set", "using", "where", "returning", "")


class _Target(NamedTuple):
    ctes: str  # the WITH clause before the verb
    head: str  # from the verb to the table's full name
    table: str
    name: str
    as_typed: str  # the whole statement, with the table's full name


def insert(context: StatementContext) -> Result:
    if context.parameters and context.words.mentions("conflict"):
        context = _with_numbered_parameters(context)
    words = context.words
    target = _target(context, "into")
    start = words.position
    if words.take("as"):
        words.name()
    words.take("by name", "by position")
    if words.at("(") and words.peek(1) not in _QUERY_STARTS:
        words.bracketed()
    words.take("by name", "by position")
    head = f"{target.head} {words.text(start, words.position)}"
    rows = words.until("on conflict", "returning")
    query = f"{target.ctes} FROM ({rows})" if target.ctes else str(rows)
    if rows.mentions("select", "from", "table", "pivot", "unpivot") and context.needs_planning(
        query
    ):
        return context.execute_over(head, query, str(words.rest()))
    return context.execute(target.as_typed)


def update(context: StatementContext) -> Result:
    words = context.words
    target = _target(context, "update")
    alias = _alias(words, target.name, _AFTER_TARGET)
    words.expect("set")
    settings, values = [], []
    for item in words.until("from", "where", "returning").items():
        columns, _ = item.until("="), item.take("=")
        if item.at("default"):
            settings.append(f"{columns} = DEFAULT")
        else:
            values.append(str(item.rest()))
            settings.append(f"{columns} = changed.thalweg_{len(values)}")
    if (query := _changed_rows_query(context, target, alias, values, "from")) is None:
        return context.execute(target.as_typed)
    if any(setting.startswith("(") for setting in settings):
        raise QueryError("An UPDATE that reads a database must set its columns one by one")
    names = ", ".join(f"thalweg_{n}" for n in range(len(values) + 1))
    return context.execute_over(
        f"{target.head} AS {alias} SET {', '.join(settings)} FROM (",
        query,
        f") AS changed({names}) WHERE {alias}.rowid = changed.thalweg_0 {words.rest()}",
    )


def delete(context: StatementContext) -> Result:
    target = _target(context, "from")
    alias = _alias(context.words, target.name, _AFTER_TARGET)
    if (query := _changed_rows_query(context, target, alias, [], "using")) is None:
        return context.execute(target.as_typed)
    before = f"{target.head} AS {alias} WHERE rowid IN ("
    return context.execute_over(before, query, f") {context.words.rest()}")


def merge(context: StatementContext) -> Result:
    context = _with_numbered_parameters(context)
    words = context.words
    target = _target(context, "into")
    alias = _alias(words, target.name, _AFTER_TARGET)
    words.expect("using")
    source, rest = source_and_rest(words)
    lone, inner = lone_source(source), list(subqueries(rest))
    # The query of a lone source is the only one that can be planned in its place.
    others = inner if lone and not (target.ctes and inner) else [source, *inner]
    reads_others = any(context.needs_planning(f"{target.ctes} FROM {rows}") for rows in others)
    head = f"{target.head} AS {alias} USING"
    if not reads_others:
        if not (lone and context.needs_planning(f"{target.ctes} FROM {source}")):
            return context.execute(target.as_typed)
        query = _needed_rows(context, target, alias, lone, rest)
        return context.execute_over(f"{head} (", query, f") AS {lone.alias} {rest}")
    copies, scope = TableCopies(context), f"{target.ctes} FROM ".lstrip()
    readers = ", ".join(map(str, others))  # a CTE's tables count only if it is read
    ctes = target.ctes and copies.within(target.ctes, after=f" FROM {readers}")
    if lone and not target.ctes and context.needs_planning(f"FROM {source}"):
        query = _needed_rows(context, target, alias, lone, rest)
        rows = f"{copies.of(f'({query})')} AS {lone.alias}"
    else:
        rows = copies.within(str(source), scope)
    edits = [(*subquery.span, copies.within(str(subquery), scope)) for subquery in inner]
    start, end = rest.span
    clauses = spliced(words.script[:end], edits)[start:]
    return copies.execute(ctes, f"{head} {rows} {clauses}")


def _needed_rows(
    context: StatementContext, target: _Target, alias: str, source: Aliased, rest: Words
) -> str:
    table = _as_queries_name_it(context, target)
    query = needed_rows(
        Aliased(f"{table} AS {alias}", alias),
        source,
        rest,
        partial(_column_names, context, table),
        lambda sql: context.bound(f"{target.ctes} {sql}"),
    )
    return f"{target.ctes} {query}"


def _with_numbered_parameters(context: StatementContext) -> StatementContext:
    """With `$1` for the first `?` and so on, so that the statement can be taken apart."""
    words, values = context.words, context.parameters
    if not values or isinstance(values, Mapping):
        return context
    edits, highest = [], 0
    for place, mark in enumerate(words.tokens):
        if mark.text in ("?", "$"):
            after = words.text(place + 1, place + 2)
            highest = max(highest, int(after)) if after.isdecimal() else highest + 1
            if mark.text == "?":
                edits.append((mark.start, mark.end, " $" if after.isdecimal() else f" ${highest} "))
    if len(values) > highest:  # each part takes only its own, so none would notice
        raise QueryError(f"Too many parameters: {len(values)} were given, for {highest}")
    start, end = words.span
    text = spliced(words.script[:end], edits)[start:]
    numbered = Words(text, code_tokens(text))
    numbered.until(verb := words.peek(-1))
    numbered.expect(verb)
    return replace(context, words=numbered, parameters=by_key(values))


def truncate(context: StatementContext) -> Result:
    context.words.take("table")
    return context.execute(
        f"TRUNCATE {existing_table(context, context.words.path())} {context.words.rest()}"
    )


def _target(context: StatementContext, preposition: str) -> _Target:
    words, verb = context.words, context.words.position - 1
    if words.peek(-1) != preposition:
        words.take("or replace", "or ignore")
        words.expect(preposition)
    ctes, head = words.text(0, verb), words.text(verb, words.position)
    path = words.path()
    table = existing_table(context, path)
    as_typed = f"{ctes} {head} {table} {words.text(words.position)}"
    return _Target(ctes, f"{head} {table}", table, path[-1], as_typed)


def _alias(words: Words, default: str, followers: tuple[str, ...]) -> str:
    return quote(words.name() if words.take("as") or words.peek() not in followers else default)


def _as_queries_name_it(context: StatementContext, target: _Target) -> str:
    if is_temporary(context, target.table):
        return quote(target.name)
    if context.session.catalog.shared.has_file:
        return target.table.partition(".")[2]  # with no catalog
    return target.table  # which no temporary table can hide


def _changed_rows_query(
    context: StatementContext, target: _Target, alias: str, values: list[str], join: str
) -> str | None:
    """A query for each changed row's id and new values, if a database has a say in them."""
    words = context.words
    others = f", {words.until('where', 'returning')}" if words.take(join) else ""
    select = ", ".join([f"{alias}.rowid", *values])
    table = _as_queries_name_it(context, target)
    query = f"{target.ctes} SELECT {select} FROM {table} AS {alias}{others} "
    query += str(words.until("returning"))
    if not context.needs_planning(query):
        return None
    if "rowid" in map(str.lower, _column_names(context, table)):
        raise QueryError(f"Rename the column rowid of {target.name}: it hides each row's id")
    return query


def _column_names(context: StatementContext, table: str) -> list[str]:
    with replace(context, parameters=None, hints={}).query(f"FROM {table} LIMIT 0") as rows:
        return list(rows.columns)
