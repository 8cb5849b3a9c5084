"""One server: its pool, the transactions that we open on it, and what it is like."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from functools import lru_cache, partial
from time import perf_counter
from typing import Any, NamedTuple, TypeVar

from thalweg.algebra.spelling import quote
from thalweg.engines.interface import LOCK_WAIT_SECONDS, LockWait, SourceOptions
from thalweg.engines.postgres.driver.address import Address
from thalweg.engines.postgres.driver.connection import (
    PostgresConnection,
    ServerError,
    connect,
)
from thalweg.engines.postgres.driver.link import Link
from thalweg.engines.postgres.driver.name_qualification import qualified
from thalweg.engines.postgres.driver.questions import RESET, SAVEPOINT, Inquiry, Question
from thalweg.engines.postgres.driver.time_zones import known_name
from thalweg.engines.postgres.literals import string
from thalweg.engines.sql.driver.inquiries import asking, succeeded, together
from thalweg.engines.sql.driver.lease import borrow
from thalweg.engines.sql.driver.pool import Pool
from thalweg.errors import DataError

T = TypeVar("T")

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
CASE WHEN int4gt(array_position(current_schemas(false), 'pg_catalog'), 1)
  THEN set_config('search_path', concat('pg_catalog,', current_setting('search_path')), true) END"""
_MODE = "ISOLATION LEVEL REPEATABLE READ, READ ONLY"
# With this, the server ends the statement of a client that was killed.
_WATCH_CLIENT = "SET LOCAL client_connection_check_interval = 500"
_LOCK_NOT_AVAILABLE, _DEADLOCK = "55P03", "40P01"
_FACTS = """
SELECT json_build_array(
  current_setting('server_version_num')::int4 / 10000,
  current_setting('server_encoding') = 'UTF8',
  current_setting('server_encoding') <> 'SQL_ASCII',
  current_setting('max_parallel_workers_per_gather')::int4,
  has_function_privilege('pg_export_snapshot()', 'EXECUTE'),
  has_function_privilege('pg_lock_status()', 'EXECUTE'),
  current_setting('client_connection_check_interval', true) = '0' AND version() ~ 'linux')::text"""


class Facts(NamedTuple):
    version: int
    unicode: bool  # it stores UTF-8, so it can hold any text and order it as DuckDB does
    checks_text: bool  # or else it takes any bytes for text, and for names
    helpers: int  # processes that it will add to one statement
    shares_snapshots: bool
    shows_locks: bool
    can_watch_clients: bool


