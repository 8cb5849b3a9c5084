"""An empty DuckDB, for questions that need no session, such as whether some SQL parses."""

from __future__ import annotations

import os
from functools import cache

import duckdb


def scratch_cursor() -> duckdb.DuckDBPyConnection:
    """DuckDB's default connection will not do: a forked child crashes as it stops its threads."""
    return _connection(os.getpid()).cursor()


@cache
def _connection(process: int) -> duckdb.DuckDBPyConnection:
    no_extensions = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    return duckdb.connect(config={"threads": 1, "async_threads": 0, **no_extensions})
