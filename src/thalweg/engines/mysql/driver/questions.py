"""The statements of look-ups, which are sent together and answered one by one."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, TypeAlias, TypeVar

from thalweg.cancellation import current
from thalweg.engines.mysql.driver.connection import MySqlConnection, Rejected
from thalweg.engines.mysql.driver.text_protocol import TextBatch
from thalweg.engines.mysql.driver.transaction import Transaction
from thalweg.engines.sql.driver.inquiries import Asking
from thalweg.errors import DataError, Error

T = TypeVar("T")


@dataclass(eq=False)
class Question:
    """One statement, and later its answer or its error. Reading a failed answer raises."""

    sql: str
    in_batches: bool = False  # it has many rows, which are wanted as Arrow

    error: Error | None = field(default=None, init=False)
    answered_at: float = field(default=0.0, init=False)
    _answer: list[Any] = field(default_factory=list, init=False)

    def hear(self, connection: MySqlConnection) -> None:
        try:
            self._answer = (
                [*connection.next_batches()] if self.in_batches else connection.next_rows()
            )
        except (Rejected, DataError) as error:
            self.error = error
        self.answered_at = perf_counter()

    def rows(self) -> list[Any]:
        if self.error is not None:
            raise self.error
        return self._answer

    def batches(self) -> list[TextBatch]:
        return self.rows()


Inquiry: TypeAlias = Asking[Question, T]


def answered(inquiry: Inquiry[T], new_transaction: Callable[[], Transaction]) -> T:
    """What an inquiry finds. Each of its round trips is a whole transaction."""
    while True:
        try:
            waiting = deque(next(inquiry))
        except StopIteration as end:
            found: T = end.value
            return found
        while waiting:
            _ask_until_one_fails(waiting, new_transaction())


def _ask_until_one_fails(waiting: deque[Question], transaction: Transaction) -> None:
    lease, cancellation = transaction.lease, current()
    with (
        closing(lease),
        cancellation.on_cancel(lambda: lease.cancel(cancellation.cause)),
        transaction.sending(lambda: [each.sql for each in waiting], last=True) as connection,
    ):
        while waiting:
            question = waiting.popleft()
            question.hear(connection)
            if question.error is not None:
                return
