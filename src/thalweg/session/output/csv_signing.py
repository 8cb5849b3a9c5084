"""Marks a CSV export in which the reader would otherwise skip rows.

The reader drops blank lines and refuses totals and repeated headers, but an export may have such
rows as data. One name of its header is then put in needless quotes, which the reader takes as a
signature: every line is a row. An export that can carry no signature fails at such a row.
"""

from __future__ import annotations

import io
import mmap
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import duckdb
import pyarrow as pa

from thalweg.cancellation import checkpoint
from thalweg.engines.duckdb.files.column_types.inference import Sizes
from thalweg.engines.duckdb.files.options import Options
from thalweg.engines.duckdb.files.storage.text_encoding import open_text
from thalweg.engines.duckdb.files.tabular import long_csv
from thalweg.engines.duckdb.files.tabular.csv_file import DelimitedFile
from thalweg.engines.duckdb.files.tabular.layout import HEAD_ROWS, find_layout, unique
from thalweg.engines.duckdb.files.tabular.ledgers import Run
from thalweg.engines.duckdb.files.tabular.rows import Row
from thalweg.engines.duckdb.files.tabular.signature import DELIMITERS, header_line
from thalweg.engines.duckdb.files.tabular.totals import refuse_totals
from thalweg.engines.duckdb.quoting import identifier
from thalweg.errors import DataError, SourceError
from thalweg.forking import temporary_folder
from thalweg.interrupting import interruptible

_CHUNK_CHARACTERS = 1 << 22
_HELD_CHARACTERS = 1 << 20  # of a stream, before its header has to be sent


def sign_if_needed(path: Path, delimiter: str) -> None:
    if _needs_sign(path, delimiter):
        _replace_header(path, delimiter, signed=True)


def refuse_lost_rows(path: Path, options: Options) -> None:
    """For a file that can carry no sign: it has no header, or quotes in a way of its own."""
    if not any(_has_blank_or_repeat(path, options)):
        return
    if (line := DelimitedFile(None, str(path), options).first_line_left_out()) is None:
        return
    if options.header and options.quote == options.escape == '"' and options.delimiter:
        # Above values that are all in quotes, a bare header is the sign.
        _replace_header(path, options.delimiter, signed=False)
        if DelimitedFile(None, str(path), options).first_line_left_out() is None:
            return
    raise DataError(
        f"Line {line} of the export would be skipped when it is read, since its row is empty or"
        " repeats the header, and with these options nothing can mark it as data. Leave out HEADER"
        " false and the options for quotes and line ends, or pass KEEP_EMPTY_ROWS true to write it"
        " anyway. To read its empty rows, pass keep_empty_rows=True"
    )


def is_text(path: Path) -> bool:
    """Whether the reader can open it by its name, which tells how it is compressed."""
    with suppress(SourceError, OSError), open_text(str(path), "utf-8") as text:
        return bool(text.read(1))
    return False


def with_header(
    names: Sequence[str], texts: Iterator[str], signs_unseen_rows: bool
) -> Iterator[str]:
    """A stream of CSV lines. The header of a long one goes out before its last rows are seen."""
    held, size = [], 0
    for text in texts:
        held.append(text)
        if (size := size + len(text)) > _HELD_CHARACTERS:
            break
    lines = "".join(held)
    if size > _HELD_CHARACTERS:
        is_signed = signs_unseen_rows or _is_misread(names, lines, ",")
    elif len(held) > 1:  # too many rows to add up each
        with temporary_folder() as folder:
            copy = Path(folder, "result.csv")
            copy.write_text(header_line(names, ",", signed=False) + lines, "utf-8", newline="")
            is_signed = _needs_sign(copy, ",")
    else:
        is_signed = _is_misread(names, lines, ",", is_all=True)
    yield header_line(names, ",", signed=is_signed) + lines
    yield from texts


def write_to_redirected(file: TextIO, names: Sequence[str], texts: Iterator[str]) -> None:
    """Stream CSV lines to a regular file, and return to its header if a late row needs it."""
    file.flush()
    start = os.fstat(file.fileno()).st_size  # earlier results may stand above
    path, can_return = Path(f"/dev/fd/{file.fileno()}"), False
    with suppress(OSError), path.open("r+b"):  # not every system reopens what a shell opened
        can_return = True
    number, is_needed = 0, False
    for number, text in enumerate(with_header(names, texts, not can_return)):
        file.write(text)
        is_needed = is_needed or (number > 0 and _has_clutter(names, text, ","))
    file.flush()
    if can_return and number and (is_needed or (not start and _is_refused(path, ","))):
        _sign_in_place(file, start, names)


