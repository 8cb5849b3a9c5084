"""Runs one command, and turns its failure into a message and an exit status."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from importlib import import_module

from thalweg.cli.arguments import parser
from thalweg.errors import Error

_FAILED, _INTERRUPTED = 1, 130


def main(arguments: Sequence[str] | None = None) -> int:
    given = parser().parse_args(arguments)
    try:
        # Each command is a module, so that none waits for the imports of another.
        import_module(f"thalweg.cli.{given.command}").run(given)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader has all that it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (Error, OSError) as error:
        print(f"thalweg: {error}", file=sys.stderr)
        return _FAILED
    except KeyboardInterrupt:
        print("thalweg: Interrupted", file=sys.stderr)
        return _INTERRUPTED
    return 0
