"""One query's transaction. It has one connection, since MySQL cannot share a snapshot.

Its first message starts it, checks the tables and runs the first statement. The answers to the
checks come first, so the statement of a stale plan is dropped without being waited for.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

from thalweg.engines.interface import Batches, Request
from thalweg.engines.mysql.catalog.checks import Checks
from thalweg.engines.mysql.driver.connection import MySqlConnection, Rejected
from thalweg.engines.mysql.driver.messages import longest_statement
from thalweg.engines.mysql.driver.server import Server
from thalweg.engines.mysql.driver.transaction import Transaction
from thalweg.engines.sql.caching import CachingEngine
from thalweg.engines.sql.snapshot import LookedUp, SqlSnapshot
from thalweg.errors import Error


class MySqlSnapshot(SqlSnapshot[MySqlConnection]):
    engine: CachingEngine
    verifies_on_fetch = True

    def __init__(
        self, engine: CachingEngine, transaction: Transaction, server: Server, checks: Checks
    ) -> None:
        super().__init__(engine, transaction.lease)
        references = (table.reference for table in checks.tables)
        self.max_statement_bytes = longest_statement(server.max_message, references)
        self._transaction = transaction
        self._can_kill = server.can_kill
        self._checks = checks
        self._is_verified = False

    def verify(self) -> None:
        if not self._is_verified:
            with self._running([]):
                pass

    def read(self, sql: str, request: Request) -> Batches:
        with self._running([sql], request.last) as connection:
            yield from self._next_batches(connection, request)

    def look_up(self, cutoffs: Sequence[Request]) -> list[LookedUp]:
        texts = [sql for cutoff in cutoffs for sql in self._statements(cutoff)]
        with self._running(texts) as connection:
            return [
                LookedUp(sql, list(self._next_batches(connection, cutoff)))
                for sql, cutoff in zip(texts, cutoffs, strict=True)
            ]

    def _next_batches(self, connection: MySqlConnection, request: Request) -> Batches:
        with closing(connection.next_batches()) as batches:
            for batch in batches:
                self.lease.check()
                yield batch.typed(request.columns, self.engine.name)

    @contextmanager
    def _running(self, statements: Sequence[str], last: bool = False) -> Iterator[MySqlConnection]:
        """A turn in which to read their answers, once the checks have passed."""
        if statements and not self._can_kill:  # a stale one would keep the only connection
            self.verify()
        checks = self._checks

        def message() -> Sequence[str]:
            """Of several parts, whichever is first to get its turn takes the checks along."""
            if self._is_verified:
                return statements
            return [*checks.statements(), *statements, *checks.signing()]

        with (
            self.engine.learning_scales(checks.tables),
            self._transaction.sending(message, last) as connection,
        ):
            is_first = not self._is_verified
            if is_first:
                self._hear_checks(connection)
            try:
                yield connection
            except Rejected as error:
                checks.blame(error)
                raise
            if is_first:
                checks.hear_signing(connection)

    def _hear_checks(self, connection: MySqlConnection) -> None:
        try:
            self._checks.hear(connection)
        except Error:
            connection.give_up()
            raise
        self._is_verified = True
