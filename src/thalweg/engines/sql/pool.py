"""A capped pool of connections to one server, and one query's lease on some of them.

Only a query's first connection is ever waited for. It takes more where they are free and makes do
where they are not, so no query holds one connection while it waits for another query's.
"""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Generic, Protocol, TypeVar

from thalweg.engines.errands import errand
from thalweg.errors import Cancelled, Error, SourceError

_POLL = 0.05  # seconds between tries at a full server, and between repeats of a cancel
_CANCEL_REPEATS = 40
_REFUSAL_MEMORY = 5.0  # seconds for which a full server is not asked for more


class Refused(SourceError):
    """The server, or the role, has no room for another connection."""


class Disconnected(SourceError):
    """The connection is gone."""


class Connection(Protocol):
    """What the pool asks of a driver. Its methods raise nothing but `thalweg.Error`."""

    def rollback(self) -> None:
        """End the transaction and all that was set in it. Raising gets the connection dropped."""

    def cancel(self) -> None:
        """From any thread, ask the server to stop the running statement, if there is one."""

    def close(self) -> None: ...


C = TypeVar("C", bound=Connection)


class Pool(Generic[C]):
    """At most `limit` connections. `connect` raises `Refused` where the server is full."""

    def __init__(self, name: str, connect: Callable[[], C], limit: int, patience: float) -> None:
        self.name = name
        self.changed = threading.Condition()  # guards the pool and its leases
        self._connect = connect
        self._limit = limit
        self._patience = patience  # seconds to wait for a server that is full of other clients
        self._idle: list[C] = []
        self._open = 0  # idle, lent or being made
        self._queue: deque[object] = deque()
        self._refused_until = 0.0
        self._closed = False

    @property
    def wanted(self) -> bool:
        """Whether a query is waiting for its first connection."""
        return bool(self._queue)

    @contextmanager
    def borrow(self, begin: Callable[[C], object]) -> Iterator[C]:
        """A connection for a short errand, in the transaction that `begin` starts."""
        lease = Lease(self, begin)
        try:
            with errand(lease.cancel), lease.turn() as connection:
                yield connection
        finally:
            lease.close()

    def acquire(self, begin: Callable[[C], object], check: Callable[[], None]) -> C:
        """Wait in line for a connection and `begin` on it. `check` may raise to end the wait."""
        deadline = None
        while True:
            idle = self._wait_for_room(check)
            try:
                return self._start(idle, begin)
            except Disconnected:
                if idle is None:
                    raise
            except Refused:
                deadline = deadline or time.monotonic() + self._patience
                if not self._open and time.monotonic() > deadline:
                    raise
                time.sleep(_POLL)

    def acquire_spare(self, begin: Callable[[C], object]) -> C | None:
        """A connection that nobody is waiting for, if one can be had at once."""
        with self.changed:
            if self._queue or self._closed or not self._has_room():
                return None
            idle = self._reserve()
        try:
            return self._start(idle, begin)
        except Error:
            return None

    def release(self, connection: C) -> None:
        """End the connection's transaction and keep it for the next query."""
        kept = False
        try:
            with suppress(Error):
                connection.rollback()
                with self.changed:
                    if kept := not self._closed:
                        self._idle.append(connection)
                        self.changed.notify_all()
        finally:
            if not kept:
                self.discard(connection)

    def discard(self, connection: C | None) -> None:
        try:
            if connection is not None:
                with suppress(Error):
                    connection.close()
        finally:
            with self.changed:
                self._open -= 1
                self.changed.notify_all()

    def close(self) -> None:
        """Close the idle connections now, and the others as they come back."""
        with self.changed:
            self._closed = True
            idle, self._idle = self._idle, []
            self.changed.notify_all()
        for connection in idle:
            self.discard(connection)

    def _has_room(self) -> bool:
        refusing = self._open > 0 and time.monotonic() < self._refused_until
        return bool(self._idle) or (self._open < self._limit and not refusing)

    def _reserve(self) -> C | None:
        """An idle connection, or None for the right to make one."""
        if self._idle:
            return self._idle.pop()
        self._open += 1
        return None

    def _wait_for_room(self, check: Callable[[], None]) -> C | None:
        ticket = object()
        with self.changed:
            self._queue.append(ticket)
            try:
                while True:
                    check()
                    if self._closed:
                        raise SourceError(f"{self.name} is closed")
                    if self._queue[0] is ticket and self._has_room():
                        return self._reserve()
                    self.changed.wait(_REFUSAL_MEMORY)
            finally:
                self._queue.remove(ticket)
                self.changed.notify_all()

    def _start(self, connection: C | None, begin: Callable[[C], object]) -> C:
        try:
            if connection is None:
                connection = self._connect()
            begin(connection)
        except BaseException as error:
            if isinstance(error, Refused):
                self._refused_until = time.monotonic() + _REFUSAL_MEMORY
            if (
                connection is not None
                and isinstance(error, Error)
                and not isinstance(error, Cancelled)
            ):
                self.release(connection)
            else:
                self.discard(connection)
            raise
        return connection


