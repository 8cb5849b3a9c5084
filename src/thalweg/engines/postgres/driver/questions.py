"""A statement of a look-up, which shares its round trip with others."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from time import perf_counter
from typing import TypeAlias, TypeVar

from thalweg.engines.postgres.driver.connection import (
    CopyRows,
    PostgresConnection,
    Rows,
    ServerError,
)
from thalweg.engines.postgres.driver.name_qualification import qualified
from thalweg.engines.sql.driver.inquiries import Asking
from thalweg.errors import Error

T = TypeVar("T")

SAVEPOINT = "SAVEPOINT question"
# After each question, this undoes its settings and frees its locks. It also recovers from an error.
RESET = "ROLLBACK TO question"
_DENIED, _NOT_POPULATED = "42501", "55000"


@dataclass(eq=False)
class Question:
    """One statement, and later its answer or its error. Reading a failed answer raises."""

    sql: str
    verbatim: tuple[str, ...] = ()  # the pieces that a user wrote
    settings: Mapping[str, str] = field(default_factory=dict)  # the values are SQL
    is_copy: bool = False  # its rows come in the format of a binary COPY
    milliseconds: int | None = None  # the most to wait for an answer that one can do without

    error: Error | None = field(default=None, init=False)
    answered_at: float = field(default=0.0, init=False)
    _rows: Rows = field(default_factory=list, init=False)
    _copied: list[CopyRows] = field(default_factory=list, init=False)

    def statements(self, connection: PostgresConnection) -> list[str]:
        sql = f"COPY ({self.sql}) TO STDOUT (FORMAT binary)" if self.is_copy else self.sql
        settings = self._settings_on(connection).items()
        setting = [f"SET LOCAL {name} = {value}" for name, value in settings]
        return [*setting, qualified(sql, self.verbatim), RESET]

    def hear(self, connection: PostgresConnection) -> None:
        """Read the results of its `statements`."""
        self._rows = connection.last_answer(len(self._settings_on(connection)) + 1)
        if self.is_copy:
            self._copied = connection.whole_copy()
        self.answered_at = perf_counter()
        connection.answers(1)

    def _settings_on(self, connection: PostgresConnection) -> Mapping[str, str]:
        settings = dict(self.settings)
        if self.milliseconds is not None:
            settings["statement_timeout"] = str(self.milliseconds)
        if not (connection.checks_text or self.is_copy):
            # Bytes of a name that are not UTF-8 then arrive as U+FFFD, and are no error.
            settings["client_encoding"] = "'SQL_ASCII'"
        return settings

    def rows(self) -> Rows:
        if self.error is not None:
            raise self.error
        return self._rows

    def copied(self) -> list[CopyRows]:
        if self.error is not None:
            raise self.error
        return self._copied

    def value(self) -> str:
        return str(self.rows()[0][0])

    def value_if_allowed(self) -> str | None:
        """None if the role may not run it, or it reads a materialized view that is not filled."""
        if isinstance(self.error, ServerError) and self.error.sqlstate in (_DENIED, _NOT_POPULATED):
            return None
        return self.value()


Inquiry: TypeAlias = Asking[Question, T]
