"""One server: its pool, the transactions that we open on it, and what it is like."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import AbstractContextManager
from functools import cached_property
from typing import NamedTuple

from thalweg.engines.interface import SourceOptions
from thalweg.engines.postgres.address import Address
from thalweg.engines.postgres.connection import Connection, Connector
from thalweg.engines.postgres.literals import identifier, string
from thalweg.engines.sql.pool import Pool

# Compiling is seldom repaid by a statement that runs once, and costs a second on a large one.
_DEFAULTS = {"jit": "off"}
_RELIED_ON = {
    "client_encoding": "UTF8",
    "DateStyle": "ISO",
    "IntervalStyle": "postgres",
    "bytea_output": "hex",
    "extra_float_digits": "3",
    "array_nulls": "on",
    "transform_null_equals": "off",
}
_FACTS = """
SELECT json_build_array(
  current_setting('server_version_num')::int4 / 10000,
  current_setting('server_encoding') = 'UTF8',
  current_setting('max_parallel_workers_per_gather')::int4,
  has_function_privilege('pg_export_snapshot()', 'EXECUTE'))::text"""


class Facts(NamedTuple):
    version: int
    unicode: bool  # it stores UTF-8, so it can hold any text and order it as DuckDB does
    helpers: int  # processes that it will add to one statement
    shares_snapshots: bool


class Server:
    def __init__(self, name: str, location: str, options: SourceOptions) -> None:
        self.name = name
        connector = Connector(name, Address(name, location, options.connect_timeout))
        self.pool = Pool(name, connector.connect, options.max_connections, options.connect_timeout)
        settings = {name.lower(): str(value) for name, value in options.settings.items()}
        path = settings.pop("search_path", None)
        self._opening = [
            "BEGIN",
            *_set(_DEFAULTS | settings | _RELIED_ON | {"TimeZone": options.time_zone}),
            "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
        ]
        # SET would take a list for one name. This form starts the snapshot, so it comes later.
        self._path = [f"SELECT set_config('search_path', {string(path)}, true)"] if path else []
        timeout = string(settings["lock_timeout"]) if "lock_timeout" in settings else "DEFAULT"
        self.patience = f"SET LOCAL lock_timeout = {timeout}"  # restores the wait for locks

    def begin(self, before: list[str], after: list[str]) -> str:
        """A script that opens a transaction, with statements before and after its snapshot."""
        return "; ".join([*self._opening, *before, *self._path, *after])

    def errand(self) -> AbstractContextManager[Connection]:
        return self.pool.borrow(lambda connection: connection.execute(self.begin([], [])))

    @cached_property
    def facts(self) -> Facts:
        with self.errand() as connection:
            return Facts(*json.loads(connection.value(_FACTS)))


def _set(settings: Mapping[str, str]) -> list[str]:
    return [f"SET LOCAL {identifier(name)} = {string(value)}" for name, value in settings.items()]
