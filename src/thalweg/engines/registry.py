"""Which engine opens which source. Engines register under the entry points `thalweg.engines`."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import EntryPoint, entry_points

from thalweg.engines.interface import Engine, SourceOptions
from thalweg.engines.locations import implied_scheme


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


def open_engine(name: str, source: object, options: Callable[[], SourceOptions]) -> Engine | None:
    """The engine for a URL's scheme, or for a client object's class. DuckDB reads the rest."""
    if isinstance(source, Engine):
        return source
    if not isinstance(source, str | os.PathLike):
        classes = (f"{kind.__module__}.{kind.__name__}" for kind in type(source).__mro__)
        known = next(filter(None, map(_registered().get, classes)), None)
        return None if known is None else known.load()(name, source, options())
    location = os.fsdecode(source)
    point = _registered().get(implied_scheme(location))
    return None if point is None else point.load()(name, location, options())
