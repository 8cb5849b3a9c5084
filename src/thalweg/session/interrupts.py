"""Ctrl-C, while the main thread is inside DuckDB.

Python handles a signal only between its own instructions, and DuckDB may not return to them until
a source has sent more rows. So another thread is told of the signal, and stops the query.
"""

from __future__ import annotations

import os
import signal
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from threading import Thread, current_thread, main_thread


class Interrupter:
    """A handler that raises as Python's own does, and remembers that it did."""

    pressed = False

    def __call__(self, *_: object) -> None:
        self.pressed = True
        raise KeyboardInterrupt


class _Listener:
    def __init__(self) -> None:
        self.stops: list[Callable[[], None]] = []
        self._receiver, self._sender = socket.socketpair()
        self._sender.setblocking(False)
        self._displaced = -1  # such as an event loop's, which must still hear of signals
        Thread(target=self._listen, name="ctrl-c", daemon=True).start()

    def begin(self) -> None:
        if (previous := signal.set_wakeup_fd(self._sender.fileno())) != self._sender.fileno():
            self._displaced = previous

    def end(self) -> None:
        signal.set_wakeup_fd(self._displaced)

    def _listen(self) -> None:
        while numbers := self._receiver.recv(64):
            with suppress(OSError):
                os.write(self._displaced, numbers)
            if signal.SIGINT in numbers:
                for stop in list(self.stops):
                    stop()


@cache
def _listener(process: int) -> _Listener:
    """One for each process, since a thread does not survive a fork."""
    return _Listener()


@contextmanager
def on_ctrl_c(stop: Callable[[], None]) -> Iterator[None]:
    """Call `stop` on Ctrl-C, unless the program handles it in its own way."""
    handler = signal.getsignal(signal.SIGINT)
    usual = handler is signal.default_int_handler or isinstance(handler, Interrupter)
    if current_thread() is not main_thread() or not usual:
        yield
        return
    listener = _listener(os.getpid())
    listener.begin()
    listener.stops.append(stop)
    try:
        yield
    finally:  # generators end in any order, and on any thread
        listener.stops.remove(stop)
        if not listener.stops and current_thread() is main_thread():
            listener.end()
