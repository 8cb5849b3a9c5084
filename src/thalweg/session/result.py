"""The rows of a query."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator, Sized
from contextlib import closing
from typing import TYPE_CHECKING, Any, Self, TypeVar

import duckdb

from thalweg.execution import Stats
from thalweg.session.display import Grid
from thalweg.session.run import Run

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    import pyarrow as pa

Row = tuple[Any, ...]
Rows = TypeVar("Rows", bound=Sized)
_BATCH_ROWS = 122_880
_PYTHON_ROWS = 2048
_SHOWN_ROWS = 20


class Result:
    """Rows stream as they are read. Asking for all of them a second time runs the query again."""

    def __init__(self, start: Callable[[], Run]) -> None:
        self._start = start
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
    def stats(self) -> Stats:
        return self._run.stats

    def fetchall(self) -> list[Row]:
        """The rows that `fetchone` and `fetchmany` have not taken, as DuckDB's Python values."""
        if not self._row_by_row:
            return self._whole(duckdb.DuckDBPyRelation.fetchall)
        return [] if self._exhausted else list(self)

    def fetchmany(self, size: int = 1) -> list[Row]:
        if self._exhausted:
            return []
        run = self._run if self._row_by_row else self._unread()
        with run.guarded():
            if not self._row_by_row:
                run.cursor.execute(run.sql, run.parameters)
                self._row_by_row = True
            rows = run.cursor.fetchmany(size)
        if len(rows) < size:
            self._exhausted = True
            run.close()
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

    def to_polars(self) -> pl.DataFrame:
        return self._whole(duckdb.DuckDBPyRelation.pl)

    def to_reader(self, batch_rows: int = _BATCH_ROWS) -> pa.RecordBatchReader:
        """The rows as Arrow batches, fetched no faster than they are read."""
        import pyarrow as pa

        run = self._unread()
        with run.guarded():
            reader = run.relation.to_arrow_reader(batch_rows)
        return pa.RecordBatchReader.from_batches(reader.schema, self._batches(run, reader))

    def _batches(self, run: Run, reader: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
        rows = 0
        with run.guarded():
            for batch in reader:
                rows += batch.num_rows
                yield batch
        run.finish(rows)

    def projected(self, select: str, limit: int | None = None) -> Iterator[list[Row]]:
        """Batches of a select list over the rows, in which `#1` is the first column."""
        run, count = self._unread(), 0
        with closing(run), run.guarded():
            rest = "" if limit is None else f" LIMIT {limit}"
            run.cursor.execute(f"SELECT {select} FROM ({run.sql}){rest}", run.parameters)
            while rows := run.cursor.fetchmany(_PYTHON_ROWS):
                count += len(rows)
                yield rows
            run.finish(count)

    def grid(self, max_rows: int | None = _SHOWN_ROWS) -> Grid:
        """The first rows as DuckDB's text, to be shown. The others are not fetched."""
        limit = None if max_rows is None else max_rows + 1
        texts = self.projected("COLUMNS(*)::VARCHAR", limit)
        return Grid(self.columns, self.types, texts, max_rows)

    def close(self) -> None:
        """Stop whatever the sources are still doing for it. So does dropping the result."""
        self._closer()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _begin(self) -> None:
        self._run, self._fresh = self._start(), True
        self._closer = weakref.finalize(self, self._run.close)

    def _unread(self) -> Run:
        if not self._fresh:
            self.close()
            self._begin()
        self._fresh = self._row_by_row = self._exhausted = False
        return self._run

    def _whole(self, read: Callable[[duckdb.DuckDBPyRelation], Rows]) -> Rows:
        run = self._unread()
        with run.guarded():
            rows = read(run.relation)
        run.finish(len(rows))
        return rows
