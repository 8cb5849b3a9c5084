"""One query's transaction, on as many connections as share its snapshot."""

from __future__ import annotations

import threading
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager

import pyarrow as pa

from thalweg.engines.postgres.connection import Connection, ServerError
from thalweg.engines.postgres.literals import string
from thalweg.engines.postgres.server import Server
from thalweg.engines.postgres.tables import PostgresTable
from thalweg.engines.sql.pool import Lease
from thalweg.errors import DataError, SourceError, StaleCatalog

# Cancelling a statement aborts its transaction only as far back as this, and keeps the snapshot.
_SAVEPOINT = "SAVEPOINT statement"
_STALE = "thalweg: a table has changed"
_MISSING = ("42P01", "3F000", "42809", "42501")  # table, schema, kind of table, grant


class Transaction:
    def __init__(self, server: Server, tables: Sequence[PostgresTable]) -> None:
        self._server = server
        self._tables = [table for table in dict.fromkeys(tables) if table.oid]
        self.lease = Lease(server.pool, self._begin)
        self._exporting = threading.Lock()
        self._exported = False

    @contextmanager
    def turn(self, share: bool, steering: Sequence[str] = ()) -> Iterator[Connection]:
        """A connection for a statement.

        `share` lets other connections join meanwhile. The `steering` settings last for the turn.
        """
        share = share and self._server.facts.shares_snapshots
        with self.lease.turn() as connection:
            if share:
                self._export(connection)
            if steering:
                connection.execute("; ".join(f"SET LOCAL {setting}" for setting in steering))
            try:
                yield connection
            except (GeneratorExit, KeyboardInterrupt):
                self._abandon(connection)
                raise
            if steering:
                connection.execute(f"ROLLBACK TO {_SAVEPOINT}")

    def stream(self, connection: Connection, sql: str) -> Generator[pa.RecordBatch, None, None]:
        with closing(connection.stream(sql)) as batches:
            for batch in batches:
                yield batch
                self.lease.check()

    def _abandon(self, connection: Connection) -> None:
        """Stop a half-read statement. A cancelled query's connections are closed instead."""
        if not self.lease.cancelled:
            connection.cancel()
            try:
                connection.execute(f"ROLLBACK TO {_SAVEPOINT}")
            except SourceError as error:
                self.lease.fail(error)

    def _begin(self, connection: Connection) -> None:
        """Lock first: a snapshot from before a table was rewritten would find it empty."""
        lockable = ", ".join(f"ONLY {t.relation}" for t in self._tables if t.lockable)
        locks = [f"LOCK TABLE {lockable} IN ACCESS SHARE MODE"] if lockable else []
        touches = [_touch(table) for table in self._tables if not table.lockable]
        checks = [
            f"SELECT (CASE WHEN {table.unchanged} THEN '0' ELSE '{_STALE}' END)::int4"
            for table in self._tables
        ]
        try:
            connection.execute(self._server.begin(locks, [*touches, *checks, _SAVEPOINT]))
        except (ServerError, DataError) as error:
            if _STALE in str(error):
                names = ", ".join(table.name for table in self._tables)
                raise StaleCatalog(f"One of {names} changed while the query was planned") from None
            if isinstance(error, ServerError) and error.sqlstate in _MISSING:
                raise StaleCatalog(str(error)) from None
            raise

    def _export(self, connection: Connection) -> None:
        with self._exporting:
            exported, self._exported = self._exported, True
        if exported:
            return
        connection.execute(f"RELEASE {_SAVEPOINT}")
        snapshot = connection.value("SELECT pg_export_snapshot()")
        # A change of table that waits for the first connection would block this one for ever.
        locks = ["SET LOCAL lock_timeout = 20", *map(_touch, self._tables), self._server.patience]
        joined = f"SET TRANSACTION SNAPSHOT {string(snapshot)}"
        script = self._server.begin([joined], [*locks, _SAVEPOINT])
        self.lease.share(lambda joining: joining.execute(script))
        connection.execute(_SAVEPOINT)


def _touch(table: PostgresTable) -> str:
    """Takes the lock that reading takes, with a grant on any column."""
    return f"SELECT FROM ONLY {table.relation} WHERE FALSE"
