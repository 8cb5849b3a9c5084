"""One query's transaction, on as many connections as share its snapshot.

TRUNCATE and some forms of ALTER TABLE replace a table's file, and a snapshot from before that finds
the table empty. It also misses rows that were moved as a view or a parent was redefined.
So a table is locked before the snapshot is taken, where that is cheap.
What a view, a parent or a native query reads is locked only as each statement is planned. Such a
statement first checks that nothing it has locked is newer than the snapshot. If something is, the
query starts again, and from then on takes every lock that it may need in advance.
"""

from __future__ import annotations

import threading
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager

from thalweg.engines.interface import Resized
from thalweg.engines.postgres.catalog import catalog_sql
from thalweg.engines.postgres.catalog.tables import PostgresTable
from thalweg.engines.postgres.driver.connection import CopyRows, PostgresConnection, ServerError
from thalweg.engines.postgres.driver.server import Server
from thalweg.engines.postgres.literals import string
from thalweg.engines.sql.driver.lease import Lease
from thalweg.errors import DataError, SourceError, StaleCatalog

# Cancelling a statement aborts its transaction only as far back as this, and keeps the snapshot.
_SAVEPOINT = "SAVEPOINT statement"
_ALTERED = "thalweg: a table has changed"
_RESIZED = "thalweg: a table has grown or shrunk"
_RELOADED = "thalweg: a table was reloaded"
_ATTEMPTS = 10  # to begin between two reloads of what cannot be locked in advance
_DENIED = "42501"
_MISSING = ("42P01", "3F000", "42809", _DENIED)  # table, schema, kind of table, grant


