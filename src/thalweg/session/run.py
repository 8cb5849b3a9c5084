"""One run of one query, from its first fetch until its result is read or dropped."""

from __future__ import annotations

import re
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from threading import Event, Thread, Timer

import duckdb

from thalweg.algebra.plan import PhysicalPlan
from thalweg.engines.errands import Errands
from thalweg.errors import Cancelled, DataError, Error, QueryError, SourceError
from thalweg.execution import Execution, Stats
from thalweg.session.interrupts import on_ctrl_c

_INTERRUPTS, _INTERRUPT_GAP = 40, 0.05  # seconds
_CTRL_C = re.compile(r"(?s)^Query interrupted$|Python exception: .*\nKeyboardInterrupt\s*$")
_WORKING_COLUMN = re.compile(
    r" when casting from source column (c\d+|\W*#\d+_\W*)$"
)  # no name of the user's
_ERRORS: list[tuple[type[Exception], type[Error]]] = [
    (duckdb.InterruptException, Cancelled),
    (duckdb.IOException, SourceError),
    (duckdb.DataError, DataError),
    (duckdb.InvalidInputException, DataError),
    (duckdb.OperationalError, Error),
    (duckdb.Error, QueryError),
]


class Run:
    """Its `sql` gives the result on its `cursor`, once the execution, if any, is prepared."""

    def __init__(self, cursor: duckdb.DuckDBPyConnection, timeout: float | None) -> None:
        self.cursor = cursor
        self.sql = ""
        self.parameters: object = None
        self.columns: list[str] = []
        self.types: list[str] = []
        self.execution: Execution | None = None
        self.stats = Stats()
        self._cause: BaseException | None = None
        self._errands = Errands()
        self._closed = Event()
        self._disown: Callable[[], object] = lambda: None
        self._timer = None
        if timeout is not None:
            late = Cancelled(f"The query ran past its timeout of {timeout:g} seconds")
            self._timer = Timer(timeout, self.cancel, [late])
            self._timer.daemon = True
            self._timer.start()

    def end_with(self, owner: object) -> None:
        """Close once the owner is dropped."""
        self._disown = weakref.finalize(owner, self.close).detach

    def describe(self, sql: str, parameters: object) -> None:
        """Take on a query that DuckDB can run by itself."""
        self.sql, self.parameters = sql, parameters
        with self.guarded():
            relation = self.relation
            self.columns, self.types = relation.columns, [str(type) for type in relation.types]

    @cached_property
    def relation(self) -> duckdb.DuckDBPyRelation:
        return self.cursor.sql(self.sql, params=self.parameters)

    def memory_per_thread(self) -> float:
        limit = "parse_formatted_bytes(current_setting('memory_limit'))"
        [(share,)] = self.cursor.execute(f"SELECT {limit} / current_setting('threads')").fetchall()
        return float(share)

    def execute(self, execution: Execution, plan: PhysicalPlan) -> None:
        self.columns = list(plan.names)
        self.types = [re.sub(r" COLLATE [\w.]+$", "", column.type.name) for column in plan.columns]
        self.execution = execution
        self.stats.records = execution.records
        with self.guarded():
            self.sql = execution.prepare()

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Whatever goes wrong inside ends the run, and is raised as its first cause."""
        try:
            if self._cause is not None:
                raise self._cause
            with on_ctrl_c(lambda: self.cancel(Cancelled("The query was interrupted"))):
                yield
        except BaseException as error:
            planned = self.execution is not None
            cause = self._cause or (self.execution and self.execution.failure)
            cause = cause or _ours(error, planned)
            self.close(cause)
            if _hides_ctrl_c(error):
                raise KeyboardInterrupt from None
            if cause is error or not isinstance(error, Exception):
                raise
            raise cause from None

    @contextmanager
    def planning(self) -> Iterator[None]:
        """Likewise, and cancelling reaches the look-ups that sources make for this thread."""
        with self.guarded(), self._errands.watching():
            yield

    def cancel(self, cause: BaseException) -> None:
        """Stop the run from any thread."""
        self._stop(cause)
        Thread(target=self._insist, name="thalweg-cancel", daemon=True).start()

    def _insist(self) -> None:
        """DuckDB forgets an interrupt that comes just before its statement."""
        for _ in range(_INTERRUPTS):
            if self._closed.wait(_INTERRUPT_GAP):
                return
            self._interrupt()

    def _stop(self, cause: BaseException) -> None:
        self._cause = self._cause or cause
        self._errands.cancel()
        if self.execution is not None:
            self.execution.stop(cause)
        self._interrupt()

    def _interrupt(self) -> None:
        with suppress(duckdb.Error):  # it may be closed already
            self.cursor.interrupt()

    def finish(self, rows: int) -> None:
        if self.execution is not None:
            self.execution.finish(rows)
        self.close()

    def close(self, cause: BaseException | None = None) -> None:
        self._disown()  # or an error's traceback would keep the owner, and so the run, for ever
        if self._timer is not None:
            self._timer.cancel()
        self._stop(cause if isinstance(cause, Error) else Cancelled("The result was closed"))
        self.cursor.close()
        self._closed.set()


def _hides_ctrl_c(error: BaseException) -> bool:
    """DuckDB reports Ctrl-C as an error of its own."""
    if isinstance(error.__cause__ or error.__context__, KeyboardInterrupt):
        return True
    return isinstance(error, RuntimeError | duckdb.Error) and bool(_CTRL_C.search(str(error)))


def _ours(error: BaseException, planned: bool) -> BaseException:
    kind: type = type(error)
    if kind is OSError and (named := re.match(r"([A-Z][\w ]+) Error: ", str(error))):
        # An Arrow reader keeps only the text of DuckDB's error.
        kind = getattr(
            duckdb, f"{named[1].title().replace(' ', '')}Exception", duckdb.OperationalError
        )
    for theirs, ours in _ERRORS:
        if issubclass(kind, theirs):
            message = str(error).split("\n\nLINE ")[0]
            return ours(_WORKING_COLUMN.sub("", message) if planned else message)
    return error
