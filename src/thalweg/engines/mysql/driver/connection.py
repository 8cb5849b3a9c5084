"""A read-only connection to a MySQL server."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import pyarrow as pa
import pymysql
from pymysql.constants import ER

from thalweg.cancellation import STOP_SECONDS, in_background
from thalweg.engines.interface import LOCK_WAIT_SECONDS, LockWait, SourceOptions, Unreachable
from thalweg.engines.mysql.conversion_errors import bad_date_in
from thalweg.engines.mysql.driver.address import Address
from thalweg.engines.mysql.driver.client import Driver, ResultColumn
from thalweg.engines.mysql.driver.server import REPEATED_HOUR, UTC, Server, is_reserved
from thalweg.engines.mysql.driver.text_protocol import RowStream, ServerError
from thalweg.engines.mysql.literals import string
from thalweg.engines.sql.driver.pool import Disconnected, Refused
from thalweg.errors import DataError, Error, QueryError, SourceError, StaleCatalog

_BATCH_BYTES = 1 << 20
_DRAIN = 0.01  # seconds for which reading an unwanted result is quicker than killing it
_IDENTITY = "concat(@@hostname, ':', @@port)"
_FULL = (ER.CON_COUNT_ERROR, ER.TOO_MANY_USER_CONNECTIONS, ER.USER_LIMIT_REACHED)
_GONE = (0, ER.SERVER_SHUTDOWN, 1927, 2003, 2006, 2013, 4031)
_OUT_OF_RANGE = 1690
_TABLE_CHANGED = 1412  # it was rebuilt after the snapshot was taken
_LOCK_LIMIT = "lock_wait_timeout"


class Rejected(SourceError):
    """The server answered a statement with an error. The connection is still good."""

    def __init__(self, message: str, code: int) -> None:
        super().__init__(message)
        self.code = code


class MySqlConnection:
    def __init__(
        self,
        name: str,
        address: Address,
        options: SourceOptions,
        borrow: Callable[[], AbstractContextManager[MySqlConnection]],
    ) -> None:
        """`borrow` waits for another connection of the same pool."""
        self.name = name
        self._borrow = borrow
        self._address = address
        self._settings = options.settings
        self._set: dict[str, str] = {}  # the settings of this transaction
        self._limits_lock_waits = False
        self._ready = True  # no statement is under way
        self._cancelled = self._lost = False
        self._driver = self._log_in(options.connect_timeout)
        try:
            [facts] = self.rows(f"SELECT version(), @@max_allowed_packet, {_IDENTITY}")
            self.server = Server.of(name, *facts)
            self._configure()
            self._set_time_zone(options.time_zone)
        except BaseException:
            self._driver.close()
            raise
        self._driver.wait_for_ever()

    def _log_in(self, timeout: float) -> Driver:
        try:
            with self._errors():
                return Driver(self._address, timeout)
        except SourceError as error:
            kind = Unreachable if isinstance(error, Rejected) else type(error)
            message = self._address.redact(str(error))
        raise kind(message)  # out here, so that an error that quotes the address is not attached

    def _configure(self) -> None:
        ours = ", ".join(f"{key} = {value}" for key, value in self.server.settings.items())
        self.rows(f"SET NAMES utf8mb4 COLLATE {self.server.byte_collation}, {ours}")
        self.rows("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")

    def _set_time_zone(self, time_zone: str) -> None:
        try:
            self.rows(f"SET time_zone = {string('+00:00' if time_zone in UTC else time_zone)}")
        except Rejected:  # many servers know no zone by name; only views and native queries care
            self.rows(f"SET time_zone = '{_offset_now(time_zone, self.server)}'")
        self._time_zone: str = time_zone

    def begin(self, limits_lock_waits: bool = False, time_zone: str | None = None) -> None:
        """The snapshot is taken by the first read, and so after that statement's locks.

        One from before a lock was granted could miss the rows of a table that was swapped in.
        """
        if time_zone is not None and time_zone != self._time_zone:
            self._set_time_zone(time_zone)
        own_limit = _LOCK_LIMIT in map(str.lower, self._settings)
        self._limits_lock_waits = limits_lock_waits and not own_limit
        self._set = dict(self._settings)
        if self._limits_lock_waits:
            self._set[_LOCK_LIMIT] = str(LOCK_WAIT_SECONDS)
        if self._set:
            values = (f"{key} = {_setting(key, value)}" for key, value in self._set.items())
            self.rows(f"SET {', '.join(values)}")
        self.rows("START TRANSACTION READ ONLY")

    def rollback(self) -> None:
        resets = [f"{key} = {'NULL' if key[0] == '@' else 'DEFAULT'}" for key in self._set]
        with self._statement():
            self._driver.send("ROLLBACK AND NO CHAIN NO RELEASE")
            if resets:
                self._driver.send(f"SET {', '.join(resets)}")

    def rows(self, sql: str) -> list[Any]:
        """A small result, as Python values."""
        with self._statement():
            return self._driver.rows(sql)

    def describe(self, sql: str) -> list[ResultColumn]:
        with self._statement():
            return self._driver.describe(sql.encode())

    def stream(self, sql: str) -> Generator[list[pa.Array], None, None]:
        """Batches of columns, each value the bytes of its text."""
        if len(text := sql.encode()) + 1024 > self.server.max_packet:
            raise QueryError(
                f"A statement of {len(text):,} bytes is past max_allowed_packet on {self.name}"
            )
        with self._statement():
            stream = self._driver.start(text)
            try:
                yield from stream.batches(_BATCH_BYTES)
            except GeneratorExit:
                self._abandon(stream)

    def _abandon(self, stream: RowStream) -> None:
        """End a half-read result. The transaction goes on, unless the socket has to be cut."""
        with suppress(ServerError, pymysql.Error, OSError):
            _drain(stream, _DRAIN)
            if not stream.ended:
                with suppress(Error):
                    self._kill("QUERY")
                _drain(stream, STOP_SECONDS)
        if not stream.ended:
            self.cancel()

    def cancel(self) -> None:
        self._cancelled = True
        self._driver.cut()

    def close(self) -> None:
        """Cutting the socket frees the reader, but the server notices only when it writes."""
        left_running = self._cancelled or not self._ready
        if left_running:
            self._driver.cut()
        self._driver.close()
        if not left_running:
            return
        try:
            self._kill("CONNECTION")
        except Refused:
            in_background(self._kill_in_turn)
        except Disconnected:
            raise
        except SourceError:
            pass  # it has ended by itself, or the account can no longer log in

    def _kill(self, what: str) -> None:
        with closing(self._log_in(STOP_SECONDS)) as killer, self._errors():
            self._send_kill(killer.rows, what)

    def _kill_in_turn(self) -> None:
        """The account is at its limit, so the next of its own connections to be free does it."""
        with suppress(Error), self._borrow() as sibling:
            self._send_kill(sibling.rows, "CONNECTION")

    def _send_kill(self, run: Callable[[str], list[Any]], what: str) -> None:
        if run(f"SELECT {_IDENTITY}") == [(self.server.identity,)]:
            run(f"KILL {what} {self._driver.id}")

    @contextmanager
    def _statement(self) -> Iterator[None]:
        if self._cancelled or self._lost or not self._ready:
            raise Disconnected(f"{self.name}: the connection was closed to stop a statement")
        self._ready = False
        try:
            with self._errors():
                yield
        except Error as error:
            self._ready = True
            self._lost = isinstance(error, Disconnected)
            raise
        self._ready = True

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            try:
                yield
            except ServerError as error:
                pymysql.err.raise_mysql_exception(error.args[0])
        except pymysql.Error as error:
            raise self._explained(error) from None
        except (OSError, RuntimeError) as error:  # the driver raises the second for a login method
            raise Disconnected(f"{self.name}: {error}") from None

    def _explained(self, error: pymysql.Error) -> Error:
        code = error.args[0] if isinstance(error.args[0], int) else 0
        message = f"{self.name}: {error.args[-1] or 'the connection is closed'}"
        if code in _FULL:
            return Refused(message)
        if code in _GONE:
            return Disconnected(message)
        if code == ER.LOCK_DEADLOCK or (code == ER.LOCK_WAIT_TIMEOUT and self._limits_lock_waits):
            return LockWait(message)
        if repeated := re.search(rf"'{REPEATED_HOUR}(.*?)'", message):
            return DataError(
                f"{self.name}: the clocks showed {repeated[1]} twice, and through a view or a"
                " native query MySQL does not tell which is meant. Read the table itself, or give"
                " the session time_zone='UTC'"
            )
        if code == _TABLE_CHANGED:
            return StaleCatalog(message)
        if code == _OUT_OF_RANGE:
            return bad_date_in(message) or DataError(message)
        return Rejected(message, code)


def check_settings(name: str, settings: Mapping[str, str]) -> None:
    for key in settings:
        if not re.fullmatch(r"@?[A-Za-z_]\w*", key):
            raise QueryError(f"{name}: {key!r} is not a session variable or an @variable")
        if is_reserved(key):
            raise QueryError(f"{name}: {key} cannot be set, since exact answers depend on it")


def _setting(key: str, value: object) -> str:
    """Numeric session variables refuse text."""
    numeric = key[0] != "@" and re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", str(value))
    return str(value) if numeric or isinstance(value, int) else string(str(value))


def _offset_now(time_zone: str, server: Server) -> str:
    try:
        offset = f"{datetime.now(ZoneInfo(time_zone)):%z}"
    except ZoneInfoNotFoundError:
        raise QueryError(f"{time_zone} is not a zone of the time zone database") from None
    if server.is_mariadb and int(offset) > 1300:
        return "+13:00"  # the most that it takes
    return f"{offset[:3]}:{offset[3:5]}"


def _drain(stream: RowStream, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not stream.ended and time.monotonic() < deadline:
        stream.skip()
