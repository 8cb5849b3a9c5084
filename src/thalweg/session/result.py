"""The rows of a query."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sized
from contextlib import contextmanager
from functools import cached_property
from numbers import Integral
from shutil import get_terminal_size
from typing import TYPE_CHECKING, Any, Self, TypeVar

import duckdb

from thalweg.errors import Error
from thalweg.execution import Stats
from thalweg.session import export
from thalweg.session.display import Grid
from thalweg.session.logs import log_outcome
from thalweg.session.run import Run

if TYPE_CHECKING:
    import pandas as pd
    import polars
    import pyarrow as pa

Row = tuple[Any, ...]
Column = tuple[str, str, None, None, None, None, None]
Rows = TypeVar("Rows", bound=Sized)
_BATCH_ROWS = 122_880
_PYTHON_ROWS = 2048
_SHOWN_ROWS = 20


class Result:
    """Rows stream as they are read. Asking for all of them a second time runs the query again."""

    def __init__(
        self,
        start: Callable[[], Run],
        stats: Stats | None = None,
        has_rows: bool = True,
        rows_written: int | None = None,
    ) -> None:
        self.has_rows = has_rows  # false where a statement answers only with a count, or nothing
        self.rows_written = rows_written  # by INSERT, COPY and the like
        self.rows_read = 0
        self._start = start
        self._stats = stats
        self._offered: tuple[int, pa.RecordBatchReader] | None = None
        self._row_by_row = self._exhausted = False
        self._begin()

    @property
    def columns(self) -> list[str]:
        return self._run.columns

    @property
    def types(self) -> list[str]:
        """Each column's type, as DuckDB names it."""
        return self._run.types

    @property
    def description(self) -> list[Column] | None:
        """The columns, as PEP 249 describes them."""
        if not self.has_rows:
            return None
        heading = zip(self.columns, self.types, strict=True)
        return [(name, type, None, None, None, None, None) for name, type in heading]

    @property
    def stats(self) -> Stats:
        return self._stats or self._run.stats

    def fetchall(self) -> list[Row]:
        """The rows that `fetchone` and `fetchmany` have not taken, as DuckDB's Python values."""
        if not self._row_by_row:
            return self._whole(duckdb.DuckDBPyRelation.fetchall)
        return [] if self._exhausted else list(self)

    def fetchmany(self, size: int = 1) -> list[Row]:
        _require_count("The number of rows to fetch", size, 0)
        if self._exhausted:
            return []
        run = self._run if self._row_by_row else self._unread()
        with run.guarded():
            if not self._row_by_row:
                run.cursor.execute(run.sql, run.parameters)
                self._row_by_row = True
            rows = run.cursor.fetchmany(size)
        self.rows_read += len(rows)
        if len(rows) < size:
            self._exhausted = True
            self._finish(run, self.rows_read)
        return rows

    def fetchone(self) -> Row | None:
        return next(iter(self.fetchmany(1)), None)

    def __iter__(self) -> Iterator[Row]:
        while rows := self.fetchmany(_PYTHON_ROWS):
            yield from rows

    def to_arrow(self) -> pa.Table:
        return self._whole(duckdb.DuckDBPyRelation.to_arrow_table)

    def to_pandas(self) -> pd.DataFrame:
        return self._whole(duckdb.DuckDBPyRelation.df)

    def to_polars(self) -> polars.DataFrame:
        frame: polars.DataFrame = self._whole(duckdb.DuckDBPyRelation.pl)
        return frame

    def to_reader(self, batch_rows: int = _BATCH_ROWS) -> pa.RecordBatchReader:
        """The rows as Arrow batches, fetched no faster than they are read."""
        import pyarrow as pa

        _require_count("The number of rows in a batch", batch_rows, 1)
        schema = self._offer(batch_rows).schema
        return pa.RecordBatchReader.from_batches(schema, self._batches(batch_rows))

    # As DuckDB names them
    df = fetchdf = to_df = to_pandas
    pl, to_arrow_table = to_polars, to_arrow
    arrow = to_arrow_reader = to_reader

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.to_reader().__arrow_c_stream__(requested_schema)

    def write(self, path: str | os.PathLike[str], format: str | None = None, **options: Any) -> int:
        """Stream the rows to a file, and count them. A failure leaves any old file whole.

        The format is the suffix's: parquet, csv, tsv, json, jsonl or xlsx. The keywords are the
        options of DuckDB's COPY, or a workbook's `sheet` and `header`.
        """
        return export.write(self, path, format, **options)

    def show(self, max_rows: int | None = _SHOWN_ROWS) -> None:
        print(*self._aside().grid(max_rows).lines(get_terminal_size().columns), sep="\n")

    def __repr__(self) -> str:
        return "\n".join(self._preview.lines(get_terminal_size().columns))

    def _repr_html_(self) -> str:
        return self._preview.html()

    def consume(self, statement: Callable[[Run], str]) -> int:
        """Run a statement that is written around the query's SQL, and give its count of rows."""
        with self._running() as run:
            ((count,),) = run.cursor.execute(statement(run), run.parameters).fetchall()
        self._finish(run, count)
        return int(count)

    def projected(self, select: str, limit: int | None = None) -> Iterator[list[Row]]:
        """Batches of a select list over the rows, in which `#1` is the first column."""
        count, rest = 0, "" if limit is None else f" LIMIT {limit}"
        with self._running() as run:
            run.cursor.execute(f"SELECT {select} FROM ({run.sql}){rest}", run.parameters)
            while rows := run.cursor.fetchmany(_PYTHON_ROWS):
                count += len(rows)
                yield rows
        self._finish(run, count)

    def grid(self, max_rows: int | None = _SHOWN_ROWS) -> Grid:
        """The first rows as DuckDB's text, to be shown. The others are not fetched."""
        if max_rows is not None:
            _require_count("The number of rows to show", max_rows, 0)
        limit = None if max_rows is None else max_rows + 1
        texts = self.projected("COLUMNS(*)::VARCHAR", limit)
        return Grid(self.columns, self.types, texts, max_rows)

    def drain(self) -> None:
        """Run an unread query to its end, for the sake of its errors and its side effects."""
        if self._fresh and self.has_rows:
            for _ in self.to_reader():
                pass
        self.close()

    def close(self) -> None:
        """Stop whatever the sources are still doing for it. So does dropping the result."""
        self._run.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def _preview(self) -> Grid:
        grid = self._aside().grid()
        return grid._replace(batches=list(grid.batches))

    def _aside(self) -> Result:
        """A result to show rows from, which leaves this one's place and statistics as they are."""
        return self if self._fresh else Result(self._start)

    def _offer(self, batch_rows: int) -> pa.RecordBatchReader:
        """Readers often open a stream only for its schema. That must not cost a run."""
        if self._offered is None or self._offered[0] != batch_rows:
            with self._running() as run:
                self._offered = batch_rows, run.relation.to_arrow_reader(batch_rows)
        return self._offered[1]

    def _batches(self, batch_rows: int) -> Iterator[pa.RecordBatch]:
        reader, run, rows = self._offer(batch_rows), self._run, 0
        self._offered = None
        with run.guarded():
            for batch in reader:
                rows += batch.num_rows
                yield batch
        self._finish(run, rows)

    def _begin(self) -> None:
        self._offered = None
        self._run, self._fresh = self._start(), True
        self._run.end_with(self)

    def _unread(self) -> Run:
        if not self._fresh:
            self.close()
            self._begin()
        self._fresh = self._row_by_row = self._exhausted = False
        self.rows_read = 0
        return self._run

    @contextmanager
    def _running(self) -> Iterator[Run]:
        run = self._unread()
        with run.guarded():
            yield run

    def _finish(self, run: Run, rows: int) -> None:
        self.rows_read = rows
        run.finish(rows)
        log_outcome(run.stats, rows)

    def _whole(self, read: Callable[[duckdb.DuckDBPyRelation], Rows]) -> Rows:
        with self._running() as run:
            rows = read(run.relation)
        self._finish(run, len(rows))
        return rows


def _require_count(what: str, count: object, least: int) -> None:
    if not isinstance(count, Integral) or count < least:
        raise Error(f"{what} must be a whole number, at least {least}")
