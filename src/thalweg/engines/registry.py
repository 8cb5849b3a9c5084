"""Which engine opens which source. Engines register under the entry points `thalweg.engines`."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Callable
from contextlib import closing, suppress
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path

from thalweg.engines.interface import Engine, SourceOptions
from thalweg.engines.locations import has_keywords, scheme_of, sqlite_file

_SQLITE_SUFFIXES = (".sqlite", ".sqlite3", ".db", ".db3")


@cache
def _registered() -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group="thalweg.engines")}


@cache
def engine_classes() -> list[type[Engine]]:
    """Every registered engine that can be imported. Opening a source imports only its own."""
    loaded = []
    for point in _registered().values():
        with suppress(ImportError):
            loaded.append(point.load())
    return [engine for engine in dict.fromkeys(loaded) if isinstance(engine, type)]


def _is_sqlite(location: str) -> bool:
    """SQLite reads the header, since closing the file ourselves would drop its locks."""
    if location.lower().endswith(_SQLITE_SUFFIXES):
        return True
    path = os.path.abspath(os.path.expanduser(location))
    if os.path.isfile(path) and os.path.getsize(path) >= 512:  # the smallest page
        uri = f"{Path(path).as_uri()}?mode=ro&immutable=1"
        with suppress(sqlite3.Error), closing(sqlite3.connect(uri, uri=True)) as file:
            return bool(file.execute("PRAGMA schema_version").fetchall())
    return False


def _scheme(location: str) -> str:
    if location.lower().startswith("file:") and _is_sqlite(sqlite_file(location)):
        return "sqlite"
    if scheme := scheme_of(location):
        return scheme
    if has_keywords(location) and not os.path.exists(location):
        return "postgresql"
    return "sqlite" if _is_sqlite(location) else ""


def open_engine(name: str, source: object, options: Callable[[], SourceOptions]) -> Engine | None:
    """The engine for a URL's scheme, or for a client object's class. DuckDB reads the rest."""
    if isinstance(source, Engine):
        return source
    if not isinstance(source, str | os.PathLike):
        classes = (f"{kind.__module__}.{kind.__name__}" for kind in type(source).__mro__)
        known = next(filter(None, map(_registered().get, classes)), None)
        return None if known is None else known.load()(name, source, options())
    location = os.fsdecode(source)
    point = _registered().get(_scheme(location))
    return None if point is None else point.load()(name, location, options())
