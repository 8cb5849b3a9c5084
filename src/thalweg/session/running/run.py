"""One run of one query, from its planning until its result is read or dropped."""

from __future__ import annotations

import re
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache, partial
from threading import Event, RLock
from typing import TYPE_CHECKING, Any, TypeVar

import duckdb

from thalweg.algebra.plan import PhysicalPlan
from thalweg.algebra.relations import Query
from thalweg.algebra.spelling import quote
from thalweg.algebra.types import SqlType
from thalweg.binder.catalog import Resolution
from thalweg.binder.limits import LONG_SQL
from thalweg.cancellation import abandonable
from thalweg.engines.duckdb.local_session import LocalSession
from thalweg.engines.duckdb.transaction import LocalTransaction
from thalweg.engines.sql.driver.row_batches import fetch_batch
from thalweg.errors import Cancelled, Error
from thalweg.execution import Execution, Stats
from thalweg.execution.fetched import Fetched
from thalweg.forking import never_free
from thalweg.interrupting import interrupt_until
from thalweg.lazy import lazy_property
from thalweg.session.running.error_translation import as_ours
from thalweg.session.running.supervision import Task

if TYPE_CHECKING:
    import pyarrow as pa

T = TypeVar("T")

_BATCH_BYTES = 32 << 20
_UNBOUNDED = ("varchar", "blob", "list")


@cache
def _without_collation(type: SqlType) -> str:
    return re.sub(r" COLLATE [\w.]+$", "", type.name)


