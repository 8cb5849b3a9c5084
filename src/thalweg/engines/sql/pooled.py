"""An engine that is put together from a dialect, a catalog and a driver's connections."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Generic, Self

from thalweg.algebra.tables import Table
from thalweg.cancellation import current
from thalweg.engines.sql.caching import CachingEngine
from thalweg.engines.sql.catalog.tables import StoredTable
from thalweg.engines.sql.driver.lease import Lease, borrow
from thalweg.engines.sql.driver.pool import C, Pool
from thalweg.engines.sql.snapshot import SqlSnapshot


class SourceCatalog(ABC):
    """A source's tables, as one connection sees them."""

    @abstractmethod
    def table(self, name: str, schema: str | None) -> StoredTable | None:
        """Look a table up, ignoring case, with its statistics."""

    @abstractmethod
    def table_names(self) -> list[tuple[str | None, str]]:
        """The schema and name of every table and view. The default schema is None."""

    @abstractmethod
    def native(self, sql: str) -> StoredTable:
        """A table defined by a query in the source's own dialect."""

    @abstractmethod
    def is_current(self, table: StoredTable) -> bool:
        """Whether a table that has a path is still as it was described."""

    def is_resized(self, table: StoredTable) -> bool:
        """Whether a table that `is_current` has just passed is far from the size that it had."""
        return False


class PooledEngine(CachingEngine, Generic[C]):
    pool: Pool[C]

    @abstractmethod
    def catalog(self, connection: C) -> SourceCatalog: ...

    @abstractmethod
    def begin(self, connection: C, limits_lock_waits: bool) -> None:
        """Start a read-only transaction in the time zone of `options`."""

    def borrow(self) -> AbstractContextManager[C]:
        """A connection for a look-up, in a transaction."""
        return borrow(self.pool, self.begin)

    def look_up(self, name: str, schema: str | None) -> Table | None:
        with self.borrow() as connection:
            return self.catalog(connection).table(name, schema)

    def table_names(self) -> list[tuple[str | None, str]]:
        with self.borrow() as connection:
            return self.catalog(connection).table_names()

    def native(self, sql: str) -> Table:
        with self.borrow() as connection:
            return self.catalog(connection).native(sql)

    def in_time_zone(self, time_zone: str) -> Self:
        return self._copy_for_time_zone(time_zone)

    def close(self) -> None:
        self.pool.close()


class PooledSnapshot(SqlSnapshot[C]):
    """One transaction, in which the catalog checks each table. A subclass adds `read`."""

    engine: PooledEngine[C]

    def __init__(self, engine: PooledEngine[C], tables: Sequence[Table]) -> None:
        # Finding these out takes a connection, so it is done before this query holds one.
        _ = engine.dialect, engine.profile
        super().__init__(engine, Lease(engine.pool, engine.begin))
        self.tables = [table for table in dict.fromkeys(tables) if isinstance(table, StoredTable)]
        self._statement = current()

    def verify(self) -> None:
        with self.lease.turn() as connection:
            catalog = self.engine.catalog(connection)
            named = [table for table in self.tables if table.path]
            if stale := [table for table in named if not catalog.is_current(table)]:
                failure = self.engine.forget(stale)
            elif self.engine.checks_sizes_for(self._statement) and (
                resized := [table for table in named if catalog.is_resized(table)]
            ):
                failure = self.engine.resized(resized, self._statement)
            else:
                return
        raise failure
