"""The rows of a query."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence, Sized
from contextlib import closing, contextmanager
from functools import partial
from numbers import Integral
from shutil import get_terminal_size
from typing import TYPE_CHECKING, Any, Self, TypeVar

from thalweg.algebra.types import SqlType
from thalweg.engines.duckdb.transaction import FileChanged
from thalweg.errors import Error
from thalweg.execution import Stats
from thalweg.lazy import lazy_property
from thalweg.session.output import conversion, export
from thalweg.session.output.display import Grid
from thalweg.session.output.python_values import python_rows
from thalweg.session.output.rows import Row
from thalweg.session.running.logs import log_outcome
from thalweg.session.running.run import Run

if TYPE_CHECKING:
    import pandas as pd
    import polars
    import pyarrow as pa

Column = tuple[str, str, None, None, None, None, None]
Rows = TypeVar("Rows", bound=Sized)
BATCH_ROWS = 122_880
_PYTHON_ROWS = 2048
_SHOWN_ROWS = 20
_AS_TEXT = "COLUMNS(*)::VARCHAR"


class Result:
    """Rows stream as they are read. Asking for all of them a second time runs the query again."""

    columns: list[str]
    types: list[str]  # as DuckDB names them

    def __init__(
        self,
        start: Callable[[], Run],
        stats: Stats | None = None,
        has_rows: bool = True,
        rows_written: int | None = None,
        heading: Sequence[tuple[str, str]] | None = None,
    ) -> None:
        """Given its `heading`, it starts only once it is read, and so cannot fail before."""
        self.has_rows = has_rows  # false where a statement answers only with a count, or nothing
        self.rows_written = rows_written  # by INSERT, COPY and the like
        self.has_written = False  # whether the statement changed local tables or their like
        self.rows_read = 0
        self._start = start
        self._stats = stats
        self._run: Run | None = None
        self._is_unread = True
        self._unread_reader: tuple[int, pa.RecordBatchReader] | None = None
        self._ahead: deque[Row] | None = None  # rows that DuckDB has given, once it is read by rows
        self._exhausted = False
        if heading is None:
            self._begin()
        else:
            self.columns = [name for name, _ in heading]
            self.types = [type for _, type in heading]

    @property
    def description(self) -> list[Column] | None:
        """The columns, as PEP 249 describes them."""
        if not self.has_rows:
            return None
        heading = zip(self.columns, self.types, strict=True)
        return [(name, type, None, None, None, None, None) for name, type in heading]

    @property
    def stats(self) -> Stats:
        return self._stats or self._started().stats

    def fetchall(self) -> list[Row]:
        """The rows that `fetchone` and `fetchmany` have not taken, as DuckDB's Python values."""
        if self._ahead is None:
            return self._read_whole(conversion.tuples, as_python=True)
        return list(self)

    def fetchmany(self, size: int = 1) -> list[Row]:
        _require_count("The number of rows to fetch", size, 0)
        ahead = self._read_ahead(size)
        rows = [ahead.popleft() for _ in range(min(size, len(ahead)))]
        self.rows_read += len(rows)
        return rows

    def fetchone(self) -> Row | None:
        return next(iter(self.fetchmany(1)), None)

    def __iter__(self) -> Iterator[Row]:
        while ahead := self._read_ahead(1):
            rows = list(ahead)
            ahead.clear()
            self.rows_read += len(rows)
            yield from rows

    def to_arrow(self) -> pa.Table:
        return self._read_whole(conversion.arrow_table)

    def to_pandas(self) -> pd.DataFrame:
        return self._read_whole(conversion.pandas_frame)

    def to_polars(self) -> polars.DataFrame:
        frame: polars.DataFrame = self._read_whole(lambda run: run.relation.pl())
        return frame

    def to_reader(self, batch_rows: int | None = None) -> pa.RecordBatchReader:
        """The rows as Arrow batches, fetched no faster than they are read."""
        import pyarrow as pa

        if batch_rows is None:
            opened = self._unread_reader
            batch_rows = opened[0] if opened else self._unread_run().rows_in_a_batch(BATCH_ROWS)
        _require_count("The number of rows in a batch", batch_rows, 1)
        schema = self._open_reader(batch_rows).schema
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
        if not isinstance(path, str | os.PathLike):
            raise Error(f"Expected the path of a file, not {type(path).__name__}")
        with self._unread_run().task.working():  # so that `close` and SIGTERM wait for the clean-up
            return export.write(self, path, format, **options)

    def show(self, max_rows: int | None = _SHOWN_ROWS) -> None:
        print(*self._for_showing().grid(max_rows).lines(get_terminal_size().columns), sep="\n")

    def __repr__(self) -> str:
        return "\n".join(self._preview.lines(get_terminal_size().columns))

    def _repr_html_(self) -> str:
        return self._preview.html()

    def not_null_types(self) -> list[SqlType]:
        return self._started().not_null_types

    def consume(self, statement: Callable[[Run], str]) -> int:
        """Run a statement that is written around the query's SQL, and give its count of rows."""
        with self._running() as run:
            run.start_rows(statement(run))
            ((count,),) = run.cursor.fetchall()
        self._finish(run, count)
        return int(count)

    def projected(self, select: str, limit: int | None = None) -> Iterator[list[Row]]:
        """Batches of a select list over the rows, in which `#1` is the first column."""
        count = 0
        with self._running() as run:
            run.start_rows(_select(select, run, limit))
        with closing(run):
            ended = False
            while not ended:
                rows, ended = run.fetch_rows(_PYTHON_ROWS)
                count += len(rows)
                if rows:
                    yield rows
            self._finish(run, count)

    def grid(self, max_rows: int | None = _SHOWN_ROWS) -> Grid:
        """The first rows as DuckDB's text, to be shown. The others are not fetched."""
        if max_rows is not None:
            _require_count("The number of rows to show", max_rows, 0)
        limit = None if max_rows is None else max_rows + 1
        if self._is_unread and self._started().has_all_rows:  # they are still to be read after this
            texts = iter([self._started().peek(_select(_AS_TEXT, self._started(), limit))])
        else:
            texts = self.projected(_AS_TEXT, limit)
        return Grid(self.columns, self.types, texts, max_rows)

    def drain(self) -> None:
        """Run an unread query to its end, for the sake of its errors and its side effects."""
        if self._is_unread and self.has_rows:
            for _ in self.to_reader():
                pass
        self.close()

    def run_to_end(self) -> None:
        """Do all the work of an unread query now, and keep its rows to be read."""
        if self.has_rows:
            self._started().store_rows()

    def close(self) -> None:
        """Stop whatever the sources are still doing for it. So does dropping the result."""
        if self._run is not None:
            self._run.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @lazy_property
    def _preview(self) -> Grid:
        grid = self._for_showing().grid()
        return grid._replace(batches=list(grid.batches))

    def _for_showing(self) -> Result:
        """A result to show rows from, which leaves this one's place and statistics as they are."""
        return self if self._is_unread else Result(self._start)

    def _open_reader(self, batch_rows: int) -> pa.RecordBatchReader:
        """Readers often open a stream only for its schema. That must not cost a run."""
        if self._unread_reader is None or self._unread_reader[0] != batch_rows:
            with self._running() as run:
                self._unread_reader = batch_rows, run.reader(batch_rows)
        return self._unread_reader[1]

    def _batches(self, batch_rows: int) -> Iterator[pa.RecordBatch]:
        reader, run, rows = self._open_reader(batch_rows), self._started(), 0
        self._unread_reader = None
        with closing(run):
            while (batch := run.read(partial(next, reader, None))) is not None:
                rows += batch.num_rows
                yield batch
            self._finish(run, rows)

    def _read_ahead(self, size: int) -> deque[Row]:
        """At least so many rows, unless the result ends. A call to DuckDB for each is slow."""
        if self._ahead is None:
            with self._running(as_python=True) as run:
                if run.rows is None:
                    run.start_rows(run.sql)
            self._ahead = deque()
        ahead, run = self._ahead, self._started()
        if self._exhausted:
            return ahead
        run.check()
        while len(ahead) < size and not self._exhausted:
            wanted = max(size - len(ahead), self.rows_read + 2)  # as many again as were read
            rows, ended = run.fetch_rows(min(wanted, _PYTHON_ROWS))
            if ended:
                run.finish(total := self.rows_read + len(ahead) + len(rows))
                log_outcome(run.stats, total)
                self._exhausted = True
            ahead.extend(rows)
        return ahead

    def _begin(self) -> Run:
        self._unread_reader = None
        self._run = run = self._start()
        self._is_unread = True
        self.columns, self.types = run.columns, run.types
        run.end_with(self)
        return run

    def _started(self) -> Run:
        return self._run or self._begin()

    def _unread_run(self) -> Run:
        """A run from which nothing has been read, and whose files are as it was planned."""
        run = self._started()
        if self._is_unread and run.transaction.files_are_current():
            return run
        if self._is_unread:
            run.check()
            return self._restart_on_new_file()
        run.close()
        return self._begin()

    def _restart_on_new_file(self) -> Run:
        """Start again on the new file, unless the result's heading would no longer be true."""
        heading = self.columns, self.types
        self.close()
        run = self._begin()
        if heading != (self.columns, self.types):
            self.columns, self.types = heading
            cause = "A file was replaced by one with other columns before the result was read"
            run.close(FileChanged(f"{cause}. Run the query again"))
            run.check()
        return run

    @contextmanager
    def _running(self, as_python: bool = False) -> Iterator[Run]:
        """If it is to be read `as_python` values, the run may have its `rows` with no DuckDB."""
        run = self._unread_run()
        self._is_unread = self._exhausted = False
        self._ahead, self.rows_read = None, 0
        if as_python and (fetched := run.fetched()):
            run.rows = python_rows(fetched, run.transaction.time_zone)
        with run.guarded():
            yield run

    def _finish(self, run: Run, rows: int) -> None:
        run.finish(rows)
        self.rows_read = rows
        log_outcome(run.stats, rows)

    def _read_whole(self, read: Callable[[Run], Rows], as_python: bool = False) -> Rows:
        with self._running(as_python) as run:
            rows = run.call(partial(read, run))
            self._finish(run, len(rows))
        return rows


def _select(select_list: str, run: Run, limit: int | None) -> str:
    return f"SELECT {select_list} FROM ({run.sql})" + ("" if limit is None else f" LIMIT {limit}")


def _require_count(what: str, count: object, least: int) -> None:
    if not isinstance(count, Integral) or count < least:
        raise Error(f"{what} must be a whole number, at least {least}")
