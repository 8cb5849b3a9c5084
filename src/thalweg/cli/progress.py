"""What each source has moved so far, shown on a terminal while a slow query runs."""

from __future__ import annotations

import os
import stat
import sys
from threading import Event, Thread
from time import perf_counter
from typing import TYPE_CHECKING, Self

from thalweg.execution import Stats
from thalweg.execution.records import Movement
from thalweg.session.output.display import counted
from thalweg.session.session import Session
from thalweg.terminal import printable

if TYPE_CHECKING:
    from rich.table import Table

_DELAY_SECONDS = 0.5  # a quicker query shows no progress
_REFRESH_SECONDS = 0.1


class Progress:
    """It leaves no trace once stopped, and shows nothing where the output is piped."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._earlier = session.progress
        self._began = perf_counter()
        self._stopped = Event()
        self._thread = Thread(target=self._watch, daemon=True)

    def __enter__(self) -> Self:
        if sys.stderr.isatty() and not stat.S_ISFIFO(os.fstat(sys.stdout.fileno()).st_mode):
            self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        self._stopped.set()
        if self._thread.is_alive():
            self._thread.join()

    def summary(self, stats: Stats) -> str:
        seconds = f"{perf_counter() - self._began:.3f} s"
        if not stats.transfers:
            return seconds
        moved = counted(stats.rows_moved)
        return f"{seconds} (planning {stats.planning_seconds:.3f} s), {moved} moved"

    def _watch(self) -> None:
        if self._stopped.wait(_DELAY_SECONDS):
            return
        from rich.console import Console
        from rich.live import Live

        plain = {"redirect_stdout": False, "redirect_stderr": False, "auto_refresh": False}
        console = Console(stderr=True, markup=False, emoji=False)
        with Live(None, console=console, transient=True, **plain) as live:  # type: ignore[arg-type]
            while not self._stopped.is_set():
                live.update(self._table(), refresh=True)
                self._stopped.wait(_REFRESH_SECONDS)

    def _table(self) -> Table:
        from rich.filesize import decimal
        from rich.table import Column, Table

        elapsed, stats = perf_counter() - self._began, self._session.progress
        moves = [] if stats is self._earlier else stats.transfers
        figures = (Column(justify="right") for _ in range(3))
        table = Table.grid(Column(style="bold"), *figures, Column(style="dim"), padding=(0, 2))
        for source in dict.fromkeys(move.source for move in moves):
            own = [move for move in moves if move.source == source]
            busy = any(move.finished is None for move in own)
            now = elapsed - stats.planning_seconds
            seconds = max(m.finished or now for m in own) - min(m.started for m in own)
            fetched = sum(move.rows for move in own if move.movement is Movement.FETCH)
            sent = sum(move.rows for move in own) - fetched
            state = "fetching" if busy else "done"
            if sent:
                state += f", {counted(sent)} sent"
            size = decimal(sum(move.bytes for move in own))
            name = printable(source)
            table.add_row(name, counted(fetched), size, f"{max(seconds, 0):.1f} s", state)
        table.add_row("running", "", "", f"{elapsed:.1f} s", "Ctrl-C cancels")
        return table
