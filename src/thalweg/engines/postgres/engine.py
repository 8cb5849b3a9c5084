"""The engine, which puts the catalog, the dialect and the driver together."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import ClassVar
from weakref import WeakKeyDictionary

from thalweg.algebra.tables import Table
from thalweg.engines.interface import CostProfile, Snapshot, SourceOptions, TableName, WantedSample
from thalweg.engines.postgres.catalog.catalog import PostgresCatalog
from thalweg.engines.postgres.catalog.distinct_counts import occurrences, with_distinct_counts
from thalweg.engines.postgres.catalog.fields import PostgresField, StoredType
from thalweg.engines.postgres.catalog.tables import Json, PostgresTable, usual_field
from thalweg.engines.postgres.dialect.case_folding import ServerFolding
from thalweg.engines.postgres.dialect.dialect import AsciiDialect, PostgresDialect
from thalweg.engines.postgres.driver.questions import Inquiry
from thalweg.engines.postgres.driver.server import Server
from thalweg.engines.postgres.fetching.sampling import few_rows, row_sample, with_fresh_statistics
from thalweg.engines.postgres.fetching.snapshot import PostgresSnapshot
from thalweg.engines.postgres.profile import WORK, measured
from thalweg.engines.sql.caching import CachingEngine
from thalweg.engines.sql.catalog.row_sample import RowSample
from thalweg.engines.sql.driver.inquiries import both, succeeded, together
from thalweg.engines.sql.driver.link import LOOPBACK_BANDWIDTH, LOOPBACK_LATENCY
from thalweg.engines.sql.engine import Variant
from thalweg.engines.sql.key_rows import KeyRequest
from thalweg.errors import Error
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
        facts = self._server.facts
        make = PostgresDialect if facts.unicode else AsciiDialect
        return make(self.options.time_zone, self._folding, facts.version)

    @property
    def profile(self) -> CostProfile:
        return measured(self._server, self.options.max_connections)

    @property
    def has_measured_link(self) -> bool:
        return self._server.link.is_tried

    def in_time_zone(self, time_zone: str) -> PostgresEngine:
        other = self._copy_for_time_zone(time_zone)
        other._server = self._server.in_time_zone(time_zone)
        other._catalog = PostgresCatalog(other._server, self.options.types, self.scales)
        return other

    def look_up_all(self, names: Sequence[TableName]) -> Mapping[TableName, Table | Error]:
        """In three round trips at most: entries of the catalog, plans, and fresh statistics."""
        return self._server.ask(self._tables_named(names))

    def _tables_named(self, names: Sequence[TableName]) -> Inquiry[dict[TableName, Table | Error]]:
        entries = yield from self._catalog.entries(names)
        tables = yield from together([self._table(*named) for named in entries.items()])
        return dict(zip(entries, tables, strict=True))

    def _table(self, name: TableName, entry: Json | Error) -> Inquiry[Table]:
        """All that the search will ask of the server is found out here."""
        table = yield from self._catalog.table(name, succeeded(entry))
        facts = yield from self._server.known_facts()
        folded = [f for f in table.fields if isinstance(f, PostgresField) and facts.unicode]
        statistics = both(with_fresh_statistics(table), occurrences(table))
        (table, counted), _ = yield from both(statistics, self._folding.learn(folded))
        return with_distinct_counts(table, counted)

    def sample(self, table: Table) -> RowSample | None:
        return super().sample(table) or self._samples.get(table)

    def lacks(self, sample: WantedSample) -> bool:
        """The server has statistics of its own, so a sample waits for a query that needs more."""
        table, keys = sample
        if keys is not None:
            return super().lacks(sample)
        assert isinstance(table, PostgresTable)
        return table.sampling is not None and table.sample is None and table not in self._samples

    def fetch_samples(self, samples: Sequence[WantedSample]) -> None:
        """In one round trip."""
        inquiries = [
            self._server.link.trial(),
            *(self._keep_sample(table) for table, keys in samples if keys is None),
            *map(self._keep_key_rows, self.key_rows.requests(self, samples)),
        ]
        for outcome in self._server.ask(together(inquiries)):
            succeeded(outcome)

    def _keep_sample(self, table: Table) -> Inquiry[None]:
        assert isinstance(table, PostgresTable)
        self._samples[table] = yield from row_sample(table)

    def _keep_key_rows(self, asked: KeyRequest) -> Inquiry[None]:
        self.key_rows.keep(asked, (yield from few_rows(asked.request, self.dialect, self.name)))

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
