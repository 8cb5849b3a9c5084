"""Connections through libpq, which is never left to block, so that any wait can be cancelled."""

from __future__ import annotations

import re
import selectors
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from math import inf
from typing import Any, NamedTuple

import psycopg
from psycopg.pq import ConnStatus, DiagnosticField, ExecStatus, TransactionStatus
from psycopg.pq.abc import PGresult

from thalweg.cancellation import POLL_SECONDS, STOP_SECONDS
from thalweg.engines.interface import Unreachable
from thalweg.engines.postgres.conversion_errors import conversion_error_in
from thalweg.engines.postgres.driver.address import Address
from thalweg.engines.postgres.driver.name_qualification import qualified
from thalweg.engines.postgres.driver.prepared_queries import PreparedQueries
from thalweg.engines.sql.driver.link import MeasuredLink
from thalweg.engines.sql.driver.pool import Disconnected, Refused
from thalweg.errors import Cancelled, DataError, Error, SourceError

_OLDEST = 12  # the first version whose catalog has pg_partition_root and collisdeterministic
_BATCH_BYTES = 2 << 20
_LONG_ROW_BYTES = 256 << 10  # such a row, as a pack is, is a batch by itself and is not copied
_FULL = re.compile(r"too many (connections|clients)|connection slots|no more connections")
_DATA_EXCEPTION = "22"  # the class of an SQLSTATE
_NO_WAIT = 1
_END_OF_COPY = -1
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)  # these hold no descriptor

Rows = list[tuple[Any, ...]]


class ServerError(SourceError):
    """A statement failed, and the connection lives."""

    def __init__(self, message: str, sqlstate: str = "") -> None:
        super().__init__(message)
        self.sqlstate = sqlstate


class CopyRows(NamedTuple):
    """Whole rows of a binary COPY, one after another."""

    data: bytearray | memoryview
    sizes: list[int]
    is_last: bool = False


class ResultColumn(NamedTuple):
    name: str
    modifier: int  # of its type, such as a length


def connect(name: str, address: Address, link: MeasuredLink) -> PostgresConnection:
    try:
        driver = psycopg.connect(address.url, autocommit=True)
        _refuse_if_old(name, driver)
        return PostgresConnection(name, driver, link)
    except (psycopg.Error, ValueError) as error:
        reason = address.redact(str(error)).removeprefix("connection failed: ")
        kind = Refused if _FULL.search(str(error)) else Unreachable
    # Raised out here, so that the driver's error, which may quote the URL, is not attached.
    raise kind(f"Cannot connect to {name}: {' '.join(reason.split())}")


