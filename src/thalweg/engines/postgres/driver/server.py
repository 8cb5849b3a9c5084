"""One server: its pool, the transactions that we open on it, and what it is like."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from functools import partial
from typing import NamedTuple

from thalweg.algebra.spelling import quote
from thalweg.engines.interface import LOCK_WAIT_SECONDS, LockWait, SourceOptions
from thalweg.engines.postgres.driver.address import Address
from thalweg.engines.postgres.driver.connection import (
    PostgresConnection,
    Rows,
    ServerError,
    connect,
)
from thalweg.engines.postgres.driver.name_qualification import qualified
from thalweg.engines.postgres.driver.time_zones import known_name
from thalweg.engines.postgres.literals import string
from thalweg.engines.sql.driver.lease import borrow
from thalweg.engines.sql.driver.pool import Pool
from thalweg.lazy import lazy_property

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
# Left off the search path, pg_catalog comes first. A path may put a user's operators ahead of it.
_OWN_OPERATORS_FIRST = """
SELECT set_config('search_path', concat('pg_catalog,', current_setting('search_path')), true)
WHERE int4gt(array_position(current_schemas(false), 'pg_catalog'), 1)"""
# With this, the server ends the statement of a client that was killed.
_WATCH_CLIENT = "SET LOCAL client_connection_check_interval = 500"
_LOCK_NOT_AVAILABLE, _DEADLOCK = "55P03", "40P01"
_FACTS = """
SELECT json_build_array(
  current_setting('server_version_num')::int4 / 10000,
  current_setting('server_encoding') = 'UTF8',
  current_setting('max_parallel_workers_per_gather')::int4,
  has_function_privilege('pg_export_snapshot()', 'EXECUTE'),
  has_function_privilege('pg_lock_status()', 'EXECUTE'),
  current_setting('client_connection_check_interval', true) = '0' AND version() ~ 'linux')::text"""


class Facts(NamedTuple):
    version: int
    unicode: bool  # it stores UTF-8, so it can hold any text and order it as DuckDB does
    helpers: int  # processes that it will add to one statement
    shares_snapshots: bool
    shows_locks: bool
    can_watch_clients: bool


class Server:
    def __init__(self, name: str, location: str, options: SourceOptions) -> None:
        self.name = name
        self.reloaded: set[str] = set()  # the references of tables that a reload has caught out
        address = Address(name, location, options.connect_timeout)
        log_in = partial(connect, name, address)
        self.pool = Pool(name, log_in, options.max_connections, options.connect_timeout)
        self._given = {name.lower(): str(value) for name, value in options.settings.items()}
        path = self._given.pop("search_path", address.search_path)
        self._zone = options.time_zone
        self._knows_zone = self._zone == "UTC"  # else the first look-up finds out
        # SET would take a list for one name. This form starts the snapshot, so it comes later.
        setting = [f"SELECT set_config('search_path', {string(path)}, true)"] if path else []
        self._path = [*map(qualified, [*setting, _OWN_OPERATORS_FIRST])]
        self._settings = _set(_DEFAULTS | self._given | _RELIED_ON)
        self._watching: list[str] = []

    def in_time_zone(self, time_zone: str) -> Server:
        """Each transaction sets its own zone, so the copy shares the pool."""
        other = copy(self)
        other._zone, other._knows_zone = time_zone, time_zone == "UTC"
        vars(other).pop("facts", None)  # asking again also finds the server's name for the zone
        return other

    def opening(
        self, limited: bool, before: Sequence[str] = (), after: Sequence[str] = ()
    ) -> list[str]:
        """The statements that open a transaction, with others before and after its snapshot.

        Its own are `qualified` already.
        """
        limit = _set({"lock_timeout": f"{LOCK_WAIT_SECONDS}s"}) if self._limits(limited) else []
        opening = [
            "BEGIN",
            *self._settings,
            f"SET LOCAL TimeZone = {string(self._zone)}",
            "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
        ]
        return [*opening, *self._watching, *limit, *before, *self._path, *after]

    def begin(self, limited: bool, before: Sequence[str], after: Sequence[str]) -> str:
        """The same as a script."""
        return "; ".join(self.opening(limited, before, after))

    def restoring(self, setting: str) -> str:
        """A statement that gives a setting the value that it has when a transaction begins."""
        value = string(self._given[setting]) if setting in self._given else "DEFAULT"
        return f"SET LOCAL {setting} = {value}"

    @contextmanager
    def lock_waits(self, limited: bool) -> Iterator[None]:
        try:
            yield
        except ServerError as error:
            ran_out = error.sqlstate == _LOCK_NOT_AVAILABLE and self._limits(limited)
            if ran_out or error.sqlstate == _DEADLOCK:
                raise LockWait(str(error)) from None
            raise

    @contextmanager
    def borrow(self) -> Iterator[PostgresConnection]:
        """A connection for a look-up, in a transaction."""
        waits_are_limited = False

        def begin(connection: PostgresConnection, limited: bool) -> None:
            nonlocal waits_are_limited
            waits_are_limited = limited
            self._learn_zone(connection)
            connection.execute(self.begin(limited, [], []))

        with borrow(self.pool, begin) as connection, self.lock_waits(waits_are_limited):
            yield connection

    def ask(self, script: str, verbatim: tuple[str, ...] = ()) -> list[Rows]:
        """The rows of each statement of a look-up. Its whole transaction takes one round trip."""
        script = f"{qualified(script, verbatim)}; ROLLBACK"
        waits_are_limited = is_sent = False

        def begin(connection: PostgresConnection, limited: bool, then: Sequence[str] = ()) -> None:
            nonlocal waits_are_limited, is_sent
            self._learn_zone(connection)
            opening = self.opening(limited)
            connection.send("; ".join([*opening, *then]))
            connection.answers(len(opening) if then else None)
            waits_are_limited, is_sent = limited, bool(then)

        with (
            borrow(self.pool, begin, partial(begin, then=[script])) as connection,
            self.lock_waits(waits_are_limited),
        ):
            if not is_sent:
                connection.send(script)
            return connection.answers()[:-1]

    def _learn_zone(self, connection: PostgresConnection) -> None:
        if not self._knows_zone:
            self._zone = known_name(connection, self._zone)
            self._knows_zone = True

    @lazy_property
    def facts(self) -> Facts:
        with self.borrow() as connection:
            facts = Facts(*json.loads(connection.value(_FACTS)))
        self._watching = [_WATCH_CLIENT] if facts.can_watch_clients else []
        return facts

    def _limits(self, limited: bool) -> bool:
        """A user's own limit stays, and is an error when it runs out."""
        return limited and "lock_timeout" not in self._given


def _set(settings: Mapping[str, str]) -> list[str]:
    return [f"SET LOCAL {quote(name)} = {string(value)}" for name, value in settings.items()]
