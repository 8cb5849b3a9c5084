"""Snapshots that hold a lease on pooled connections."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from typing import Generic

import pyarrow as pa

from thalweg.algebra.tables import Table
from thalweg.engines.interface import OpenResult, Request
from thalweg.engines.sql.caching import CachingEngine
from thalweg.engines.sql.catalog.tables import StoredTable
from thalweg.engines.sql.driver import arrow_decoding
from thalweg.engines.sql.driver.lease import Lease
from thalweg.engines.sql.driver.pool import C
from thalweg.engines.sql.engine import SqlEngine, SqlSnapshot


class LeasedSnapshot(SqlSnapshot, Generic[C]):
    def __init__(self, engine: SqlEngine, lease: Lease[C]) -> None:
        super().__init__(engine)
        self.lease = lease

    @property
    def contended(self) -> bool:
        return self.lease.wanted

    def held_by(self, result: OpenResult) -> None:
        self.lease.open_result = result

    def limit_lock_waits(self) -> None:
        self.lease.limits_lock_waits = True

    def cancel(self) -> None:
        self.lease.cancel()

    def close(self) -> None:
        self.lease.close()


class StoredSnapshot(LeasedSnapshot[C]):
    """Of stored tables, which are verified one by one, and whose values are typed on arrival."""

    engine: CachingEngine

    def __init__(self, engine: CachingEngine, lease: Lease[C], tables: Sequence[Table]) -> None:
        super().__init__(engine, lease)
        self.tables = [table for table in dict.fromkeys(tables) if isinstance(table, StoredTable)]

    @abstractmethod
    def is_current(self, connection: C, table: StoredTable) -> bool:
        """Whether a table that has a path is still as it was described."""

    def verify(self) -> None:
        with self.lease.turn() as connection:
            stale = [t for t in self.tables if t.path and not self.is_current(connection, t)]
        if stale:
            raise self.engine.forget(stale)

    def wire(self, request: Request) -> tuple[pa.Schema, tuple[str, ...]]:
        return arrow_decoding.wire(request.columns)