def _refuse_if_old(name: str, driver: psycopg.Connection[Any]) -> None:
    if (major := driver.info.server_version // 10_000) < _OLDEST:
        driver.close()
        raise SourceError(f"{name} runs PostgreSQL {major}; {_OLDEST} or later is needed")


class PostgresConnection:
    """Used by one thread at a time. Any thread may `cancel`.

    A script is one or more statements, which take one round trip. `verbatim` lists the pieces of
    it that a user wrote, and whose names are therefore found by the user's search path.
    """

    def __init__(self, name: str, driver: psycopg.Connection[Any], link: MeasuredLink) -> None:
        self.name = name
        self._link = link
        self._sent_at = -inf
        self._driver = driver
        self._libpq = driver.pgconn
        self._libpq.nonblocking = 1
        self.prepared = PreparedQueries(self._libpq.backend_pid)
        self._socket = self._libpq.socket
        self._selector = _Selector()
        self._selector.register(self._socket, selectors.EVENT_READ)
        self._copying = False
        self._rolling_back = False
        self._cancelled = False

    def __del__(self) -> None:
        del self._driver.pgconn  # spares a warning; libpq closes it, unless it is a parent's

    def execute(self, script: str, verbatim: tuple[str, ...] = ()) -> None:
        self.rows(script, verbatim)

    def rows(self, script: str, verbatim: tuple[str, ...] = ()) -> Rows:
        """The result of the last statement, as text. It must be known to be small."""
        self.send(qualified(script, verbatim))
        return self.last_answer()

    def send(self, script: str) -> None:
        """Start a script whose names are `qualified` already. Then read all its results."""
        with self._errors():
            self._send(self._libpq.send_query, script)

    def answers(self, count: int | None = None) -> list[Rows]:
        """The rows of the next so many statements of the script that was sent, or of all."""
        with self._errors():
            return [_rows(result) for result in self._results(count)]

    def last_answer(self, count: int | None = None) -> Rows:
        """The last of the `answers`."""
        with self._errors():
            return _rows(self._results(count)[-1])

    def value(self, script: str, verbatim: tuple[str, ...] = ()) -> str:
        return str(self.rows(script, verbatim)[0][0])

    def whole_copy(self) -> list[CopyRows]:
        """The rows of a COPY that the `answers` have reached. They must be known to be few."""
        batches = []
        with self._errors():
            while self._copying:
                batches.append(self._copy_rows(self._check))
            self._results(1)
        return batches

    def copied_rows(self) -> Generator[CopyRows, None, None]:
        """The rows of the script's one COPY. The last come only once the whole script has passed.

        If it is left unfinished, call `stop_statement`.
        """
        with self._errors():
            self._results()
            while True:
                rows = self._copy_rows(self._check)
                if not self._copying:
                    self._results()
                    break
                yield rows
        yield rows

    def describe(self, sql: str) -> list[ResultColumn]:
        """The columns of exactly one statement, which is parsed but not run."""
        with self._errors():
            self._send(lambda text: self._libpq.send_prepare(b"", text), sql)
            self._results()
            self._send(self._libpq.send_describe_prepared, "")
            [result] = self._results()
        return [
            ResultColumn(_text(result.fname(column)) or "", result.fmod(column))
            for column in range(result.nfields)
        ]

    def rollback(self) -> None:
        """The answer is read before the next statement."""
        if self._rolling_back:
            return
        if self._cancelled or self._is_running:
            raise Disconnected(f"{self.name}: a statement was left running")
        with self._errors():
            if self._libpq.transaction_status != TransactionStatus.IDLE:
                self._libpq.send_query(b"ROLLBACK")
                self._rolling_back = True

    def cancel(self) -> None:
        self._cancelled = True

    def stop_statement(self) -> None:
        """Have the server end what is running. Raises `Disconnected` if it does not in time."""
        deadline = time.monotonic() + STOP_SECONDS
        with self._errors():
            while self._is_running:
                if (left := deadline - time.monotonic()) <= 0:
                    raise Disconnected(f"{self.name} does not answer")
                # A request that arrives just before its statement is lost, so it is repeated.
                with suppress(psycopg.OperationalError):
                    self._driver.cancel_safe(timeout=left)
                self._skip_output(until=time.monotonic() + POLL_SECONDS)

    def close(self) -> None:
        try:
            if not self._rolling_back and self._libpq.status == ConnStatus.OK:
                self.stop_statement()
        finally:
            self._driver.close()

    @property
    def checks_text(self) -> bool:
        """A SQL_ASCII database takes any bytes for text, and for names."""
        return self._libpq.parameter_status(b"server_encoding") != b"SQL_ASCII"

    @property
    def failed(self) -> bool:
        """Whether its transaction takes no more statements until it is rolled back."""
        return self._libpq.transaction_status == TransactionStatus.INERROR

    @property
    def _is_running(self) -> bool:
        return self._libpq.transaction_status == TransactionStatus.ACTIVE

    def _check(self) -> None:
        if self._cancelled:
            raise Cancelled(f"The query on {self.name} was cancelled")

    def _send(self, send: Callable[[bytes], None], sql: str) -> None:
        if "\0" in sql:
            raise SourceError(f"{self.name} cannot be sent a NUL character")
        self._check()
        if self._rolling_back:
            self._results()
            self._rolling_back = False
        self._sent_at = time.perf_counter()
        send(sql.encode())
        if self._libpq.flush():  # it has more to send
            self._selector.modify(self._socket, selectors.EVENT_READ | selectors.EVENT_WRITE)
            while self._libpq.flush():
                self._receive(self._check)
            self._selector.modify(self._socket, selectors.EVENT_READ)

    def _results(self, count: int | None = None) -> list[PGresult]:
        """So many, or those up to the end of the script, or to the start of a COPY's rows."""
        results = self._read_results(self._check, count)
        for result in results:
            if result.status == ExecStatus.FATAL_ERROR:
                raise self._explained(result)
        # No answer is quicker than the link, so queries correct what a busy moment has measured.
        self._link.note_trip(time.perf_counter() - self._sent_at)
        return results

    def _read_results(self, check: Callable[[], None], count: int | None = None) -> list[PGresult]:
        results: list[PGresult] = []
        while not self._copying:
            try:
                while self._libpq.is_busy():
                    self._receive(check)
            except psycopg.OperationalError:
                if not results or results[-1].status != ExecStatus.FATAL_ERROR:
                    raise
                break  # the server said why it was closing the connection
            if (result := self._libpq.get_result()) is None:
                break
            self._copying = result.status == ExecStatus.COPY_OUT
            results.append(result)
            if len(results) == count and result.status != ExecStatus.FATAL_ERROR:
                break
        return results

    def _copy_rows(self, check: Callable[[], None]) -> CopyRows:
        """A batch's worth. libpq hands rows out only one at a time, so the loop is kept bare."""
        data, sizes = bytearray(), list[int]()
        next_row, note_size = self._libpq.get_copy_data, sizes.append
        while len(data) < _BATCH_BYTES:
            size, row = next_row(_NO_WAIT)
            if size >= _LONG_ROW_BYTES and not sizes:
                return CopyRows(row, [size])
            while size > 0:
                data += row
                note_size(size)
                size, row = next_row(_NO_WAIT)
            if size == _END_OF_COPY:
                self._copying = False
                break
            self._receive(check)
        return CopyRows(data, sizes, is_last=not self._copying)

    def _skip_output(self, until: float) -> None:
        """A server that is blocked in a write hears no request to stop."""

        def check_time() -> None:
            if time.monotonic() > until:
                raise TimeoutError

        with suppress(TimeoutError):
            while self._is_running:
                self._libpq.flush()
                if self._copying:
                    self._copy_rows(check_time)
                else:
                    self._read_results(check_time)

    def _receive(self, check: Callable[[], None]) -> None:
        if self._libpq.status != ConnStatus.OK:  # libpq has closed the socket
            raise psycopg.OperationalError(self._libpq.get_error_message())
        check()
        while not self._selector.select(POLL_SECONDS):
            check()
        self._libpq.consume_input()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (psycopg.Error, OSError) as error:
            raise self._lost(" ".join(str(error).split())) from None

    def _explained(self, result: PGresult) -> Error:
        message = result.error_field(DiagnosticField.MESSAGE_PRIMARY) or result.error_message
        reason = message.decode(errors="replace").strip()
        sqlstate = _text(result.error_field(DiagnosticField.SQLSTATE)) or ""
        if self._libpq.status != ConnStatus.OK:
            return self._lost(reason)
        if reported := conversion_error_in(reason):
            return reported
        if sqlstate.startswith(_DATA_EXCEPTION):
            return DataError(f"{self.name}: {reason}")
        return ServerError(f"{self.name}: {reason}", sqlstate)

    def _lost(self, reason: str) -> Disconnected:
        return Disconnected(f"The connection to {self.name} was lost: {reason}")


def _rows(result: PGresult) -> Rows:
    columns = range(result.nfields)
    return [
        tuple(_text(result.get_value(row, column)) for column in columns)
        for row in range(result.ntuples)
    ]


def _text(value: bytes | None) -> str | None:
    return None if value is None else value.decode(errors="replace")
