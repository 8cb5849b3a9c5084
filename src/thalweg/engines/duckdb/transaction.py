"""One statement's view of the local tables, files and frames."""

from __future__ import annotations

from collections.abc import Iterable
from time import monotonic
from typing import TYPE_CHECKING

from thalweg.algebra.tables import Table
from thalweg.engines.duckdb.files.watching import watch_path
from thalweg.engines.duckdb.sources import Watch
from thalweg.engines.duckdb.tables import LocalTable
from thalweg.errors import StaleCatalog

if TYPE_CHECKING:
    from thalweg.engines.duckdb.engine import LocalEngine

_JUST_LOOKED = 0.05  # seconds


class FileChanged(StaleCatalog):
    """DuckDB's transactions do not cover files."""


class LocalTransaction:
    """It is made before the statement's names are looked up, and begun before any row is read."""

    def __init__(self, local: LocalEngine) -> None:
        self.cursor = local.cursor()
        self._local = local
        self.time_zone = local.time_zone
        self._definitions = local.definitions.version
        self._tables: list[LocalTable] = []
        self._watches: list[Watch] = []
        self._looked_at_files = monotonic()
        self._open = False

    def reads(self, tables: Iterable[Table], paths: Iterable[str]) -> None:
        """`paths` are those of the files that DuckDB reads unaided."""
        local = [table for table in tables if isinstance(table, LocalTable)]
        self._tables += local
        self._watches += [*map(watch_path, paths), *(table.watch for table in local if table.watch)]

    def begin(self) -> None:
        """Take the snapshot. Raises `StaleCatalog` unless its tables are still as planned."""
        self._local.begin(self.cursor, self.time_zone, attachments=bool(self._tables))
        self._open = True
        redefined = self._local.definitions.changed_since(self._definitions)
        for table in self._tables:
            if table.retired or (redefined and not table.is_defined_alike(self.cursor)):
                self._local.changed()
                raise StaleCatalog(f"{table.name} changed while the query was planned")

    def begin_again(self) -> None:
        """An error aborts the transaction, and all that was computed in it."""
        self.cursor.rollback()
        self.begin()

    def commit(self) -> None:
        if self._open:
            self._open = False
            self.cursor.commit()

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
