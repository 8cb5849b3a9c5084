"""A query that has been planned but not run, and all that can still be done with it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import partial

from thalweg.algebra.plan import PhysicalPlan
from thalweg.binder import Parameters, Statement
from thalweg.binder.catalog import Resolution
from thalweg.binder.limits import deep_recursion
from thalweg.engines.interface import Engine
from thalweg.errors import StaleCatalog
from thalweg.execution.counting import CountingExecution
from thalweg.execution.executor import Execution, Memory
from thalweg.explain.outline import Analysis
from thalweg.optimizer import Optimization, Settings
from thalweg.session.result import Result
from thalweg.session.run import Run


@dataclass
class Planned:
    statement: Statement
    parameters: Parameters
    resolution: Resolution
    engines: Mapping[str, Engine]
    settings: Settings
    optimization: Optimization
    planning_seconds: float
    new_run: Callable[[], Run]
    memory: Callable[[], Memory]

    @property
    def sql(self) -> str:
        return self.statement.text

    def run(self, plan: PhysicalPlan) -> Result:
        return Result(partial(self._start, plan))

    def analyze(self, plan: PhysicalPlan, count_in_sources: bool) -> Analysis:
        with closing(self._fresh_run()) as run, deep_recursion(), run.guarded():
            execution = CountingExecution(plan, self.engines, run.cursor, self.memory())
            if count_in_sources:
                execution.count_in_sources()
            run.execute(execution, plan)
            execution.finish(sum(map(len, run.relation.to_arrow_reader())))
            return Analysis(execution.fragments, run.stats, execution.counts())

    def dump(self, values: bool) -> str:
        from thalweg.session.dump import dump

        with deep_recursion():
            return dump(self, values)

    def _start(self, plan: PhysicalPlan) -> Run:
        run = self._fresh_run()
        with deep_recursion(), run.guarded():
            run.execute(Execution(plan, self.engines, run.cursor, self.memory()), plan)
        return run

    def _fresh_run(self) -> Run:
        """A plan relies on the types and keys of its tables, so it ends when they are replaced."""
        run = self.new_run()
        run.stats.planning_seconds = self.planning_seconds
        with run.guarded():
            now = Resolution(self.statement, self.resolution.catalog)
            if [found.target for found in now] != [found.target for found in self.resolution]:
                raise StaleCatalog("A table or view has changed since this plan was made")
        return run
