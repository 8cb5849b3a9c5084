"""From a command's arguments to its session and its SQL."""

from __future__ import annotations

import logging
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from thalweg.errors import Error
from thalweg.secrecy import shown
from thalweg.session.connecting import connect
from thalweg.session.session import Session

_PASSED = ("database", "time_zone", "timeout", "memory_limit", "threads", "max_connections")


def open_session(given: Namespace) -> Session:
    if given.verbose:
        logging.basicConfig(format="%(name)s: %(message)s")
        logging.getLogger("thalweg").setLevel(logging.INFO if given.verbose == 1 else logging.DEBUG)
    names = [name.lower() for name, _ in given.source]
    for name in names:
        if names.count(name) > 1:
            raise Error(f"Two sources are named {shown(name)}")
    options = {name: value for name in _PASSED if (value := getattr(given, name)) is not None}
    config = None if given.no_config else given.config or _nearest_project()
    return connect(dict(given.source), config=config, **options, **hints(given))


def hints(given: Namespace) -> dict[str, Any]:
    pins = [pin.rpartition("=") for pin in given.pin or ()]
    pin: object = {kind: engine for kind, _, engine in pins}
    if any(not kind for kind, _, _ in pins):
        if len(pins) > 1:
            raise Error("Pin all work to one engine, or each kind as KIND=ENGINE")
        pin = pins[0][2]
    found = {"pushdown": given.pushdown, "disabled_rules": given.disable_rule, "pin": pin}
    return {name: value for name, value in found.items() if value}


def read_sql(given: Namespace) -> str:
    if given.sql not in (None, "-"):
        return str(given.sql)
    if given.file is None and given.sql is None and sys.stdin.isatty():
        raise Error("Give the SQL as an argument, with -f FILE, or on standard input")
    return read_text(given.file or "-")


def read_text(path: str) -> str:
    try:
        data = sys.stdin.buffer.read() if path == "-" else Path(path).expanduser().read_bytes()
        return data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except OSError as error:
        raise Error(f"Cannot read {shown(path)}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise Error(
            f"Cannot read {'the input' if path == '-' else path}: it is not UTF-8"
        ) from None


def _nearest_project() -> Path | None:
    if (here := Path("thalweg.toml")).is_file():
        return here
    return next((path for folder in Path.cwd().parents if (path := folder / here).is_file()), None)
