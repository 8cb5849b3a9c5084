"""What a query checks as it takes its snapshot: that its tables are as they were planned.

information_schema takes the server ten times as long as a lookup by key does. So once it has
vouched for a table, the table's SHOW CREATE TABLE is kept as its *signature*, and later queries
compare only that. A view has none, since its columns can change while its text does not, and
neither has a table of which the account may select only some columns.
"""

from __future__ import annotations

import re
from collections.abc import MutableMapping, Sequence
from typing import TypeAlias

from pymysql.constants import ER

from thalweg.algebra.tables import Table
from thalweg.cancellation import current
from thalweg.engines.mysql.catalog.catalog import MySqlTable
from thalweg.engines.mysql.catalog.definitions import describing, descriptions, is_at
from thalweg.engines.mysql.driver.connection import MySqlConnection, Rejected
from thalweg.engines.mysql.driver.server import Server
from thalweg.engines.sql.caching import CachingEngine
from thalweg.engines.sql.catalog.tables import StoredTable

Signatures: TypeAlias = MutableMapping[Table, bytes | None]  # None if it turned out to have none

_TABLE_GONE = (ER.NO_SUCH_TABLE, ER.BAD_DB_ERROR, ER.TABLEACCESS_DENIED_ERROR, ER.VIEW_INVALID)
_NEXT_ID = re.compile(rb"(\n\) ENGINE=\w+) AUTO_INCREMENT=\d+")
_COLUMN_START = b"\n  `"
_EXPLAINED_ROWS = 9  # the position of that column in Oracle's EXPLAIN


class Checks:
    def __init__(
        self, engine: CachingEngine, server: Server, signatures: Signatures, tables: Sequence[Table]
    ) -> None:
        self.tables = [table for table in dict.fromkeys(tables) if isinstance(table, StoredTable)]
        self._engine = engine
        self._server = server
        self._signatures = signatures
        self._statement = current()
        named = [table for table in self.tables if isinstance(table, MySqlTable)]
        self._signed = {table: text for table in named if (text := signatures.get(table))}
        self._unsigned = [table for table in named if table not in self._signed]
        self._to_sign = [t for t in self._unsigned if not t.is_view and t not in signatures]

    def statements(self) -> list[str]:
        """The first locks all the tables until the transaction ends, and takes the snapshot."""
        if not self.tables:
            return []
        statements = [f"SELECT {', '.join(map(_touch, self.tables))}"]
        for table in self._signed:
            statements += self._quick_check(table)
        for table in self._unsigned:
            assert table.path is not None
            statements += describing(is_at(table.path))
        return statements

    def hear(self, connection: MySqlConnection) -> None:
        """Read the answers to `statements`. Tables that fail are forgotten, and that is raised."""
        if not self.tables:
            return
        try:
            connection.next_texts()
        except Rejected as error:
            if error.code in _TABLE_GONE:
                raise self._engine.forget(self.tables) from None
            raise
        stale = []
        sizes: dict[MySqlTable, int | None] = {}
        for table, signature in self._signed.items():
            try:
                text, sizes[table] = self._hear_quick_check(connection)
            except Rejected:
                raise self._engine.forget([table]) from None
            if text != signature:
                stale.append(table)
        for table in self._unsigned:
            assert table.path is not None
            now = descriptions([connection.next_rows() for _ in describing("")]).get(table.path)
            if now is None or now.definition != table.definition:
                stale.append(table)
            else:
                sizes[table] = now.rows
        if stale:
            raise self._engine.forget(stale)
        resized = [table for table, rows in sizes.items() if _is_resized(table, rows)]
        if resized and self._engine.checks_sizes_for(self._statement):
            raise self._engine.resized(resized, self._statement)

    def blame(self, error: Rejected) -> None:
        """A signature does not show grants, so a refusal may mean that they have changed."""
        if error.code == ER.COLUMNACCESS_DENIED_ERROR and self._signed:
            raise self._engine.forget(self._signed) from None

    def signing(self) -> list[str]:
        """The server may refuse these, so they come last, though still under the locks."""
        return [sql for table in self._to_sign for sql in self._quick_check(table)]

    def hear_signing(self, connection: MySqlConnection) -> None:
        for table in self._to_sign:
            try:
                text, rows = self._hear_quick_check(connection)
            except Rejected:
                self._signatures[table] = None
                return
            sees_all = text.count(_COLUMN_START) == len(table.fields)
            self._signatures[table] = text if sees_all and not _is_resized(table, rows) else None

    def _quick_check(self, table: MySqlTable) -> list[str]:
        """MariaDB's EXPLAIN may give the count of the last ANALYZE, in place of the running one."""
        assert table.path is not None
        if self._server.is_mariadb:
            size = f"SELECT table_rows FROM information_schema.tables WHERE {is_at(table.path)}"
        else:
            size = f"EXPLAIN FORMAT=TRADITIONAL SELECT 1 FROM {table.reference}"
        return [f"SHOW CREATE TABLE {table.reference}", size]

    def _hear_quick_check(self, connection: MySqlConnection) -> tuple[bytes, int]:
        """The table's signature, and its count of rows."""
        [(_, text, *_)] = connection.next_texts()
        sizes = connection.next_texts()
        rows = sizes[0][0 if self._server.is_mariadb else _EXPLAINED_ROWS] if sizes else None
        return _NEXT_ID.sub(rb"\1", text or b""), int(rows or 0)


def _touch(table: StoredTable) -> str:
    """A view's first row may be any amount of work, so it is opened but not read."""
    first_row = f"(SELECT 1 FROM {table.reference} AS t LIMIT 1)"
    return f"FALSE AND EXISTS {first_row}" if table.is_view else first_row


def _is_resized(table: MySqlTable, rows: int | None) -> bool:
    return table.usual_rows is not None and rows is not None and not table.usual_rows.holds(rows)