class Run:
    """Its `sql` gives the result on its `cursor`, once the execution, if any, is prepared."""

    def __init__(self, task: Task, local: LocalSession, joins: bool = True) -> None:
        """If it `joins`, it runs in any transaction that the session has open."""
        self.task = task
        self.rows: list[tuple[Any, ...]] | None = None  # those unread, if DuckDB has no part in it
        self.parameters: object = None
        self.columns: list[str] = []
        self.types: list[str] = []
        self.not_null_types: list[SqlType] = []  # of the columns that a plan shows to have no NULL
        self.execution: Execution | None = None
        self._fetched: Fetched | None = None
        self.stats = Stats()
        self.has_all_rows = False  # they are stored, so that reading them does no work again
        self._cause: Error | None = None
        self._raised: BaseException | None = None  # it may be one of the program's own
        self._has_read = self._is_large = self._is_long = self._may_be_wide = False
        self._lock = RLock()
        self._users = 0  # calls under way; DuckDB refuses to close a cursor that is in use
        self._is_released = False
        self._released: Event | None = None  # made only if someone waits for that
        self._disown: Callable[[], object] = lambda: None
        self._readers: list[pa.RecordBatchReader] = []  # they would keep DuckDB open
        self.transaction = LocalTransaction(local, joins)
        task.hold()
        task.add_stop(self._cancel)
        if task.cause is not None:
            self._cancel()
            self.check()

    @property
    def cursor(self) -> duckdb.DuckDBPyConnection:
        return self.transaction.cursor

    @lazy_property
    def sql(self) -> str:
        """Written on first use, since a result that one source gave whole may need none."""
        with self.guarded():
            sql = "" if self.execution is None else self.execution.sql()
        self._is_long = len(sql) > LONG_SQL
        return sql

    def fetched(self) -> Fetched | None:
        """The result as a source gave it, if that is all there is to it."""
        self.task.supervisor.require_own_process()
        return self._fetched if self._cause is None else None

    def end_with(self, owner: object) -> None:
        """Close once the owner is dropped."""
        if not self._is_released:
            self._disown = weakref.finalize(owner, self.close).detach

    def reads(self, resolution: Resolution) -> None:
        """Take note of the tables and files that it is planned on."""
        paths = [found.path for found in resolution if found.path]
        self.transaction.reads(resolution.tables, paths)
        self._is_large |= resolution.is_large

    def describe(self, sql: str, parameters: object) -> None:
        """Take on a query that DuckDB can run by itself."""
        self.sql, self.parameters, self._is_long = sql, parameters, len(sql) > LONG_SQL
        self.call(self._describe)

    def _describe(self) -> None:
        self.transaction.begin()
        if self._is_large:  # unlike a relation, this lets other threads run meanwhile
            rows = self.cursor.execute(f"DESCRIBE {self.sql}", self.parameters).fetchall()
            self.columns, self.types = [row[0] for row in rows], [row[1] for row in rows]
            return
        relation = self.relation
        self.columns, self.types = relation.columns, [str(type) for type in relation.types]
        if relation.type == "MATERIALIZED_RELATION":  # it has run, as one that writes does
            self.sql, self.parameters = relation.sql_query(), None
            self.transaction.check_files()
            self.transaction.commit()

    def describe_rows(
        self, rows: pa.Table | pa.RecordBatchReader, heading: Sequence[tuple[str, str]]
    ) -> None:
        """Take on rows that another cursor gave, under these names and types."""
        stored = ", ".join(f"c{position}" for position in range(len(heading)))
        with self.guarded():
            self.cursor.register("arriving", rows)
            self.cursor.execute(f"CREATE TEMP TABLE result ({stored}) AS FROM arriving")
            self.cursor.unregister("arriving")
        columns = (f"c{n}::{type} AS {quote(name)}" for n, (name, type) in enumerate(heading))
        self.describe(f"SELECT {', '.join(columns)} FROM temp.main.result", None)

    def store_rows(self) -> None:
        """Compute the whole result, in a table that can spill, unless it has all been fetched."""
        self.has_all_rows = True
        if (fetched := self.fetched()) and fetched.table is not None:
            return
        stored = ", ".join(f"c{position}" for position in range(len(self.columns)))
        store = f"CREATE TEMP TABLE stored ({stored}) AS {self.sql}"
        self.read(partial(self.call, partial(self.cursor.execute, store, self.parameters)))
        [(rows,)] = self.cursor.fetchall()
        names = ", ".join(f"c{n} AS {quote(name)}" for n, name in enumerate(self.columns))
        self._go_on_with(f"SELECT {names} FROM temp.main.stored", rows)
        self.parameters = None
        vars(self).pop("relation", None)

    def peek(self, sql: str) -> list[tuple[Any, ...]]:
        """Once it `has_all_rows`: the result of a query over them, which leaves them unread."""
        return self.call(lambda: self.cursor.execute(sql).fetchall())

    def start_rows(self, sql: str) -> None:
        """Run SQL that takes the run's parameters, for `fetch_rows` to read."""
        self.call(partial(self.cursor.execute, sql, self.parameters), len(sql))
        with self.guarded():
            self._may_be_wide = any(c[1].id in _UNBOUNDED for c in self.cursor.description)

    def call(self, work: Callable[[], T], sql_length: int = 0) -> T:
        """Use the cursor. DuckDB hears no interrupt while it parses and binds.

        So a large statement gets a thread of its own, which a cancel leaves behind.
        """
        with self.guarded():
            if self._is_large or self._is_long or sql_length > LONG_SQL:
                return abandonable(partial(self._with_cursor, work), check=self.check)
            return work()

    def _with_cursor(self, work: Callable[[], T]) -> T:
        self._enter()
        try:
            self.check()
            return work()
        finally:
            self._leave()

    @lazy_property
    def relation(self) -> duckdb.DuckDBPyRelation:
        return self.cursor.sql(self.sql, params=self.parameters)

    def reader(self, batch_rows: int, sql: str | None = None) -> pa.RecordBatchReader:
        """Of the run's own rows, or of `sql` that takes its parameters."""

        def open_reader() -> pa.RecordBatchReader:
            relation = self.cursor.sql(sql, params=self.parameters) if sql else self.relation
            reader: pa.RecordBatchReader = relation.to_arrow_reader(batch_rows)
            self._readers.append(reader)
            return reader

        return self.call(open_reader)

    def read(self, next_batch: Callable[[], T]) -> T:
        """By its first rows DuckDB has opened its files, which might have been replaced."""
        with self.guarded():
            batch = next_batch()
            if not self._has_read:
                self._has_read = True
                self.transaction.check_files()
            return batch

    def fetch_rows(self, most: int) -> tuple[list[tuple[Any, ...]], bool]:
        """Fewer if they are wide, and whether they are the last."""
        return self.read(partial(self._fetch_rows, most))

    def _fetch_rows(self, most: int) -> tuple[list[tuple[Any, ...]], bool]:
        if self.rows is None:
            return fetch_batch(self.cursor.fetchmany, self._may_be_wide, most, _BATCH_BYTES)
        rows, self.rows = self.rows[:most], self.rows[most:]
        return rows, len(rows) < most

    def rows_in_a_batch(self, most: int, most_bytes: float = _BATCH_BYTES) -> int:
        """Fewer, where the rows that were fetched so far are wide."""
        fetched = [record for record in self.stats.transfers if record.rows]
        widest = max((record.bytes / record.rows for record in fetched), default=0)
        return max(1, min(most, int(most_bytes / max(widest, 1))))

    def memory_per_thread(self) -> float:
        limit = "parse_formatted_bytes(current_setting('memory_limit'))"
        [(share,)] = self.cursor.execute(f"SELECT {limit} / current_setting('threads')").fetchall()
        return float(share)

    def execute(self, execution: Execution, plan: PhysicalPlan, query: str) -> None:
        self._take_heading(plan)
        not_null = (plan.root.props or plan.root.operator.props).not_null
        self.not_null_types = [column.type for column in plan.columns if column in not_null]
        self.execution = execution
        journal = execution.journal
        self.stats.records, self.stats.changes = journal.records, journal.changes
        with self.guarded():
            if execution.only_fetches:
                self.transaction.begin_when_needed()
            else:
                self.transaction.begin()
            self.call(partial(execution.prepare, query))
            self._fetched = execution.fetched()
            if self._fetched is None:
                self.call(lambda: self.sql)

    def go_on_with(self, sql: str, query: Query, rows: int) -> None:
        """The execution's `rows` have all been stored, and the result is a query over them."""
        self._go_on_with(sql, rows)
        self.not_null_types = []
        self._take_heading(query)

    def _go_on_with(self, sql: str, rows: int) -> None:
        if self.execution is not None:
            self.execution.finish(rows)
            self.execution.stop()
        self.sql, self.execution, self._fetched = sql, None, None
        self._is_long = len(sql) > LONG_SQL

    def _take_heading(self, result: PhysicalPlan | Query) -> None:
        self.columns = list(result.names)
        self.types = [_without_collation(column.type) for column in result.columns]

    def check(self) -> None:
        if self._cause is not None:
            raise self._cause

    def guarded(self) -> AbstractContextManager[None]:
        """Whatever goes wrong inside ends the run, and is raised as its first cause.

        Handing out `rows` waits for nothing, so it needs no help to hear a signal.
        """
        self.task.supervisor.require_own_process()
        if self.rows is None and not self.task.is_current():
            return self._guarded_in_task()
        return self

    @contextmanager
    def _guarded_in_task(self) -> Iterator[None]:
        with self.task.working(), self:
            yield

    def __enter__(self) -> None:
        """As `guarded`, which a small query is a dozen times, on a thread that works for it."""
        self._enter()
        if (cause := self._cause) is not None:
            self._leave()
            raise cause

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            if error is not None:
                self._fail(error)
        finally:
            self._leave()

    def _fail(self, error: BaseException) -> None:
        if not isinstance(error, Exception):
            self.close(Cancelled("The query was interrupted"))
        elif error is not self._raised:
            self._raised = cause = self.task.cause or self._cause or self._first_cause(error)
            self.close(cause if isinstance(cause, Error) else None)
            if cause is not error:
                raise cause from None

    def _first_cause(self, error: Exception) -> BaseException:
        if self.execution is not None and self.execution.failure is not None:
            return self.execution.failure
        return self.transaction.changed_file() or as_ours(error, self.execution is not None)

    def finish(self, rows: int) -> None:
        """Its rows have all been read, or written. They count only if this does not raise."""
        with self.guarded():
            self.transaction.check_files()
            self.task.confirm()
            self.transaction.commit()
            if self.execution is not None:
                self.execution.finish(rows)
            self._stop(Cancelled("The result was closed"))

    def close(self, cause: Error | None = None) -> None:
        """From any thread. If another is using the cursor, that one closes it as it leaves."""
        if self.task.supervisor.inherited:
            never_free(self)
            return
        if not self._stop(cause or Cancelled("The result was closed")):
            return
        with self._lock:
            if self._users:
                # An interrupt aborts a user's transaction, and a query may yet be planned again.
                if self.transaction.explicit is None or self.task.cause is not None:
                    self._interrupt()
                return
        self._release()

    def _cancel(self) -> None:
        self.close(self.task.cause)

    def _interrupt(self) -> None:
        self._released = Event()
        interrupt_until(self.transaction.interrupt, self._released)

    def _stop(self, cause: Error) -> bool:
        """False if it had been stopped already."""
        with self._lock:
            if self._cause is not None:
                return False
            self._cause = cause
        if self.execution is not None:
            self.execution.stop(cause)
        return True

    def _enter(self) -> None:
        with self._lock:
            self._users += 1

    def _leave(self) -> None:
        with self._lock:
            self._users -= 1
            is_last = not self._users and self._cause is not None
        if is_last:
            self._release()

    def _release(self) -> None:
        self._disown()  # or an error's traceback would keep the owner, and so the run, for ever
        with self._lock:
            was_released, self._is_released = self._is_released, True
        try:
            if not was_released:
                self._let_go()
        finally:
            if self._released is not None:
                self._released.set()

    def _let_go(self) -> None:
        self.task.remove_stop(self._cancel)
        self._fetched = None
        try:
            for reader in self._readers:
                with suppress(duckdb.Error):
                    reader.close()
        finally:
            self._readers = []
            self.task.release()
            with suppress(duckdb.Error):
                self.transaction.close()
