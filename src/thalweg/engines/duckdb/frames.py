"""pandas, Polars and Arrow objects, which DuckDB scans where they lie."""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any

from thalweg.engines.duckdb.instance import Instance
from thalweg.engines.duckdb.sources import Contents, Source, expose, store
from thalweg.errors import SourceError


def kinds(value: object) -> set[str]:
    """Its classes, as "library.Class": asking `isinstance` would import each library."""
    return {f"{kind.__module__.split('.')[0]}.{kind.__name__}" for kind in type(value).__mro__}


def frame_source(rows: Any) -> Source:
    if kinds(rows) & {
        "pandas.DataFrame",
        "polars.DataFrame",
        "polars.LazyFrame",
        "pyarrow.Table",
        "pyarrow.Dataset",
    }:
        return Frame(rows)
    if hasattr(rows, "__arrow_c_stream__"):
        return Stream(rows)
    raise SourceError(f"Cannot attach a {type(rows).__name__}: give a path or a DataFrame")


class Frame(Source):
    def __init__(self, frame: Any) -> None:
        self._frame = frame

    def open(self, instance: Instance, cleanup: ExitStack) -> Contents:
        return Contents(instance, expose(instance, self._frame, cleanup))


class Stream(Frame):
    """Batches that can be read only once, so they are kept in a table that can spill."""

    def open(self, instance: Instance, cleanup: ExitStack) -> Contents:
        view = expose(instance, self._frame, cleanup)
        return Contents(instance, store(instance, f"FROM {view}", cleanup))
