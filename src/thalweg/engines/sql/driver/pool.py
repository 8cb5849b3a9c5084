"""A capped pool of connections to one server. Queries take them through a `Lease`.

Long queries may hold all its connections but one, so that a brief one never waits for their end.
"""

from __future__ import annotations

import atexit
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Generic, Protocol, TypeVar
from weakref import WeakSet

from thalweg.cancellation import POLL_SECONDS, STOP_SECONDS, abandonable, in_background
from thalweg.engines.interface import Detached, OpenResult, Unreachable
from thalweg.errors import Cancelled, Error
from thalweg.forking import never_free, notify_of_forks

_REFUSAL_MEMORY = 5.0  # seconds for which a full server is not asked for more
_PAUSED = 0.2  # seconds, past which a result's reader may be waiting for a query of its own


class Refused(Unreachable):
    """The server, or the role, has no room for another connection."""


class Disconnected(Unreachable):
    """The connection is gone."""


class Connection(Protocol):
    """What the pool asks of a driver. Its methods raise nothing but `thalweg.Error`."""

    def rollback(self) -> None:
        """End the transaction and all that was set in it, without waiting for the server.

        Raising gets the connection dropped.
        """

    def cancel(self) -> None:
        """From any thread, and without waiting, make its user give up. It is then only closed."""

    def close(self) -> None:
        """Stop any statement that it left running. Raises `Disconnected` if nothing answers."""


class Holder(Protocol):
    """The query that a connection is lent to."""

    open_result: OpenResult | None
    is_brief: bool

    @property
    def cancelled(self) -> bool: ...

    def check(self) -> None:
        """Raises if the query no longer wants a connection."""

    def cancel(self) -> None: ...


C = TypeVar("C", bound=Connection)


