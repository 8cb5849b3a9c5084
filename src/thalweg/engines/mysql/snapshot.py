"""One query's transaction. It has one connection, since MySQL cannot share a snapshot."""

from __future__ import annotations

from contextlib import closing

from pymysql.constants import ER

from thalweg.engines.interface import Batches, Request
from thalweg.engines.mysql.driver.connection import MySqlConnection, Rejected
from thalweg.engines.sql.catalog.tables import StoredTable
from thalweg.engines.sql.driver.arrow_decoding import typed_batch
from thalweg.engines.sql.pooled import PooledSnapshot

_TABLE_GONE = (ER.NO_SUCH_TABLE, ER.BAD_DB_ERROR, ER.TABLEACCESS_DENIED_ERROR, ER.VIEW_INVALID)


class MySqlSnapshot(PooledSnapshot[MySqlConnection]):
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

    def read(self, sql: str, request: Request) -> Batches:
        with (
            self.engine.learning_scales(self.tables),
            self.lease.turn() as connection,
            closing(connection.stream(sql)) as batches,
        ):
            for arrays in batches:
                self.lease.check()
                yield typed_batch(arrays, request.columns, self.engine.name)


def _touch(table: StoredTable) -> str:
    """A view's first row may be any amount of work, so it is opened but not read."""
    first_row = f"(SELECT 1 FROM {table.reference} AS t LIMIT 1)"
    return f"FALSE AND EXISTS {first_row}" if table.is_view else first_row
