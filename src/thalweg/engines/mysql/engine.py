"""The MySQL engine."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import ClassVar, Self

from thalweg.algebra.tables import Table
from thalweg.engines.interface import CostProfile, SourceOptions
from thalweg.engines.mysql.catalog.catalog import MySqlCatalog
from thalweg.engines.mysql.catalog.fields import MySqlField, usual_field
from thalweg.engines.mysql.dialect.dialect import MariaDbDialect, MySqlDialect
from thalweg.engines.mysql.driver import address
from thalweg.engines.mysql.driver.connection import MySqlConnection, check_settings
from thalweg.engines.mysql.driver.server import UTC, Server
from thalweg.engines.mysql.snapshot import MySqlSnapshot
from thalweg.engines.sql.driver.link_speed import measure_bandwidth, measure_latency
from thalweg.engines.sql.driver.pool import Pool
from thalweg.engines.sql.engine import LOOPBACK_BANDWIDTH, LOOPBACK_LATENCY, Variant
from thalweg.engines.sql.pooled import PooledEngine
from thalweg.lazy import lazy_property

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
_LONG_ENOUGH = 0.01  # seconds, past which a larger trial of the link tells no more
_PACKET_OVERHEAD = 1024  # bytes


def _variant(dialect: type[MySqlDialect], hash_joins: bool) -> Variant:
    profile = replace(
        PROFILE, hash_joins=hash_joins, latency=LOOPBACK_LATENCY, bandwidth=LOOPBACK_BANDWIDTH
    )
    return Variant(dialect, profile, partial(usual_field, dialect.byte_collation))


class MySqlEngine(PooledEngine[MySqlConnection]):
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
        connect = partial(MySqlConnection, name, where, self.options, self.borrow)
        limit, patience = self.options.max_connections, self.options.connect_timeout
        self.pool = Pool(name, connect, limit, patience)
        # A TIMESTAMP column is read one way in UTC and another way in all other zones.
        self._tables_in_utc: dict[tuple[str | None, str], Table] = {}
        self._tables_elsewhere: dict[tuple[str | None, str], Table] = {}
        self._choose_tables()

    def _choose_tables(self) -> None:
        in_utc = self.options.time_zone in UTC
        self._tables = self._tables_in_utc if in_utc else self._tables_elsewhere

    def in_time_zone(self, time_zone: str) -> Self:
        other = super().in_time_zone(time_zone)
        other._choose_tables()
        return other

    def begin(self, connection: MySqlConnection, limits_lock_waits: bool) -> None:
        connection.begin(limits_lock_waits, self.options.time_zone)

    def catalog(self, connection: MySqlConnection) -> MySqlCatalog:
        return MySqlCatalog(connection, self.options, self._database, self.scales)

    @lazy_property
    def server(self) -> Server:
        with self.borrow() as connection:
            return connection.server

    @lazy_property
    def dialect(self) -> MySqlDialect:
        return MariaDbDialect() if self.server.is_mariadb else MySqlDialect()

    @lazy_property
    def profile(self) -> CostProfile:
        with self.borrow() as connection:
            server, run = connection.server, connection.rows
            sizes = (1 << 16, min(1 << 20, server.max_packet // 2))
            trials = {size: f"SELECT space({size})" for size in sizes}
            latency = measure_latency(run)
            bandwidth = measure_bandwidth(run, latency, trials, _LONG_ENOUGH)
        variant = self.variants["mariadb" if server.is_mariadb else "mysql"]
        return replace(variant.profile, latency=latency, bandwidth=bandwidth)

    def snapshot(self, tables: Sequence[Table]) -> MySqlSnapshot:
        snapshot = MySqlSnapshot(self, tables)
        snapshot.max_statement_bytes = self.server.max_packet - _PACKET_OVERHEAD
        return snapshot
