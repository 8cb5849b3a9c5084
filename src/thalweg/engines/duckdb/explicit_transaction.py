"""A transaction that a user opened with BEGIN. It is DuckDB's own, on one connection.

Every statement in it runs on that connection, but is planned on others, and the two see different
things. Planning does not see what the transaction has defined, so it is given `stand_ins`. The
transaction does not see a file or a frame that was first opened after BEGIN, so it is given another
way to the rows by `readable`.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from threading import RLock
from time import sleep
from typing import Any

import duckdb

from thalweg.algebra.tables import Table
from thalweg.cancellation import POLL_SECONDS, holding, in_background
from thalweg.engines.duckdb.engine import LocalEngine
from thalweg.engines.duckdb.instance import MEMORY, PRIVATE
from thalweg.engines.duckdb.macros_and_types import MacrosAndTypes
from thalweg.engines.duckdb.quoting import identifier
from thalweg.engines.duckdb.sources import Contents
from thalweg.engines.duckdb.stored import StoredCatalog
from thalweg.engines.duckdb.tables import LocalTable
from thalweg.interrupting import stopping


class ExplicitTransaction:
    def __init__(self, engine: LocalEngine, temporary_schema: str, read_only: bool) -> None:
        self.instance = instance = engine.instance
        self.turn = RLock()  # held by the statement that is using the connection
        self.thread_in_turn: int | None = None
        self.is_read_only = read_only
        self.has_failed = False  # so that it can only be rolled back
        self.cleanup = ExitStack()
        self.stored = _UncommittedCatalog(self, instance.home)
        self.temporary = _UncommittedCatalog(self, MEMORY, temporary_schema)
        self._temporary_schema = temporary_schema
        self._definitions: dict[tuple[str, str], str] = {}  # stand-ins, by kind and name
        self.macros_and_types = MacrosAndTypes(engine, self.run, temporary_schema)
        self._visible = engine.opened_tables()  # before the snapshot, which so has them all
        self._copies: dict[Table, LocalTable] = {}
        self.cursor = instance.cursor()
        # DuckDB takes a catalog's snapshot when a transaction first names it, as a path does.
        self.cursor.execute(
            "SET SESSION arrow_lossless_conversion = true;"  # results leave it through Arrow
            f" BEGIN; SET search_path = '{PRIVATE}.main';"
            f" {instance.using(temporary_schema)}"
        )

    def run(self, sql: str) -> list[tuple[Any, ...]]:
        with holding(self.turn), stopping(self.cursor):
            return self.cursor.execute(sql).fetchall()

    def changed(self) -> None:
        self.stored.forget()
        self.temporary.forget()

    def drop_buffers(self) -> None:
        """Those that a statement left on the connection. Any other connection is simply closed."""
        buffers = self.run(
            "SELECT 'TABLE', table_name FROM duckdb_tables() WHERE temporary UNION ALL"
            " SELECT 'VIEW', view_name FROM duckdb_views() WHERE temporary AND NOT internal"
        )
        for kind, name in buffers:
            if kind == "VIEW":
                self.cursor.unregister(name)
            self.run(f"DROP {kind} IF EXISTS {identifier('temp', 'main', name)}")

    def commit(self) -> None:
        self.cursor.commit()

    def close(self) -> None:
        """Closing the connection rolls back whatever has not been committed."""
        try:
            self.cursor.close()
        except duckdb.ResourceInUseException:  # by a cancelled statement that has yet to stop
            in_background(self._close_later)
            return
        with suppress(duckdb.Error):  # DuckDB itself may be closed by now
            self.changed()
            self.cleanup.close()

    def _close_later(self) -> None:
        sleep(POLL_SECONDS)
        self.close()

    # What planning does not see

    def define(self, kind: str, name: str, rest: str) -> None:
        """Take note of a new sequence or view. `rest` follows the name in its CREATE."""
        self._definitions[kind, name.lower()] = (
            f"CREATE OR REPLACE TEMP {kind} {identifier(name)} {rest}"
        )

    def undefine(self, kind: str, name: str) -> None:
        self._definitions.pop((kind, name.lower()), None)

    def stand_ins(self) -> list[str]:
        """Statements that let another connection check a query as the transaction would."""
        query = (
            "SELECT schema_name, table_name, sql FROM duckdb_tables()"
            f" WHERE (database_name, schema_name) IN (('{self.instance.home}', 'main'),"
            f" ('{MEMORY}', '{self._temporary_schema}'))"
        )
        statements = []
        # "main" sorts first, so a temporary table takes the place of a stored one.
        for schema, name, _ in sorted(set(self.run(query)) - set(self.instance.run(query))):
            catalog = self.stored if schema == "main" else self.temporary
            if table := catalog.table(name, schema):
                columns = ", ".join(f"{identifier(f.name)} {f.stored_type}" for f in table.fields)
                statements.append(f"CREATE OR REPLACE TEMP TABLE {identifier(name)} ({columns})")
        statements += self.macros_and_types.differences().stand_ins
        return [*statements, *self._definitions.values()]

    # What the transaction does not see

    def readable(self, table: LocalTable) -> LocalTable:
        """A file or a frame, under a reference that the transaction can read."""
        if table in self._visible:
            return table
        if table not in self._copies:
            catalog = self.instance.private_catalog()  # new, so it has no snapshot of it yet
            self.cleanup.callback(self.instance.tidy_up, f"DETACH {catalog}")
            reference = identifier(catalog, "main", "rows")
            kind = "TABLE" if PRIVATE in table.from_item else "VIEW"  # a frame must be copied
            self.instance.run(f"CREATE {kind} {reference} AS FROM {table.from_item}")
            self._copies[table] = table.read_through(reference)
        return self._copies[table]

    def renames(self, table: Table) -> bool:
        """Whether `readable` made it, so that its own name does not lead to it."""
        return table in self._copies.values()


class _UncommittedCatalog(StoredCatalog):
    def __init__(
        self, transaction: ExplicitTransaction, name: str, temporary_schema: str | None = None
    ) -> None:
        super().__init__(transaction.instance, name, temporary_schema=temporary_schema)
        self._transaction = transaction
        self._samples = transaction.cleanup.enter_context(ExitStack())

    def forget(self) -> None:
        super().forget()
        self._samples.close()

    def _run(self, sql: str) -> list[tuple[Any, ...]]:
        return self._transaction.run(sql)

    def _contents(self, reference: str) -> Contents:
        return _UncommittedContents(self._transaction, reference, self._samples)


class _UncommittedContents(Contents):
    def __init__(
        self, transaction: ExplicitTransaction, reference: str, cleanup: ExitStack
    ) -> None:
        [(rows,)] = transaction.run(f"SELECT count(*) FROM {reference}")
        super().__init__(transaction.instance, reference, rows=rows)
        self._transaction = transaction
        self._cleanup = cleanup

    def sample(self, columns: Sequence[str]) -> str:
        cursor = self._transaction.cursor
        with holding(self._transaction.turn), stopping(cursor):
            rows = cursor.sql(super().sample(columns)).to_arrow_table()
        return f"FROM {self.instance.expose(rows, self._cleanup)}"
