"""Folders in which a log says which files count. The others hold deleted or uncommitted rows."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import PurePosixPath

from thalweg.errors import SourceError
from thalweg.secrecy import shown

LOGS = {
    "_delta_log": "a Delta Lake table",
    ".hoodie": "a Hudi table",
    "_spark_metadata": "the output of a Spark stream",
    "metadata": "an Iceberg table",
}
_ICEBERG_VERSION = re.compile(r"(v\d+|\d+-[0-9a-f-]+)(\.gz)?\.metadata\.json")


class LoggedFolder(SourceError):
    """Its files cannot be read as a table without the log."""


def is_log(log: str, names: Iterable[str]) -> bool:
    """Anyone may call a folder `metadata`, so Iceberg's is known by what is in it."""
    return log != "metadata" or any(map(_ICEBERG_VERSION.match, names))


def refuse_logged(files: Iterable[str], has_log: Callable[[str, str], bool]) -> None:
    """Look in every folder above the files. A log's own files may be read."""
    folders = {file.rpartition("/")[0] for file in files}
    for folder in sorted({above for own in folders for above in _upwards(own)}):
        for log in LOGS:
            if has_log(folder, log):
                raise LoggedFolder(
                    f"{shown(folder)} is {LOGS[log]}, and only its {log} folder tells which files"
                    " hold current rows. Attach a DataFrame or a list of the current files, from a"
                    " library that reads this format"
                )


def refuse_logged_on_disk(files: Iterable[str]) -> None:
    folders = {os.path.dirname(file) for file in files}
    real = (os.path.realpath(folder).replace(os.sep, "/") + "/" for folder in folders)
    refuse_logged(real, _has_log_on_disk)


def _has_log_on_disk(folder: str, log: str) -> bool:
    with suppress(OSError), os.scandir(f"{folder}/{log}") as entries:
        return is_log(log, (entry.name for entry in entries))
    return False


def _upwards(folder: str) -> Iterator[str]:
    while folder:
        yield folder
        if PurePosixPath(folder).name in LOGS:
            return
        folder = folder.rpartition("/")[0]
