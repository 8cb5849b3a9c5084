"""A query that has been planned but not run, and all that can still be done with it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from thalweg.algebra.plan import PhysicalPlan
from thalweg.algebra.tables import LOCAL, Table
from thalweg.binder import Parameters, Statement
from thalweg.binder.catalog import Resolution, Resolved
from thalweg.engines.duckdb.local_session import LocalSession
from thalweg.engines.duckdb.tables import LocalTable
from thalweg.engines.interface import Engine, Resized
from thalweg.engines.sql.catalog.tables import StoredTable
from thalweg.errors import StaleCatalog
from thalweg.execution.counting import CountingExecution
from thalweg.execution.executor import Execution, Memory
from thalweg.explain.outline import Analysis
from thalweg.optimizer import Optimization, Settings
from thalweg.recursion import refusing_deep_queries
from thalweg.session.output.result import BATCH_ROWS, Result
from thalweg.session.running.run import Run
from thalweg.session.running.supervision import Supervisor
from thalweg.session.running.transactions import StatementTurns

T = TypeVar("T")


@dataclass
class Planned:
    statement: Statement
    parameters: Parameters
    resolution: Resolution
    engines: Mapping[str, Engine]
    settings: Settings
    optimization: Optimization
    planning_seconds: float
    supervisor: Supervisor
    timeout: float | None
    local: LocalSession
    turns: StatementTurns
    new_run: Callable[[], Run]
    memory: Callable[[], Memory]
    write_dump: Callable[[Planned, bool], str]

    @property
    def sql(self) -> str:
        return self.statement.text

    def run(self, plan: PhysicalPlan) -> Result:
        return Result(partial(self._start, plan))

    def analyze(self, plan: PhysicalPlan, count_in_sources: bool) -> Analysis:
        with self.task():
            return _whatever_the_sizes(partial(self._analyze, plan, count_in_sources))

    def _analyze(self, plan: PhysicalPlan, count_in_sources: bool) -> Analysis:
        with (
            self.turns.turn(),
            closing(self._fresh_run()) as run,
            refusing_deep_queries(),
            run.guarded(),
        ):
            streams = not count_in_sources  # a half-read fetch would keep the counts' connection
            execution = CountingExecution(
                plan, self.engines, run.transaction, self.memory(), streams
            )
            if count_in_sources:
                execution.count_in_sources()
            run.execute(execution, plan, self.sql)
            with closing(run.reader(run.rows_in_a_batch(BATCH_ROWS))) as batches:
                execution.finish(sum(map(len, batches)))
            return Analysis(
                execution.fragments, run.stats, execution.counts(), execution.journal.later_plans
            )

    def dump(self, values: bool) -> str:
        with self.stoppable(), refusing_deep_queries():
            return self.write_dump(self, values)

    def stoppable(self) -> AbstractContextManager[object]:
        """For more planning. A plan can still be looked into after its session has closed."""
        return nullcontext() if self.supervisor.closed else self.task()

    def task(self) -> AbstractContextManager[object]:
        return self.supervisor.task(self.timeout)

    def _start(self, plan: PhysicalPlan) -> Run:
        with self.task():
            execute = partial(self._execute, plan)
            return self.turns.start_query(partial(_whatever_the_sizes, execute))

    def _execute(self, plan: PhysicalPlan) -> Run:
        run = self._fresh_run()
        with refusing_deep_queries(), run.guarded():
            execution = Execution(plan, self.engines, run.transaction, self.memory())
            run.execute(execution, plan, self.sql)
        return run

    def _fresh_run(self) -> Run:
        """A plan relies on the types and keys of its tables, so it ends when they are replaced."""
        run = self.new_run()
        run.stats.planning_seconds = self.planning_seconds
        with run.guarded():
            if run.transaction.time_zone != str(self.settings.zone):
                raise StaleCatalog("The time zone has changed since this plan was made")
            now = Resolution(self.statement, self.resolution.catalog)
            if [*map(_identity, now)] != [*map(_identity, self.resolution)]:
                raise StaleCatalog("A table or view has changed since this plan was made")
            run.reads(now)
        return run


def _whatever_the_sizes(attempt: Callable[[], T]) -> T:
    """A plan that the user holds runs as it is. Only later queries get the new statistics."""
    while True:
        with suppress(Resized):  # once at most for each source
            return attempt()


def _identity(found: Resolved) -> object:
    """What a plan relies on. A table that is described anew, as when it has grown, keeps that."""
    table = found.target
    if isinstance(table, LocalTable):
        return (table.reference, table.definition) if table.is_stored else table
    if not isinstance(table, Table) or table.engine == LOCAL:
        return table
    columns = [(field.name, field.type) for field in table.fields]
    if found.spelling:  # a native query
        return table.engine, table.reference, columns
    if isinstance(table, StoredTable) and table.definition is not None:
        return table.engine, table.reference, table.definition, columns
    return table
