"""Files in S3, or in any pyarrow or fsspec file system."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import ExitStack
from fnmatch import fnmatchcase
from posixpath import basename
from shutil import copyfileobj

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.fs as fs

from thalweg.engines.duckdb.files.listing import Entry, is_data, matched
from thalweg.engines.duckdb.files.options import Options
from thalweg.engines.duckdb.files.text import private_copy
from thalweg.engines.duckdb.frames import Dataset
from thalweg.engines.duckdb.instance import Instance
from thalweg.engines.duckdb.sources import Contents
from thalweg.errors import SourceError
from thalweg.secrecy import hiding, hiding_secrets

_PUBLIC_OPTIONS = {"region", "endpoint_override", "scheme"}
_ARROW_TYPES = {"BIGINT": pa.int64(), "DATE": pa.date32(), "VARCHAR": pa.string()}


class Store:
    def __init__(self, options: Options) -> None:
        self._options = options
        if isinstance(options.filesystem, fs.FileSystem):
            self._files = options.filesystem
        elif options.filesystem is not None:
            self._files = fs.PyFileSystem(fs.FSSpecHandler(options.filesystem))
        else:
            try:
                self._files = fs.S3FileSystem(**options.storage_options)
            except (TypeError, ValueError) as error:
                raise SourceError(f"wrong storage_options: {self._redact(error)}") from None

    def _redact(self, error: Exception, *locations: str) -> str:
        """Arrow quotes the options, the bucket and the key that it was given."""
        options = self._options.storage_options
        secrets = [str(options[name]) for name in options.keys() - _PUBLIC_OPTIONS]
        values = [*map(str, options), *map(str, options.values()), *locations]
        return hiding_secrets(hiding(str(error), values), secrets)

    def list(self, url: str) -> list[Entry]:
        pattern = url.split("://")[-1].rstrip("/")
        try:
            found = self._matching(pattern)
        except (OSError, ValueError) as error:
            raise SourceError(self._redact(error, pattern, *pattern.split("/"))) from None
        return matched(url, sorted(Entry(info.path, (info.size, info.mtime_ns)) for info in found))

    def _matching(self, pattern: str) -> Sequence[fs.FileInfo]:
        parts = pattern.split("/")
        fixed = next((at for at, part in enumerate(parts) if re.search(r"[*?[]", part)), len(parts))
        root, rest = "/".join(parts[:fixed]), parts[fixed:]
        if not rest and (info := self._files.get_file_info(root)).is_file:
            found = [info]
        else:
            deep = len(rest) != 1 or rest == ["**"]
            below = fs.FileSelector(root, allow_not_found=True, recursive=deep)
            found = [
                info
                for info in self._files.get_file_info(below)
                if info.is_file
                and _wanted(info.path.lstrip("/")[len(root.lstrip("/")) + 1 :], rest)
            ]
        return found

    def open_parquet(
        self, instance: Instance, paths: Sequence[str], cleanup: ExitStack
    ) -> Contents:
        """As a dataset, so that DuckDB's filters and columns decide what is fetched."""
        keys = self._options.partitions(paths)
        partitions = pa.schema((key, _ARROW_TYPES[type]) for key, type in keys.items())
        files = ds.dataset(paths, format="parquet", filesystem=self._files).get_fragments()
        stored = pa.unify_schemas(
            [file.physical_schema for file in files], promote_options="permissive"
        )
        dataset = ds.dataset(
            paths,
            schema=pa.schema(
                [
                    *(field.with_nullable(True) for field in stored if field.name not in keys),
                    *partitions,
                ]
            ),
            format="parquet",
            filesystem=self._files,
            partitioning=ds.partitioning(partitions, flavor="hive") if keys else None,
        )
        return Dataset(instance, dataset, cleanup)

    def download(self, instance: Instance, path: str, cleanup: ExitStack) -> str:
        """Text has to be read whole for its types anyway, so it is fetched once per version."""
        copy = private_copy(instance, path, basename(path), cleanup)
        with (
            self._files.open_input_stream(path, compression=None) as stream,
            copy.open("wb") as out,
        ):
            copyfileobj(stream, out, 1 << 23)
        return str(copy)


def _wanted(relative_path: str, pattern: Sequence[str]) -> bool:
    return _matches(relative_path.split("/"), pattern) if pattern else is_data(relative_path)


def _matches(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    if not pattern or not parts:
        return not parts and not pattern
    if pattern[0] == "**":
        rest = pattern[1:]
        return not rest or any(_matches(parts[at:], rest) for at in range(len(parts)))
    return fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])
