"""What tells one version of a stored file from the next.

Size and time do not, where a writer can set the time, as `cp -p` does. So a file is also known by
something that no writer sets: its inode's change time, an ETag or the like, or else its contents.

An object store sets times itself, and only a rewrite within one step of its clock keeps one. So, as
in git, an object that is seen that young is known by its ETag, until it has been seen when older.
"""

from __future__ import annotations

import os
from collections import Counter
from contextlib import suppress
from hashlib import file_digest
from time import time_ns
from typing import Any, NamedTuple

import pyarrow.fs as fs

_SECOND = 10**9
_YOUNG = 10 * _SECOND  # a step, with room for a store whose clock is behind ours
_OBJECT_STORES = ("s3", "gcs", "abfs")
_VERSION_KEYS = {"etag", "versionid", "version_id", "generation", "ctime", "md5hash", "sha", "crc"}
_PARQUET_END, _LENGTH_BYTES = b"PAR1", 4


class _Sighting(NamedTuple):
    listed: tuple[int, int | None]
    contents: bytes
    young: bool


class Stamps:
    def __init__(self, files: fs.FileSystem) -> None:
        self._root = ""
        while isinstance(files, fs.SubTreeFileSystem):
            files, self._root = files.base_fs, files.base_path + self._root
        self._files = files
        self._fsspec: Any = getattr(getattr(files, "handler", None), "fs", None)
        protocols = getattr(self._fsspec, "protocol", ())
        self._is_local = files.type_name == "local" or protocols == ("file", "local")
        self._seen: dict[str, _Sighting] = {}
        self._known_by_footer: set[str] = set()
        self._copied: dict[str, bytes] = {}
        self._rewrites: Counter[str] = Counter()

    def forget_listings(self) -> None:
        """fsspec keeps them for good."""
        if self._fsspec is not None:
            self._fsspec.invalidate_cache()

    def of(self, info: fs.FileInfo) -> tuple[object, ...]:
        path, listed = self._root + info.path, (info.size, info.mtime_ns)
        if self._files.type_name in _OBJECT_STORES:
            return self._of_object(path, listed)
        if self._is_local:
            status = os.stat(path)
            return *listed, status.st_ctime_ns, status.st_ino
        details = self._fsspec.info(path) if self._fsspec is not None else {}
        versions = [str(v) for key, v in details.items() if v and key.lower() in _VERSION_KEYS]
        return *listed, *(versions or self._by_contents(path))

    def note_copy(self, path: str, copy: str) -> None:
        """Its rows are kept too from now on, so its footer no longer tells enough."""
        if (path := self._root + path) in self._known_by_footer:
            with open(copy, "rb") as file:
                self._copied[path] = file_digest(file, "sha256").digest()

    def _of_object(self, path: str, listed: tuple[int, int | None]) -> tuple[object, ...]:
        _, modified = listed
        young = modified is None or (modified % _SECOND == 0 and time_ns() < modified + _YOUNG)
        seen = self._seen.get(path)
        if seen is None or seen.listed != listed:
            if not young:
                return listed
        elif not seen.young:
            return *listed, seen.contents
        self._seen[path] = seen = _Sighting(listed, self._contents(path), young)
        return *listed, seen.contents

    def _by_contents(self, path: str) -> tuple[object, ...]:
        """Of Parquet only the footer is kept between queries, so the rest need not be fetched."""
        footer = self._footer(path)
        if footer is None:
            return (self._contents(path),)
        self._known_by_footer.add(path)
        if path in self._copied and self._copied[path] != self._digest(path):
            del self._copied[path]
            self._rewrites[path] += 1
        return hash(footer), self._rewrites[path]

    def _footer(self, path: str) -> bytes | None:
        cannot_seek = suppress(OSError, ValueError, NotImplementedError)
        with cannot_seek, self._files.open_input_file(path) as file:
            end = file.size() - _LENGTH_BYTES - len(_PARQUET_END)
            tail = file.read_at(_LENGTH_BYTES + len(_PARQUET_END), max(end, 0))
            length = int.from_bytes(tail[:_LENGTH_BYTES], "little")
            if tail.endswith(_PARQUET_END) and length <= end:
                return bytes(file.read_at(length, end - length))
        return None

    def _contents(self, path: str) -> bytes:
        with self._files.open_input_stream(path, compression=None) as file:
            etag: bytes | None = file.metadata().get("ETag")
        return etag or self._digest(path)

    def _digest(self, path: str) -> bytes:
        with self._files.open_input_stream(path, compression=None) as file:
            return file_digest(file, "sha256").digest()
