"""The MySQL engine and its snapshots."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import replace
from functools import partial

import pyarrow as pa
from pymysql.constants import ER

from thalweg.algebra.scalars import Column
from thalweg.algebra.tables import Table
from thalweg.algebra.types import BIGINT
from thalweg.engines.interface import CostProfile, Request, SourceOptions
from thalweg.engines.mysql.catalog import catalog, statistics
from thalweg.engines.mysql.catalog.catalog import MySqlCatalog
from thalweg.engines.mysql.dialect.dialect import MySqlDialect
from thalweg.engines.mysql.driver import address
from thalweg.engines.mysql.driver.connection import MySqlConnection, Rejected, check_settings
from thalweg.engines.mysql.driver.server import UTC, Server
from thalweg.engines.sql.caching import CachingEngine
from thalweg.engines.sql.catalog.tables import StoredTable
from thalweg.engines.sql.driver import arrow_decoding
from thalweg.engines.sql.driver.lease import Lease, borrow
from thalweg.engines.sql.driver.pool import Pool
from thalweg.engines.sql.leased import StoredSnapshot
from thalweg.lazy import lazy_property

PROFILE = CostProfile(  # from timings of MariaDB 10.11 on TPC-H's part
    statement=5e-4,
    scan_row=6e-8,
    lookup=6e-7,
    aggregate_row=1.5e-7,
    operation=2e-8,
    decimal_operation=3e-8,
    fetch_row=1e-7,
    fetch_value=5.5e-8,
    ship_value=6e-7,
)
_TABLE_GONE = (ER.NO_SUCH_TABLE, ER.BAD_DB_ERROR, ER.TABLEACCESS_DENIED_ERROR, ER.VIEW_INVALID)


class MySqlEngine(CachingEngine):
    kind = "mysql"

    def __init__(self, name: str, location: str, options: SourceOptions | None = None) -> None:
        super().__init__(name, options)
        check_settings(name, self.options.settings)
        where = address.parse(name, location)
        self._database = where.database
        connect = partial(MySqlConnection, name, where, self.options, self._borrow)
        limit, patience = self.options.max_connections, self.options.connect_timeout
        self.pool: Pool[MySqlConnection] = Pool(name, connect, limit, patience)
        # A TIMESTAMP column is read one way in UTC and another way in all other zones.
        self._tables_in_utc: dict[tuple[str | None, str], Table] = {}
        self._tables_elsewhere: dict[tuple[str | None, str], Table] = {}
        self._choose_tables()

    def _choose_tables(self) -> None:
        in_utc = self.options.time_zone in UTC
        self._tables = self._tables_in_utc if in_utc else self._tables_elsewhere

    def in_time_zone(self, time_zone: str) -> MySqlEngine:
        other = self._copy_for_time_zone(time_zone)
        other._choose_tables()
        return other

    def begin(self, connection: MySqlConnection, limits_lock_waits: bool) -> None:
        connection.begin(limits_lock_waits, self.options.time_zone)

    def _borrow(self) -> AbstractContextManager[MySqlConnection]:
        return borrow(self.pool, self.begin)

    @lazy_property
    def server(self) -> Server:
        with self._borrow() as connection:
            return connection.server

    @lazy_property
    def dialect(self) -> MySqlDialect:
        return MySqlDialect(self.server)

    @lazy_property
    def profile(self) -> CostProfile:
        with self._borrow() as connection:
            latency, bandwidth = statistics.measure_link(connection)
        hash_joins = not connection.server.is_mariadb
        return replace(PROFILE, hash_joins=hash_joins, latency=latency, bandwidth=bandwidth)

    def look_up(self, name: str, schema: str | None) -> Table | None:
        """MySQL's databases are the schemas. The default is the URL's."""
        if (schema := schema or self._database) is None:
            return None
        with self._borrow() as connection:
            if (path := catalog.find(connection, schema, name)) is None:
                return None
            shown = ".".join((self.name, *path[path[0] == self._database :]))
            table = MySqlCatalog(connection, self.options).table(path, shown)
            return table and statistics.analyzed(connection, table)

    def table_names(self) -> list[tuple[str | None, str]]:
        with self._borrow() as connection:
            found = sorted(catalog.table_names(connection))
        return [(None if schema == self._database else schema, name) for schema, name in found]

    def native(self, sql: str) -> Table:
        with self._borrow() as connection:
            return MySqlCatalog(connection, self.options).native(sql)

    def snapshot(self, tables: Sequence[Table]) -> MySqlSnapshot:
        return MySqlSnapshot(self, tables)

    def close(self) -> None:
        self.pool.close()


class MySqlSnapshot(StoredSnapshot[MySqlConnection]):
    """One transaction on one connection, since MySQL cannot share a snapshot."""

    def __init__(self, engine: MySqlEngine, tables: Sequence[Table]) -> None:
        super().__init__(engine, Lease(engine.pool, engine.begin), tables)
        # Asked for now, since finding them out takes a connection.
        self.max_statement_bytes, _ = engine.server.max_packet - 1024, engine.profile

    def verify(self) -> None:
        """One statement locks all the tables until the transaction ends, and takes the snapshot."""
        if self.tables:
            with self.lease.turn() as connection:
                try:
                    connection.rows(f"SELECT {', '.join(map(_touch, self.tables))}")
                except Rejected as error:
                    if error.code in _TABLE_GONE:
                        raise self.engine.forget(self.tables) from None
                    raise
        super().verify()

    def is_current(self, connection: MySqlConnection, table: StoredTable) -> bool:
        assert table.path is not None
        return catalog.definition(connection, table.path) == table.definition

    def read(self, sql: str, request: Request) -> Generator[pa.RecordBatch, None, None]:
        columns = request.columns or (Column("filler", BIGINT),)
        schema, _ = arrow_decoding.wire(columns)
        with self.lease.turn() as connection, closing(connection.stream(sql)) as batches:
            for batch in batches:
                self.lease.check()
                pairs = zip(batch, columns, strict=True)
                arrays = [arrow_decoding.typed(*pair, self.engine.name) for pair in pairs]
                yield pa.record_batch(arrays, schema=schema)


def _touch(table: StoredTable) -> str:
    """A view's first row may be any amount of work, so it is opened but not read."""
    first_row = f"(SELECT 1 FROM {table.reference} AS t LIMIT 1)"
    return f"FALSE AND EXISTS {first_row}" if table.is_view else first_row
