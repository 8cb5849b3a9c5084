"""Lets a query cancel what a source does for it before it has a snapshot, such as a look-up."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class Errands:
    """Those begun by one thread, while it is `watching`."""

    def __init__(self) -> None:
        self._cancelled = False
        self._running: list[Callable[[], None]] = []

    @contextmanager
    def watching(self) -> Iterator[None]:
        token = _watcher.set(self)
        try:
            yield
        finally:
            _watcher.reset(token)

    def cancel(self) -> None:
        self._cancelled = True
        for cancel in list(self._running):
            cancel()


_watcher: ContextVar[Errands] = ContextVar("watcher")


@contextmanager
def errand(cancel: Callable[[], None]) -> Iterator[None]:
    watcher = _watcher.get(Errands())
    watcher._running.append(cancel)
    try:
        if watcher._cancelled:
            cancel()
        yield
    finally:
        watcher._running.remove(cancel)
