"""The queries of a transaction's opening, which the server keeps planned for one connection.

Planning a check of the catalog takes the server longer than running it and a lookup by key.
A prepared statement outlasts its transaction, so none is made behind a pooler, whose next
transaction may go to another server process. A pooler shows itself at login: it announces a
process id of its own making, since it has to route requests to cancel.
"""

from __future__ import annotations

from collections.abc import Sequence
from secrets import token_hex
from typing import Any

NOT_PREPARED = "26000"  # an SQLSTATE
_MOST_PREPARED = 100  # each takes some of the server's memory


class PreparedQueries:
    """Its methods give the statements of one script, from `starting` to `ending`.

    If they all pass, call `passed`. Otherwise what the script prepared is never used.
    """

    def __init__(self, announced_process: int) -> None:
        self._announced_process = announced_process
        self._is_direct: bool | None = None  # with no pooler between. The first script finds out
        self._held = 0  # by the server, at most
        self._executions: dict[str, str] = {}  # the EXECUTE for each query that is prepared
        self._pending: dict[str, str] = {}  # likewise, if the script passes

    def starting(self) -> list[str]:
        self._pending = {}
        if self._held < _MOST_PREPARED:
            return []
        self._held, self._executions = 0, {}
        return ["DEALLOCATE ALL"]

    def preparing(self, query: str) -> list[str]:
        if not self._is_direct or query in self._executions or query in self._pending:
            return []
        # Should a pooler go unnoticed, no other client's statement can be run in place of ours.
        name = f"thalweg_{token_hex(8)}"
        self._pending[query] = f"EXECUTE {name}"
        self._held += 1
        return [f"PREPARE {name} AS {query}"]

    def running(self, query: str) -> list[str]:
        return [*self.preparing(query), self._pending.get(query) or self.statement(query)]

    def statement(self, query: str) -> str:
        """One that runs a query and prepares nothing, for any script."""
        return self._executions.get(query, query)

    def ending(self) -> list[str]:
        return ["SELECT pg_catalog.pg_backend_pid()"] if self._is_direct is None else []

    def passed(self, last_rows: Sequence[tuple[Any, ...]]) -> None:
        """Takes the result of the script's last statement."""
        if self._is_direct is None:
            self._is_direct = int(last_rows[0][0]) == self._announced_process
        self._executions |= self._pending

    def give_up(self) -> None:
        """The server lacks a statement that was prepared, so there is a pooler after all."""
        self._is_direct, self._held, self._executions = False, 0, {}
