"""What tells one version of a stored file from the next.

Size and time do, except for a rewrite within one step of the store's clock. So, as in git, a file
that is seen that young is also known by its contents, until it has been seen once more when older.
"""

from __future__ import annotations

from hashlib import file_digest
from time import time_ns
from typing import Any, NamedTuple

import pyarrow.fs as fs

_SECOND = 10**9
_YOUNG = 10 * _SECOND  # a step, with room for a store whose clock is behind ours


class _Sighting(NamedTuple):
    listed: tuple[int, int | None]
    contents: bytes
    young: bool


class Stamps:
    def __init__(self, files: fs.FileSystem) -> None:
        self._files = files
        self._fsspec: Any = getattr(getattr(files, "handler", None), "fs", None)
        self._seen: dict[str, _Sighting] = {}

    def forget_listings(self) -> None:
        """fsspec keeps them for good."""
        if self._fsspec is not None:
            self._fsspec.invalidate_cache()

    def of(self, info: fs.FileInfo) -> tuple[object, ...]:
        listed = _, modified = info.size, info.mtime_ns
        if modified is None and self._fsspec is not None:  # Arrow knows only the key "mtime"
            return *listed, self._fsspec.ukey(info.path)
        young = modified is None or (modified % _SECOND == 0 and time_ns() < modified + _YOUNG)
        seen = self._seen.get(info.path)
        if seen is None or seen.listed != listed:
            if not young:
                return listed
        elif not seen.young:
            return *listed, seen.contents
        self._seen[info.path] = seen = _Sighting(listed, self._contents(info.path), young)
        return *listed, seen.contents

    def _contents(self, path: str) -> bytes:
        with self._files.open_input_stream(path, compression=None) as file:
            return file.metadata().get("ETag") or file_digest(file, "sha256").digest()
