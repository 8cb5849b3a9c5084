"""Stopping a DuckDB cursor from another thread."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Event

import duckdb

from thalweg.cancellation import POLL_SECONDS, checkpoint, current, in_background


def interrupt_until(interrupt: Callable[[], None], stopped: Event) -> None:
    """DuckDB forgets an interrupt that comes just before its statement, so it is repeated."""

    def repeat() -> None:
        while not stopped.is_set():
            with suppress(duckdb.Error):  # it may be closed already
                interrupt()
            stopped.wait(POLL_SECONDS)

    in_background(repeat)


@contextmanager
def stopping(cursor: duckdb.DuckDBPyConnection) -> Iterator[None]:
    """Inside, the cursor stops when the current statement is cancelled."""
    stopped = Event()
    try:
        with current().on_cancel(lambda: interrupt_until(cursor.interrupt, stopped)):
            yield
    except duckdb.Error:
        checkpoint()
        raise
    finally:
        stopped.set()


@contextmanager
def interruptible(cursor: duckdb.DuckDBPyConnection) -> Iterator[duckdb.DuckDBPyConnection]:
    """The cursor, which stops when the current statement is cancelled, and is closed after use."""
    with cursor, stopping(cursor):
        yield cursor
