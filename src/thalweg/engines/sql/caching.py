"""An engine that looks tables up one at a time, and remembers them until they change."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable
from copy import copy
from dataclasses import replace
from typing import Self

from thalweg.algebra.tables import Table
from thalweg.engines.interface import SourceOptions
from thalweg.engines.sql.engine import SqlEngine
from thalweg.errors import StaleCatalog


class CachingEngine(SqlEngine):
    def __init__(self, name: str, options: SourceOptions | None) -> None:
        super().__init__(name)
        self.options = options or SourceOptions()
        self._tables: dict[tuple[str | None, str], Table] = {}

    @abstractmethod
    def look_up(self, name: str, schema: str | None) -> Table | None: ...

    def table(self, name: str, schema: str | None = None) -> Table | None:
        if (table := self._tables.get((schema, name))) is None:
            if (table := self.look_up(name, schema)) is None:
                return None
            table = self._tables.setdefault((schema, name), table)
        return table

    def _copy_for_time_zone(self, time_zone: str) -> Self:
        """A start for `in_time_zone`: a copy that shares the pool and the tables looked up."""
        other = copy(self)
        other.options = replace(self.options, time_zone=time_zone)
        vars(other).pop("dialect", None)  # its allow-list may depend on the zone
        return other

    def forget(self, tables: Iterable[Table]) -> StaleCatalog:
        """Drop tables from the cache, and return the error that has the query planned again."""
        stale = set(tables)
        for key, table in list(self._tables.items()):
            if table in stale:
                self._tables.pop(key, None)
        names = ", ".join(sorted({table.name for table in stale}))
        return StaleCatalog(f"{names} changed while the query was being planned")
