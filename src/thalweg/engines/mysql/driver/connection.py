"""A read-only connection to a MySQL server."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from typing import Any

import pymysql
from pymysql.constants import ER

from thalweg.cancellation import STOP_SECONDS, in_background
from thalweg.engines.interface import LOCK_WAIT_SECONDS, LockWait, SourceOptions, Unreachable
from thalweg.engines.mysql.conversion_errors import bad_date_in
from thalweg.engines.mysql.driver.address import Address
from thalweg.engines.mysql.driver.client import Driver, ResultColumn
from thalweg.engines.mysql.driver.messages import SEPARATOR, Message, packed
from thalweg.engines.mysql.driver.server import (
    REPEATED_HOUR,
    SELECT_FACTS,
    SELECT_IDENTITY,
    Server,
    assignments,
    is_reserved,
    session_setup,
)
from thalweg.engines.mysql.driver.text_protocol import ServerError, TextBatch, TextRow
from thalweg.engines.mysql.literals import string
from thalweg.engines.sql.driver.link import MeasuredLink
from thalweg.engines.sql.driver.pool import Disconnected, Refused
from thalweg.errors import DataError, Error, QueryError, SourceError, StaleCatalog

_BATCH_BYTES = 1 << 20
_DRAIN = 0.01  # seconds for which reading an unwanted result is quicker than killing it
_LEAST_PACKET = 1024  # bytes that any server takes
_FULL = (ER.CON_COUNT_ERROR, ER.TOO_MANY_USER_CONNECTIONS, ER.USER_LIMIT_REACHED)
_GONE = (0, ER.SERVER_SHUTDOWN, 1927, 2003, 2006, 2013, 4031)
_OUT_OF_RANGE = 1690
_TABLE_CHANGED = 1412  # it was rebuilt after the snapshot was taken
_LOCK_LIMIT = "lock_wait_timeout"
# The driver raises the last for a login method that it lacks.
_FAILURES = (ServerError, pymysql.Error, OSError, RuntimeError)


class Rejected(SourceError):
    """The server answered a statement with an error. The connection is still good."""

    def __init__(self, message: str, code: int) -> None:
        super().__init__(message)
        self.code = code


class MySqlConnection:
    """Statements are sent several at a time, and their answers are then read in order."""

    def __init__(
        self,
        name: str,
        address: Address,
        options: SourceOptions,
        link: MeasuredLink,
        borrow: Callable[[], AbstractContextManager[MySqlConnection]],
    ) -> None:
        """`borrow` waits for another connection of the same pool."""
        self.name = name
        self._borrow = borrow
        self._address = address
        self._link = link
        self._settings = {key: _setting(key, value) for key, value in options.settings.items()}
        self._time_zone: str | None = None
        self._ending: list[bytes] = []  # the commands that end this transaction and its settings
        self._in_transaction = False
        self._limits_lock_waits = False
        self._in_step = True  # no read or write was broken off
        self._cancelled = self._lost = False
        self._driver = self._log_in(options.connect_timeout)
        try:
            self.server = self._configure()
        except BaseException:
            self._driver.close()
            raise
        self._driver.wait_at_most(None)

    def _log_in(self, timeout: float) -> Driver:
        try:
            with self._errors():
                return Driver(self._address, timeout)
        except SourceError as error:
            kind = Unreachable if isinstance(error, Rejected) else type(error)
            message = self._address.redact(str(error))
        raise kind(message)  # out here, so that an error that quotes the address is not attached

    def _configure(self) -> Server:
        setup, start = session_setup(), time.perf_counter()
        self._send(packed([SELECT_FACTS, *setup], _LEAST_PACKET))
        [facts] = self.next_texts()
        self._link.note_trip(time.perf_counter() - start)
        version, max_packet, identity, most_connections = (text or b"" for text in facts)
        server = Server.of(
            self.name, version.decode(), int(max_packet), identity.decode(), int(most_connections)
        )
        for _ in setup:
            self.next_texts()
        return server

    def begin(
        self,
        limits_lock_waits: bool = False,
        time_zone: str = "UTC",
        statements: Sequence[str] = (),
        last: bool = False,
    ) -> None:
        """Start a transaction, and `send` the statements in the same message.

        The snapshot is taken by the first read, and so after that statement's locks. One from
        before a lock was granted could miss the rows of a table that was swapped in.
        """
        settings = self._settings
        own_limit = _LOCK_LIMIT in map(str.lower, settings)
        self._limits_lock_waits = limits_lock_waits and not own_limit
        if self._limits_lock_waits:
            settings = {**settings, _LOCK_LIMIT: str(LOCK_WAIT_SECONDS)}
        opening, self._ending = [], [b"ROLLBACK AND NO CHAIN NO RELEASE"]
        if time_zone != self._time_zone:
            opening.append(self.server.set_time_zone(time_zone))
            self._time_zone = None  # until the server has agreed
        if settings:
            opening.append(f"SET {assignments(settings)}")
            defaults = {key: "NULL" if key[0] == "@" else "DEFAULT" for key in settings}
            self._ending.append(f"SET {assignments(defaults)}".encode())
        opening.append("START TRANSACTION READ ONLY")
        self._in_transaction, start = True, time.perf_counter()
        self.send([*opening, *statements], last)
        with self._talking():
            for _ in opening:
                self._driver.next_answer()
        self._link.note_trip(time.perf_counter() - start)
        self._time_zone = time_zone

    def send(self, statements: Sequence[str], last: bool = False) -> None:
        """None runs after one that fails. With `last`, the transaction ends after them."""
        room = self.server.max_message
        messages = packed(statements, room)
        if (size := max(message.size for message in messages) - len(SEPARATOR)) > room:
            raise QueryError(
                f"A statement of {size:,} bytes is past max_allowed_packet on {self.name}"
            )
        if last and messages[-1].has_room(self._ending, room):
            messages[-1].add(self._ending, is_wanted=False)
            self._in_transaction = False
        self._send(messages)

    def rollback(self) -> None:
        self._require_idle()
        if self._in_transaction:
            message = Message()
            message.add(self._ending, is_wanted=False)
            self._send([message])
            self._in_transaction = False

    def _send(self, messages: Sequence[Message]) -> None:
        self._require_idle()
        with self._talking():
            self._driver.send(messages)

    def next_rows(self) -> list[Any]:
        """The next answer, which is small, as Python values."""
        with self._talking():
            return self._driver.next_rows()

    def next_texts(self) -> list[TextRow]:
        """Likewise, with each value as the bytes of its text."""
        with self._talking():
            return self._driver.next_answer().rows()

    def next_batches(self) -> Generator[TextBatch, None, None]:
        """The next answer, of any size."""
        with self._talking():
            try:
                yield from self._driver.next_answer().batches(_BATCH_BYTES)
            except GeneratorExit:
                self._abandon()

    def rows(self, sql: str) -> list[Any]:
        self.send([sql])
        return self.next_rows()

    def describe(self, sql: str) -> list[ResultColumn]:
        self._require_idle()
        with self._talking():
            return self._driver.describe(sql.encode())

    def give_up(self) -> None:
        """Drop the answers that are still to come. If they are slow to, the socket is cut."""
        if not self._driver.is_busy or self._lost:
            return
        with suppress(OSError):
            self._driver.wait_at_most(_DRAIN)
            self._drain(_DRAIN)
            self._driver.wait_at_most(None)
        if self._driver.is_busy:
            self.cancel()

    def _abandon(self) -> None:
        """End a half-read result. The transaction goes on, unless the socket has to be cut."""
        self._drain(_DRAIN)
        if self._driver.is_busy:
            with suppress(Error):
                self._kill("QUERY")
            self._drain(STOP_SECONDS)
        if self._driver.is_busy:
            self.cancel()

    def _drain(self, seconds: float) -> None:
        driver, deadline = self._driver, time.monotonic() + seconds
        try:
            while driver.is_busy and time.monotonic() < deadline:
                if driver.answers.ended:
                    driver.next_answer()
                else:
                    driver.answers.skip()
            if not driver.is_busy:
                driver.skip_acknowledgements()  # a KILL that came late may have hit one of them
        except ServerError:
            self._note_failure()
        except (pymysql.Error, OSError):
            self.cancel()

    def cancel(self) -> None:
        self._cancelled = True
        self._driver.cut()

    def close(self) -> None:
        """Cutting the socket frees the reader, but the server notices only when it writes."""
        left_running = self._cancelled or (self._is_under_way and not self._lost)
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
        if run(SELECT_IDENTITY) == [(self.server.identity,)]:
            run(f"KILL {what} {self._driver.id}")

    @property
    def _is_under_way(self) -> bool:
        return self._driver.is_busy or not self._in_step

    def _require_idle(self) -> None:
        if self._cancelled or self._lost or self._is_under_way:
            raise Disconnected(f"{self.name}: the connection was closed to stop a statement")

    @contextmanager
    def _talking(self) -> Iterator[None]:
        self._in_step = False
        try:
            yield
        except _FAILURES as failure:
            error = self._explained(failure)
            self._note_failure()
            self._in_step, self._lost = True, isinstance(error, Disconnected)
            raise error from None
        self._in_step = True

    def _note_failure(self) -> None:
        """The rest of the message did not run, and it may have held the end of the transaction."""
        self._driver.drop_the_rest()
        self._in_transaction = bool(self._ending)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except _FAILURES as failure:
            raise self._explained(failure) from None

    def _explained(self, error: Exception) -> Error:
        if not isinstance(error, ServerError | pymysql.Error):
            return Disconnected(f"{self.name}: {error}")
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
        if code == ER.UNKNOWN_TIME_ZONE:
            return QueryError(message)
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
