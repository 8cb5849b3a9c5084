"""One query's transaction, on as many connections as share its snapshot.

TRUNCATE and some forms of ALTER TABLE replace a table's file, and a snapshot from before that finds
the table empty. It also misses rows that were moved as a view or a parent was redefined.
So a table is locked before the snapshot is taken, where that is cheap.
What a view, a parent or a native query reads is locked only as each statement is planned. Such a
statement first checks that nothing it has locked is newer than the snapshot. If something is, the
query starts again, and from then on takes every lock that it may need in advance.

The opening and its checks travel with the first statement, and the end with the last. A failed
check ends the script, so the statement never runs on a table that has changed.
"""

from __future__ import annotations

from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import chain

from thalweg.cancellation import current
from thalweg.engines.interface import LockWait, Resized
from thalweg.engines.postgres.catalog import catalog_sql
from thalweg.engines.postgres.catalog.tables import PostgresTable
from thalweg.engines.postgres.driver.connection import CopyRows, PostgresConnection, ServerError
from thalweg.engines.postgres.driver.name_qualification import qualified
from thalweg.engines.postgres.driver.prepared_queries import NOT_PREPARED
from thalweg.engines.postgres.driver.server import Server
from thalweg.engines.postgres.fetching.server_memory import make_room
from thalweg.engines.postgres.literals import string
from thalweg.engines.sql.caching import CachingEngine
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
_EXPORT = "SELECT pg_catalog.pg_export_snapshot()"
# The server holds back a script's results until it ends, or until they fill a buffer of this size.
_FLUSH = "SELECT pg_catalog.repeat(' ', 8192)"


@dataclass
class Statement:
    select: str
    tables: Sequence[PostgresTable]  # that it names
    settings: Mapping[str, str]
    shares: bool = False  # other connections may join the transaction meanwhile
    ends: bool = False  # the transaction ends with it. A later statement would begin another
    is_quick: bool = False  # so nothing is lost if the server is first heard from at its end
    is_one_of_many_packs: bool = False
    sent_on: list[PostgresConnection] = field(default_factory=list)

    @property
    def is_indirect(self) -> bool:
        return not all(table.self_contained for table in self.tables)


