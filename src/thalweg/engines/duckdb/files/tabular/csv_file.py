"""One CSV file, in a form that DuckDB reads with nothing left to guess."""

from __future__ import annotations

import csv
import reprlib
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from itertools import islice, takewhile
from typing import Any, NamedTuple, TextIO

from thalweg.cancellation import checkpoint
from thalweg.engines.duckdb.files.column_types.inference import Sizes
from thalweg.engines.duckdb.files.options import Options
from thalweg.engines.duckdb.files.storage.listing import literally
from thalweg.engines.duckdb.files.storage.text_encoding import (
    duckdb_decodes,
    encoding_of,
    open_text,
    private_copy,
)
from thalweg.engines.duckdb.files.tabular import long_csv
from thalweg.engines.duckdb.files.tabular.layout import (
    BLOCK_ROWS,
    HEAD_ROWS,
    Layout,
    find_layout,
    refuse_second_header,
    refuse_second_table,
    unique,
)
from thalweg.engines.duckdb.files.tabular.ledgers import Run, refuse_signed_subtotals
from thalweg.engines.duckdb.files.tabular.rows import Row
from thalweg.engines.duckdb.files.tabular.signature import (
    has_needless_quotes,
    is_surely_signed,
    leaves_only_nulls_bare,
    signed_delimiter,
)
from thalweg.engines.duckdb.files.tabular.skimming import Excerpt, skim
from thalweg.engines.duckdb.files.tabular.sniffing import CsvDialect, named_delimiter, sniff
from thalweg.engines.duckdb.files.tabular.totals import (
    columns_of_amounts,
    refuse_late_subtotals,
    refuse_totals,
)
from thalweg.engines.duckdb.instance import Instance
from thalweg.engines.duckdb.quoting import identifier, table_function
from thalweg.errors import SourceError

_LAST_ROWS = HEAD_ROWS // 4
_IF_SHORT = "null_padding=True to fill short rows with NULL, or footer= to leave out the last rows"
_IF_LONG = "skip= with the number of lines above the header, or the right delimiter="


class Shape(NamedTuple):
    """Files of one shape are read by one call."""

    dialect: CsvDialect
    names: tuple[str, ...]
    header: bool
    spaced: bool  # a space follows each delimiter
    is_signed: bool  # every line is a row
    keeps_empty_rows: bool
    has_empty_strings: bool  # `""` is one, and not NULL

    def reader(self, paths: Iterable[str], options: Options, **settings: Any) -> str:
        """SQL that reads such files as the text columns `#0`, `#1` and so on."""
        return table_function(
            "read_csv",
            literally(paths),
            auto_detect=False,
            columns={f"#{at}": "VARCHAR" for at in range(len(self.names))},
            header=self.header,
            delim=self.dialect.delimiter,
            quote=self.dialect.quote,
            escape=self.dialect.escape,
            allow_quoted_nulls=not self.has_empty_strings,
            max_line_size=options.max_line_size,
            **settings,
        )


