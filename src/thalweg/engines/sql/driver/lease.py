"""One query's connections to one server.

Only a query's first connection is ever waited for. It takes more where they are free and makes do
where they are not, so no query holds one connection while it waits for another query's.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from typing import Generic

from thalweg.cancellation import POLL_SECONDS, current, in_background
from thalweg.engines.interface import LOCK_WAIT_SECONDS, LockWait, OpenResult
from thalweg.engines.sql.driver.pool import C, Pool
from thalweg.errors import Cancelled, Error, SourceError

Begin = Callable[[C, bool], object]
"""Starts a transaction. If the flag is set, a long wait for a lock in it raises `LockWait`."""

Join = Callable[[C], object]
"""Puts a further connection on the snapshot of the first."""

_SLOW_START = 0.2  # seconds, past which a pooler or a lock is taken to hold a query up
_SHOWN_CHARACTERS = 120  # of the query of an open result
_UNREAD = 1.0  # seconds, past which nobody is taken to be reading a result


@dataclass
class _Offer(Generic[C]):
    """A waiting turn's statement, for a further connection to send as it joins.

    A pooler may hold that connection up until the query has ended. So the turn still takes any
    other that comes free first, and then withdraws its offer.
    """

    join_and_send: Join[C]
    connection: C | None = None  # that it is being sent on
    is_accepted: bool = False  # that connection has joined
    is_withdrawn: bool = False


class Lease(Generic[C]):
    """The connections are all on one snapshot. The first is taken on first use."""

    def __init__(self, pool: Pool[C], begin: Begin[C]) -> None:
        self.open_result: OpenResult | None = None
        self.limits_lock_waits = False
        self.is_brief = True
        self._pool = pool
        self._changed = pool.changed
        self._begin = begin
        self._join: Join[C] | None = None
        self._most = 1  # connections
        self._spares = 0  # in use, or being asked for
        self._first: C | None = None  # holds the snapshot, so it is kept until the end
        self._reserved: C | None = None  # will be the first, and has been sent nothing yet
        self._starting = False
        self._free: list[C] = []
        self._busy: list[C] = []
        self._waiting = 0  # turns that any connection can serve
        self._failure: Error | None = None
        self._cancelled = False

    @property
    def wanted(self) -> bool:
        """Whether another query waits for a connection."""
        return self._pool.wanted

    @property
    def cancelled(self) -> bool:
        return self._cancelled

    def fail(self, error: Error) -> None:
        """The transaction may be lost, so no later part can be right."""
        with self._changed:
            self._failure = self._failure or error
            self._changed.notify_all()
            self._pool.wake(self)

    def share(self, join: Join[C], most: int) -> None:
        """Allow so many connections."""
        with self._changed:
            self._join, self._most = join, most
            self._changed.notify_all()

    def check(self) -> None:
        if self._failure is not None:
            raise self._failure

    def reserve(self) -> None:
        """Wait for the first connection, and leave it to the first turn to begin on it."""
        if self._first or self._reserved:
            return
        with self._failing(), self._watch_for(self._open_results()):
            connection = self._pool.acquire(self, lambda _: None)
        with self._changed:
            if not self._cancelled:
                self._reserved = connection
                return
        self._pool.release(connection)
        self.check()

    @contextmanager
    def turn(
        self,
        first_only: bool = False,
        begin_and_send: Begin[C] | None = None,
        join_and_send: Join[C] | None = None,
    ) -> Iterator[C]:
        """A connection, as soon as one is free. Leave it with no statement running.

        If this turn begins the transaction, `begin_and_send` may be called in place of `begin`, to
        send the turn's statement in the same message. It should return once the server is heard
        from, and leave the answer for the turn to read: if it raises `Disconnected` on a connection
        that was idle, it is called again on another. If it was not called, the transaction is open
        and the turn sends its statement as usual.

        `join_and_send` is the same for a further connection. It is called on another thread, and
        has sent the statement only if the turn is given the connection that it was called with.
        """
        offer = _Offer(join_and_send) if join_and_send else None
        with self._failing():
            try:
                connection = self._take(first_only, begin_and_send, offer)
            finally:
                if offer:
                    self._withdraw(offer)
        try:
            with self._failing():
                yield connection
        finally:
            self._put_back(connection)

    def cancel(self, cause: Error | None = None) -> None:
        """Stop the running statements, without waiting. Later turns raise the cause."""
        with self._changed:
            self.fail(cause or Cancelled(f"The query on {self._pool.name} was cancelled"))
            first, self._cancelled = not self._cancelled, True
            if not (first and self._busy):
                return
        in_background(self._interrupt)

    def close(self) -> None:
        """Give the connections back. One in use is cancelled, and follows when its turn ends."""
        self.cancel()
        with self._changed:
            unused = [*self._free, self._reserved]
            self._free, self._reserved = [], None
        for connection in filter(None, unused):
            self._pool.release(connection)

    @contextmanager
    def _failing(self) -> Iterator[None]:
        """The first error is the lease's, and is raised in place of any that follow from it."""
        try:
            yield
        except Error as error:
            unread = self._unread_results(time.monotonic()) if isinstance(error, LockWait) else []
            self.fail(self._held_up_by(unread) if unread else error)
            if self._failure is error:
                raise
            self.check()

    # Taking and giving back

    def _take(
        self, first_only: bool, begin_and_send: Begin[C] | None, offer: _Offer[C] | None
    ) -> C:
        asked = False
        with self._changed:
            while True:
                self.check()
                if offer and offer.is_accepted and offer.connection:
                    accepting, offer.connection = offer.connection, None
                    return accepting
                for connection in self._free:
                    if connection is self._first or not first_only:
                        self._free.remove(connection)
                        self._busy.append(connection)
                        return connection
                if self._first is None and not self._starting:
                    self._starting = True
                    reserved, self._reserved = self._reserved, None
                    break
                if not (first_only or asked) and self._spares + 1 < self._most:
                    asked = True
                    self._spares += 1
                    in_background(self._add_spare, offer)
                if first_only:
                    self._changed.wait()
                else:
                    self._wait_for_any()
        return self._take_first(reserved, begin_and_send)

    def _wait_for_any(self) -> None:
        self._waiting += 1
        try:
            self._changed.wait()
        finally:
            self._waiting -= 1

    def _take_first(self, reserved: C | None, begin_and_send: Begin[C] | None) -> C:
        # The watch would take a slow statement for one that the open results hold up.
        open_results = self._open_results()
        send = self._begin if open_results or begin_and_send is None else begin_and_send

        def begin(connection: C) -> None:
            # The lock may be queued behind one that an open result holds until it is read.
            limited = self.limits_lock_waits or bool(self._open_results())
            self._begin_busily(connection, lambda: send(connection, limited))

        try:
            with self._watch_for(open_results):
                begun = reserved and self._pool.begin_on(reserved, self, begin)
                self._first = begun or self._pool.acquire(self, begin)
            return self._first
        finally:
            with self._changed:
                self._starting = False
                self._changed.notify_all()

    def _begin_busily(self, connection: C, begin: Callable[[], object]) -> None:
        """Beginning may wait for a lock or a pooler, so it too is within reach of `cancel`."""
        with self._changed:
            self.check()
            self._busy.append(connection)
        try:
            begin()
            self.check()
        except BaseException:
            with self._changed:
                self._busy.remove(connection)
            self.check()
            raise

    def _add_spare(self, offer: _Offer[C] | None) -> None:
        """In a thread of its own, since a pooler may hold it up until the query has ended."""

        def join_if_needed(connection: C) -> None:
            join = self._join
            if join is None or not self._waiting:
                raise SourceError("The connection came too late")
            if offer:
                join = partial(self._send_offer, offer)
            self._begin_busily(connection, lambda: join(connection))

        if (spare := self._pool.acquire_spare(self, join_if_needed)) is not None:
            if offer:
                self._accept(offer, spare)
            else:
                self._put_back(spare)
            return
        with self._changed:
            self._spares -= 1
            if not self._pool.wanted:  # the server refused, and would again
                self._most = self._spares + 1

    def _send_offer(self, offer: _Offer[C], connection: C) -> None:
        with self._changed:
            if offer.is_withdrawn:
                raise SourceError("The connection came too late")
            offer.connection = connection
        try:
            offer.join_and_send(connection)
        finally:
            with self._changed:  # it may now go back to the pool, out of reach of `_withdraw`
                offer.connection = None

    def _accept(self, offer: _Offer[C], connection: C) -> None:
        with self._changed:
            offer.connection, offer.is_accepted = connection, True
            self._changed.notify_all()
            if offer.is_withdrawn:
                self._withdraw(offer)

    def _withdraw(self, offer: _Offer[C]) -> None:
        """Stop its statement, unless its turn has taken the connection."""
        with self._changed:
            connection, offer.connection, offer.is_withdrawn = offer.connection, None, True
            if connection is None:
                return
            connection.cancel()
            if offer.is_accepted:  # or else the thread that is joining gives it up
                self._busy.remove(connection)
                self._spares -= 1
                self._pool.discard(connection)

    def _put_back(self, connection: C) -> None:
        with self._changed:
            self._busy.remove(connection)
            self._changed.notify_all()
            cancelled = self._cancelled
            needed = self._waiting > len(self._free) and not self._pool.wanted
            if not cancelled and (needed or connection is self._first):
                self._free.append(connection)
                return
            if connection is not self._first:
                self._spares -= 1
        if cancelled:
            self._pool.discard(connection)  # a cancel still on its way must not hit the next query
        else:
            self._pool.release(connection)

    def _interrupt(self) -> None:
        """A cancel that arrives just before its statement is lost, so it is repeated."""
        for _ in range(round(2 / POLL_SECONDS)):
            with self._changed:
                if not self._busy:
                    return
                for connection in self._busy:
                    with suppress(Error):
                        connection.cancel()
            time.sleep(POLL_SECONDS)

    # Waiting for results that nobody reads

    def _watch_for(self, open_results: list[OpenResult]) -> AbstractContextManager[None]:
        return self._watching_for_open_results() if open_results else nullcontext()

    @contextmanager
    def _watching_for_open_results(self) -> Iterator[None]:
        """Their reader may be this very thread, so waiting for them might never end."""
        started = threading.Event()
        in_background(self._watch, started)
        try:
            yield
        finally:
            started.set()

    def _watch(self, started: threading.Event) -> None:
        began = time.monotonic()
        try:
            while not started.wait(_SLOW_START):
                self._pool.held_up.add(self)  # which has them fetch ahead, and perhaps finish
                if unread := self._blocking_results(began):
                    self.cancel(self._held_up_by(unread))
                    return
        finally:
            self._pool.held_up.discard(self)

    def _blocking_results(self, waiting_since: float) -> list[OpenResult]:
        now = time.monotonic()
        unread = self._unread_results(now)
        if self._pool.is_queued(self):
            all_unread = all(holder.open_result in unread for holder in self._pool.holders)
            return unread if all_unread and now - waiting_since > _UNREAD else []
        # A wait for a lock would have ended by now, so a pooler has no connection to give.
        at_server = bool(self._busy) and now - waiting_since > LOCK_WAIT_SECONDS + _UNREAD
        return unread if at_server else []

    def _open_results(self) -> list[OpenResult]:
        found = (holder.open_result for holder in self._pool.holders if holder is not self)
        return [result for result in dict.fromkeys(found) if result is not None]

    def _unread_results(self, now: float) -> list[OpenResult]:
        return [
            result
            for result in self._open_results()
            if (since := result.paused_since) is not None and now - since > _UNREAD
        ]

    def _held_up_by(self, unread: list[OpenResult]) -> SourceError:
        starts = (" ".join(result.query[:_SHOWN_CHARACTERS].split()) for result in unread)
        listed = "".join(f"\n  {start}" for start in starts)
        return SourceError(
            f"The query cannot start on {self._pool.name} while open results hold its connections"
            " or locks. Read them to the end, close them, or allow more connections"
            f" (max_connections, or the pooler's size). Open results:{listed}"
        )


@contextmanager
def borrow(pool: Pool[C], begin: Begin[C], begin_and_send: Begin[C] | None = None) -> Iterator[C]:
    """A connection for a look-up, which stops when the current statement is cancelled.

    `begin_and_send` is as for `Lease.turn`.
    """
    lease, cancellation = Lease(pool, begin), current()
    try:
        with (
            cancellation.on_cancel(lambda: lease.cancel(cancellation.cause)),
            lease.turn(begin_and_send=begin_and_send) as lent,
        ):
            yield lent
    finally:
        lease.close()
