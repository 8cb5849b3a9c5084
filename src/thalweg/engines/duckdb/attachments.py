"""A source under its name."""

from __future__ import annotations

from collections.abc import Hashable
from contextlib import ExitStack
from threading import RLock

from thalweg.engines.duckdb.instance import MEMORY, Instance, reading
from thalweg.engines.duckdb.quoting import identifier
from thalweg.engines.duckdb.sources import Source
from thalweg.engines.duckdb.tables import LocalTable


class Attachment:
    """A view, which is made again for each version of the source."""

    def __init__(self, instance: Instance, name: str, source: Source, view: str = "") -> None:
        self.name = name
        self._instance = instance
        self._source = source
        self._view = view or identifier(MEMORY, "main", name)
        self._current: tuple[Hashable, LocalTable] | None = None
        self._cleanup = ExitStack()
        self._lock = RLock()

    def table(self) -> LocalTable:
        with self._lock, reading(self.name):
            version = self._source.version()
            if self._current is None or self._current[0] != version:
                self._current = version, self._open()
            return self._current[1]

    def _open(self) -> LocalTable:
        with ExitStack() as cleanup:
            contents = self._source.open(self._instance, cleanup)
            self._instance.run(f"CREATE OR REPLACE VIEW {self._view} AS FROM {contents.reference}")
            table = LocalTable(self.name, self._view, contents)
            cleanup.callback(table.sample.drop)
            self._cleanup.close()
            self._cleanup = cleanup.pop_all()
        return table

    def close(self) -> None:
        with self._lock:
            self._instance.run(f"DROP VIEW IF EXISTS {self._view}")
            self._cleanup.close()
