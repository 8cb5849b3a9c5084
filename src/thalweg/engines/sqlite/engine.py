"""The SQLite engine."""

from __future__ import annotations

import os
import sqlite3
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import ClassVar

from thalweg.algebra.tables import Table
from thalweg.engines.interface import CostProfile, SourceOptions
from thalweg.engines.locations import sqlite_file
from thalweg.engines.sql.driver.lease import borrow
from thalweg.engines.sql.driver.pool import Pool
from thalweg.engines.sql.engine import Variant
from thalweg.engines.sql.pooled import PooledEngine
from thalweg.engines.sqlite.catalog.catalog import SqliteCatalog
from thalweg.engines.sqlite.catalog.fields import usual_field
from thalweg.engines.sqlite.dialect.dialect import SqliteDialect, Utf16Dialect
from thalweg.engines.sqlite.driver.connection import SqliteConnection
from thalweg.engines.sqlite.driver.pool import FilePool
from thalweg.engines.sqlite.snapshot import SqliteSnapshot
from thalweg.errors import QueryError, SourceError, StaleCatalog
from thalweg.lazy import lazy_property
from thalweg.secrecy import URL_FORM, is_harmless_source

_OLDEST = (3, 37)  # the first with pragma_table_list
_REMEMBERED_TABLES = 256

PROFILE = CostProfile(  # from timings of SQLite 3.40 on TPC-H's customer, guards included
    statement=2e-4,
    scan_row=5e-8,
    lookup=5e-7,
    hash_joins=False,
    aggregate_row=2e-7,
    operation=4e-8,
    decimal_operation=9e-8,
    fetch_row=5e-8,
    fetch_value=9e-8,  # between a whole table's, on two connections, and that of guarded values
    ship_value=4e-7,
    max_shipped_values=1_000_000,
)


class _FileFacts:
    """What is learnt from the file itself, and so holds for every time zone."""

    def __init__(self, pool: Pool[SqliteConnection]) -> None:
        self._pool = pool
        self.mistyped: deque[str] = deque(maxlen=_REMEMBERED_TABLES)  # by reference

    @lazy_property
    def dialect(self) -> SqliteDialect:
        with borrow(self._pool, SqliteConnection.begin) as connection:
            utf8 = connection.rows("PRAGMA encoding") == [("UTF-8",)]
        return SqliteDialect() if utf8 else Utf16Dialect()


class SqliteEngine(PooledEngine[SqliteConnection]):
    kind = "sqlite"
    variants: ClassVar[Mapping[str, Variant]] = {
        "sqlite": Variant(SqliteDialect, PROFILE, usual_field),
        "sqlite-utf16": Variant(Utf16Dialect, PROFILE, usual_field),
    }

    def __init__(
        self, name: str, location: str | os.PathLike[str], options: SourceOptions | None = None
    ) -> None:
        super().__init__(name, options)
        if sqlite3.sqlite_version_info < _OLDEST:
            raise SourceError(
                f"{name}: Thalweg needs SQLite {_OLDEST[0]}.{_OLDEST[1]} or later, and this"
                f" Python's sqlite3 module has {sqlite3.sqlite_version}. Upgrade the system's"
                " SQLite library, or use a Python that brings its own, as conda's and uv's do"
            )
        if self.options.settings:
            raise QueryError(f"{name} is a SQLite database, which takes no settings")
        path = _path(name, os.fspath(location))
        patience = self.options.connect_timeout
        connect = partial(SqliteConnection, name, path, self.options.time_zone, patience)
        self.pool = FilePool(name, connect)
        self._file = _FileFacts(self.pool)

    def catalog(self, connection: SqliteConnection) -> SqliteCatalog:
        return SqliteCatalog(connection, self.options.types, self._file.mistyped)

    def begin(self, connection: SqliteConnection, limits_lock_waits: bool) -> None:
        connection.begin(limits_lock_waits, self.options.time_zone)

    @property
    def profile(self) -> CostProfile:
        return PROFILE

    @property
    def dialect(self) -> SqliteDialect:
        return self._file.dialect

    def forget(self, tables: Iterable[Table]) -> StaleCatalog:
        vars(self._file).pop("dialect", None)  # a new file may have another encoding
        return super().forget(tables)

    def snapshot(self, tables: Sequence[Table]) -> SqliteSnapshot:
        return SqliteSnapshot(self, tables, self._file.mistyped)


def _path(name: str, location: str) -> Path:
    location = sqlite_file(location)
    if not location:
        raise SourceError(f"{name}: the URL names no file")
    if not is_harmless_source(location):  # later errors name the file
        raise SourceError(
            f"{name}: there is no such SQLite file. Its location is not repeated, since it may"
            f" hold a password. Write the address of a server as a URL: {URL_FORM}"
        )
    return Path(location).expanduser().absolute()
