"""Files as a table."""

from __future__ import annotations

import glob
import os
from collections.abc import Hashable, Sequence
from contextlib import ExitStack
from typing import Any

from thalweg.engines.duckdb.instance import Instance, StrPath
from thalweg.engines.duckdb.quoting import table_function
from thalweg.engines.duckdb.sources import Contents, Source
from thalweg.errors import SourceError


class File:
    """A path, a glob or a list of paths, with the options to read it by."""

    def __init__(self, path: StrPath | Sequence[StrPath], **options: Any) -> None:
        self.path = path
        self.options = options


class Files(Source):
    def __init__(self, file: File) -> None:
        paths = [file.path] if isinstance(file.path, str | os.PathLike) else file.path
        self._patterns = [os.path.abspath(path) for path in paths]
        self._paths()

    def _paths(self) -> list[str]:
        found = [
            p
            for x in self._patterns
            for p in ([x] if os.path.isfile(x) else sorted(glob.glob(x, recursive=True)))
        ]
        if not found:
            raise SourceError(f"No file matches {self._patterns}")
        return found

    def version(self) -> Hashable:
        return tuple((p, (s := os.stat(p)).st_mtime_ns, s.st_size) for p in self._paths())

    def open(self, instance: Instance, cleanup: ExitStack) -> Contents:
        paths = self._paths()
        if paths[0].endswith(".parquet"):
            return Contents(instance, table_function("read_parquet", paths, union_by_name=True))
        reader = "read_json" if "json" in os.path.basename(paths[0]) else "read_csv"
        return Contents(
            instance, table_function(reader, paths, union_by_name=True, sample_size=-1), 10
        )
