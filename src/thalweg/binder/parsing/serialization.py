"""DuckDB's parser, reached through `json_serialize_sql` and `json_deserialize_sql`.

Nothing here binds or runs the SQL. tests/binder/test_duckdb_tree.py pins the shape of the JSON.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import duckdb

from thalweg.algebra.spelling import spell_string
from thalweg.binder import limits
from thalweg.binder.parsing import deep_json
from thalweg.cancellation import abandonable
from thalweg.errors import QueryError
from thalweg.scratch import scratch_cursor

Json = dict[str, Any]
"""A node of DuckDB's tree: a query, a table or an expression."""

NO_LOCATION = 2**64 - 1
"""The `query_location` of a node that the parser made up, and that stands nowhere in the text."""

_NOT_A_QUERY = "Only SELECT statements can be serialized"
_PREPARE = """
    PREPARE serialize AS SELECT json_serialize_sql(CAST($1 AS VARCHAR));
    PREPARE deserialize AS SELECT json_deserialize_sql(CAST($1 AS JSON));
"""
_TOO_DEEP = "Max expression depth limit"


def query_tree(sql: str) -> Json | None:
    """The tree of one query, or None for a valid statement of another kind."""
    answer = deep_json.loads(_call("serialize", sql))
    if not answer["error"]:
        (statement,) = answer["statements"]
        tree: Json = statement["node"]
        return tree
    if _NOT_A_QUERY in answer["error_message"]:
        return None
    raise _syntax_error(sql, answer)


def require_valid(sql: str) -> None:
    """Raises DuckDB's own message for a syntax error."""
    query_tree(sql)


def deserialized(query: Json) -> str:
    return _call("deserialize", json.dumps({"error": False, "statements": [{"node": query}]}))


def nodes_in(tree: Json | list[Any]) -> Iterator[Json]:
    """The node and all below it, in no particular order."""
    pending: list[Any] = [tree]
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            yield value
            pending.extend(value.values())
        elif isinstance(value, list):
            pending.extend(value)


def _call(prepared: str, text: str) -> str:
    def call() -> str:
        try:
            with _prepared_cursor() as cursor:
                return str(
                    cursor.execute(f"EXECUTE {prepared}({spell_string(text)})").fetchall()[0][0]
                )
        except duckdb.Error as error:
            raise QueryError(str(error)) from None

    return abandonable(call) if len(text) > limits.LONG_SQL else call()


@contextmanager
def _prepared_cursor() -> Iterator[duckdb.DuckDBPyConnection]:
    """Preparing the call once saves a third of the time that a usual query takes to parse."""
    idle = _idle_cursors(os.getpid())
    try:
        cursor = idle.pop()
    except IndexError:
        cursor = scratch_cursor()
        cursor.execute(_PREPARE).fetchall()
    yield cursor
    idle.append(cursor)


@cache
def _idle_cursors(process: int) -> list[duckdb.DuckDBPyConnection]:
    """A forked child cannot use its parent's."""
    return []


def _syntax_error(sql: str, error: Json) -> QueryError:
    if _TOO_DEEP in error["error_message"]:
        return limits.NESTING.refusal()
    if len(sql) <= limits.LONG_SQL:
        try:  # this call's message shows the line, but no other thread runs until it returns
            scratch_cursor().extract_statements(sql)
        except duckdb.Error as with_line:
            return QueryError(str(with_line))
    message = f"{error['error_type'].capitalize()} Error: {error['error_message']}"
    if "position" in error:
        line = sql.encode().count(b"\n", 0, int(error["position"])) + 1
        message += f", in line {line} of the statement"
    return QueryError(message)
