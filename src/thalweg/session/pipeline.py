"""The way of a query: bind, optimize, execute."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import cached_property, partial
from threading import RLock
from time import perf_counter
from typing import TypeVar
from weakref import WeakSet

from thalweg.algebra.relations import Destination
from thalweg.algebra.tables import LOCAL, Table
from thalweg.binder import Parameters, Statement, bind
from thalweg.binder.catalog import Resolution
from thalweg.binder.limits import deep_recursion
from thalweg.engines.errands import errand
from thalweg.engines.interface import Engine
from thalweg.errors import Cancelled, Error, QueryError, StaleCatalog
from thalweg.execution import Execution, Stats
from thalweg.execution.executor import Memory
from thalweg.explain import Plan
from thalweg.optimizer import RULES, Optimization, Settings
from thalweg.session.catalog import Catalog
from thalweg.session.clusters import helping
from thalweg.session.hints import Hints, hinted
from thalweg.session.local_settings import zone_named
from thalweg.session.options import Options
from thalweg.session.planned import Planned
from thalweg.session.run import Run

T = TypeVar("T")


class Pipeline:
    """Safe to share between threads: each query has its own cursor and its own snapshots."""

    def __init__(self, catalog: Catalog, options: Options) -> None:
        self._catalog = catalog
        self._options = options
        self._runs: WeakSet[Run] = WeakSet()
        self.closed = False
        self.writing = RLock()  # an UPDATE finds its rows first, and they must stay where they are
        self.latest = Stats()

    def start(
        self,
        statement: Statement,
        parameters: Parameters,
        hints: Hints,
        destination: Destination | None = None,
    ) -> Run:
        """Begin a query. One that needs no other engine is DuckDB's alone, and runs as typed."""
        settings = hinted(self._settings, hints, self._catalog.engines)
        if destination is not None:
            settings = replace(settings, destination=destination)
        return self._fresh(statement, partial(self._start, statement, parameters, settings))

    def explain(
        self,
        statement: Statement,
        parameters: Parameters,
        hints: Hints,
        then: Callable[[Plan], Plan],
    ) -> Plan:
        settings = hinted(self._settings, hints, self._catalog.engines)

        def explained(resolution: Resolution, run: Run) -> Plan:
            with closing(run):
                optimization = self._optimize(
                    statement, parameters, resolution.tables, run, settings
                )
            planned = Planned(
                statement,
                parameters,
                resolution,
                optimization.context.sites.engines,
                settings,
                optimization,
                run.stats.planning_seconds,
                self._new_run,
                lambda: self._memory,
            )
            return then(Plan(planned, optimization.plan))

        return self._fresh(statement, explained)

    def cancel(self) -> None:
        for run in list(self._runs):
            run.cancel(Cancelled("The query was cancelled"))

    def close(self) -> None:
        self.closed = True
        for run in list(self._runs):
            run.close(Cancelled("The session was closed"))

    def _fresh(self, statement: Statement, attempt: Callable[[Resolution, Run], T]) -> T:
        """Planning trusts the cached catalog. If that proves out of date, it is done once more."""
        with deep_recursion():
            try:
                return attempt(*self._resolve(statement))
            except StaleCatalog:
                return attempt(*self._resolve(statement))

    def _resolve(self, statement: Statement) -> tuple[Resolution, Run]:
        run = self._new_run()
        with run.planning():
            return Resolution(statement, self._catalog), run

    def _start(
        self,
        statement: Statement,
        parameters: Parameters,
        settings: Settings,
        resolution: Resolution,
        run: Run,
    ) -> Run:
        tables = resolution.tables
        local = all(table.engine == LOCAL for table in tables) and not resolution.numbers_rows
        if local and not self._helpers(tables, settings):
            run.describe(resolution.spelled(statement), parameters)
        else:
            self._execute(self._optimize(statement, parameters, tables, run, settings), run)
        return run

    def _new_run(self) -> Run:
        run = self.blank()
        self.latest = run.stats
        return run

    def reconsider(self) -> None:
        """Take note that a setting has changed."""
        for derived in ("_settings", "_memory"):
            vars(self).pop(derived, None)

    def blank(self) -> Run:
        """A cursor that `cancel` and the timeout can stop."""
        if self.closed:
            raise Error("The session is closed")
        run = Run(self._catalog.local.cursor(), self._options.timeout)
        self._runs.add(run)
        return run

    def _optimize(
        self,
        statement: Statement,
        parameters: Parameters,
        tables: Sequence[Table],
        run: Run,
        settings: Settings,
    ) -> Optimization:
        began = perf_counter()
        with run.planning():
            with self._suspecting(tables):
                query = bind(statement, parameters, self._catalog, run.cursor)
            engines = self._engines(tables) | self._helpers(tables, settings)
            optimization = Optimization(query, engines, settings)
        run.stats.planning_seconds += perf_counter() - began
        return optimization

    def _execute(self, optimization: Optimization, run: Run) -> Execution:
        plan, engines = optimization.plan, optimization.context.sites.engines
        with run.guarded():
            execution = Execution(plan, engines, run.cursor, self._memory)
        run.execute(execution, plan)
        return execution

    @contextmanager
    def _suspecting(self, tables: Sequence[Table]) -> Iterator[None]:
        """A query that does not bind may name a column added since its table was looked up."""
        try:
            yield
        except QueryError:
            for name, engine in self._engines(tables).items():
                if name != LOCAL:
                    check = engine.snapshot([t for t in tables if t.engine == name])
                    with closing(check), errand(check.cancel):
                        check.verify()
            raise

    def _engines(self, tables: Sequence[Table]) -> dict[str, Engine]:
        attached = self._catalog.engines
        read = {table.engine: attached[table.engine] for table in tables if table.engine != LOCAL}
        return {LOCAL: self._catalog.local, **read}

    def _helpers(self, tables: Sequence[Table], settings: Settings) -> dict[str, Engine]:
        return {e.name: e for e in helping(self._catalog.engines.values(), tables, settings)}

    @cached_property
    def _settings(self) -> Settings:
        options = self._options
        return Settings(
            pushdown=options.pushdown,
            rules=RULES | options.rules if options.rules else RULES,
            disabled_rules=options.disabled_rules,
            pin=options.pin,
            cost_model=options.cost_model,
            zone=zone_named(self._catalog.local.time_zone),
        )

    @cached_property
    def _memory(self) -> Memory:
        """Fetched rows that wait outside DuckDB take a small share of its limit."""
        with self._catalog.local.cursor() as cursor:
            query = "SELECT parse_formatted_bytes(current_setting('memory_limit'))"
            limit = cursor.sql(query).fetchall()[0][0]
        directory = self._options.temp_directory
        return Memory(limit // 16, None if directory is None else str(directory))
