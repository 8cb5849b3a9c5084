"""The catalog checks that the server keeps planned for one connection.

Planning a check takes the server several times as long as running it, or a lookup by key.
A prepared statement outlasts its transaction, so none is made behind a pooler, whose next
transaction may go to another server process. A pooler shows itself at login: it announces a
process id of its own making, since it has to route requests to cancel.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count
from secrets import token_hex
from typing import Any

NOT_PREPARED = "26000"  # an SQLSTATE
_MOST_PREPARED = 100  # each takes a few hundred kilobytes of the server's memory


class PreparedChecks:
    def __init__(self, announced_process: int) -> None:
        self._announced_process = announced_process
        self._is_pooled: bool | None = None  # the first checks find out
        # Should a pooler go unnoticed, no other client's statement can be run in place of ours.
        self._prefix = f"thalweg_{token_hex(8)}_"
        self._numbers = count(1)
        self._executions: dict[str, str] = {}  # the EXECUTE for each check that is prepared
        self._pending: dict[str, str] = {}  # likewise, if the script that was last written passes

    def statements(self, checks: Sequence[str]) -> list[str]:
        """Those that run these queries. Call `passed` if they all do."""
        self._pending = {}
        if self._is_pooled is None:
            return [*checks, "SELECT pg_catalog.pg_backend_pid()"]
        if self._is_pooled:
            return list(checks)
        statements = []
        for check in checks:
            if check not in self._executions:
                statements += self._preparing(check)
            statements.append(self._executions.get(check) or self._pending[check])
        return statements

    def passed(self, last_rows: Sequence[tuple[Any, ...]]) -> None:
        """Takes the result of the last of the `statements`."""
        if self._is_pooled is None:
            self._is_pooled = int(last_rows[0][0]) != self._announced_process
        self._executions |= self._pending

    def statement(self, check: str) -> str:
        """One that runs a query, and prepares nothing."""
        return self._executions.get(check, check)

    def give_up(self) -> None:
        """The server lacks a statement that was prepared, so there is a pooler after all."""
        self._is_pooled, self._executions = True, {}

    def _preparing(self, check: str) -> list[str]:
        number, statements = next(self._numbers), []
        if number % _MOST_PREPARED == 0:
            self._executions, self._pending = {}, {}
            statements.append("DEALLOCATE ALL")
        name = f"{self._prefix}{number}"
        self._pending[check] = f"EXECUTE {name}"
        return [*statements, f"PREPARE {name} AS {check}"]
