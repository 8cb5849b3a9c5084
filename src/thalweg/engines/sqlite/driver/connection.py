"""A read-only connection to a SQLite file."""

from __future__ import annotations

import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from thalweg.algebra.tables import Table
from thalweg.algebra.types import VARCHAR, Family, SqlType, sql_type
from thalweg.engines.interface import Unreachable
from thalweg.engines.sql.catalog.conversion_errors import conversion_error
from thalweg.engines.sql.driver.pool import Disconnected
from thalweg.engines.sqlite import python_functions
from thalweg.engines.sqlite.driver import wal_files
from thalweg.engines.sqlite.driver.commit_watch import CommitWatch
from thalweg.engines.sqlite.python_functions import NUMERAL, Origin, Stored
from thalweg.errors import Cancelled, DataError, SourceError, StaleCatalog

COLLATIONS = ("BINARY", "NOCASE", "RTRIM")  # SQLite's own

_UNREADABLE = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_NOTADB)
_REMEMBERED_SEARCHES = 256
_BUSY_STEP = 0.05  # seconds; SQLite cannot be interrupted while it waits for a lock


class FileVersion(NamedTuple):
    inode: int
    size: int
    modified: int


class SumOverflow(Exception):
    """One of SQLite's own sums did not fit 64 bits, or was too inexact for a variance."""


class TooBig(Exception):
    """A value that a statement made is past the connection's length limit."""


class Retype(DataError, StaleCatalog):
    """A value does not fit a type that was inferred, so a closer look may find a better type."""

    table = ""  # its name