class Pool(Generic[C]):
    """At most `limit` connections. `connect` raises `Refused` where the server is full."""

    def __init__(self, name: str, connect: Callable[[], C], limit: int, patience: float) -> None:
        self.name = name
        self._connect = connect
        self._limit = limit
        self._patience = patience  # seconds to wait for a server that is full of other clients
        self._closed = False
        self._start_empty()
        notify_of_forks(self)
        _pools.add(self)

    def _start_empty(self) -> None:
        self._lock = threading.RLock()  # guards the pool and its leases
        self.changed = threading.Condition(self._lock)
        self.held_up: set[Holder] = set()  # have a connection, but the server keeps them waiting
        self._idle: list[C] = []
        self._lent: dict[C, Holder] = {}
        self._open = 0  # idle, lent, being made or being closed
        self._closing = 0
        self._queue: dict[Holder, threading.Condition] = {}  # in order, with what each waits on
        self._refused_until = 0.0

    def before_fork(self) -> None:
        """A query's connections come back just after its last row."""
        with self.changed:
            self.changed.wait_for(lambda: self._open == len(self._idle), 2 * POLL_SECONDS)

    def after_fork(self) -> None:
        """The connections are the parent's. Dropping the idle ones sends nothing to the server."""
        never_free(self._lent)
        self._start_empty()

    @property
    def wanted(self) -> bool:
        """Whether a query is waiting for its first connection."""
        return bool(self._queue or self.held_up)

    @property
    def holders(self) -> list[Holder]:
        """The holder of each connection that is lent."""
        return list(self._lent.values())

    def is_queued(self, holder: Holder) -> bool:
        with self.changed:
            return holder in self._queue

    def wake(self, holder: Holder | None) -> None:
        """Have it look again, if it is in line. Waking the whole line is slow."""
        with self.changed:
            if holder in self._queue:
                self._queue[holder].notify()

    def acquire(self, holder: Holder, begin: Callable[[C], object]) -> C:
        """Wait in line for a connection and `begin` on it."""
        deadline = None
        while True:
            idle = self._wait_for_room(holder)
            try:
                return self._start(idle, holder, begin)
            except Disconnected:
                if idle is None:
                    raise
            except Refused:
                deadline = deadline or time.monotonic() + self._patience
                if not self._open and time.monotonic() > deadline:
                    raise
                time.sleep(POLL_SECONDS)

    def begin_on(self, connection: C, holder: Holder, begin: Callable[[C], object]) -> C | None:
        """`begin` on a connection that was acquired earlier. None if it turns out to be dead."""
        try:
            return self._start(connection, holder, begin)
        except Disconnected:
            return None

    def acquire_spare(self, holder: Holder, begin: Callable[[C], object]) -> C | None:
        """A connection that nobody is waiting for, if one can be had at once."""
        with self.changed:
            if self.wanted or self._closed or not self._has_room() or self._kept_from(holder):
                return None
            idle = self._reserve()
        try:
            return self._start(idle, holder, begin)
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
                        del self._lent[connection]
                        self._idle.append(connection)
                        self._note_room()
        finally:
            if not kept:
                self.discard(connection)

    def discard(self, connection: C) -> None:
        """Close it in the background, since the server may not answer. It counts until then."""
        with self.changed:
            self._lent.pop(connection, None)
            self._closing += 1
        in_background(self._close_connection, connection)

    def close(self) -> None:
        """Close the idle connections now, and the others as they come back."""
        with self.changed:
            self._closed = True
            for holder in self._queue:
                self.wake(holder)
        self._discard_idle()
        self.wait_until_stopped()

    def wait_until_stopped(self) -> None:
        """Give cancelled work the time to stop on the server, before the process may end."""
        with self.changed:
            self.changed.wait_for(
                lambda: not self._closing and not any(holder.cancelled for holder in self.holders),
                STOP_SECONDS + 4 * POLL_SECONDS,
            )

    def _close_connection(self, connection: C) -> None:
        try:
            connection.close()
        except Disconnected:  # whatever silenced it has probably silenced the idle ones too
            self._discard_idle()
        finally:
            with self.changed:
                self._closing -= 1
                self._free_slot()

    def _discard_idle(self) -> None:
        with self.changed:
            idle, self._idle = self._idle, []
        for connection in idle:
            self.discard(connection)

    def _free_slot(self) -> None:
        with self.changed:
            self._open -= 1
            self._note_room()

    def _note_room(self) -> None:
        self.changed.notify_all()
        self._call_next()

    def _call_next(self) -> None:
        if self._queue and self._has_room():
            self.wake(self._next_in_line())

    def _can_reuse(self) -> bool:
        """While one connection is being closed, it is not known whether the others answer."""
        return bool(self._idle) and not self._closing

    def _has_room(self) -> bool:
        refusing = self._open > 0 and time.monotonic() < self._refused_until
        return self._can_reuse() or (self._open < self._limit and not refusing)

    def _kept_from(self, holder: Holder) -> bool:
        """Whether the one connection that is left must stay free for a brief query."""
        is_last = self._limit > 1 and self._limit - self._open + len(self._idle) == 1
        return is_last and not any(each.is_brief for each in (holder, *self.holders))

    def _next_in_line(self) -> Holder | None:
        """An open result never ends while its reader waits, so then nothing is kept free."""
        may_deadlock = any(map(_is_paused, self.holders))
        return next((h for h in self._queue if may_deadlock or not self._kept_from(h)), None)

    def _reserve(self) -> C | None:
        """An idle connection, or None for the right to make one."""
        if self._can_reuse():
            return self._idle.pop()
        self._open += 1
        return None

    def _wait_for_room(self, holder: Holder) -> C | None:
        with self.changed:
            self._queue[holder] = called = threading.Condition(self._lock)
            try:
                while True:
                    holder.check()
                    if self._closed:
                        raise Detached(f"{self.name} is closed")
                    if self._has_room() and self._next_in_line() is holder:
                        return self._reserve()
                    called.wait(_PAUSED)
            finally:
                del self._queue[holder]
                self._call_next()

    def _start(self, idle: C | None, holder: Holder, begin: Callable[[C], object]) -> C:
        connection = self._log_in(holder) if idle is None else idle
        try:
            with self.changed:
                self._lent[connection] = holder
                self._call_next()  # if it is brief, no connection need be kept free any more
            begin(connection)
        except BaseException as error:
            reusable = isinstance(error, Error) and not isinstance(error, Cancelled)
            (self.release if reusable else self.discard)(connection)
            raise
        return connection

    def _log_in(self, holder: Holder) -> C:
        try:
            return abandonable(self._connect, self._adopt, holder.check)
        except BaseException as error:
            if isinstance(error, Refused):
                self._refused_until = time.monotonic() + _REFUSAL_MEMORY
            self._free_slot()
            raise

    def _adopt(self, connection: C) -> None:
        """Keep a connection whose query ended while it logged in, if there is room for it."""
        with self.changed:
            self._open += 1
            if not self._closed and self._open <= self._limit:
                self._idle.append(connection)
                self._note_room()
                return
        self.discard(connection)


def _is_paused(holder: Holder) -> bool:
    since = holder.open_result and holder.open_result.paused_since
    return bool(since and time.monotonic() - since > _PAUSED)


_pools: WeakSet[Pool[Any]] = WeakSet()


@atexit.register
def _stop_all_work() -> None:
    """A server may go on with a statement long after its client has gone."""
    pools = list(_pools)
    for pool in pools:
        for holder in pool.holders:
            holder.cancel()
    for pool in pools:
        pool.wait_until_stopped()
