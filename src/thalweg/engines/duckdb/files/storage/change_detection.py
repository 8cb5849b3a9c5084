"""Whether files are still as they were when a query was planned on them."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from hashlib import sha256
from typing import NamedTuple

from thalweg.engines.duckdb.files.storage.listing import ListedFile, list_files
from thalweg.engines.duckdb.files.storage.table_formats import LoggedFolder
from thalweg.engines.duckdb.sources import Watch
from thalweg.errors import SourceError

_EDGE_BYTES = 4096


class LocalFiles(Watch):
    """Text that is only added to, as a log is, stays readable. Each query sees some of the new."""

    def __init__(self, name: str, entries: Sequence[ListedFile], may_grow: bool) -> None:
        super().__init__(name)
        self._entries = entries
        self._edges = {entry.path: _edges(entry) for entry in entries} if may_grow else {}

    def is_current(self) -> bool:
        return all(_now(entry) == entry for entry in self._entries)

    def is_intact(self) -> bool:
        return all(_now(entry) == entry or self._has_grown(entry) for entry in self._entries)

    def _has_grown(self, entry: ListedFile) -> bool:
        now, edges = _now(entry), self._edges.get(entry.path)
        if now is None or edges is None:
            return False
        return _size(now) > _size(entry) and _edges(entry) == edges


class StoredObjects(Watch):
    def __init__(
        self, name: str, entries: Sequence[ListedFile], listing: Callable[[], Sequence[ListedFile]]
    ):
        super().__init__(name)
        self._entries = entries
        self._listing = listing

    def is_current(self) -> bool:
        with suppress(SourceError, OSError):
            return set(self._entries) <= set(self._listing())
        return False


def watch_path(pattern: str) -> Watch:
    """For Parquet files that DuckDB reads unaided, and reports by itself if they are missing."""
    try:
        return LocalFiles(pattern, list_files(os.path.expanduser(pattern)), may_grow=False)
    except LoggedFolder:
        raise
    except (SourceError, OSError):
        return LocalFiles(pattern, (), may_grow=False)


class _Edges(NamedTuple):
    first: bytes
    last: bytes


def _now(entry: ListedFile) -> ListedFile | None:
    with suppress(SourceError, OSError):
        return list_files(entry.path)[0]
    return None


def _size(entry: ListedFile) -> int:
    size = entry.stamp[0]
    assert isinstance(size, int)
    return size


def _edges(entry: ListedFile) -> _Edges | None:
    """Digests of how a file begins, and of what comes just before its size in the entry."""
    length = min(_EDGE_BYTES, _size(entry))
    with suppress(OSError), open(entry.path, "rb") as file:
        first = file.read(length)
        file.seek(_size(entry) - length)
        return _Edges(sha256(first).digest(), sha256(file.read(length)).digest())
    return None
