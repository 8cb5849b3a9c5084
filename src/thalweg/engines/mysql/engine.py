"""The MySQL engine."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import lru_cache, partial
from typing import ClassVar, Self, TypeVar
from weakref import WeakKeyDictionary

from thalweg.algebra.tables import Table
from thalweg.engines.interface import CostProfile, SourceOptions, TableName, WantedSample
from thalweg.engines.mysql.catalog.catalog import MySqlCatalog
from thalweg.engines.mysql.catalog.checks import Checks, Signatures
from thalweg.engines.mysql.catalog.fields import MySqlField, usual_field
from thalweg.engines.mysql.catalog.statistics import requested_rows
from thalweg.engines.mysql.dialect.dialect import MariaDbDialect, MySqlDialect
from thalweg.engines.mysql.driver import address
from thalweg.engines.mysql.driver.connection import MySqlConnection, check_settings
from thalweg.engines.mysql.driver.link import trial
from thalweg.engines.mysql.driver.questions import Inquiry, answered
from thalweg.engines.mysql.driver.server import UTC, Server
from thalweg.engines.mysql.driver.transaction import Transaction
from thalweg.engines.mysql.snapshot import MySqlSnapshot
from thalweg.engines.sql.caching import CachingEngine
from thalweg.engines.sql.driver.inquiries import succeeded, together
from thalweg.engines.sql.driver.lease import borrow
from thalweg.engines.sql.driver.link import LOOPBACK_BANDWIDTH, LOOPBACK_LATENCY, MeasuredLink
from thalweg.engines.sql.driver.pool import Pool
from thalweg.engines.sql.engine import Variant
from thalweg.engines.sql.key_rows import KeyRequest
from thalweg.engines.sql.writing.requests import RequestWriter
from thalweg.errors import Error
from thalweg.lazy import lazy_property

T = TypeVar("T")

PROFILE = CostProfile(  # from timings of MariaDB 10.11 on TPC-H's part
    statement=5e-4,
    scan_row=6e-8,
    lookup=6e-7,
    aggregate_row=8e-8,
    operation=2e-8,
    decimal_operation=3e-8,
    fetch_row=1e-7,
    fetch_value=5.5e-8,
    ship_value=6e-7,
)


@lru_cache
def _on_link(profile: CostProfile, latency: float, bandwidth: float) -> CostProfile:
    return replace(profile, latency=latency, bandwidth=bandwidth)


def _variant(dialect: type[MySqlDialect], hash_joins: bool) -> Variant:
    profile = _on_link(
        replace(PROFILE, hash_joins=hash_joins), LOOPBACK_LATENCY, LOOPBACK_BANDWIDTH
    )
    return Variant(dialect, profile, partial(usual_field, dialect.byte_collation))


class MySqlEngine(CachingEngine):
    kind = "mysql"
    variants: ClassVar[Mapping[str, Variant]] = {
        "mysql": _variant(MySqlDialect, hash_joins=True),
        "mariadb": _variant(MariaDbDialect, hash_joins=False),
    }
    field_classes = (MySqlField,)

    def __init__(self, name: str, location: str, options: SourceOptions | None = None) -> None:
        super().__init__(name, options)
        check_settings(name, self.options.settings)
        where = address.parse(name, location)
        self._database = where.database
        self._link = MeasuredLink()
        connect = partial(MySqlConnection, name, where, self.options, self._link, self._borrow)
        limit, patience = self.options.max_connections, self.options.connect_timeout
        self.pool: Pool[MySqlConnection] = Pool(name, connect, limit, patience)
        # A TIMESTAMP column is read one way in UTC and another way in all other zones.
        self._tables_in_utc: dict[TableName, Table] = {}
        self._tables_elsewhere: dict[TableName, Table] = {}
        self._choose_tables()

    def _choose_tables(self) -> None:
        in_utc = self.options.time_zone in UTC
        self._tables = self._tables_in_utc if in_utc else self._tables_elsewhere
        self._signatures: Signatures = WeakKeyDictionary()  # which show times in the zone

    def in_time_zone(self, time_zone: str) -> Self:
        other = self._copy_for_time_zone(time_zone)
        other._choose_tables()
        return other

    def look_up_all(self, names: Sequence[TableName]) -> Mapping[TableName, Table | Error | None]:
        found = self._answered(together([self._catalog.table(name) for name in names]))
        return dict(zip(names, found, strict=True))

    def fetch_samples(self, samples: Sequence[WantedSample]) -> None:
        """In one round trip."""
        key_rows = map(self._keep_key_rows, self.key_rows.requests(self, samples))
        inquiries = [trial(self._link, self.server.max_message), *key_rows]
        for outcome in self._answered(together(inquiries)):
            succeeded(outcome)

    def _keep_key_rows(self, asked: KeyRequest) -> Inquiry[None]:
        sql, columns = RequestWriter(self.dialect, asked.request).text(), asked.request.columns
        self.key_rows.keep(asked, (yield from requested_rows(self.server, sql, columns, self.name)))

    def table_names(self) -> list[tuple[str | None, str]]:
        return self._answered(self._catalog.table_names())

    def native(self, sql: str) -> Table:
        catalog = self._catalog
        with self._borrow() as connection:
            return catalog.native(connection, sql)

    @lazy_property
    def server(self) -> Server:
        with borrow(self.pool, begin=lambda *_: None) as connection:
            return connection.server

    @lazy_property
    def dialect(self) -> MySqlDialect:
        return MariaDbDialect() if self.server.is_mariadb else MySqlDialect()

    @property
    def profile(self) -> CostProfile:
        variant = self.variants["mariadb" if self.server.is_mariadb else "mysql"]
        return _on_link(variant.profile, self._link.latency, self._link.bandwidth)

    @property
    def has_measured_link(self) -> bool:
        return self._link.is_tried

    def snapshot(self, tables: Sequence[Table]) -> MySqlSnapshot:
        checks = Checks(self, self.server, self._signatures, tables)
        return MySqlSnapshot(self, self._transaction(), self.server, checks)

    def close(self) -> None:
        self.pool.close()

    @property
    def _catalog(self) -> MySqlCatalog:
        return MySqlCatalog(self.name, self.server, self.options, self._database, self.scales)

    def _transaction(self) -> Transaction:
        return Transaction(self.pool, self.options.time_zone)

    def _answered(self, inquiry: Inquiry[T]) -> T:
        return answered(inquiry, self._transaction)

    def _borrow(self) -> AbstractContextManager[MySqlConnection]:
        return borrow(self.pool, self._transaction().begin)