class Server:
    def __init__(self, name: str, location: str, options: SourceOptions) -> None:
        self.name = name
        self.reloaded: set[str] = set()  # the references of tables that a reload has caught out
        address = Address(name, location, options.connect_timeout)
        self.link = Link()
        log_in = partial(connect, name, address, self.link)
        self.pool = Pool(name, log_in, options.max_connections, options.connect_timeout)
        self._given = {name.lower(): str(value) for name, value in options.settings.items()}
        path = self._given.pop("search_path", address.search_path)
        self._facts: Facts | None = None
        self._zone = options.time_zone
        self._knows_zone = self._zone == "UTC"  # else the first look-up finds out
        # SET would take a list for one name. This form starts the snapshot, so it comes later.
        self._path = [f"SELECT {qualified(_configure('search_path', path))}"] if path else []
        self._beginning = [f"BEGIN {_MODE}"]
        if self._given:  # one of them may change the mode
            self._beginning += [*_set(self._given), f"SET TRANSACTION {_MODE}"]
        self._defaults = tuple(item for item in _DEFAULTS.items() if item[0] not in self._given)
        self._watching: list[str] = []

    def in_time_zone(self, time_zone: str) -> Server:
        """Each transaction sets its own zone, so the copy shares the pool."""
        other = copy(self)
        other._zone, other._knows_zone = time_zone, time_zone == "UTC"
        return other

    def opening(
        self,
        limited: bool,
        before: Sequence[str] = (),
        after: Sequence[str] = (),
        zone: str | None = None,
        configuring: Sequence[str] = (),
    ) -> list[str]:
        """The statements that open a transaction, with others before and after its snapshot.

        Its own are `qualified` already. `configuring` runs a prepared `configuration`.
        """
        limit = _set({"lock_timeout": f"{LOCK_WAIT_SECONDS}s"}) if self._limits(limited) else []
        configuring = configuring or [self.configuration(zone)]
        return [
            *self._beginning,
            *self._watching,
            *limit,
            *before,
            *self._path,
            *configuring,
            *after,
        ]

    def configuration(self, zone: str | None = None) -> str:
        """A query that gives a transaction our own settings. It starts the snapshot."""
        return _configuration(self._defaults, zone or self._zone)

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

    # Look-ups. What they find holds in any time zone, and serves the sessions of all.

    @property
    def facts(self) -> Facts:
        """Asking also finds the server's name for the time zone, which `opening` needs."""
        if self._facts is None or not self._knows_zone:
            return self.ask(self.known_facts())
        return self._facts

    def known_facts(self) -> Inquiry[Facts]:
        if self._facts is None:
            facts = Facts(*json.loads((yield from asking(Question(_FACTS))).value()))
            self._watching = [_WATCH_CLIENT] if facts.can_watch_clients else []
            self._facts = facts
        return self._facts

    def _learn_zone(self) -> Inquiry[None]:
        if not self._knows_zone:
            self._zone = yield from known_name(self.name, self._zone)
            self._knows_zone = True

    def ask(self, inquiry: Inquiry[T]) -> T:
        """What is yet to be learnt of the server itself is asked on the same round trips."""
        own: list[Inquiry[Any]] = [self.known_facts(), self._learn_zone(), self.link.settle()]
        steps = together([*own, inquiry])
        while True:
            try:
                questions = next(steps)
            except StopIteration as end:
                found: T = [*map(succeeded, end.value)][-1]
                return found
            self._put(questions)

    def _put(self, questions: Sequence[Question]) -> None:
        try:
            self._make_trip(questions)
        except DataError as error:  # a script is refused whole for one character that it lacks
            if len(questions) == 1:
                questions[0].error = error
                return
            middle = len(questions) // 2
            self._put(questions[:middle])
            self._put(questions[middle:])

    def _make_trip(self, questions: Sequence[Question]) -> None:
        """One script, which is a whole transaction. Only a question that fails adds a trip."""
        timed = self.link.between_clocks(questions)
        waits_are_limited, sent_at = False, None

        def send(
            connection: PostgresConnection, start: Sequence[str], rest: Sequence[Question]
        ) -> float:
            asked = [statement for q in rest for statement in q.statements(connection)]
            script, now = "; ".join([*start, *asked, "ROLLBACK"]), perf_counter()
            connection.send(script)
            connection.last_answer(len(start))
            return now

        def begin(connection: PostgresConnection, limited: bool) -> None:
            nonlocal waits_are_limited, sent_at
            waits_are_limited, sent_at = limited, None
            self._begin_look_up(connection, limited)

        def begin_and_send(connection: PostgresConnection, limited: bool) -> None:
            nonlocal waits_are_limited, sent_at
            opening = self.opening(limited, after=[SAVEPOINT], zone="UTC")
            waits_are_limited, sent_at = limited, send(connection, opening, timed)

        with borrow(self.pool, begin, begin_and_send) as connection:
            if sent_at is None:
                sent_at = send(connection, [SAVEPOINT], timed)
            for heard, question in enumerate(timed, 1):
                try:
                    with self.lock_waits(waits_are_limited):
                        question.hear(connection)
                except (ServerError, DataError, LockWait) as error:
                    if isinstance(error, LockWait) and question.milliseconds is None:
                        raise
                    question.error = error
                    send(connection, [RESET], timed[heard:])
            connection.answers()
        self.link.time_trip(sent_at, timed)

    def _begin_look_up(self, connection: PostgresConnection, limited: bool) -> None:
        connection.send("; ".join(self.opening(limited, zone="UTC")))
        connection.last_answer()

    @contextmanager
    def borrow(self) -> Iterator[PostgresConnection]:
        """A connection in a transaction, for a look-up that no script can make."""
        waits_are_limited = False

        def begin(connection: PostgresConnection, limited: bool) -> None:
            nonlocal waits_are_limited
            waits_are_limited = limited
            self._begin_look_up(connection, limited)

        with borrow(self.pool, begin) as connection, self.lock_waits(waits_are_limited):
            yield connection

    def _limits(self, limited: bool) -> bool:
        """A user's own limit stays, and is an error when it runs out."""
        return limited and "lock_timeout" not in self._given


@lru_cache(maxsize=64)
def _configuration(defaults: tuple[tuple[str, str], ...], zone: str) -> str:
    settings = dict(defaults) | _RELIED_ON | {"TimeZone": zone}
    calls = [*map(_configure, settings, settings.values()), _OWN_OPERATORS_FIRST]
    return qualified(f"SELECT {', '.join(calls)}")


def _configure(name: str, value: str) -> str:
    return f"set_config('{name}', {string(value)}, true)"


def _set(settings: Mapping[str, str]) -> list[str]:
    return [f"SET LOCAL {quote(name)} = {string(value)}" for name, value in settings.items()]
