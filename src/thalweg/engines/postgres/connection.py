"""Connections through ADBC, which decodes rows into Arrow without holding the interpreter."""

from __future__ import annotations

import re
import threading
import weakref
from _thread import interrupt_main
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import adbc_driver_manager as adbc
import adbc_driver_postgresql
import pyarrow as pa
from adbc_driver_manager._lib import _blocking_call

from thalweg.engines.postgres.address import Address
from thalweg.engines.postgres.misfits import misfit_in
from thalweg.engines.sql.pool import Disconnected, Refused
from thalweg.errors import DataError, Error, SourceError

T = TypeVar("T")

_BATCH_BYTES = 2 << 20
_DRIVER_ERRORS = (adbc.Error, OSError, pa.ArrowException)
_FULL = re.compile(r"too many (connections|clients)|connection slots|no more connections")
_ECHOED_SQL = re.compile(r"\n(LINE \d+:|\nQuery was:|\. SQLSTATE).*", re.DOTALL)
_DRIVER_PREFIX = re.compile(r"^(.*?(ERROR|FATAL):  |[A-Z_]+: (\[libpq\] )?(Failed to connect: )?)")


class ServerError(SourceError):
    """A statement failed, and the connection lives."""

    def __init__(self, message: str, sqlstate: str = "") -> None:
        super().__init__(message)
        self.sqlstate = sqlstate


class Connector:
    """Makes the connections to one server."""

    def __init__(self, name: str, address: Address) -> None:
        self.name = name
        self._address = address
        self._database: adbc.AdbcDatabase | None = None
        self._lock = threading.Lock()

    def connect(self) -> Connection:
        try:
            return Connection(self, adbc.AdbcConnection(self._opened()))
        except adbc.Error as error:
            reason = self._address.redact(str(error))
            kind = Refused if _FULL.search(str(error)) else SourceError
        # Raised out here, so that the driver's error, which may quote the URL, is not attached.
        raise kind(f"Cannot connect to {self.name}: {_plain(reason)}")

    def _opened(self) -> adbc.AdbcDatabase:
        with self._lock:
            if self._database is None:
                # Only built-in types are fetched. Learning the others reads every table's columns.
                options = {"adbc.postgresql.type_resolver_mode": "builtin"}
                self._database = adbc_driver_postgresql.connect(self._address.url, options)
                weakref.finalize(self, _close, self._database).atexit = False
            return self._database


class Connection:
    """One connection, used by one thread at a time. Any thread may `cancel`."""

    def __init__(self, connector: Connector, handle: adbc.AdbcConnection) -> None:
        self._connector = connector
        self._handle = handle
        self._closing = threading.Lock()
        weakref.finalize(self, _close, handle).atexit = False

    def execute(self, script: str) -> None:
        """Run statements of our own, in one round trip."""
        with self._statement(script) as statement:
            self._wait(statement.execute_update)

    def query(self, sql: str) -> pa.Table:
        """The whole result of one statement, in one round trip. It must be known to be small."""
        with self._statement(sql) as statement:
            statement.set_options(**{"adbc.postgresql.use_copy": "false"})
            with self._reader(statement) as reader:
                return reader.read_all()

    def value(self, sql: str) -> Any:
        return self.query(sql)[0][0].as_py()

    def stream(self, sql: str) -> Generator[pa.RecordBatch, None, None]:
        """The result of one SELECT. If left unfinished, `cancel` spares reading the rest."""
        with self._statement(sql) as statement:
            statement.set_options(**{"adbc.postgresql.batch_size_hint_bytes": str(_BATCH_BYTES)})
            with self._reader(statement) as reader, suppress(StopIteration):
                while True:
                    yield self._wait(reader.read_next_batch)

    def describe(self, sql: str) -> pa.Schema:
        """The columns of exactly one statement, which is parsed but not run."""
        with self._statement(sql) as statement:
            return pa.schema(self._wait(statement.execute_schema))

    def rollback(self) -> None:
        if self._status != "idle":
            self.execute("ROLLBACK")

    def cancel(self) -> None:
        with self._closing, suppress(adbc.Error):
            self._handle.cancel()

    def close(self) -> None:
        with self._closing:
            _close(self._handle)

    @property
    def _status(self) -> str:
        return self._handle.get_option("adbc.postgresql.transaction_status")

    def _reader(self, statement: adbc.AdbcStatement) -> pa.RecordBatchReader:
        stream, _ = self._wait(statement.execute_query)
        return pa.RecordBatchReader.from_stream(stream)

    def _wait(self, call: Callable[[], T]) -> T:
        """Make a call that Ctrl-C can interrupt, as the driver's own cursors do."""
        return _blocking_call(call, (), {}, self._interrupt)

    def _interrupt(self) -> None:
        interrupt_main()  # the driver has taken the signal from Python
        self.cancel()

    @contextmanager
    def _statement(self, sql: str) -> Iterator[adbc.AdbcStatement]:
        if "\0" in sql:
            raise SourceError(f"{self._connector.name} cannot be sent a NUL character")
        try:
            with adbc.AdbcStatement(self._handle) as statement:
                statement.set_sql_query(sql)
                yield statement
        except _DRIVER_ERRORS as error:
            raise self._translated(error, sql) from None

    def _translated(self, error: Exception, sql: str) -> Error:
        given = dict(getattr(error, "details", ())).get(b"PG_DIAG_MESSAGE_PRIMARY")
        reason = given.decode(errors="replace") if given else _plain(str(error).replace(sql, ""))
        name = self._connector.name
        if self._status == "unknown":
            return Disconnected(f"The connection to {name} was lost: {reason}")
        if misfit := misfit_in(reason):
            return misfit
        sqlstate = getattr(error, "sqlstate", None) or ""
        # An error among the rows comes without its code.
        if sqlstate.startswith("22") or "out of range" in reason:
            return DataError(f"{name}: {reason}")
        return ServerError(f"{name}: {reason}", sqlstate)


def _plain(message: str) -> str:
    """The server's own words."""
    return " ".join(_DRIVER_PREFIX.sub("", _ECHOED_SQL.sub("", message), count=1).split())


def _close(handle: adbc.AdbcDatabase | adbc.AdbcConnection) -> None:
    with suppress(adbc.Error, RuntimeError):
        handle.close()
