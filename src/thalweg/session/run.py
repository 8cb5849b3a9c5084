"""One run of one query, from its first fetch until its result is read or dropped."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from threading import Timer

import duckdb

from thalweg.algebra.plan import PhysicalPlan
from thalweg.errors import Cancelled, DataError, Error, QueryError, SourceError
from thalweg.execution import Execution, Stats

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
        self._timer = None
        if timeout is not None:
            late = Cancelled(f"The query ran past its timeout of {timeout:g} seconds")
            self._timer = Timer(timeout, self.cancel, [late])
            self._timer.daemon = True
            self._timer.start()

    def describe(self, sql: str, parameters: object) -> None:
        """Take on a query that DuckDB can run by itself."""
        self.sql, self.parameters = sql, parameters
        with self.guarded():
            relation = self.relation
            self.columns, self.types = relation.columns, [str(type) for type in relation.types]

    @cached_property
    def relation(self) -> duckdb.DuckDBPyRelation:
        return self.cursor.sql(self.sql, params=self.parameters)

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
            yield
        except BaseException as error:
            cause = self._cause or (self.execution and self.execution.failure) or _ours(error)
            self.close(cause)
            if cause is error or not isinstance(error, Exception):
                raise
            raise cause from None

    def cancel(self, cause: BaseException) -> None:
        """Stop the run from any thread."""
        self._cause = self._cause or cause
        if self.execution is not None:
            self.execution.stop(cause)
        with suppress(duckdb.Error):  # it may be closed already
            self.cursor.interrupt()

    def finish(self, rows: int) -> None:
        if self.execution is not None:
            self.execution.finish(rows)
        self.close()

    def close(self, cause: BaseException | None = None) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self.cancel(cause if isinstance(cause, Error) else Cancelled("The result was closed"))
        self.cursor.close()


def _ours(error: BaseException) -> BaseException:
    if isinstance(error.__cause__ or error.__context__, KeyboardInterrupt):
        return KeyboardInterrupt()  # DuckDB reports Ctrl-C as an error of its own
    for theirs, ours in _ERRORS:
        if isinstance(error, theirs):
            return ours(str(error).split("\n\nLINE ")[0])
    return error
