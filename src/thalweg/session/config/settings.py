"""The settings that may change during a session.

Most of DuckDB's others would change what a query means, which the sources would not follow.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import duckdb

from thalweg.engines.duckdb import LocalEngine
from thalweg.engines.duckdb.instance import cause_of
from thalweg.engines.duckdb.quoting import constant
from thalweg.errors import QueryError
from thalweg.secrecy import hiding, shown

_OPTIONS = {"timezone": "time_zone", "memorylimit": "memory_limit", "threads": "threads"}


def option_named(setting: str) -> str | None:
    return _OPTIONS.get(setting.lower().replace("_", "").replace(" ", ""))


def settable_option(setting: str) -> str:
    if option := option_named(setting):
        return option
    raise QueryError(f"{shown(setting)} cannot be set. TimeZone, memory_limit and threads can")


def set_limit(local: LocalEngine, option: str, value: object) -> object:
    """Set `memory_limit` or `threads` for every session, and give the value as DuckDB took it."""
    with local.cursor() as cursor:
        taken = _set(cursor, option, value)
    local.limits_changed()
    return taken


def time_zone_name(value: object) -> str:
    """DuckDB's own spelling of a zone."""
    if not isinstance(value, str):
        raise QueryError("A time zone is named by a string, such as 'Europe/Paris'")
    return _spelled_time_zone(value)


@lru_cache
def _spelled_time_zone(written: str) -> str:
    name: str = _try("time_zone", written)
    zone_named(name)
    return name


def check(option: str, value: object) -> None:
    if option == "time_zone":
        time_zone_name(value)
    else:
        _try(option, value)


def _try(option: str, value: object) -> Any:
    """Set it where that does no harm."""
    with duckdb.connect(config={"threads": 1}) as connection:
        return _set(connection, option, value)


def zone_named(name: str) -> ZoneInfo:
    """DuckDB also knows abbreviations such as PST, which each source would read in its own way."""
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError):
        raise QueryError(f"Name the time zone {name} by its place, as in Europe/Paris") from None


def _set(connection: duckdb.DuckDBPyConnection, option: str, value: object) -> Any:
    setting = "TimeZone" if option == "time_zone" else option
    try:
        connection.execute(f"SET GLOBAL {setting} = {constant(value)}")
        return connection.execute(f"SELECT current_setting('{setting}')").fetchall()[0][0]
    except duckdb.Error as error:
        raise QueryError(hiding(cause_of(error), [str(value)])) from None
