"""A small SQL engine that Thalweg knows nothing of. `pond://path` is a DuckDB file."""

from functools import partial
from typing import ClassVar

from tests.engines.pond.catalog import PondCatalog, PondField, usual_field
from tests.engines.pond.dialect import PondDialect
from tests.engines.pond.driver import PondConnection
from thalweg.engines.interface import CostProfile
from thalweg.engines.sql.driver.arrow_decoding import typed_batch
from thalweg.engines.sql.driver.pool import Pool
from thalweg.engines.sql.engine import Variant
from thalweg.engines.sql.pooled import PooledEngine, PooledSnapshot


class PondEngine(PooledEngine):
    kind = "pond"
    dialect = PondDialect()
    profile = CostProfile()
    variants: ClassVar = {"pond": Variant(PondDialect, profile, usual_field)}
    field_classes = (PondField,)

    def __init__(self, name, location, options):
        super().__init__(name, options)
        connect = partial(PondConnection, name, location.removeprefix("pond://"))
        self.pool = Pool(name, connect, options.max_connections, options.connect_timeout)

    def begin(self, connection, limits_lock_waits):
        connection.rows("BEGIN")

    def catalog(self, connection):
        return PondCatalog(connection)

    def snapshot(self, tables):
        return PondSnapshot(self, tables)


class PondSnapshot(PooledSnapshot):
    def read(self, sql, request):
        with self.lease.turn() as connection:
            for batch in connection.stream(sql):
                yield typed_batch(batch.columns, request.columns, self.engine.name)
