"""Which files a path, a glob or a folder stands for, and what their folders say of their rows."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote

from thalweg.errors import SourceError


class Entry(NamedTuple):
    path: str
    stamp: tuple[object, ...]  # changes when the file is written


def list_files(pattern: str) -> list[Entry]:
    if os.path.isfile(pattern):
        paths = [pattern]
    elif os.path.isdir(pattern):
        names = glob.glob("**", root_dir=pattern, recursive=True)
        paths = [os.path.join(pattern, name) for name in names if is_data(name)]
    else:
        found = glob.glob(pattern, recursive=True)
        paths = [path for path in found if not os.path.basename(path).startswith("~$")]
    entries = []
    for path in sorted(paths):
        with suppress(FileNotFoundError):  # a writer's temporary file
            status = os.stat(path)
            if not os.path.isdir(path):
                stamp = status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
                entries.append(Entry(path, stamp))
    return matched(pattern, entries)


def matched(pattern: str, entries: list[Entry]) -> list[Entry]:
    if not entries:
        raise SourceError(f"No file matches {pattern}")
    return entries


def is_data(relative_path: str) -> bool:
    """False for what writers leave beside the data: _SUCCESS, .crc files, Excel's lock files."""
    parts = relative_path.replace(os.sep, "/").split("/")
    return not any(part.startswith(("_", ".", "~$")) and "=" not in part for part in parts)


def partition_folders(path: str) -> list[str]:
    return [part for part in path.replace(os.sep, "/").split("/")[:-1] if part.count("=") == 1]


def partition_of(path: str) -> dict[str, str | None]:
    pairs = (map(unquote, folder.split("=")) for folder in partition_folders(path))
    return {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in pairs}


def partition_keys(paths: Sequence[str]) -> list[str]:
    """The columns that `key=value` folders add. Every file must have the same ones."""
    first = partition_of(paths[0])
    for path in paths:
        if partition_of(path).keys() != first.keys():
            raise SourceError(
                f"{paths[0]} and {path} are partitioned by different columns."
                " Pass hive_partitioning=False to ignore the folders' names"
            )
    return list(first)


def literally(paths: Iterable[str]) -> list[str]:
    """DuckDB takes every path as a glob."""
    return [glob.escape(path) for path in paths]
