"""Files as decoded text, and private copies of those that DuckDB cannot read as they are."""

from __future__ import annotations

import io
import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from shutil import rmtree
from typing import TextIO

import pyarrow as pa

from thalweg.engines.duckdb.files.storage.listing import partition_folders
from thalweg.engines.duckdb.instance import Instance
from thalweg.errors import SourceError


def encoding_of(path: str, given: str | None) -> str:
    """What the user said, or else what the byte-order mark says."""
    with pa.input_stream(path) as stream:
        marked = json.detect_encoding(stream.read(4))
    return given if given and marked != "utf-8-sig" else marked


def duckdb_decodes(path: str, encoding: str) -> bool:
    return encoding == "utf-8" and not path.lower().endswith(".bz2")


@contextmanager
def open_text(path: str, encoding: str) -> Iterator[TextIO]:
    try:
        with io.TextIOWrapper(pa.input_stream(path), encoding, newline="") as text:
            yield text
    except UnicodeError as error:
        raise SourceError(
            f"{path} is not {encoding} text ({error})."
            " Pass its encoding, such as encoding='cp1252' for Windows in Western Europe"
        ) from error


def private_copy(instance: Instance, path: str, name: str, cleanup: ExitStack) -> Path:
    """Where to write a stand-in for a file, under the same `key=value` folders."""
    root = instance.private_path()
    folder = root.joinpath(*partition_folders(path))
    folder.mkdir(parents=True)
    cleanup.callback(rmtree, root, ignore_errors=True)
    return folder / name
