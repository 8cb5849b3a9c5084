"""How a statement is stopped, in whatever phase it is.

Each statement has one `Cancellation`, which is in force on the thread that works for it. Long
Python loops call `checkpoint`. Anything that blocks says with `on_cancel` how it can be woken.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from threading import Lock, Thread
from typing import Protocol, TypeVar

from thalweg.errors import Error

T = TypeVar("T")

POLL_SECONDS = 0.05
"""How often a wait that nothing can wake looks at whether it was cancelled."""

STOP_SECONDS = 1.0
"""How long a server is given to answer a request to stop, before its connection is cut."""


class Cancellation:
    """Any thread may cancel. The first cause is the one that the statement raises."""

    def __init__(self) -> None:
        self.cause: Error | None = None
        self.ended = False  # the statement is over, and its result is read or closed
        self._stops: list[Callable[[], None]] = []
        self._first = Lock()

    def cancel(self, cause: Error) -> None:
        if self.mark(cause):
            self.wake()

    def mark(self, cause: Error) -> bool:
        """The first half of cancelling. False if it was cancelled already."""
        if is_first := self._first.acquire(blocking=False):
            self.cause = cause
        return is_first

    def wake(self) -> None:
        """The second half, which stops whatever is running or waiting."""
        for stop in list(self._stops):
            stop()

    def check(self) -> None:
        if self.cause is not None:
            raise self.cause

    @contextmanager
    def in_force(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    @contextmanager
    def on_cancel(self, stop: Callable[[], None]) -> Iterator[None]:
        """While inside, cancelling calls `stop`, which must not block or raise."""
        self.add_stop(stop)
        try:
            self.check()
            yield
        finally:
            self.remove_stop(stop)

    def add_stop(self, stop: Callable[[], None]) -> None:
        """It is not called for a cancel that has come already."""
        self._stops.append(stop)

    def remove_stop(self, stop: Callable[[], None]) -> None:
        self._stops.remove(stop)


_current: ContextVar[Cancellation | None] = ContextVar("cancellation", default=None)


def in_force() -> Cancellation | None:
    return _current.get()


def current() -> Cancellation:
    """That of the statement for which this thread works. Outside any, one that never comes."""
    return _current.get() or Cancellation()


def checkpoint() -> None:
    """Raise `Cancelled` if the statement has been cancelled. It costs about as much as a call."""
    cancellation = _current.get()
    if cancellation is not None and cancellation.cause is not None:
        raise cancellation.cause


class _Lockable(Protocol):
    def acquire(self, blocking: bool = ..., timeout: float = ...) -> bool: ...

    def release(self) -> None: ...


@contextmanager
def holding(lock: _Lockable) -> Iterator[None]:
    """`with lock`, for one that another statement may hold for long."""
    while not lock.acquire(timeout=POLL_SECONDS):
        checkpoint()
    try:
        checkpoint()
        yield
    finally:
        lock.release()


def in_background(work: Callable[..., object], *args: object) -> None:
    try:
        Thread(target=work, args=args, name="thalweg-background", daemon=True).start()
    except RuntimeError:  # Python starts no thread while it exits
        work(*args)


def abandonable(
    call: Callable[[], T],
    discard: Callable[[T], object] = lambda result: None,
    check: Callable[[], None] = checkpoint,
) -> T:
    """Make a call that nothing can interrupt, such as a login, on a thread of its own.

    If `check` raises meanwhile, the call is left to end by itself, and its result is discarded.
    """
    outcome: Future[T] = Future()

    def discard_outcome(_: object) -> None:
        if outcome.exception() is None:
            discard(outcome.result())

    check()
    in_background(copy_context().run, _settle, outcome, call)
    try:
        while not wait([outcome], POLL_SECONDS).done:
            check()
    except BaseException:
        outcome.add_done_callback(discard_outcome)
        raise
    return outcome.result()


def concurrently(calls: Sequence[Callable[[], T]]) -> list[Future[T]]:
    """The outcomes of calls that wait for different servers. The first runs on this thread."""
    outcomes: list[Future[T]] = [Future() for _ in calls]
    for outcome, call in zip(outcomes[1:], calls[1:], strict=True):
        in_background(copy_context().run, _settle, outcome, call)
    if calls:
        try:
            outcomes[0].set_result(calls[0]())
        except Error as error:
            outcomes[0].set_exception(error)
    while wait(outcomes, POLL_SECONDS).not_done:
        checkpoint()
    return outcomes


def _settle(outcome: Future[T], call: Callable[[], T]) -> None:
    try:
        outcome.set_result(call())
    except BaseException as error:
        outcome.set_exception(error)