class SqliteConnection:
    def __init__(self, name: str, path: Path, zone: str, patience: float) -> None:
        self.name = name
        self.unconverted_columns: set[str] = set()  # columns whose values were ignored
        self.verified: WeakKeyDictionary[Table, int] = WeakKeyDictionary()  # at a schema version
        self.schema_version = 0
        self._path = path
        self._lenient = False
        self._zone = zone
        self._patience = patience
        self._failure: Exception | None = None  # the driver drops what a function raises
        self._cancelled = self._used = False
        self._collations = {*COLLATIONS, "THALWEG_NUMBER"}
        self._collated_at: int | None = None  # a schema version
        self._found: dict[str, bool | None] = {}  # by query
        self._found_at: int | None = None  # a data version
        self._cursors: set[sqlite3.Cursor] = set()
        self.file = self._locked_version = self._file_version()
        with self.errors():
            self._alone = wal_files.must_read_alone(name, path)
            uri = f"{path.as_uri()}?mode=ro&immutable={self._alone:d}"
            self.commits = CommitWatch(uri)
            self.driver = sqlite3.connect(
                uri,
                uri=True,
                timeout=_BUSY_STEP,
                isolation_level=None,
                check_same_thread=False,
                cached_statements=0,  # statements hold keys, and may be large
            )
        for function_name, function in python_functions.FUNCTIONS.items():
            self.driver.create_function(function_name, -1, function, deterministic=True)
        self.driver.create_function("thalweg_read", 5, self._read, deterministic=True)
        self.driver.create_function("thalweg_overflow", 0, self._overflow)
        self.driver.create_function("thalweg_retype", 3, self._retype, deterministic=True)
        self.driver.create_window_function("thalweg_sum", 1, python_functions.ExactSum)
        variance: Any = python_functions.Variance  # the stubs know only steps of one argument
        self.driver.create_aggregate("thalweg_variance", 3, variance)
        self.driver.create_collation("thalweg_number", python_functions.compare)

    def begin(self, limits_lock_waits: bool = False, time_zone: str | None = None) -> None:
        """Take a snapshot, once no writer has the file locked. None of ours makes it wait."""
        if self._used:
            self._check_file()
        self._used = True
        if time_zone is not None and time_zone != self._zone:
            self._zone = time_zone
            self._found = {}  # whether a value fits its type may depend on the zone
        deadline = time.monotonic() + self._patience
        with self.errors():
            self.driver.execute("BEGIN")
            while True:
                try:
                    [(self.schema_version,)] = self.driver.execute("PRAGMA schema_version")
                    self._locked_version = self.file if self._alone else self._file_version()
                    self._stand_in_for_collations()
                    return
                except sqlite3.OperationalError as error:
                    busy = error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY
                    if not busy or self._cancelled or time.monotonic() > deadline:
                        raise

    def reads_like(self, other: SqliteConnection) -> bool:
        """Whether both have the same file open in the same way, and it has not been written."""
        versions = {self.file, self._locked_version, other.file, other._locked_version}
        return len(versions) == 1 and self._alone == other._alone

    def _stand_in_for_collations(self) -> None:
        """SQLite wants an application's collations even to count rows, which compares nothing."""
        if self._collated_at == self.schema_version:
            return
        self.driver.execute("SELECT 1 FROM sqlite_master LIMIT 1").fetchall()  # loads the schema
        for _, name in self.driver.execute("PRAGMA collation_list").fetchall():
            if name.upper() not in self._collations:
                self._collations.add(name.upper())
                self.driver.create_collation(name, partial(self._collate, name))
        self._collated_at = self.schema_version

    def _collate(self, name: str, left: str, right: str) -> int:
        """A collation cannot raise, so `errors` does it afterwards."""
        if left != right and self._failure is None:
            self._failure = SourceError(
                f"{self.name}: this query compares text by the collation {name}, which only the"
                " database's own application has. Read the table itself, or write COLLATE BINARY"
                " or COLLATE NOCASE in the view or native query"
            )
        return (left > right) - (left < right)

    def check_not_overwritten(self) -> None:
        """A copy over the file ignores its lock. In WAL mode, SQLite too writes under a reader."""
        try:
            now = self._file_version()
        except SourceError:
            return  # a file that is deleted stays whole for those who have it open
        written = now != self._locked_version and now.inode == self._locked_version.inode
        if written and (self._alone or self.rows("PRAGMA journal_mode") != [("wal",)]):
            raise StaleCatalog(f"{self.name}: {self._path} was overwritten while it was read")

    def rows(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        with self.errors():
            return self.driver.execute(sql, parameters).fetchall()

    def finds(self, sql: str, budget: int) -> bool | None:
        """Whether a query has a row. None if it fails, or takes more instructions than the budget.

        The answer is remembered until the database is written.
        """
        [(version,)] = self.rows("PRAGMA data_version")
        if version != self._found_at or len(self._found) >= _REMEMBERED_SEARCHES:
            self._found, self._found_at = {}, version
        if sql not in self._found:
            try:
                with self.within(budget):
                    self._found[sql] = bool(self.rows(sql))
            except (SourceError, SumOverflow, TooBig):
                self._found[sql] = None
        return self._found[sql]

    @contextmanager
    def within(self, budget: int | None) -> Iterator[None]:
        """A statement fails once it has taken this many instructions."""
        if budget is not None:
            self.driver.set_progress_handler(lambda: True, budget)
        try:
            yield
        finally:
            self.driver.set_progress_handler(None, 0)

    @contextmanager
    def ignoring_conversion_errors(self) -> Iterator[None]:
        """Values that do not fit are read as null, and noted in `unconverted_columns`."""
        self._lenient = True
        self.unconverted_columns.clear()
        try:
            yield
        finally:
            self._lenient = False

    def open_cursor(self, sql: str, parameters: Sequence[object]) -> sqlite3.Cursor:
        with self.errors():
            self._cursors.add(cursor := self.driver.cursor())
            return cursor.execute(sql, parameters)

    @contextmanager
    def fetching(self) -> Iterator[None]:
        """Text comes as its bytes, so that Arrow checks it and an error can name its column."""
        with self.errors():
            self.driver.text_factory = bytes
            try:
                yield
            finally:
                self.driver.text_factory = str

    def close_cursor(self, cursor: sqlite3.Cursor) -> None:
        self._cursors.discard(cursor)
        cursor.close()

    @contextmanager
    def errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            failure, self._failure = self._failure, None
            raise failure or self._explained(error) from None
        if self._failure is not None:
            failure, self._failure = self._failure, None
            raise failure

    def rollback(self) -> None:
        self._close_cursors()
        with self.errors():
            self.driver.rollback()
        self._check_file()

    def cancel(self) -> None:
        self._cancelled = True
        try:  # not through `errors`, whose failure belongs to the thread that is reading
            self.driver.interrupt()
        except sqlite3.Error as error:
            raise self._explained(error) from None

    def close(self) -> None:
        self._close_cursors()
        self.commits.close()
        self.driver.close()

    def _close_cursors(self) -> None:
        """A half-read cursor would keep the file locked."""
        while self._cursors:
            self._cursors.pop().close()

    def _file_version(self) -> FileVersion:
        try:
            status = self._path.stat()
        except OSError as error:
            raise Unreachable(f"{self.name}: cannot open {self._path}: {error.strerror}") from None
        return FileVersion(status.st_ino, status.st_size, status.st_mtime_ns)

    def _check_file(self) -> None:
        """SQLite would go on reading a replaced file, or its cached pages of an overwritten one."""
        joined = self._alone and (wal_files.is_shared(self._path) or wal_files.has_log(self._path))
        if self._cancelled or joined or self._file_version() != self.file:
            raise Disconnected(f"{self.name}: {self._path} has changed")

    def _explained(self, error: sqlite3.Error) -> Exception:
        code = getattr(error, "sqlite_errorcode", None)
        if code == sqlite3.SQLITE_TOOBIG:
            return TooBig()
        if str(error) == "integer overflow":
            return SumOverflow()
        if self._cancelled:
            return Cancelled(f"The query on {self.name} was cancelled")
        if str(error).startswith("user-defined function raised"):  # without having been called
            return DataError(f"{self.name}: this query reads text that is not valid UTF-8")
        kind = Unreachable if (code or 0) & 0xFF in _UNREADABLE else SourceError
        return kind(f"{self.name} ({self._path}): {error}")

    def _read(self, value: Stored, type_name: str, table: str, column: str, source: int) -> Any:
        type, origin = sql_type(type_name), Origin(source)
        try:
            return python_functions.copied(value, type, self._zone, origin)
        except (ValueError, ArithmeticError, KeyError) as error:
            if self._lenient:
                self.unconverted_columns.add(column)
                return None
            if isinstance(error, python_functions.HasNanoseconds):
                declared = {f"{table.partition('.')[2]}.{column}": type_name}
                self._failure = DataError(
                    f"Column {column} of {table} holds {value!r}, whose last digits a {type_name}"
                    " would lose. To drop them, declare that type in the source's options:"
                    f" types={declared}"
                )
                raise
            failure = conversion_error(table, column, type_name, value, _remedy(value, type, error))
            self._failure = _retype(table, failure) if origin is Origin.INFERRED else failure
            raise

    def _retype(self, number: float, table: str, column: str) -> None:
        if not self._lenient:
            remedy = "DOUBLE" if isinstance(number, float) else "BIGINT"
            self._failure = _retype(
                table, conversion_error(table, column, VARCHAR.name, number, remedy)
            )
            raise self._failure

    def _overflow(self) -> None:
        self._failure = SumOverflow()
        raise self._failure


def _retype(table: str, failure: DataError) -> Retype:
    retype = Retype(str(failure))
    retype.table = table
    return retype


def _remedy(value: Stored, type: SqlType, error: Exception) -> str | None:
    """A type that holds a value that did not fit, and sorts it rightly."""
    if isinstance(error, python_functions.HasOffset):
        return "TIMETZ" if type.family is Family.TIME else "TIMESTAMPTZ"
    if isinstance(value, bytes):
        return "BLOB"
    if isinstance(value, str) and type.family in (Family.INTEGER, Family.DECIMAL, Family.DOUBLE):
        return "DOUBLE" if NUMERAL.fullmatch(value) else "VARCHAR"
    if isinstance(value, str) and type.family in (Family.DATE, Family.TIME):
        return "TIMESTAMP" if python_functions.is_moment(value) else "VARCHAR"
    if isinstance(value, float):
        return "DOUBLE"
    return "BIGINT" if isinstance(value, int) and not type.precision else None
