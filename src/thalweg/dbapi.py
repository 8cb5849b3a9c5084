"""PEP 249, for `pandas.read_sql`, `polars.read_database` and any other client of a database."""

from __future__ import annotations

import datetime
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Self

from thalweg import errors
from thalweg.binder import Parameters
from thalweg.errors import Error
from thalweg.session import connecting
from thalweg.session.output.display import is_number
from thalweg.session.output.result import Column, Result
from thalweg.session.output.rows import Row
from thalweg.session.session import Session

__all__ = ["Connection", "Cursor", "Error", "connect"]

apilevel = "2.0"
threadsafety = 2  # threads may share a connection, but not a cursor
paramstyle = "qmark"  # $1 and $name work too


class Warning(Exception):
    """Never raised."""


class InterfaceError(Error): ...


class DatabaseError(Error): ...


class DataError(DatabaseError, errors.DataError): ...


class OperationalError(DatabaseError): ...


class IntegrityError(DatabaseError, errors.QueryError): ...


class InternalError(DatabaseError): ...


class ProgrammingError(DatabaseError, errors.QueryError): ...


class NotSupportedError(DatabaseError): ...


class _Kind:
    """Equal to the name of each type of its kind."""

    def __init__(self, *names: str, numbers: bool = False) -> None:
        self._names, self._numbers = names, numbers

    def __eq__(self, name: object) -> bool:
        named = isinstance(name, str) and (
            name in self._names or (self._numbers and is_number(name))
        )
        return named or name is self

    def __hash__(self) -> int:
        return id(self)


STRING, BINARY, NUMBER, ROWID = (
    _Kind("VARCHAR", "JSON"),
    _Kind("BLOB"),
    _Kind(numbers=True),
    _Kind(),
)
DATETIME = _Kind(
    *("DATE", "TIME", "TIME WITH TIME ZONE", "TIMESTAMP", "TIMESTAMP WITH TIME ZONE"),
    *("TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS"),
)
Date, Time, Timestamp, Binary = datetime.date, datetime.time, datetime.datetime, bytes
DateFromTicks, TimestampFromTicks = Date.fromtimestamp, Timestamp.fromtimestamp


def TimeFromTicks(ticks: float) -> datetime.time:
    return TimestampFromTicks(ticks).time()


def connect(
    sources: Mapping[str, object] | Session | None = None,
    *,
    autocommit: bool = True,
    **options: Any,
) -> Connection:
    """It takes what `thalweg.connect` does, or a session, which it then leaves open.

    With `autocommit`, each statement commits itself unless it follows a BEGIN. Without it, the
    first statement opens a transaction, which lasts until `commit` or `rollback`.
    """
    if isinstance(sources, Session):
        if options:
            raise InterfaceError("A session that is open takes no options")
        return Connection(sources, owned=False, autocommit=autocommit)
    with _translated():
        session = connecting.connect(sources, **options)
    return Connection(session, owned=True, autocommit=autocommit)


class _Closeable:
    closed = False

    def close(self) -> None:
        self.closed = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _check_open(self) -> None:
        if self.closed:
            raise InterfaceError(f"The {type(self).__name__.lower()} is closed")


class Connection(_Closeable):
    def __init__(self, session: Session, owned: bool, autocommit: bool = True) -> None:
        self.session = session
        self.autocommit = autocommit
        self._owned = owned
        self._has_begun = False  # whether the session's open transaction is this connection's
        self._has_autocommitted = False  # a write, since the last commit or rollback

    def cursor(self) -> Cursor:
        self._check_open()
        return Cursor(self)

    def commit(self) -> None:
        self._check_open()
        self._has_autocommitted = False
        if self.session.in_transaction:
            self._run("COMMIT")

    def rollback(self) -> None:
        """It passes where there is nothing to undo, as pandas needs it to after a failed query."""
        self._check_open()
        has_autocommitted, self._has_autocommitted = self._has_autocommitted, False
        if self.session.in_transaction:
            self._run("ROLLBACK")
        elif has_autocommitted:
            raise NotSupportedError(
                "The writes since the last commit cannot be undone, since each committed itself."
                " Run BEGIN first, or connect with autocommit=False"
            )

    def close(self) -> None:
        """A transaction that it has left open is rolled back."""
        super().close()
        if self._owned:
            self.session.close()
        elif self._has_begun and self.session.in_transaction:
            self._run("ROLLBACK")

    def _run(self, operation: str, parameters: Parameters = None) -> Result:
        """Gives the result of the last statement."""
        was_in_transaction = self.session.in_transaction
        try:
            with _translated():
                for result in self.session.results(operation, parameters):
                    if self.session.in_transaction:
                        self._has_autocommitted = False
                    elif result.has_written:
                        self._has_autocommitted = True
        finally:
            if self.session.in_transaction != was_in_transaction:
                self._has_begun = not was_in_transaction
        return result


class Cursor(_Closeable):
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.arraysize = 1
        self.rowcount = -1  # of a write; a query's rows are not counted before they are read
        self._result: Result | None = None

    @property
    def description(self) -> list[Column] | None:
        return None if self._result is None else self._result.description

    def execute(self, operation: str, parameters: Parameters = None) -> Self:
        self._check_open()
        self._discard()
        connection = self.connection
        if not (connection.autocommit or connection.session.in_transaction):
            connection._run("BEGIN")
        self._result = result = connection._run(operation, parameters)
        if result.rows_written is not None:
            self.rowcount = result.rows_written
        return self

    def executemany(self, operation: str, seq_of_parameters: Iterable[Parameters]) -> Self:
        self._check_open()
        self._discard()
        if not isinstance(seq_of_parameters, Iterable):
            raise ProgrammingError("executemany takes a sequence of parameter lists")
        require_no_cancel, counts = self.connection.session.watch_for_cancel(), []
        for parameters in seq_of_parameters:
            with _translated():
                require_no_cancel()
                if self._result is not None:
                    self._result.drain()  # a query that is never read may not have run
            counts.append(self.execute(operation, parameters).rowcount)
        self.rowcount = -1 if -1 in counts else sum(counts)
        return self

    def fetchone(self) -> Row | None:
        return next(iter(self.fetchmany(1)), None)

    def fetchmany(self, size: int | None = None) -> list[Row]:
        with _translated():
            return self._rows().fetchmany(self.arraysize if size is None else size)

    def fetchall(self) -> list[Row]:
        with _translated():
            return list(self._rows())

    def __iter__(self) -> Iterator[Row]:
        return iter(self.fetchone, None)

    def setinputsizes(self, sizes: Sequence[object]) -> None:
        """Sizes make no difference."""

    def setoutputsize(self, size: int, column: int | None = None) -> None:
        """Sizes make no difference."""

    def close(self) -> None:
        super().close()
        self._discard()

    def _check_open(self) -> None:
        super()._check_open()
        self.connection._check_open()

    def _discard(self) -> None:
        if self._result is not None:
            self._result.close()
        self._result, self.rowcount = None, -1

    def _rows(self) -> Result:
        self._check_open()
        if self._result is None or not self._result.has_rows:
            raise ProgrammingError("No query has been run, so there are no rows to fetch")
        return self._result


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except (DatabaseError, InterfaceError):
        raise
    except errors.DataError as error:
        raise DataError(*error.args) from error
    except errors.QueryError as error:
        violation = str(error).startswith("Constraint Error")
        raise (IntegrityError if violation else ProgrammingError)(*error.args) from error
    except Error as error:
        raise OperationalError(*error.args) from error
