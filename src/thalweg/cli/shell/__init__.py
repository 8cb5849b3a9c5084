"""`thalweg shell`."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Callable

from thalweg.cli.opening import open_session, read_text
from thalweg.cli.printing import Printer
from thalweg.cli.shell import commands
from thalweg.cli.shell.completion import Names
from thalweg.cli.shell.prompt import prompt
from thalweg.errors import Error
from thalweg.signals import stopped_by_signals
from thalweg.terminal import printable


def run(given: Namespace) -> None:
    with open_session(given) as db:
        terminal = sys.stdin.isatty()
        printer = Printer(
            db, given.format or "table", given.max_rows, timing=terminal, counts=terminal
        )
        if given.sql:
            printer.run(given.sql)
        if terminal:
            listed = ", ".join(db.sources) or "none yet; use ATTACH 'url or file' AS name;"
            print(f"Sources: {printable(listed)}")
            print("End each statement with ;  Type .help for help.")
            names = Names(db)
            _read_and_run(prompt(names), printer, names)
        else:
            commands.run_script(read_text("-"), printer)


def _read_and_run(ask: Callable[[], str], printer: Printer, names: Names) -> None:
    while True:
        try:
            text = ask()
        except KeyboardInterrupt:
            continue
        except EOFError:
            return
        try:
            with stopped_by_signals():
                if not commands.run_script(text, printer):
                    return
        except KeyboardInterrupt:
            printer.session.cancel()
            print("\rCancelled", file=sys.stderr)
        except Error as error:
            print(error, file=sys.stderr)
        names.forget()
