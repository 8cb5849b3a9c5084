"""Runs one command, and turns its failure into a message and an exit status."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from collections.abc import Sequence
from importlib import import_module
from types import ModuleType

from thalweg.cli import startup
from thalweg.cli.arguments import parser
from thalweg.errors import Error
from thalweg.signals import stopped_by_signals

_FAILED, _INTERRUPTED = 1, 130


def main(arguments: Sequence[str] | None = None) -> int:
    """With no arguments it is the whole process, and takes the command line."""
    words = sys.argv[1:] if arguments is None else arguments
    given = parser().parse_args(words or ["--help"])
    try:
        with stopped_by_signals():
            command = _command_in_own_process(given) if arguments is None else _command(given)
            command.run(given)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader has all that it wants
        _drop_output()
    except (Error, OSError) as error:
        # Not at the top, since it imports DuckDB.
        from thalweg.session.running.error_translation import as_ours

        print(f"thalweg: {as_ours(error)}", file=sys.stderr)
        return _FAILED
    except KeyboardInterrupt:
        print("thalweg: Interrupted", file=sys.stderr)
        return _INTERRUPTED
    return 0


def _command(given: Namespace) -> ModuleType:
    """Each command is a module, so that none waits for the imports of another."""
    return import_module(f"thalweg.cli.{given.command}")


def _command_in_own_process(given: Namespace) -> ModuleType:
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    with startup.importing():
        return _command(given)


def _drop_output() -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
