"""One statement's view of the local tables, files and frames."""

from __future__ import annotations

from collections.abc import Iterable
from threading import get_ident
from time import monotonic

import duckdb

from thalweg.algebra.tables import Table
from thalweg.engines.duckdb.files.storage.change_detection import watch_path
from thalweg.engines.duckdb.local_session import LocalSession
from thalweg.engines.duckdb.quoting import constant
from thalweg.engines.duckdb.sources import Watch
from thalweg.engines.duckdb.tables import LocalTable
from thalweg.errors import Cancelled, StaleCatalog

_JUST_LOOKED = 0.05  # seconds


class FileChanged(StaleCatalog):
    """DuckDB's transactions do not cover files."""


class LocalTransaction:
    """It is made before the statement's names are looked up, and begun before any row is read."""

    def __init__(self, local: LocalSession, joins: bool = True) -> None:
        """If it `joins`, it is a part of any transaction that the session has open."""
        explicit = local.transaction
        # A statement has no turn if it was already under way when another thread ran BEGIN.
        has_turn = explicit is not None and explicit.thread_in_turn == get_ident()
        self.explicit = explicit if joins and has_turn else None
        self._cursor = self.explicit.cursor if self.explicit else None
        self._begins_on_first_use = self._is_closed = False
        self._local = local
        self._time_zone_changes = local.time_zone_changes
        self.time_zone = local.time_zone
        self._definitions = local.engine.definitions.version
        self._tables: list[LocalTable] = []
        self._watches: list[Watch] = []
        self._looked_at_files = monotonic()
        self._open = False

    @property
    def cursor(self) -> duckdb.DuckDBPyConnection:
        """It is opened on first use, since a query that one source answers may never need it."""
        if self._cursor is None:
            if self._is_closed:
                raise Cancelled("The result was closed")
            self._cursor = self._local.instance.cursor()
            if self._begins_on_first_use:
                self.begin()
        return self._cursor

    def reads(self, tables: Iterable[Table], paths: Iterable[str]) -> None:
        """`paths` are those of the files that DuckDB reads unaided."""
        local = [table for table in tables if isinstance(table, LocalTable)]
        self._tables += local
        self._watches += [*map(watch_path, paths), *(table.watch for table in local if table.watch)]

    @property
    def time_zone_changed(self) -> bool:
        return self._time_zone_changes != self._local.time_zone_changes

    def begin(self) -> None:
        """Take the snapshot. Raises `StaleCatalog` unless its tables are still as planned."""
        if self.explicit is not None or self.time_zone != self._local.engine.time_zone:
            self.cursor.execute(f"SET TimeZone = {constant(self.time_zone)}")
        if self.explicit is not None:  # whose snapshot it was planned on
            return
        self._local.take_snapshot(self.cursor, attachments=bool(self._tables))
        self._open = True
        redefined = self._local.engine.definitions.changed_since(self._definitions)
        for table in self._tables:
            if table.retired or (redefined and not table.is_defined_alike(self.cursor)):
                self._local.changed()
                raise StaleCatalog(f"{table.name} changed while the query was planned")

    def begin_when_needed(self) -> None:
        """With no local table to read, the moment of its snapshot makes no difference."""
        if self._tables or self._cursor is not None:
            self.begin()
        else:
            self._begins_on_first_use = True

    @property
    def can_begin_again(self) -> bool:
        return self.explicit is None

    def begin_again(self) -> None:
        """An error aborts the transaction, and all that was computed in it."""
        self.cursor.rollback()
        self.begin()

    def commit(self) -> None:
        if self._open:
            self._open = False
            self.cursor.commit()

    def close(self) -> None:
        self._is_closed = True
        if self.explicit is None and self._cursor is not None:
            self._cursor.close()

    def interrupt(self) -> None:
        if self._cursor is not None:
            self._cursor.interrupt()

    def files_are_current(self) -> bool:
        """Whether planning now would give the same tables."""
        if monotonic() - self._looked_at_files < _JUST_LOOKED:
            return True
        return all(watch.is_current() for watch in self._watches)

    def changed_file(self) -> FileChanged | None:
        """The error to raise, if the rows read so far may be a mixture, or under wrong names."""
        for watch in self._watches:
            if not watch.is_intact():
                return FileChanged(f"{watch.name} changed while it was read. Run the query again")
        return None

    def check_files(self) -> None:
        if changed := self.changed_file():
            raise changed
