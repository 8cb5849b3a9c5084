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
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from threading import RLock, Thread, get_ident, local, main_thread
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


def _own_listener() -> _Listener | None:
    """Only the main thread has signals."""
    return _listener(os.getpid()) if get_ident() == main_thread().ident else None


class stopped_by_signals:
    """A signal calls `stop`. Ctrl-C then raises `KeyboardInterrupt`, and SIGTERM ends the process.

    Either may land inside DuckDB or Arrow, which would report it as an error of their own.
    """

    def __init__(self, stop: Callable[[], None] = lambda: None) -> None:
        self._stop = stop
        self._listener = _own_listener()
        self._taken: list[int] = []

    def __enter__(self) -> None:
        if (listener := self._listener) is None:
            return
        self._interrupts, self._was_alone = listener.interrupts, listener.is_alone
        listener.stops.append(self._stop)
        try:
            self._catch(listener)
        except BaseException as error:  # a signal, already
            self.__exit__(None, error, None)
            raise

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if (listener := self._listener) is None:
            return
        try:
            self._put_back(listener)
        finally:
            is_interrupted = listener.interrupts > self._interrupts
            if is_interrupted:
                listener.catch_up()
            listener.stops.pop()
            listener.is_alone = self._was_alone
            if listener.terminated and not listener.stops:
                _terminate()
        if isinstance(error, Exception) and listener.terminated:
            raise _Terminated from None
        if isinstance(error, Exception) and is_interrupted:
            raise KeyboardInterrupt from None

    def _catch(self, listener: _Listener) -> None:
        taken, is_alone = [], _ALARM is None or not callable(signal.getsignal(_ALARM))
        for number, usual in _USUAL_HANDLERS.items():
            handler = signal.getsignal(number)
            if handler is usual:
                taken.append(number)
            elif callable(handler) and handler is not listener:
                is_alone = False
        listener.is_alone = is_alone
        if not taken:
            return
        self._caught, ours = listener.caught, listener.sender.fileno()
        self._wakeup, self._taken = signal.set_wakeup_fd(ours), taken
        if self._wakeup != ours:
            listener.displaced = self._wakeup
        listener.caught = self._caught.union(taken)
        for number in taken:
            signal.signal(number, listener)

    def _put_back(self, listener: _Listener) -> None:
        if not self._taken:
            return
        listener.caught = self._caught
        signal.set_wakeup_fd(self._wakeup)
        for number in self._taken:
            if (handler := signal.signal(number, _USUAL_HANDLERS[number])) is not listener:
                signal.signal(number, handler)  # which the program has set meanwhile


def can_be_deferred() -> bool:
    """Whether this thread may block in a driver, and count on another to hear signals for it."""
    listener = _own_listener()
    return listener is None or listener.is_alone


class deferred:
    """A signal still stops the statement, but is raised only on the way out.

    Raised inside a pool or a driver, it could lose a connection. A second one does not wait.
    """

    def __enter__(self) -> None:
        self._listener = _own_listener()
        if self._listener is not None:
            self._listener.is_deferring = True

    def __exit__(self, *_: object) -> None:
        if (listener := self._listener) is None:
            return
        listener.is_deferring = False
        raised, listener.deferred = listener.deferred, None
        if raised is not None:
            raise raised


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
