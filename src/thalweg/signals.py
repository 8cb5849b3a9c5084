"""Ctrl-C and SIGTERM, while the main thread is inside Thalweg.

Python handles a signal only between its own instructions, and DuckDB may not return to them until
a source has sent more rows. So another thread is told of the signal, and stops the statement.
A signal that the program handles or ignores is left to it, and all is put back on the way out.
"""

from __future__ import annotations

import os
import selectors
import signal
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from threading import RLock, Thread, current_thread, local, main_thread
from typing import Any, Protocol
from weakref import WeakSet

_USUAL_HANDLERS: dict[int, Any] = {
    signal.SIGINT: signal.default_int_handler,
    signal.SIGTERM: signal.SIG_DFL,
}
_ALARM = getattr(signal, "SIGALRM", None)  # by which programs limit the time of a call


class Closeable(Protocol):
    def close(self) -> None: ...


closed_on_sigterm: WeakSet[Closeable] = WeakSet()


class _Terminated(BaseException):
    """Unwinds the stack after a SIGTERM, so that drafts are removed before the process ends."""


class _Listener:
    def __init__(self) -> None:
        self.stops: list[Callable[[], None]] = []
        self.caught: set[int] = set()  # the signals whose handler is ours
        self.interrupts = 0
        self.terminated = False
        self.is_alone = False  # the program has no handler that may want to end a call
        self.is_deferring = False
        self.deferred: BaseException | None = None
        self.displaced = -1  # another wake-up descriptor, such as an event loop's
        self._receiver, self.sender = socket.socketpair()
        self.sender.setblocking(False)
        self._receiver.setblocking(False)
        self._acting = RLock()
        Thread(target=self._listen, name="signals", daemon=True).start()

    def __call__(self, number: int, _: object) -> None:
        raised: BaseException
        if number == signal.SIGINT:
            self.interrupts += 1
            raised = KeyboardInterrupt()
        else:
            self.terminated = True
            signal.signal(signal.SIGTERM, signal.SIG_DFL)  # a second one does not wait
            raised = _Terminated()
        if not self.is_deferring or self.deferred is not None:
            raise raised
        self.deferred = raised

    def _listen(self) -> None:
        with selectors.DefaultSelector() as selector:
            selector.register(self._receiver, selectors.EVENT_READ)
            while selector.select():
                self.catch_up()

    def catch_up(self) -> None:
        """Act on the signals so far, so that none is left over to stop a later statement."""
        with self._acting, suppress(BlockingIOError):
            while numbers := self._receiver.recv(64):
                with suppress(OSError):
                    os.write(self.displaced, numbers)
                if not self.caught.isdisjoint(numbers):
                    for stop in list(self.stops):
                        stop()


@cache
def _listener(process: int) -> _Listener:
    """One for each process, since a thread does not survive a fork."""
    return _Listener()


@contextmanager
def stopped_by_signals(stop: Callable[[], None] = lambda: None) -> Iterator[None]:
    """A signal calls `stop`. Ctrl-C then raises `KeyboardInterrupt`, and SIGTERM ends the process.

    Either may land inside DuckDB or Arrow, which would report it as an error of their own.
    """
    if current_thread() is not main_thread():
        yield
        return
    listener = _listener(os.getpid())
    interrupts = listener.interrupts
    listener.stops.append(stop)
    try:
        with _catching(listener):
            yield
    except Exception:
        if listener.terminated:
            raise _Terminated from None
        if listener.interrupts > interrupts:
            raise KeyboardInterrupt from None
        raise
    finally:
        if listener.interrupts > interrupts:
            listener.catch_up()
        listener.stops.pop()
        listener.is_alone &= bool(listener.stops)
        if listener.terminated and not listener.stops:
            _terminate()


def can_be_deferred() -> bool:
    """Whether this thread may block in a driver, and count on another to hear signals for it."""
    return current_thread() is not main_thread() or _listener(os.getpid()).is_alone


@contextmanager
def deferred() -> Iterator[None]:
    """A signal still stops the statement, but is raised only on the way out.

    Raised inside a pool or a driver, it could lose a connection. A second one does not wait.
    """
    if current_thread() is not main_thread():
        yield
        return
    listener = _listener(os.getpid())
    listener.is_deferring = True
    try:
        yield
    finally:
        listener.is_deferring = False
        raised, listener.deferred = listener.deferred, None
        if raised is not None:
            raise raised


@contextmanager
def _catching(listener: _Listener) -> Iterator[None]:
    handlers = {number: signal.getsignal(number) for number in _USUAL_HANDLERS}
    taken = [number for number, usual in _USUAL_HANDLERS.items() if handlers[number] is usual]
    others = [handler for number, handler in handlers.items() if number not in taken]
    if _ALARM is not None:
        others.append(signal.getsignal(_ALARM))
    listener.is_alone = not any(callable(h) and h is not listener for h in others)
    if not taken:
        yield
        return
    caught, ours = listener.caught, listener.sender.fileno()
    if (previous := signal.set_wakeup_fd(ours)) != ours:
        listener.displaced = previous
    try:
        listener.caught = {*caught, *taken}
        for number in taken:
            signal.signal(number, listener)
        yield
    finally:
        listener.caught = caught
        signal.set_wakeup_fd(previous)
        for number in taken:
            if signal.getsignal(number) is listener:
                signal.signal(number, _USUAL_HANDLERS[number])


def _before_fork() -> None:
    """Until the child has let go of the listener, a signal sent to it would reach the parent's."""
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, _USUAL_HANDLERS)


def _after_fork() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


def _in_child() -> None:
    for number, usual in _USUAL_HANDLERS.items():
        if isinstance(listener := signal.getsignal(number), _Listener):
            signal.signal(number, usual)
            signal.set_wakeup_fd(listener.displaced)
    _after_fork()


_forking = local()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_child)


def _terminate() -> None:
    try:
        for session in list(closed_on_sigterm):
            with suppress(Exception):
                session.close()
    finally:
        signal.raise_signal(signal.SIGTERM)
        os._exit(128 + signal.SIGTERM)  # the first process of a container ignores the signal
