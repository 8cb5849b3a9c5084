"""Files in S3, or in any pyarrow or fsspec file system."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from fnmatch import fnmatchcase
from posixpath import basename
from shutil import copyfileobj
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.fs as fs

from thalweg.engines.duckdb.files.options import Options
from thalweg.engines.duckdb.files.parquet import ParquetFiles
from thalweg.engines.duckdb.files.storage.listing import ListedFile, is_data, matched
from thalweg.engines.duckdb.files.storage.table_formats import LOGS, is_log, refuse_logged
from thalweg.engines.duckdb.files.storage.text_encoding import private_copy
from thalweg.engines.duckdb.files.storage.version_stamps import Stamps
from thalweg.engines.duckdb.frames import Dataset
from thalweg.engines.duckdb.instance import Instance
from thalweg.engines.duckdb.sources import Contents
from thalweg.errors import SourceError
from thalweg.secrecy import hiding, hiding_secrets

_PUBLIC_OPTIONS = {"region", "endpoint_override", "scheme"}
_ARROW_TYPES = {
    "BIGINT": pa.int64(),
    "DATE": pa.date32(),
    "VARCHAR": pa.string(),
    "DOUBLE": pa.float64(),
    "BOOLEAN": pa.bool_(),
    "TIMESTAMP": pa.timestamp("us"),
}


class Store:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._without_log: set[tuple[str, str]] = set()
        if isinstance(options.filesystem, fs.FileSystem):
            self._files = options.filesystem
        elif options.filesystem is not None:
            self._files = fs.PyFileSystem(fs.FSSpecHandler(options.filesystem))
        else:
            try:
                self._files = fs.S3FileSystem(**options.storage_options)
            except (TypeError, ValueError) as error:
                raise SourceError(f"wrong storage_options: {self._redact(error)}") from None
        self._stamps = Stamps(self._files)

    def _redact(self, error: Exception, *locations: str) -> str:
        """Arrow quotes the options, the bucket and the key that it was given."""
        options = self._options.storage_options
        secrets = [str(options[name]) for name in options.keys() - _PUBLIC_OPTIONS]
        values = [*map(str, options), *map(str, options.values()), *locations]
        return hiding_secrets(hiding(str(error), values), secrets)

    def list(self, url: str) -> list[ListedFile]:
        pattern = url.split("://")[-1].rstrip("/")
        try:
            self._stamps.forget_listings()
            entries = []
            for info in self._matching(pattern):
                with suppress(FileNotFoundError):  # a writer's temporary file
                    entries.append(ListedFile(info.path, self._stamps.of(info)))
        except (OSError, ValueError) as error:
            raise SourceError(self._redact(error, pattern, *pattern.split("/"))) from None
        return matched(url, sorted(entries))

    def _matching(self, pattern: str) -> Sequence[fs.FileInfo]:
        parts = pattern.split("/")
        fixed = next((at for at, part in enumerate(parts) if re.search(r"[*?[]", part)), len(parts))
        root, rest = "/".join(parts[:fixed]), parts[fixed:]
        if not rest and (info := self._files.get_file_info(root)).is_file:
            return [info]
        deep = len(rest) != 1 or rest == ["**"]
        below = fs.FileSelector(root, allow_not_found=True, recursive=deep)
        files = [info for info in self._files.get_file_info(below) if info.is_file]
        found = [
            info
            for info in files
            if _wanted(info.path.lstrip("/")[len(root.lstrip("/")) + 1 :], rest)
        ]
        logs = _logs_among(files)

        def has_log(folder: str, log: str) -> bool:
            listed = deep and len(folder.lstrip("/")) >= len(root.lstrip("/"))
            return (folder, log) in logs if listed else self._has_log(folder, log)

        refuse_logged((info.path for info in found), has_log)
        return found

    def _has_log(self, folder: str, log: str) -> bool:
        """Asked only once, since each answer takes a request."""
        if (folder, log) in self._without_log:
            return False
        with suppress(OSError):  # a grant may cover only the folders below
            inside = fs.FileSelector(f"{folder}/{log}", allow_not_found=True)
            names = [info.base_name for info in self._files.get_file_info(inside)]
            if names and is_log(log, names):
                return True
        self._without_log.add((folder, log))
        return False

    def open_parquet(
        self, instance: Instance, paths: Sequence[str], cleanup: ExitStack
    ) -> Contents:
        """In place if Arrow reads the files as DuckDB would, and otherwise from copies."""
        keys = self._options.partitions(paths)
        dataset = ds.dataset(paths, format="parquet", filesystem=self._files)
        files = list(dataset.get_fragments())
        with (
            suppress(pa.ArrowTypeError, pa.ArrowInvalid, duckdb.NotImplementedException),
            ExitStack() as attempt,
        ):
            contents = Dataset(instance, self._united(paths, files, keys), attempt)
            if _is_read_alike(instance, contents, files, keys):
                cleanup.enter_context(attempt.pop_all())
                return contents
        copies = [self.download(instance, path, cleanup) for path in paths]
        return ParquetFiles(instance, copies, keys)

    def _united(self, paths: Sequence[str], files: Sequence[Any], keys: dict[str, str]) -> Any:
        """As a dataset, so that DuckDB's filters and columns decide what is fetched."""
        partitions = pa.schema((key, _ARROW_TYPES[type]) for key, type in keys.items())
        stored = pa.unify_schemas(
            [file.physical_schema for file in files], promote_options="permissive"
        )
        return ds.dataset(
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

    def download(self, instance: Instance, path: str, cleanup: ExitStack) -> str:
        """Text has to be read whole for its types anyway, so it is fetched once per version."""
        copy = private_copy(instance, path, basename(path), cleanup)
        with (
            self._files.open_input_stream(path, compression=None) as stream,
            copy.open("wb") as out,
        ):
            copyfileobj(stream, out, 1 << 23)
        self._stamps.note_copy(path, str(copy))
        return str(copy)


def _is_read_alike(
    instance: Instance, contents: Contents, files: Sequence[Any], keys: dict[str, str]
) -> bool:
    """Whether DuckDB finds the same columns and types in copies of the footers alone."""
    footers: list[Any] = []
    for file in files:
        if not any(file.metadata.schema.equals(known.schema) for known in footers):
            footers.append(file.metadata)
    if any(column.physical_type == "INT96" for footer in footers for column in footer.schema):
        return False  # Arrow counts their nanoseconds, which overflow after the year 2262
    with ExitStack() as cleanup:
        copies = [str(private_copy(instance, "", "footer.parquet", cleanup)) for _ in footers]
        for footer, copy in zip(footers, copies, strict=True):
            footer.write_metadata_file(copy)
        local = instance.columns(ParquetFiles(instance, copies, {}).reference)
    return list((local | keys).items()) == list(instance.columns(contents.reference).items())


def _logs_among(files: Sequence[fs.FileInfo]) -> set[tuple[str, str]]:
    """Each folder that has a log, with the log's name."""
    return {
        (info.path.rpartition(f"/{log}/")[0], log)
        for info in files
        for log in LOGS
        if f"/{log}/" in info.path and is_log(log, [info.base_name])
    }


def _wanted(relative_path: str, pattern: Sequence[str]) -> bool:
    return _matches(relative_path.split("/"), pattern) if pattern else is_data(relative_path)


def _matches(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    if not pattern or not parts:
        return not parts and not pattern
    if pattern[0] == "**":
        rest = pattern[1:]
        return not rest or any(_matches(parts[at:], rest) for at in range(len(parts)))
    return fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])