def _needs_sign(path: Path, delimiter: str) -> bool:
    with open_text(str(path), "utf-8") as text:
        names: list[str] = next(long_csv.reader(text, delimiter=delimiter), [])
        lines = _whole_lines(text)
        is_needed = _is_misread(names, lines, delimiter)
        while not is_needed and (lines := _whole_lines(text)):
            checkpoint()
            is_needed = _has_clutter(names, lines, delimiter)
    return is_needed or _is_refused(path, delimiter)


def _is_refused(path: Path, delimiter: str) -> bool:
    """Whether the reader would see a total, such as a row of a ROLLUP."""
    options = Options(delimiter=delimiter, escape='"')
    try:
        file = DelimitedFile(None, str(path), options)
        file.refuse_other_rows()
        if file.layout and (numeric := file.columns_to_add_up()):
            source = file.shape(file.layout).reader(
                [str(path)], options, hive_partitioning=False, ignore_errors=True
            )
            with suppress(duckdb.InvalidInputException), interruptible(duckdb.connect()) as db:

                def run(sql: str) -> list[tuple[Any, ...]]:
                    return db.execute(sql).fetchall()

                file.refuse_late_subtotals(_sizes(run, source, file.layout.names, numeric), run)
    except SourceError:
        return True
    return False


def _sizes(run: Run, source: str, names: Sequence[str], numeric: Sequence[str]) -> dict[str, Sizes]:
    """As the reader finds them along with the types. An export's numbers are plain."""
    numbers = (f'TRY_CAST("#{names.index(name)}" AS DOUBLE)' for name in numeric)
    select = ", ".join(f"[min({n}), max({n}), sum(abs({n}))]" for n in numbers)
    [found] = run(f"SELECT {select} FROM {source}")
    return {
        name: Sizes(
            max(greatest, -least),
            total,
            f"TRY_CAST({identifier(name)} AS DOUBLE)" if least < 0 < greatest else None,
        )
        for name, (least, greatest, total) in zip(numeric, found, strict=True)
        if total
    }


def _has_blank_or_repeat(path: Path, options: Options) -> Iterator[bool]:
    """A quick test of each part of the file. What it finds may yet be inside a value."""
    blank = re.escape(f" \t\r{options.delimiter}{options.quote}")
    with open_text(str(path), "utf-8") as text:
        repeat = "|" + re.escape(text.readline().rstrip("\n")) if options.header else ""
        while lines := _whole_lines(text):
            checkpoint()
            yield re.search(f"\n(?:[{blank}]*{repeat})\n", "\n" + lines) is not None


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
        has_other_delimiter or layout is None or layout.names != unique(names) or not layout.header
    )


def _has_clutter(names: Sequence[str], lines: str, delimiter: str) -> bool:
    blank = f"[ \t{re.escape(delimiter)}]*"
    empty = f'(?:{blank}"")*{blank}' if len(names) > 1 else blank
    repeat = re.escape(header_line(names, delimiter, signed=False).removesuffix("\n"))
    return re.search(f"\n(?:{empty}|{repeat})\n", "\n" + lines) is not None


def _whole_lines(text: TextIO) -> str:
    return text.read(_CHUNK_CHARACTERS) + text.readline()


def _replace_header(path: Path, delimiter: str, *, signed: bool) -> None:
    unsigned = path.replace(path.with_name(f"unsigned-{path.name}"))
    with open_text(str(unsigned), "utf-8") as old, pa.output_stream(str(path)) as stream:
        first_line = old.readline()
        names = next(long_csv.reader(chain([first_line], old), delimiter=delimiter))
        line_end = "\r\n" if first_line.endswith("\r\n") else "\n"
        with io.TextIOWrapper(stream, "utf-8", newline="") as new:
            new.write(header_line(names, delimiter, signed=signed)[:-1] + line_end)
            shutil.copyfileobj(old, new, _CHUNK_CHARACTERS)
    unsigned.unlink()
