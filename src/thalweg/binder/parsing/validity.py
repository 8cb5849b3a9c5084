"""Asks DuckDB's parser whether some SQL is valid, in a way that can be cancelled."""

from __future__ import annotations

import json

import duckdb

from thalweg.binder.limits import LONG_SQL
from thalweg.cancellation import abandonable
from thalweg.errors import QueryError
from thalweg.scratch import scratch_cursor

_PARSER_ERROR = """
    SELECT tree FROM (SELECT CAST(json_serialize_sql(CAST($1 AS VARCHAR)) AS VARCHAR) AS tree)
    WHERE starts_with(tree, '{"error":true,"error_type":"parser"')"""


def require_valid(sql: str) -> None:
    """Raise DuckDB's own message for a syntax error. Nothing is bound or run."""
    if len(sql) > LONG_SQL:
        if message := abandonable(lambda: _syntax_error(sql)):
            raise QueryError(message)
        return
    try:
        scratch_cursor().extract_statements(sql)
    except duckdb.Error as error:
        raise QueryError(str(error)) from None


def _syntax_error(sql: str) -> str | None:
    """Unlike `extract_statements`, this lets other threads run meanwhile."""
    with scratch_cursor() as connection:
        found = connection.execute(_PARSER_ERROR, [sql]).fetchone()
    if found is None:
        return None
    error = json.loads(found[0])
    message = f"Parser Error: {error['error_message']}"
    if "position" not in error:
        return message
    line = sql.encode().count(b"\n", 0, int(error["position"])) + 1
    return f"{message}, in line {line} of the statement"