class DelimitedFile:
    def __init__(
        self, instance: Instance | None, path: str, options: Options, name: str = ""
    ) -> None:
        """With no instance to sniff it, the options give the whole dialect."""
        self.path = self._original = path  # of what DuckDB reads
        self.name = name or path  # for messages
        self._options = options
        self._encoding = encoding_of(path, options.encoding)
        with open_text(path, self._encoding) as text:
            lines = list(islice(filter(str.strip, self._lines(text)), HEAD_ROWS))
        named = named_delimiter(self.name, lines, options)
        signed = signed_delimiter(lines, named) if _leaves_layout_open(options) else None
        self.is_signed = signed is not None
        if signed:
            self.dialect = CsvDialect(signed, quote='"', escape='"')
            head = list(islice(self._rows(), HEAD_ROWS))
            self.layout: Layout | None = Layout(unique(head[0].cells), head[0], first_line=1)
        else:
            self.dialect = sniff(instance, self.name, lines, options)
            head = list(islice(self._filled_rows(), HEAD_ROWS))
            self.layout = find_layout(self.name, head, options)
        quotes_by_habit = has_needless_quotes("".join(lines), self.dialect.delimiter)
        self._has_empty_strings = self.is_signed or not quotes_by_habit
        table = [row for row in head if self.layout and row.line >= self.layout.first_line]
        self._is_short = len(head) < HEAD_ROWS
        self._first_rows = table[1:] if self.layout and self.layout.header else table
        self._keeps_empty_rows = options.keep_empty_rows
        if options.keep_empty_rows is None and self.layout and len(self.layout.names) > 1:
            self._keeps_empty_rows = leaves_only_nulls_bare(
                self.layout.header, self._first_rows, self.dialect.delimiter
            )
            self._has_empty_strings |= self._keeps_empty_rows and any(
                not cell for row in self._first_rows for cell in row.cells
            )
        table = table[:1] if signed else table
        self._usual_lengths = {len(row.cells) for row in table[:2]}  # the header's, and a row's
        self._is_ragged = len({len(row.cells) for row in table}) > 1
        self.text_columns: set[str] = set()  # where the file's format tells text from numbers

    def shape(self, layout: Layout) -> Shape:
        header, delimiter = layout.header, self.dialect.delimiter
        spaced = header and header.text.count(f"{delimiter} ") >= len(layout.names) - 1 > 0
        return Shape(
            self.dialect,
            layout.names,
            header=bool(header) and not self._tidied,
            spaced=bool(spaced) and not self.is_signed,
            is_signed=self.is_signed and not self._tidied,
            keeps_empty_rows=bool(self._keeps_empty_rows),
            has_empty_strings=self._has_empty_strings,
        )

    @property
    def is_padded(self) -> bool:
        """Whether its lines, as a rule, have empty fields past the last column."""
        return self.layout is not None and max(self._usual_lengths) > len(self.layout.names)

    @property
    def readable(self) -> bool:
        """Whether DuckDB can begin on the file as it is. It may yet meet a ragged row."""
        return (
            duckdb_decodes(self.path, self._encoding.removesuffix("-sig"))
            and not (self._options.comment or self._options.footer or self._is_ragged)
            and bool(self.layout and self.layout.first_line == 1)
        )

    def refuse_late_header(self) -> None:
        """Look through the whole file for what `find_layout` seeks in its first rows."""
        if self.layout and (header := self.layout.header) and not self.is_signed:
            rows = (row for row in self._filled_rows() if row.line > header.line)
            refuse_second_header(self.name, header, self._first_rows, rows, self._options)

    def refuse_other_rows(self) -> None:
        """Totals, and a second table below the first rows."""
        if not (first := self._doubted_rows()):
            return
        if self._is_short:
            refuse_totals(self.name, first, first)
            return
        with open_text(self._original, self._encoding) as text:
            below_gaps, end = skim(text, self.dialect.delimiter, 2 * _LAST_ROWS)
        if self.layout and (header := self.layout.header) and not self.is_signed:
            for excerpt in below_gaps:
                block = list(islice(self._rows_in(excerpt), BLOCK_ROWS))
                is_in_a_cell = any(len(row.cells) not in self._usual_lengths for row in block)
                if excerpt.lines_above >= first[-1].line and not is_in_a_cell:
                    refuse_second_table(self.name, header, first, block, self._options)
        # A row that began above the last lines is soon left behind.
        last = deque(self._rows_in(end), _LAST_ROWS) or deque(self._filled_rows(), _LAST_ROWS)
        ends = first + [row for row in last if row.line > first[-1].line]
        refuse_totals(self.name, ends, self._rows_from(first[0]))

    def columns_to_add_up(self) -> list[str]:
        """Those whose subtotals may stand below the first rows."""
        if self._is_short or not self.layout:
            return []
        first, names = self._doubted_rows(), self.layout.names
        return [names[at] for at in columns_of_amounts(first) if at < len(names)]

    def refuse_late_subtotals(self, sizes: Mapping[str, Sizes], run: Run | None) -> None:
        """With no way to `run` SQL, those among terms that cancel are not sought."""
        if self.layout and (names := sizes.keys() & self.columns_to_add_up()):
            first = self._doubted_rows()
            known = {at: sizes[name] for at, name in enumerate(self.layout.names) if name in names}
            refuse_late_subtotals(self.name, first, self._rows_from(first[0]), known)
            if run:
                source = self.shape(self.layout).reader(
                    [self.path], self._options, hive_partitioning=False
                )
                named = (f'"#{at}" AS {identifier(self.layout.names[at])}' for at in known)
                cells = f"(SELECT *, {', '.join(named)} FROM {source})"
                rows = self._rows_from(first[0])
                refuse_signed_subtotals(run, cells, self.name, first, rows, known)

    def first_line_left_out(self) -> int | None:
        """Of the empty rows and the repeats of the header that are not read."""
        header = self.layout and self.layout.header
        names = header.cells if header and len(header.cells) > 1 else None
        for row in islice(self._rows(), bool(header), None):
            is_empty = not self._keeps_empty_rows and not "".join(row.cells).strip()
            is_value = row.cells == [""] and self._has_empty_strings  # a lone `""`
            if (is_empty and not is_value) or row.cells == names:
                return row.line
        return None

    def _doubted_rows(self) -> list[Row]:
        """The first rows, unless the user or the writer has said that all of them are data."""
        header = self.layout and self.layout.header
        is_export = self.is_signed and header and is_surely_signed(header)
        if is_export or self._options.footer is not None:
            return []
        return [row for row in self._first_rows if "".join(row.cells).strip()]

    def _rows_in(self, excerpt: Excerpt) -> Iterator[Row]:
        rows = self._parsed(excerpt.lines, excerpt.lines_above)
        return (row for row in rows if "".join(row.cells).strip())

    def _rows_from(self, first: Row) -> Iterator[Row]:
        return (row for row in self._filled_rows() if row.line >= first.line)

    def tidy(self, instance: Instance, cleanup: ExitStack) -> None:
        """Stand a copy in for it: UTF-8, one kind of line end, and blank lines for all but data."""
        if self._tidied or self.layout is None:
            return
        rows = self._rows()
        if self._options.footer:
            end = deque(self._filled_rows(), maxlen=self._options.footer)[0].line
            rows = takewhile(lambda row: row.line < end, rows)
        if self._keeps_empty_rows:  # in a single column, a blank line would be a NULL
            rows = self._below_header(rows, self.layout)
        copy = private_copy(instance, self.path, "tidy.csv", cleanup)
        with copy.open("w", encoding="utf-8", newline="") as out:
            out.writelines(f"{self._data(row, self.layout)}\n" for row in rows)
        self.path = str(copy)

    @property
    def _tidied(self) -> bool:
        return self.path != self._original

    def _below_header(self, rows: Iterable[Row], layout: Layout) -> Iterator[Row]:
        """Those that are no comments. With no header, the first of them may be empty."""
        lines_above = layout.first_line if layout.header else self._options.skip or 0
        comment = self._options.comment or ()
        return (row for row in rows if row.line > lines_above and not row.text.startswith(comment))

    def _data(self, row: Row, layout: Layout) -> str:
        width = len(layout.names)
        if not "".join(row.cells).strip():
            if not self._keeps_empty_rows:
                return ""
            if len(row.cells) == width:
                return row.text.rstrip("\r\n")
            return self.dialect.delimiter * (width - 1) if len(row.cells) > 1 else ""
        if row.line < layout.first_line + bool(layout.header):
            return ""
        text, missing = row.text.rstrip("\r\n"), width - len(row.cells)
        is_padded = row.extent <= width and len(row.cells) in self._usual_lengths
        if missing == 0 or (missing < 0 and is_padded):
            return text
        if missing > 0 and self._options.null_padding:
            return text + self.dialect.delimiter * missing
        raise SourceError(
            f"line {row.line} of {self.name} has {len(row.cells)}"
            f" fields, but line {layout.first_line} has {width}: {reprlib.repr(row.cells)}."
            f" Mend the line, or pass {_IF_SHORT if missing > 0 else _IF_LONG}"
        )

    def _lines(self, text: TextIO) -> Iterator[str]:
        """Those that `skip` passes over are blank, so that the others keep their numbers."""
        for _ in islice(text, self._options.skip or 0):
            yield "\n"
        yield from text

    def _filled_rows(self) -> Iterator[Row]:
        return (row for row in self._rows() if "".join(row.cells).strip())

    def _rows(self) -> Iterator[Row]:
        with open_text(self._original, self._encoding) as text:
            yield from self._parsed(self._lines(text))

    def _parsed(self, text: Iterable[str], lines_above: int = 0) -> Iterator[Row]:
        lines: list[str] = []
        comment = self._options.comment or ()

        def record() -> Iterator[str]:
            for line in text:
                is_comment = not lines and line.startswith(comment)
                lines.append(line)
                yield "\n" if is_comment else line

        delimiter, quote, escape = self.dialect
        reader = long_csv.reader(
            record(),
            delimiter=delimiter,
            quotechar=quote or None,
            quoting=csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE,
            escapechar=None if escape == quote else escape,
            skipinitialspace=delimiter != " " and not self.is_signed,
        )
        try:
            for cells in reader:
                checkpoint()
                yield Row(lines_above + reader.line_num - len(lines) + 1, cells, "".join(lines))
                lines.clear()
        except long_csv.Error as error:
            line = lines_above + reader.line_num - len(lines) + 1
            raise SourceError(f"line {line} of {self.name}: {error}") from error


def _leaves_layout_open(options: Options) -> bool:
    overrules = options.skip or options.footer or options.comment or options.header is False
    overrules = overrules or options.keep_empty_rows is False
    return not overrules and options.quote == '"' and options.escape in (None, '"')