class Lease(Generic[C]):
    """The connections of one query, all on one snapshot. The first is taken on first use."""

    def __init__(self, pool: Pool[C], begin: Callable[[C], object]) -> None:
        self._pool = pool
        self._changed = pool.changed
        self._begin = begin
        self._join: Callable[[C], object] | None = None
        self._first: C | None = None  # holds the snapshot, so it is kept until the end
        self._starting = False
        self._free: list[C] = []
        self._busy: list[C] = []
        self._waiting = 0
        self._failure: Error | None = None
        self._cancelled = self._closed = False

    @property
    def wanted(self) -> bool:
        """Whether anything waits for a connection, so that a slow reader should be buffered."""
        return self._waiting > 0 or self._pool.wanted

    @property
    def cancelled(self) -> bool:
        return self._cancelled

    def fail(self, error: Error) -> None:
        """The transaction may be lost, so no later part can be right."""
        self._failure = error

    def share(self, join: Callable[[C], object]) -> None:
        """Allow further connections, which `join` puts on the snapshot of the first."""
        with self._changed:
            self._join = join
            self._changed.notify_all()

    def check(self) -> None:
        if self._cancelled or self._closed:
            raise Cancelled(f"The query on {self._pool.name} was cancelled")
        if self._failure is not None:
            raise self._failure

    @contextmanager
    def turn(self) -> Iterator[C]:
        """A connection, as soon as one is free. Leave it with no statement running."""
        connection = self._take()
        try:
            yield connection
        except Error as error:
            self.check()
            self.fail(error)
            raise
        finally:
            self._put_back(connection)

    def cancel(self) -> None:
        """Stop the running statements, without waiting. Later turns raise `Cancelled`."""
        with self._changed:
            first, self._cancelled = not self._cancelled, True
            self._changed.notify_all()
            if first and self._busy:
                threading.Thread(target=self._interrupt, daemon=True).start()

    def close(self) -> None:
        """Give the connections back. One in use is cancelled, and follows when its turn ends."""
        with self._changed:
            self._closed = True
            free, self._free = self._free, []
            self.cancel()
        for connection in free:
            self._pool.release(connection)

    def _take(self) -> C:
        asked = False
        with self._changed:
            while True:
                self.check()
                if self._free:
                    self._busy.append(connection := self._free.pop())
                    return connection
                if self._first is None and not self._starting:
                    self._starting = True
                    break
                if self._join is not None and not asked:
                    asked = True
                    threading.Thread(target=self._add_spare, args=[self._join], daemon=True).start()
                self._waiting += 1
                try:
                    self._changed.wait()
                finally:
                    self._waiting -= 1
        return self._take_first()

    def _take_first(self) -> C:
        try:
            self._first = self._pool.acquire(self._begin_busily, self.check)
            return self._first
        finally:
            with self._changed:
                self._starting = False
                self._changed.notify_all()

    def _begin_busily(self, connection: C) -> None:
        """Beginning may wait for a lock on the server, so it too is within reach of `cancel`."""
        with self._changed:
            self.check()
            self._busy.append(connection)
        try:
            self._begin(connection)
            self.check()
        except BaseException:
            with self._changed:
                self._busy.remove(connection)
            self.check()
            raise

    def _add_spare(self, join: Callable[[C], object]) -> None:
        """In a thread of its own, since a pooler may hold it up until the query has ended."""

        def join_if_needed(connection: C) -> None:
            if not self._waiting:
                raise SourceError("The connection came too late")
            join(connection)

        if (spare := self._pool.acquire_spare(join_if_needed)) is None:
            return
        with self._changed:
            if self._waiting > len(self._free) and not self._cancelled:
                self._free.append(spare)
                self._changed.notify_all()
                return
        self._pool.release(spare)

    def _put_back(self, connection: C) -> None:
        with self._changed:
            self._busy.remove(connection)
            cancelled = self._cancelled
            needed = connection is self._first or (
                self._waiting > len(self._free) and not self._pool.wanted
            )
            self._changed.notify_all()
            if needed and not cancelled:
                self._free.append(connection)
                return
        if cancelled:
            self._pool.discard(connection)  # a cancel still on its way must not hit the next query
        else:
            self._pool.release(connection)

    def _interrupt(self) -> None:
        """A cancel that arrives just before its statement is lost, so it is repeated."""
        for _ in range(_CANCEL_REPEATS):
            if not (busy := list(self._busy)):
                return
            for connection in busy:
                with suppress(Error):
                    connection.cancel()
            time.sleep(_POLL)