class Transaction:
    def __init__(
        self, server: Server, tables: Sequence[PostgresTable], connections: int, checks_sizes: bool
    ) -> None:
        self.lease = Lease(server.pool, self._begin)
        self._server = server
        self._facts = server.facts  # now, since finding them out takes a connection
        self._connections = connections
        self._tables = list(dict.fromkeys(tables))
        self._checks_sizes = checks_sizes
        self._limited = False  # whether waits for locks are
        self._exporting = threading.Lock()
        self._exported = False

    def copy(
        self, select: str, settings: Mapping[str, str], share: bool, tables: Sequence[PostgresTable]
    ) -> Generator[CopyRows, None, None]:
        """Run a SELECT of these tables under these settings.

        `share` lets other connections join meanwhile.

        Reading a view or a parent may take new locks. Those could queue behind a change that waits
        for another of our connections, so all such statements run on the first.
        """
        indirect = not all(table.self_contained for table in tables)
        check = self._not_reloaded()
        script = [
            _SAVEPOINT,
            *(f"SET LOCAL {name} = {value}" for name, value in settings.items()),
            f"COPY ({select}{f' OFFSET ({check})' if indirect else ''}) TO STDOUT (FORMAT binary)",
            *([check] if indirect else []),  # a function locks what it reads only as it runs
            *map(self._server.restoring, settings),
            f"RELEASE {_SAVEPOINT}",
        ]
        with self.lease.turn(first_only=indirect) as connection, self._changes():
            if share:
                self._export(connection)
            with closing(connection.copy("; ".join(script), _native_sql(tables))) as batches:
                try:
                    yield from batches
                except GeneratorExit:
                    self._abandon(connection)
                    raise

    def _abandon(self, connection: PostgresConnection) -> None:
        """Stop a half-read statement. A cancelled query's connections are closed instead."""
        if self.lease.cancelled:
            return
        try:
            connection.stop_statement()
            if connection.failed:
                connection.execute(f"ROLLBACK TO {_SAVEPOINT}; RELEASE {_SAVEPOINT}")
        except SourceError as error:
            self.lease.cancel(error)

    # Beginning

    def _begin(self, connection: PostgresConnection, limited: bool) -> None:
        self._limited = limited
        may_lock_beneath = True
        for attempts_left in reversed(range(_ATTEMPTS)):
            script = self._opening(may_lock_beneath)
            try:
                with self._changes():
                    connection.execute(script, _native_sql(self._tables))
                return
            except _Reloaded:
                if not attempts_left:
                    raise
            except ServerError as error:
                can_retry = attempts_left and may_lock_beneath and self._reloaded_tables()
                if error.sqlstate == _DENIED and can_retry:
                    may_lock_beneath = False  # a view's owner may have a grant only on columns
                elif error.sqlstate in _MISSING:
                    raise StaleCatalog(str(error)) from None
                else:
                    raise
            connection.execute("ROLLBACK")

    def _opening(self, may_lock_beneath: bool) -> str:
        reloaded = self._reloaded_tables()
        locked = [t for t in self._tables if t.lockable and t.self_contained]
        if may_lock_beneath:
            locked += [t for t in reloaded if t.lockable]
        names = ", ".join(table.relation for table in locked)
        locks = [f"LOCK TABLE {names} IN ACCESS SHARE MODE"] if locked else []
        touches = [
            _touch_all(table) if table in reloaded else _touch(table)
            for table in self._tables
            if table in reloaded or (table.oid and table not in locked)
        ]
        checks = [self._not_reloaded()] if touches else []
        checks += [catalog_sql.require(t.unchanged, _ALTERED) for t in self._tables if t.oid]
        if self._checks_sizes and (sizes := [t.same_size for t in self._tables if t.same_size]):
            checks.append(catalog_sql.require(" AND ".join(sizes), _RESIZED))
        script = self._server.begin(self._limited, locks, [*touches, *checks])
        if unlocked := [_touch_all(table) for table in reloaded if table not in locked]:
            # The nearest thing to locking first: wait for the reload to end, and begin at once.
            return f"{self._server.begin(self._limited, [], unlocked)}; ROLLBACK; {script}"
        return script

    def _reloaded_tables(self) -> list[PostgresTable]:
        """Those with which to take no chance: a reload has caught them out, or would go unseen."""
        return [
            table
            for table in self._exposed_tables()
            if table.reference in self._server.reloaded or not self._facts.shows_locks
        ]

    def _exposed_tables(self) -> list[PostgresTable]:
        return [table for table in self._tables if not (table.lockable and table.self_contained)]

    def _not_reloaded(self) -> str:
        own = [table.oid for table in self._tables if table.oid]
        relations = catalog_sql.LOCKED if self._facts.shows_locks else catalog_sql.listed(own)
        return catalog_sql.require(catalog_sql.as_in_snapshot(relations), _RELOADED)

    @contextmanager
    def _changes(self) -> Iterator[None]:
        """Tell the failures after which the query can start again."""
        try:
            with self._server.lock_waits(self._limited):
                yield
        except DataError as error:
            if _RELOADED in str(error):
                exposed = self._exposed_tables()
                self._server.reloaded.update(table.reference for table in exposed)
                raise _Reloaded(f"{_names(exposed)} was reloaded while it was read") from None
            if _ALTERED in str(error):
                message = f"{_names(self._tables)} changed while the query was planned"
                raise StaleCatalog(message) from None
            if _RESIZED in str(error):
                raise Resized(f"{_names(self._tables)} has grown or shrunk") from None
            raise

    # Sharing

    def _export(self, connection: PostgresConnection) -> None:
        """A further connection must never wait for a lock, since the first holds up the queue."""
        with self._exporting:
            exported, self._exported = self._exported, True
        if exported:
            return
        touches = [_touch(table) for table in self._tables if table.self_contained]
        snapshot = connection.value("; ".join([*touches, "SELECT pg_export_snapshot()"]))
        joined = f"SET TRANSACTION SNAPSHOT {string(snapshot)}"
        script = self._server.begin(False, [joined], ["SET LOCAL lock_timeout = 20", *touches])
        script += f"; {self._server.restoring('lock_timeout')}"
        self.lease.share(lambda joining: joining.execute(script), self._connections)


class _Reloaded(StaleCatalog):
    pass


def _touch(table: PostgresTable) -> str:
    """Locks a table and its indexes, or a view and the tables that it names, but no children."""
    return f"SELECT FROM ONLY {table.relation} WHERE FALSE"


def _touch_all(table: PostgresTable) -> str:
    """Takes every lock that reading all of it would. A grant on any column is enough."""
    return f"SELECT FROM {table.reference} AS t LIMIT 0"


def _native_sql(tables: Sequence[PostgresTable]) -> tuple[str, ...]:
    return tuple(table.reference for table in tables if not table.oid)


def _names(tables: Sequence[PostgresTable]) -> str:
    return " or ".join(table.name for table in tables)
