"""One session's part of the local engine: its time zone, temporary objects and transaction."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from threading import RLock
from typing import Any

import duckdb

from thalweg.algebra.tables import Table
from thalweg.cancellation import holding
from thalweg.engines.duckdb.engine import LocalEngine
from thalweg.engines.duckdb.explicit_transaction import ExplicitTransaction
from thalweg.engines.duckdb.instance import MEMORY, PRIVATE, TEMPORARY_PREFIX
from thalweg.engines.duckdb.quoting import constant
from thalweg.engines.duckdb.stored import StoredCatalog
from thalweg.engines.duckdb.tables import LocalTable
from thalweg.errors import QueryError
from thalweg.interrupting import interruptible

_serial = count()


class LocalSession:
    """DuckDB's TEMP objects end with their cursor, so a session's are in a schema of its own."""

    def __init__(self, engine: LocalEngine, time_zone: str | None = None) -> None:
        self.engine = engine
        self.instance = engine.instance
        self.time_zone = time_zone or engine.time_zone
        self.time_zone_changes = 0
        self.transaction: ExplicitTransaction | None = None
        self.temporary_schema = f"{TEMPORARY_PREFIX}{next(_serial)}"
        self._has_temporary_schema = False
        self._temporary = StoredCatalog(
            self.instance, MEMORY, temporary_schema=self.temporary_schema
        )
        self._names_at_fork: set[tuple[str, str]] = set()
        self._left_in_parent: set[tuple[str, str]] = set()
        self._lock = RLock()

    def set_time_zone(self, time_zone: str) -> None:
        self.time_zone = time_zone
        self.time_zone_changes += 1

    def create_temporary_schema(self) -> None:
        """It is made on first need, so that a session costs nothing to open."""
        with holding(self._lock):
            if self._has_temporary_schema:
                return
            self._drop_abandoned_schemas()
            self.instance.tidy_up(f"CREATE SCHEMA {MEMORY}.{self.temporary_schema}")
            self._has_temporary_schema = True
            # A finalizer may run on any thread and in a forked child, so it must not call DuckDB.
            self._abandon_schema = weakref.finalize(
                self, self.engine.abandoned_schemas.append, self.temporary_schema
            )

    def _drop_abandoned_schemas(self) -> None:
        with suppress(IndexError):  # which another session may cause by taking the last
            while self.engine.abandoned_schemas:
                schema = self.engine.abandoned_schemas.pop()
                with suppress(duckdb.Error):
                    self.instance.tidy_up(f"DROP SCHEMA {MEMORY}.{schema} CASCADE")

    def changed(self) -> None:
        """Take note that a statement may have created, filled, altered or dropped a table."""
        if transaction := self.transaction:
            transaction.changed()
            return
        self.engine.changed()
        with self._lock:
            self._temporary.forget()

    def note_definition(self, kind: str, name: str, temporary: bool) -> None:
        """Have a temporary function, type or sequence hide its namesake in the `database` file."""
        instance = self.instance
        if instance.home == MEMORY:
            return
        if temporary:
            instance.note_definition(name, self.temporary_schema)
        if not temporary or self._defines(instance.home, "main", kind, name):
            instance.note_definition(name, "main")
        if self.transaction:
            self.transaction.run(f"SET search_path = {self.search_path}")

    def has_temporary(self, kind: str, name: str) -> bool:
        return self._has_temporary_schema and self._defines(
            MEMORY, self.temporary_schema, kind, name
        )

    def _defines(self, catalog: str, schema: str, kind: str, name: str) -> bool:
        """`kind` is function, type, sequence or index."""
        listing = "duckdb_indexes()" if kind == "index" else f"duckdb_{kind}s()"
        query = (
            f"SELECT 1 FROM {listing} WHERE database_name = '{catalog}'"
            f" AND schema_name = '{schema}' AND lower({kind}_name) = lower({constant(name)})"
        )
        return bool(self.rows(query))

    def close(self) -> None:
        self.end_transaction()
        if self._has_temporary_schema:
            with suppress(duckdb.Error):
                self._temporary.forget()
            self._abandon_schema()
            self._drop_abandoned_schemas()

    # Transactions

    def begin_transaction(self, read_only: bool) -> ExplicitTransaction:
        self.create_temporary_schema()  # the transaction would not see one that came later
        with holding(self._lock):
            if self.transaction is not None:
                raise QueryError("A transaction is already open. End it with COMMIT or ROLLBACK")
            self.transaction = ExplicitTransaction(self.engine, self.temporary_schema, read_only)
            return self.transaction

    def end_transaction(self) -> None:
        """What it has not committed is rolled back."""
        transaction, self.transaction = self.transaction, None
        if transaction is not None:
            transaction.close()

    # Cursors

    @property
    def search_path(self) -> str:
        return self.instance.search_path(self._schema_on_path)

    @property
    def _schema_on_path(self) -> str | None:
        return self.temporary_schema if self._has_temporary_schema else None

    def cursor(self) -> duckdb.DuckDBPyConnection:
        """A connection that sees the session's names, to check queries on and to define views."""
        cursor = self.instance.cursor()
        if self._has_temporary_schema:
            cursor.execute(self.instance.using(self.temporary_schema))
        if self.time_zone != self.engine.time_zone:
            cursor.execute(f"SET TimeZone = {constant(self.time_zone)}")
        if (transaction := self.transaction) and not transaction.has_failed:
            _create_stand_ins(cursor, transaction.stand_ins())
        return cursor

    @contextmanager
    def describing(self) -> Iterator[duckdb.DuckDBPyConnection]:
        """A cursor on which to check queries. DuckDB would run one that advances a sequence."""
        with interruptible(self.cursor()) as cursor:
            if self.transaction is not None or self.engine.has_sequences():
                cursor.execute("CREATE TEMP MACRO nextval(name) AS NULL::BIGINT")
            yield cursor

    def take_snapshot(self, cursor: duckdb.DuckDBPyConnection, attachments: bool) -> None:
        """DuckDB takes a catalog's snapshot when a transaction first names it, as a path does."""
        private = f"SET search_path = '{PRIVATE}.main';" if attachments else ""
        cursor.execute(f"BEGIN; {private} {self.instance.using(self._schema_on_path)}")

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        """The answer to a question about DuckDB's catalog, as the session's transaction sees it."""
        return (self.transaction or self.instance).run(sql)

    # Tables

    def temporary_table(self, name: str) -> LocalTable | None:
        if transaction := self.transaction:
            return transaction.temporary.table(name, self.temporary_schema)
        if not self._has_temporary_schema:
            return None
        with holding(self._lock):
            return self._temporary.table(name, self.temporary_schema)

    def shared_table(self, name: str, schema: str | None = None) -> Table | None:
        """A stored table, a file or a frame."""
        if transaction := self.transaction:
            with holding(transaction.turn):  # always before the engine's lock
                table = self.engine.table_beside(transaction.stored, name, schema)
        else:
            table = self.engine.table(name, schema)
        if table is None and ((schema or "main").lower(), name.lower()) in self._left_in_parent:
            raise QueryError(
                f"The local table {name} stayed in the process that this one was forked from,"
                " since DuckDB cannot be shared. Attach its rows as a DataFrame before forking"
            )
        return table and self.readable(table)

    def readable(self, table: Table) -> Table:
        """The table, under a reference that the session's transaction can read."""
        transaction = self.transaction
        if transaction and isinstance(table, LocalTable) and table.is_attachment:
            return transaction.readable(table)
        return table

    def table_names(self) -> list[tuple[str | None, str]]:
        if transaction := self.transaction:
            with holding(transaction.turn):
                shared = self.engine.table_names_beside(transaction.stored)
        else:
            shared = self.engine.table_names()
        return [*shared, *[(None, name) for name in self.temporary_table_names()]]

    def temporary_table_names(self) -> list[str]:
        if not self._has_temporary_schema:
            return []
        if transaction := self.transaction:
            return [name for _, name in transaction.temporary.names().values()]
        with holding(self._lock):
            return [name for _, name in self._temporary.names().values()]

    # Forks

    def before_fork(self) -> None:
        self._names_at_fork = self.engine.stored_names()
        if self._has_temporary_schema:
            with self._lock:
                self._names_at_fork |= {("main", name) for _, name in self._temporary.names()}

    def take_over(self, inherited: LocalSession) -> None:
        self._left_in_parent = inherited._names_at_fork | inherited._left_in_parent


def _create_stand_ins(cursor: duckdb.DuckDBPyConnection, statements: list[str]) -> None:
    """One may need a later one. If it still fails, only a query that uses it need fail."""
    failed = []
    for statement in statements:
        try:
            cursor.execute(statement)
        except duckdb.Error:
            failed.append(statement)
    if 0 < len(failed) < len(statements):
        _create_stand_ins(cursor, failed)
