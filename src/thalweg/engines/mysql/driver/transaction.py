"""A transaction that starts in the message of its first statements."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from thalweg.engines.mysql.driver.connection import MySqlConnection
from thalweg.engines.sql.driver.lease import Lease
from thalweg.engines.sql.driver.pool import Pool


class Transaction:
    def __init__(self, pool: Pool[MySqlConnection], time_zone: str) -> None:
        self._time_zone = time_zone
        self._has_ended = False
        self.lease = Lease(pool, self.begin)

    def begin(self, connection: MySqlConnection, limits_lock_waits: bool) -> None:
        connection.begin(limits_lock_waits, self._time_zone)

    @contextmanager
    def sending(
        self, statements: Callable[[], Sequence[str]], last: bool = False
    ) -> Iterator[MySqlConnection]:
        """A turn in which to read their answers. With `last`, the transaction ends after them."""
        is_sent = False

        def begin_and_send(connection: MySqlConnection, limits_lock_waits: bool) -> None:
            nonlocal is_sent
            connection.begin(limits_lock_waits, self._time_zone, statements(), last)
            is_sent = True

        with self.lease.turn(begin_and_send=begin_and_send) as connection:
            if not is_sent and (unsent := statements()):
                assert not self._has_ended
                connection.send(unsent, last)
            self._has_ended |= last
            yield connection
