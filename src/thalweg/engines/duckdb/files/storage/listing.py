"""Which files a path, a glob or a folder stands for, and what their folders say of their rows."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import date
from typing import NamedTuple
from urllib.parse import unquote

from thalweg.engines.duckdb.files.storage.table_formats import refuse_logged_on_disk
from thalweg.errors import SourceError
from thalweg.secrecy import URL_FORM, is_harmless_source

_INTEGER = re.compile("0|-?[1-9][0-9]{0,17}")
_FRACTION = re.compile(r"(?=.{,16}$)-?(0|[1-9][0-9]*)\.[0-9]+")  # a DOUBLE holds 15 digits
_CLOCK = re.compile(r" ([01][0-9]|2[0-3])(:[0-5][0-9]){2}(\.[0-9]{1,6})?")
_DATE_LENGTH = len("2026-03-25")


class ListedFile(NamedTuple):
    path: str
    stamp: tuple[object, ...]  # changes when the file is written


def list_files(pattern: str) -> list[ListedFile]:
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
                entries.append(ListedFile(path, stamp))
    if paths != [pattern]:  # a file that is named is the user's own choice
        refuse_logged_on_disk(entry.path for entry in entries)
    return matched(pattern, entries)


def matched(pattern: str, entries: list[ListedFile]) -> list[ListedFile]:
    if entries:
        return entries
    if is_harmless_source(pattern):
        raise SourceError(f"no file matches {pattern}")
    raise SourceError(
        "no file matches its location, which is not repeated since it may hold a password."
        f" Write the address of a database as a URL: {URL_FORM}"
    )


def is_data(relative_path: str) -> bool:
    """False for what writers leave beside the data: _SUCCESS, .crc files, Excel's lock files."""
    parts = relative_path.replace(os.sep, "/").split("/")
    return not any(part.startswith(("_", ".", "~$")) and "=" not in part for part in parts)


def partition_folders(path: str) -> list[str]:
    return [part for part in path.replace(os.sep, "/").split("/")[:-1] if part.count("=") == 1]


def partition_of(path: str) -> dict[str, str | None]:
    pairs = (map(unquote, folder.split("=")) for folder in partition_folders(path))
    return {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in pairs}


def partition_types(paths: Sequence[str]) -> dict[str, str]:
    """The columns that `key=value` folders add. Every file must have the same ones."""
    partitions = [partition_of(path) for path in paths]
    for path, partition in zip(paths, partitions, strict=True):
        if partition.keys() != partitions[0].keys():
            raise SourceError(
                f"{paths[0]} and {path} are partitioned by different columns."
                " Pass hive_partitioning=False to ignore the folders' names"
            )
    return {key: _type_of({partition[key] for partition in partitions}) for key in partitions[0]}


def _type_of(values: set[str | None]) -> str:
    present = [value for value in values if value is not None]
    tests: dict[str, Callable[[str], object]] = {
        "BIGINT": _INTEGER.fullmatch,
        "DOUBLE": _FRACTION.fullmatch,
        "BOOLEAN": ("true", "false").__contains__,
        "DATE": _is_date,
        "TIMESTAMP": _is_timestamp,
    }
    type = next((type for type, fits in tests.items() if all(map(fits, present))), "VARCHAR")
    are_versions = type == "DOUBLE" and len(set(map(float, present))) < len(present)  # 1.1, 1.10
    return "VARCHAR" if are_versions or not present else type


def _is_timestamp(text: str) -> bool:
    return _is_date(text[:_DATE_LENGTH]) and bool(_CLOCK.fullmatch(text[_DATE_LENGTH:]))


def _is_date(text: str) -> bool:
    with suppress(ValueError):
        return date.fromisoformat(text).isoformat() == text
    return False


def literally(paths: Iterable[str]) -> list[str]:
    """DuckDB takes every path as a glob."""
    return [glob.escape(path) for path in paths]


def hive(partitions: dict[str, str]) -> dict[str, object]:
    """The options that give DuckDB's readers these partition columns."""
    return {"hive_partitioning": bool(partitions), "hive_types": partitions or None}
