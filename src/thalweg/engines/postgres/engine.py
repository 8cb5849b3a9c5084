"""The engine, which puts the catalog, the dialect and the driver together."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import ClassVar
from weakref import WeakKeyDictionary

from thalweg.algebra.tables import Table
from thalweg.engines.interface import CostProfile, Snapshot, SourceOptions
from thalweg.engines.postgres.catalog.catalog import PostgresCatalog
from thalweg.engines.postgres.catalog.distinct_counts import with_distinct_counts
from thalweg.engines.postgres.catalog.fields import PostgresField, StoredType
from thalweg.engines.postgres.catalog.tables import PostgresTable, usual_field
from thalweg.engines.postgres.dialect.case_folding import ServerFolding
from thalweg.engines.postgres.dialect.dialect import AsciiDialect, PostgresDialect
from thalweg.engines.postgres.driver.server import Server
from thalweg.engines.postgres.fetching.sampling import row_sample, with_fresh_statistics
from thalweg.engines.postgres.fetching.snapshot import PostgresSnapshot
from thalweg.engines.postgres.profile import WORK, measure
from thalweg.engines.sql.caching import CachingEngine
from thalweg.engines.sql.catalog.row_sample import RowSample
from thalweg.engines.sql.engine import LOOPBACK_BANDWIDTH, LOOPBACK_LATENCY, Variant
from thalweg.lazy import lazy_property

_ON_LOOPBACK = replace(WORK, workers=2, latency=LOOPBACK_LATENCY, bandwidth=LOOPBACK_BANDWIDTH)


class PostgresEngine(CachingEngine):
    kind = "postgres"
    variants: ClassVar[Mapping[str, Variant]] = {
        "postgres": Variant(PostgresDialect, _ON_LOOPBACK, usual_field),
        "postgres-ascii": Variant(AsciiDialect, _ON_LOOPBACK, usual_field),
    }
    field_classes = (PostgresField, StoredType)

    def __init__(self, name: str, location: str, options: SourceOptions | None = None) -> None:
        super().__init__(name, options)
        self._server = Server(name, location, self.options)
        self._catalog = PostgresCatalog(self._server, self.options.types, self.scales)
        self._folding = ServerFolding()
        self._samples: WeakKeyDictionary[Table, RowSample | None] = WeakKeyDictionary()

    @lazy_property
    def dialect(self) -> PostgresDialect:
        make = PostgresDialect if self._server.facts.unicode else AsciiDialect
        return make(self.options.time_zone, self._folding)

    @lazy_property
    def profile(self) -> CostProfile:
        return measure(self._server, self.options.max_connections)

    def in_time_zone(self, time_zone: str) -> PostgresEngine:
        other = self._copy_for_time_zone(time_zone)
        other._server = self._server.in_time_zone(time_zone)
        other._catalog = PostgresCatalog(other._server, self.options.types, self.scales)
        return other

    def look_up(self, name: str, schema: str | None) -> Table | None:
        table = self._catalog.table(name, schema)
        # All that the search will ask of the server is found out here.
        if table is not None and self._server.facts.unicode:
            for field in table.fields:
                if isinstance(field, PostgresField) and field.lookups:
                    self._folding.learn(self._server, field)
        table = table and with_fresh_statistics(self._server, table)
        return table and with_distinct_counts(self._server, table)

    def sample(self, table: Table) -> RowSample | None:
        """The server has statistics of its own, so this waits for a query that needs more."""
        assert isinstance(table, PostgresTable)
        if table not in self._samples:
            self._samples[table] = table.sample or row_sample(self._server, table)
        return self._samples[table]

    def table_names(self) -> list[tuple[str | None, str]]:
        return self._catalog.table_names()

    def native(self, sql: str) -> Table:
        return self._catalog.native(sql)

    def can_price_fetch(self, table: Table) -> bool:
        """The server's planner has priced a view. A foreign table's rows come from elsewhere."""
        is_native = isinstance(table, PostgresTable) and not table.oid
        return table.transactional and not is_native

    def snapshot(self, tables: Sequence[Table]) -> Snapshot:
        own = [table for table in tables if isinstance(table, PostgresTable)]
        return PostgresSnapshot(self, self._server, own)

    def close(self) -> None:
        self._server.pool.close()