class Transaction:
    def __init__(
        self,
        engine: CachingEngine,
        server: Server,
        tables: Sequence[PostgresTable],
        connections: int,
        is_far: bool,
    ) -> None:
        self.lease = Lease(server.pool, self._begin)
        self.has_begun = False
        self._engine = engine
        self._server = server
        self._facts = server.facts  # now, since finding them out takes a connection
        self._connections = connections
        self._is_far = is_far
        self._tables = list(dict.fromkeys(tables))
        self._query = current()
        self._limited = False  # whether waits for locks are
        self._joining: list[str] = []  # opens a further connection, once the snapshot is exported
        self._has_ended = False

    def verify(self) -> None:
        if not self.has_begun:
            with self.lease.turn():
                pass
        self.lease.check()

    def copy(self, statement: Statement) -> Generator[CopyRows, None, None]:
        """Run a SELECT.

        Reading a view or a parent may take new locks. Those could queue behind a change that waits
        for another of our connections, so all such statements run on the first.
        """
        begin_and_send = partial(self._begin, statement=statement)
        # On a near link the first connection is often free again before another has joined.
        join_and_send = partial(self._join, statement=statement) if self._is_far else None
        turn = self.lease.turn(statement.is_indirect, begin_and_send, join_and_send)
        with turn as connection, self._changes():
            is_sent = connection in statement.sent_on
            if not is_sent and self._has_ended:
                begin_and_send(connection, self._limited)
            elif not is_sent:
                self._send(connection, [], statement)
            with closing(connection.copied_rows()) as batches:
                try:
                    yield from batches
                except GeneratorExit:
                    self._abandon(connection, statement)
                    raise

    def _send(
        self, connection: PostgresConnection, opening: list[str], statement: Statement
    ) -> None:
        """Send a statement, and read the results of what must come before it."""
        exporting = [*self._touches(), _EXPORT] if statement.shares and not self._joining else []
        # Other connections wait for the snapshot's name. And a connection that is lost before the
        # opening is answered is taken to have died while idle, so its statement is sent again.
        flush = [_FLUSH] if exporting or (opening and not statement.is_quick) else []
        script = [*opening, *exporting, *flush, *self._script(connection, statement)]
        connection.send("; ".join(script))
        if opening:
            connection.prepared.passed(connection.last_answer(len(opening)))
        if exporting:
            [(snapshot,)] = connection.last_answer(len(exporting))
            self._share(snapshot)
        statement.sent_on.append(connection)
        self._has_ended = statement.ends

    def _script(self, connection: PostgresConnection, statement: Statement) -> list[str]:
        select, checks = qualified(statement.select, _native_sql(statement.tables)), []
        if statement.is_indirect:
            check = self._not_reloaded()
            select += f" OFFSET ({check})"
            checks = [connection.prepared.statement(check)]  # a function locks only as it runs
        running = [
            *(make_room(connection) if statement.is_one_of_many_packs else []),
            *(f"SET LOCAL {name} = {value}" for name, value in statement.settings.items()),
            f"COPY ({select}) TO STDOUT (FORMAT binary)",
            *checks,
        ]
        if statement.ends:
            return [*running, "ROLLBACK"]
        restoring = map(self._server.restoring, statement.settings)
        return [_SAVEPOINT, *running, *restoring, f"RELEASE {_SAVEPOINT}"]

    def _abandon(self, connection: PostgresConnection, statement: Statement) -> None:
        """Stop a half-read statement. A cancelled query's connections are closed instead."""
        if self.lease.cancelled:
            return
        try:
            connection.stop_statement()
            if connection.failed and not statement.ends:
                connection.execute(f"ROLLBACK TO {_SAVEPOINT}; RELEASE {_SAVEPOINT}")
        except SourceError as error:
            self.lease.cancel(error)

    # Beginning

    def _begin(
        self, connection: PostgresConnection, limited: bool, statement: Statement | None = None
    ) -> None:
        self._limited = limited
        try:
            self._open(connection, statement)
        except LockWait:
            raise
        except Resized:
            raise self._engine.resized(self._tables, self._query) from None
        except StaleCatalog:
            self._engine.forget(self._tables)
            raise
        self.has_begun = True

    def _open(self, connection: PostgresConnection, statement: Statement | None) -> None:
        may_lock_beneath = True
        for attempts_left in reversed(range(_ATTEMPTS)):
            opening = self._opening(connection, may_lock_beneath, statement)
            try:
                with self._changes():
                    if statement:
                        self._send(connection, opening, statement)
                    else:
                        connection.send("; ".join(opening))
                        connection.prepared.passed(connection.last_answer())
                return
            except _Reloaded:
                if not attempts_left:
                    raise
            except ServerError as error:
                can_retry = attempts_left and may_lock_beneath and self._reloaded_tables()
                if error.sqlstate == _DENIED and can_retry:
                    may_lock_beneath = False  # a view's owner may have a grant only on columns
                elif error.sqlstate == NOT_PREPARED and attempts_left:
                    connection.prepared.give_up()
                elif error.sqlstate in _MISSING:
                    raise StaleCatalog(str(error)) from None
                else:
                    raise
            connection.execute("ROLLBACK")

    def _opening(
        self, connection: PostgresConnection, may_lock_beneath: bool, statement: Statement | None
    ) -> list[str]:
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
        checks_sizes = self._engine.checks_sizes_for(self._query)
        checks_itself = statement is not None and statement.is_indirect and not reloaded
        checks = [self._not_reloaded()] if touches and not checks_itself else []
        checks += [
            _as_planned(table.unchanged, table.same_size if checks_sizes else "")
            for table in self._tables
            if table.oid
        ]
        prepared = connection.prepared
        configuring = [*prepared.starting(), *prepared.running(self._server.configuration())]
        checking = [*touches, *chain.from_iterable(map(prepared.running, checks))]
        if checks_itself:
            checking += prepared.preparing(self._not_reloaded())
        checking += prepared.ending()
        opening = self._server.opening(self._limited, locks, checking, configuring=configuring)
        if unlocked := [_touch_all(table) for table in reloaded if table not in locked]:
            # The nearest thing to locking first: wait for the reload to end, and begin at once.
            return [*self._server.opening(self._limited, [], unlocked), "ROLLBACK", *opening]
        return opening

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
        if self._facts.shows_locks:
            return _in_snapshot(catalog_sql.LOCKED)
        return _in_snapshot(catalog_sql.listed([t.oid for t in self._tables if t.oid]))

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

    def _share(self, snapshot: str) -> None:
        """A further connection must never wait for a lock, since the first holds up the queue."""
        joined = f"SET TRANSACTION SNAPSHOT {string(snapshot)}"
        locking = ["SET LOCAL lock_timeout = 20", *self._touches()]
        opening = self._server.opening(False, [joined], locking)
        self._joining = [*opening, self._server.restoring("lock_timeout")]
        self.lease.share(self._join, self._connections)

    def _join(self, connection: PostgresConnection, statement: Statement | None = None) -> None:
        if statement is None:
            connection.send("; ".join(self._joining))
            connection.last_answer()
        else:
            script = [*self._joining, _FLUSH, *self._script(connection, statement)]
            connection.send("; ".join(script))
            connection.last_answer(len(self._joining))
            statement.sent_on.append(connection)

    def _touches(self) -> list[str]:
        return [_touch(table) for table in self._tables if table.self_contained]


class _Reloaded(StaleCatalog):
    pass


@lru_cache(maxsize=256)
def _as_planned(unchanged: str, same_size: str) -> str:
    """A check of one table, given the conditions that hold while it is as it was looked up."""
    requirements = {_ALTERED: unchanged, _RESIZED: same_size or "TRUE"}
    return qualified(catalog_sql.require(requirements))


@lru_cache(maxsize=256)
def _in_snapshot(relations: str) -> str:
    return qualified(catalog_sql.require({_RELOADED: catalog_sql.as_in_snapshot(relations)}))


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
