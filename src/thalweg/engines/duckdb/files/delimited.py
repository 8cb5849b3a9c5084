"""One CSV file, in a form that DuckDB reads with nothing left to guess."""

from __future__ import annotations

import csv
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import islice
from typing import NamedTuple, TextIO

from thalweg.engines.duckdb.files.layout import Layout, Row, find_layout
from thalweg.engines.duckdb.files.options import Options
from thalweg.engines.duckdb.files.sniffing import Dialect, sniff
from thalweg.engines.duckdb.files.text import duckdb_decodes, encoding_of, open_text, private_copy
from thalweg.engines.duckdb.instance import Instance
from thalweg.errors import SourceError

_HEAD_ROWS = 200
_LONGEST_FIELD = 1 << 26


class Shape(NamedTuple):
    """Files of one shape are read by one call."""

    dialect: Dialect
    names: tuple[str, ...]
    header: bool


class DelimitedFile:
    def __init__(self, instance: Instance, path: str, options: Options, name: str = "") -> None:
        csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_FIELD))
        self.path = path  # of what DuckDB reads
        self.name = name or path  # for messages
        self._instance = instance
        self._options = options
        self._encoding = encoding_of(path, options.encoding)
        self._tidied = False
        with open_text(path, self._encoding) as text:
            lines = [line for line in islice(self._lines(text), 10 * _HEAD_ROWS) if line.strip()]
        self.dialect = sniff(instance, self.name, lines[:_HEAD_ROWS], options)
        with open_text(path, self._encoding) as text:
            head = list(islice((row for row in self._rows(text) if row.filled), _HEAD_ROWS))
        self.layout = find_layout(self.name, head, options)

    def shape(self, layout: Layout) -> Shape:
        return Shape(self.dialect, layout.names, layout.header is not None and not self._tidied)

    @property
    def readable(self) -> bool:
        """Whether DuckDB can begin on the file as it is. It may yet meet a ragged row."""
        plain = duckdb_decodes(self.path, self._encoding.removesuffix("-sig"))
        return (
            plain
            and not self._options.comment
            and bool(self.layout and self.layout.first_line == 1)
        )

    def tidy(self, cleanup: ExitStack) -> None:
        """Stand a copy in for it: UTF-8, one kind of line end, and blank lines for all but data."""
        if self._tidied or self.layout is None:
            return
        copy = private_copy(self._instance, self.path, "tidy.csv", cleanup)
        with (
            open_text(self.path, self._encoding) as text,
            copy.open("w", encoding="utf-8", newline="") as out,
        ):
            out.writelines(f"{self._data(row, self.layout)}\n" for row in self._rows(text))
        self.path, self._tidied = str(copy), True

    def _data(self, row: Row, layout: Layout) -> str:
        if row.line < layout.first_line + bool(layout.header) or not "".join(row.cells).strip():
            return ""
        text, missing = row.text.rstrip("\r\n"), len(layout.names) - len(row.cells)
        if missing == 0 or (missing < 0 and row.extent <= len(layout.names)):
            return text
        if missing > 0 and self._options.null_padding:
            return text + self.dialect.delimiter * missing
        remedy = "null_padding=True to fill short rows with NULL" if missing > 0 else "skip="
        raise SourceError(
            f"Line {row.line} of {self.name} has {len(row.cells) if missing > 0 else row.extent} fields,"
            f" but line {layout.first_line} has {len(layout.names)}: {text[:80]!r}. Mend the line, or pass"
            f" {remedy}{'' if missing > 0 else ' with the number of lines above the header'}, or"
            f" delimiter= if {self.dialect.delimiter!r} is the wrong one"
        )

    def _lines(self, text: TextIO) -> Iterator[str]:
        """Those that `skip` passes over are blank, so that the others keep their numbers."""
        for _ in islice(text, self._options.skip or 0):
            yield "\n"
        yield from text

    def _rows(self, text: TextIO) -> Iterator[Row]:
        lines: list[str] = []
        comment = self._options.comment

        def record() -> Iterator[str]:
            for line in self._lines(text):
                lines.append("\n" if comment and not lines and line.startswith(comment) else line)
                yield lines[-1]

        delimiter, quote, escape = self.dialect
        reader = csv.reader(
            record(),
            delimiter=delimiter,
            quotechar=quote or None,
            quoting=csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE,
            escapechar=None if escape == quote else escape,
            skipinitialspace=delimiter != " ",
        )
        try:
            for cells in reader:
                yield Row(reader.line_num - len(lines) + 1, cells, "".join(lines))
                lines.clear()
        except csv.Error as error:
            line = reader.line_num - len(lines) + 1
            raise SourceError(f"Cannot read line {line} of {self.name}: {error}") from error
