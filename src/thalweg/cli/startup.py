"""Quicker imports for the command line, where they take most of a short query's time."""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager


class _NoPandas:
    """DuckDB and Arrow import pandas only to ask whether a value is a DataFrame.

    On a command line none is, so they are told that it is absent. Any other library still gets it.
    """

    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name != "pandas":
            return
        frame = sys._getframe(1)
        while frame.f_back and "importlib" in frame.f_globals.get("__name__", ""):
            frame = frame.f_back
        if frame.f_globals.get("__name__", "").startswith(("thalweg.", "duckdb", "pyarrow")):
            raise ModuleNotFoundError(name=name)


@contextmanager
def importing() -> Iterator[None]:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy would start threads that only spin
    sys.meta_path.insert(0, _NoPandas())
    gc.disable()
    yield
    gc.freeze()  # the collector need never walk the modules, now or at exit
    gc.enable()
