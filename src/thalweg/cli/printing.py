"""Results on standard output."""

from __future__ import annotations

import os
import stat
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from shutil import get_terminal_size

from thalweg.binder import Parameters
from thalweg.cli.arguments import TERMINAL_ROWS
from thalweg.cli.progress import Progress
from thalweg.session.output.display import counted
from thalweg.session.output.result import Result
from thalweg.session.output.text_formats import TEXT_FORMATS, csv_lines
from thalweg.session.session import Session
from thalweg.session.statements.inspection import PLAN_COLUMNS
from thalweg.terminal import LAYOUT, printable


@dataclass
class Printer:
    session: Session
    format: str = "table"
    max_rows: int | None = None  # 0 for all of them
    timing: bool = False
    counts: bool = False  # whether to tell how many rows a statement wrote

    def run(self, sql: str, parameters: Parameters = None) -> None:
        """Run a script, and print each statement's result before the next begins."""
        results = self.session.results(sql, parameters)
        while True:
            with Progress(self.session) as progress:
                if (result := next(results, None)) is None:
                    return
                with result:
                    self._print(result, progress)
            if self.timing:
                print(progress.summary(result.stats), file=sys.stderr)

    def _print(self, result: Result, progress: Progress) -> None:
        if self.format == "csv" and result.has_rows and _is_redirected_to_file():
            from thalweg.session.output.csv_signing import write_to_redirected  # slow to import

            write_to_redirected(sys.stdout, result.columns, csv_lines(result))
            sys.stdout.flush()
            return
        terminal = sys.stdout.isatty()
        for text in self._texts(result, terminal):
            if terminal:
                progress.stop()
            sys.stdout.write(printable(text, LAYOUT) if terminal else text)
        sys.stdout.flush()

    def _texts(self, result: Result, terminal: bool) -> Iterator[str]:
        if not result.has_rows:
            if self.counts and result.rows_written is not None:
                yield f"{counted(result.rows_written)} affected\n"
        elif self.format != "table":
            yield from TEXT_FORMATS[self.format](result)
        elif result.columns == PLAN_COLUMNS:
            yield from (f"{plan}\n" for _, plan in result.fetchall())
        else:
            limit = self.max_rows
            if limit is None and terminal:
                limit = TERMINAL_ROWS
            width = get_terminal_size().columns if terminal else None
            yield from (f"{line}\n" for line in result.grid(limit or None).lines(width))


def _is_redirected_to_file() -> bool:
    try:
        return stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode)
    except OSError:  # a stream in memory has no descriptor
        return False
