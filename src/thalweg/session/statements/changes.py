"""INSERT, UPDATE, DELETE and MERGE on local tables.

One that reads a database is cut in two: a query, which is planned like any other, and a statement
that applies the query's rows to the table.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from thalweg.algebra.spelling import quote
from thalweg.binder.parsing.tokens import Words
from thalweg.errors import QueryError
from thalweg.session.output.result import Result
from thalweg.session.statements.call import Call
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


def insert(call: Call) -> Result:
    words = call.words
    target = _target(call, "into")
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
    if rows.mentions("select", "from", "table", "pivot", "unpivot") and call.needs_planning(query):
        return call.execute_over(head, query, str(words.rest()))
    return call.execute(target.as_typed)


def update(call: Call) -> Result:
    words = call.words
    target = _target(call, "update")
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
    if (query := _finding(call, target, alias, values, "from")) is None:
        return call.execute(target.as_typed)
    if any(setting.startswith("(") for setting in settings):
        raise QueryError("An UPDATE that reads a database must set its columns one by one")
    names = ", ".join(f"thalweg_{n}" for n in range(len(values) + 1))
    return call.execute_over(
        f"{target.head} AS {alias} SET {', '.join(settings)} FROM (",
        query,
        f") AS changed({names}) WHERE {alias}.rowid = changed.thalweg_0 {words.rest()}",
    )


def delete(call: Call) -> Result:
    target = _target(call, "from")
    alias = _alias(call.words, target.name, _AFTER_TARGET)
    if (query := _finding(call, target, alias, [], "using")) is None:
        return call.execute(target.as_typed)
    before = f"{target.head} AS {alias} WHERE rowid IN ("
    return call.execute_over(before, query, f") {call.words.rest()}")


def merge(call: Call) -> Result:
    words = call.words
    target = _target(call, "into")
    alias = _alias(words, target.name, _AFTER_TARGET)
    words.expect("using")
    start = words.position
    name = "source" if words.at("(") else words.path()[-1]
    if words.at("("):
        words.bracketed()
    query = f"{target.ctes} FROM {words.text(start, words.position)}"
    source = _alias(words, name, ("on", "using"))
    if not call.needs_planning(query):
        return call.execute(target.as_typed)
    before = f"{target.head} AS {alias} USING ("
    return call.execute_over(before, query, f") AS {source} {words.rest()}")


def truncate(call: Call) -> Result:
    call.words.take("table")
    return call.execute(f"TRUNCATE {existing_table(call, call.words.path())} {call.words.rest()}")


def _target(call: Call, preposition: str) -> _Target:
    words, verb = call.words, call.words.position - 1
    if words.peek(-1) != preposition:
        words.take("or replace", "or ignore")
        words.expect(preposition)
    ctes, head = words.text(0, verb), words.text(verb, words.position)
    path = words.path()
    table = existing_table(call, path)
    as_typed = f"{ctes} {head} {table} {words.text(words.position)}"
    return _Target(ctes, f"{head} {table}", table, path[-1], as_typed)


def _alias(words: Words, default: str, followers: tuple[str, ...]) -> str:
    return quote(words.name() if words.take("as") or words.peek() not in followers else default)


def _finding(call: Call, target: _Target, alias: str, values: list[str], join: str) -> str | None:
    """A query for each changed row's id and new values, if a database has a say in them."""
    words = call.words
    others = f", {words.until('where', 'returning')}" if words.take(join) else ""
    select = ", ".join([f"{alias}.rowid", *values])
    if is_temporary(call, target.table):
        table = quote(target.name)
    else:
        table = target.table.partition(".")[2]  # as queries name it, with no catalog
    query = f"{target.ctes} SELECT {select} FROM {table} AS {alias}{others} "
    query += str(words.until("returning"))
    if not call.needs_planning(query):
        return None
    with replace(call, parameters=None, hints={}).query(f"FROM {table} LIMIT 0") as rows:
        if "rowid" in map(str.lower, rows.columns):
            raise QueryError(f"Rename the column rowid of {target.name}: it hides each row's id")
    return query
