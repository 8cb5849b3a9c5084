"""Marks a CSV export in which the reader would otherwise skip rows.

The reader drops blank lines and refuses totals and repeated headers, but an export may have such
rows as data. One name of its header is then put in needless quotes, which the reader takes as a
signature: every line is a row.
"""

from __future__ import annotations

import io
import mmap
import os
import re
import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import pyarrow as pa

from thalweg.cancellation import checkpoint
from thalweg.engines.duckdb.files.options import Options
from thalweg.engines.duckdb.files.storage.text_encoding import open_text
from thalweg.engines.duckdb.files.tabular import long_csv
from thalweg.engines.duckdb.files.tabular.csv_file import DelimitedFile
from thalweg.engines.duckdb.files.tabular.layout import HEAD_ROWS, find_layout
from thalweg.engines.duckdb.files.tabular.rows import Row
from thalweg.engines.duckdb.files.tabular.signature import DELIMITERS, header_line
from thalweg.engines.duckdb.files.tabular.totals import refuse_totals
from thalweg.errors import SourceError

_CHUNK_CHARACTERS = 1 << 22


def sign_if_needed(path: Path, delimiter: str) -> None:
    with open_text(str(path), "utf-8") as text:
        names: list[str] = next(long_csv.reader(text, delimiter=delimiter), [])
        lines = _whole_lines(text)
        is_needed = _is_misread(names, lines, delimiter)
        while not is_needed and (lines := _whole_lines(text)):
            checkpoint()
            is_needed = _has_clutter(names, lines, delimiter)
    if is_needed or _has_total(path, delimiter):
        _sign(path, names, delimiter)


def _has_total(path: Path, delimiter: str) -> bool:
    """Whether the reader would see one, such as the last row of a ROLLUP."""
    try:
        DelimitedFile(None, str(path), Options(delimiter=delimiter, escape='"')).refuse_totals()
    except SourceError:
        return True
    return False


def first_lines(names: Sequence[str], rows: str) -> str:
    """The start of a stream, which may be unable to come back to its header."""
    return header_line(names, ",", signed=_is_misread(names, rows, ",", is_all=True)) + rows


def write_to_redirected(file: TextIO, names: Sequence[str], texts: Iterable[str]) -> None:
    """Stream CSV text to a regular file, and come back to its header if a late row needs it."""
    file.flush()
    start = os.fstat(file.fileno()).st_size  # earlier results may stand above
    is_needed = False
    for number, text in enumerate(texts):
        file.write(text)
        is_needed = is_needed or (number > 0 and _has_clutter(names, text, ","))
    if is_needed:
        file.flush()
        with suppress(OSError):  # the shell opens it only to write, and not every system reopens it
            _sign_in_place(file, start, names)


def _sign_in_place(file: TextIO, start: int, names: Sequence[str]) -> None:
    old, new = (header_line(names, ",", signed=s).encode(file.encoding) for s in (False, True))
    with open(f"/dev/fd/{file.fileno()}", "r+b") as reopened:
        reopened.seek(start)
        if reopened.read(len(old)) != old:  # it is signed already
            return
        os.write(file.fileno(), b"\n" * (len(new) - len(old)))  # room for the quotes
        end = os.lseek(file.fileno(), 0, os.SEEK_CUR)
        with mmap.mmap(reopened.fileno(), end) as contents:
            contents.move(start + len(new), start + len(old), end - start - len(new))
            contents[start : start + len(new)] = new


def _is_misread(names: Sequence[str], lines: str, delimiter: str, is_all: bool = False) -> bool:
    """Whether the reader would drop one of these lines, or doubt their layout."""
    if _has_clutter(names, lines, delimiter):
        return True
    cells = long_csv.reader(io.StringIO(lines, newline=""), delimiter=delimiter)
    try:
        rows = (Row(line, row) for line, row in enumerate(chain([list(names)], cells), 1))
        head = list(islice(rows, HEAD_ROWS))
        layout = find_layout("", head, Options())
        if is_all:
            data = [row for row in chain(head[1:], rows) if row.filled]
            refuse_totals("", data, data)
    except (SourceError, long_csv.Error):
        return True
    checked_rows = head if len(names) == 1 else head[:1]
    other_delimiters = set(DELIMITERS) - {delimiter}
    has_other_delimiter = any(
        other_delimiters.intersection(cell) for row in checked_rows for cell in row.cells
    )
    return (
        has_other_delimiter or layout is None or layout.names != tuple(names) or not layout.header
    )


def _has_clutter(names: Sequence[str], lines: str, delimiter: str) -> bool:
    blank = f"[ \t{re.escape(delimiter)}]*"
    empty = f'(?:{blank}"")*{blank}' if len(names) > 1 else blank
    repeat = re.escape(header_line(names, delimiter, signed=False).removesuffix("\n"))
    return re.search(f"\n(?:{empty}|{repeat})\n", "\n" + lines) is not None


def _whole_lines(text: TextIO) -> str:
    return text.read(_CHUNK_CHARACTERS) + text.readline()


def _sign(path: Path, names: Sequence[str], delimiter: str) -> None:
    unsigned = path.replace(path.with_name(f"unsigned-{path.name}"))
    with open_text(str(unsigned), "utf-8") as old, pa.output_stream(str(path)) as stream:
        next(long_csv.reader(old, delimiter=delimiter))
        with io.TextIOWrapper(stream, "utf-8", newline="") as new:
            new.write(header_line(names, delimiter, signed=True))
            shutil.copyfileobj(old, new, _CHUNK_CHARACTERS)
    unsigned.unlink()
