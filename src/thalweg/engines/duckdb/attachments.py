"""A source under its name."""

from __future__ import annotations

from collections.abc import Hashable
from contextlib import ExitStack
from threading import RLock

from thalweg.cancellation import holding
from thalweg.engines.duckdb.instance import MEMORY, Instance, reading
from thalweg.engines.duckdb.quoting import identifier
from thalweg.engines.duckdb.sources import Source
from thalweg.engines.duckdb.tables import LocalTable
from thalweg.engines.interface import Detached


class Attachment:
    """A view, which is made again for each version of the source."""

    def __init__(self, instance: Instance, name: str, source: Source, view: str = "") -> None:
        self.name = name
        self.source = source
        self._instance = instance
        self._view = view or identifier(MEMORY, "main", name)
        self._version: Hashable = None
        self._table: LocalTable | None = None
        self._cleanup = ExitStack()
        self._closed = False
        self._opening = RLock()  # held for as long as the source takes to read
        self._lock = RLock()  # held while the view changes

    def table(self) -> LocalTable:
        with holding(self._opening), reading(self.name):
            version, table = self.source.version(), self._table
            if table is None or self._version != version:
                table, self._version = self._open(version), version
            return table

    def _open(self, version: Hashable) -> LocalTable:
        with ExitStack() as cleanup:
            watch = self.source.watch(self.name, version)
            contents = self.source.open(self._instance, cleanup)
            columns = self._instance.columns(contents.reference)
            table = LocalTable(self.name, self._view, contents, columns, watch=watch)
            cleanup.callback(table.sample.drop)
            with self._lock:
                if self._closed:
                    raise Detached("it was detached")
                self._retire_table()
                self._instance.run(
                    f"CREATE OR REPLACE VIEW {self._view} AS FROM {contents.reference}"
                )
                self._cleanup.close()
                self._table, self._cleanup = table, cleanup.pop_all()
        return table

    def _retire_table(self) -> None:
        if self._table is not None:
            self._table.retire()
        self._table = None

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._retire_table()
            self._instance.tidy_up(f"DROP VIEW IF EXISTS {self._view}")
            self._cleanup.close()
