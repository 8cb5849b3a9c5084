"""Paths as the source of a table."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from thalweg.engines.duckdb.files.options import File, Options, format_by_name
from thalweg.engines.duckdb.files.storage.change_detection import LocalFiles, StoredObjects
from thalweg.engines.duckdb.files.storage.listing import ListedFile, list_files
from thalweg.engines.duckdb.instance import Instance
from thalweg.engines.duckdb.sources import Contents, Source, Watch
from thalweg.errors import SourceError
from thalweg.secrecy import URL_FORM

if TYPE_CHECKING:
    from thalweg.engines.duckdb.files.remote import Store

Reader = Callable[[Instance, Sequence[str], Options, ExitStack], Contents]
_READERS = {  # by name, so that each is imported only when its format is met
    "parquet": "parquet:open_parquet",
    "csv": "tabular.csv_table:open_csv",
    "json": "json_files:open_json",
    "excel": "tabular.workbooks:open_workbooks",
}


class Files(Source):
    def __init__(self, file: File) -> None:
        self._options = options = Options.parse(file.options)
        self._patterns = _patterns(file)
        self._store: Store | None = None
        if options.filesystem is not None or any("://" in path for path in self._patterns):
            from thalweg.engines.duckdb.files import remote

            for url in self._patterns:
                _check_url(url, options)
            self._store = remote.Store(options)
        else:
            self._patterns = [os.path.abspath(os.path.expanduser(p)) for p in self._patterns]
        self.format = self._format([entry.path for entry in self.version()])

    def version(self) -> tuple[ListedFile, ...]:
        """The files that match now. The listing differs once one is added, dropped or changed."""
        list_matches = self._store.list if self._store else list_files
        return tuple(entry for pattern in self._patterns for entry in list_matches(pattern))

    @property
    def is_remote(self) -> bool:
        return self._store is not None

    def watch(self, name: str, version: Sequence[ListedFile]) -> Watch | None:
        if self._store is None:
            return LocalFiles(name, version, may_grow=self.format in ("csv", "json"))
        downloaded = self.format != "parquet"  # a private copy cannot change while it is read
        return None if downloaded else StoredObjects(name, version, self.version)

    def open(self, instance: Instance, cleanup: ExitStack) -> Contents:
        paths = [entry.path for entry in self.version()]
        format = self._format(paths)
        if self._store and format == "parquet":
            contents = self._store.open_parquet(instance, paths, cleanup)
            scheme, separator, _ = self._patterns[0].rpartition("://")
            contents.files = tuple(f"{scheme}://{path}" for path in paths) if separator else ()
            return contents
        if self._store:
            paths = [self._store.download(instance, path, cleanup) for path in paths]
        read: Reader = resolve_name(f"{__package__}.{_READERS[format]}")
        return read(instance, paths, self._options, cleanup)

    def _format(self, paths: Sequence[str]) -> str:
        first = paths[0]
        format = self._options.format_of(first)
        if not self._options.format:
            for path in paths:
                if format_by_name(path) != format:
                    raise SourceError(f"{first} and {path} differ in format. Pick one with a glob")
        if format == "duckdb" and (self._store or len(paths) > 1):
            raise SourceError("a DuckDB database is attached by the path of one local file")
        return format


def _patterns(file: File) -> list[str]:
    paths = [file.path] if isinstance(file.path, str | os.PathLike) else file.path
    if not paths or not all(isinstance(path, str | os.PathLike) and path for path in paths):
        raise SourceError("expected a path, a glob, or a list of them")
    return [os.fspath(path) for path in paths]


def _advice(scheme: str) -> str:
    """For a URL that nothing opens. Its scheme may be that of a store or of a database."""
    if scheme in ("http", "https"):
        return "a web address cannot be attached. Download the file, and attach its path"
    databases = (
        f"The databases are PostgreSQL ({URL_FORM}), MySQL and MariaDB (mysql://), Spark (sc://)"
        " and SQLite (a path). From any other, attach an exported file or a DataFrame"
    )
    if scheme.startswith("jdbc:"):
        return f"this JDBC address is not understood. {databases}"
    return (
        f"no engine opens this kind of URL. {databases}."
        " For files in a store other than s3://, pass a pyarrow or fsspec filesystem="
    )


def _check_url(url: str, options: Options) -> None:
    """The messages leave the URL out, since it may hold a secret."""
    scheme, _, rest = url.rpartition("://")
    if options.filesystem is None and scheme != "s3":
        raise SourceError(_advice(scheme.lower()))
    if scheme and (":" in rest.split("/")[0] or "@" in rest.split("/")[0]):
        raise SourceError("pass credentials and the endpoint in storage_options=, not in the URL")
