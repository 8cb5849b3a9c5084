"""Files in S3, or in any pyarrow or fsspec file system."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import ExitStack
from fnmatch import fnmatchcase
from posixpath import basename

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.fs as fs

from thalweg.engines.duckdb.files.listing import (
    Entry,
    is_data,
    matched,
    partition_keys,
    partition_of,
)
from thalweg.engines.duckdb.files.options import Options
from thalweg.engines.duckdb.files.text import private_copy
from thalweg.engines.duckdb.frames import Dataset
from thalweg.engines.duckdb.instance import Instance
from thalweg.engines.duckdb.sources import Contents
from thalweg.errors import SourceError

_PARTITION_TYPES = {"0|-?[1-9][0-9]{0,17}": pa.int64(), "[0-9]{4}-[0-9]{2}-[0-9]{2}": pa.date32()}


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
                raise SourceError(f"Wrong storage_options: {error}") from None

    def list(self, url: str) -> list[Entry]:
        pattern = url.split("://")[-1].rstrip("/")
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
        return matched(url, sorted(Entry(info.path, (info.size, info.mtime_ns)) for info in found))

    def open_parquet(
        self, instance: Instance, paths: Sequence[str], cleanup: ExitStack
    ) -> Contents:
        """As a dataset, so that DuckDB's filters and columns decide what is fetched."""
        keys = partition_keys(paths) if self._options.hive_partitioning else []
        partitions = pa.schema((key, _partition_type(key, paths)) for key in keys)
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
        with self._files.open_input_stream(path, compression=None) as stream:
            stream.download(str(copy))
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


def _partition_type(key: str, paths: Sequence[str]) -> pa.DataType:
    """As DuckDB types it on disk. pyarrow's own guess would strip leading zeros."""
    values = {value for path in paths if (value := partition_of(path)[key]) is not None}
    for pattern, type in _PARTITION_TYPES.items():
        if values and all(re.fullmatch(pattern, value) for value in values):
            return type
    return pa.string()
