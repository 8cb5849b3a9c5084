"""The steps of a query: bind, optimize, execute."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import replace
from functools import partial, reduce
from itertools import count
from threading import RLock
from time import perf_counter
from typing import Any, TypeVar

import duckdb

from thalweg.algebra.parameters import Trace
from thalweg.algebra.relations import Destination, Query
from thalweg.algebra.tables import LOCAL, Table
from thalweg.binder import Parameters, Statement
from thalweg.binder.catalog import Resolution
from thalweg.binder.statement import bind_resolved, check_without_values
from thalweg.binder.tables import pivots
from thalweg.cancellation import checkpoint, current, holding
from thalweg.engines.interface import Detached, Engine, LockWait, Rescaled, Resized
from thalweg.errors import Cancelled, Error, QueryError, StaleCatalog
from thalweg.execution import Execution, Stats
from thalweg.execution.executor import Memory
from thalweg.explain import Plan
from thalweg.lazy import lazy_property
from thalweg.optimizer import RULES, Optimization, Settings
from thalweg.optimizer.history.store import History
from thalweg.recursion import refusing_deep_queries
from thalweg.session.catalog.session_catalog import SessionCatalog
from thalweg.session.config.hints import Hints, hinted
from thalweg.session.config.options import Options
from thalweg.session.config.settings import zone_named
from thalweg.session.planning.clusters import helping
from thalweg.session.planning.lone_pivots import LonePivot
from thalweg.session.planning.plan_cache import PlanCache
from thalweg.session.planning.planned import Planned
from thalweg.session.planning.reuse import Search, SessionPlans
from thalweg.session.running.run import Run
from thalweg.session.running.supervision import Supervisor
from thalweg.session.running.transactions import StatementTurns

T = TypeVar("T")

_ATTEMPTS = 10  # arbitrary; a table that changes under each of them is changing all the time


class Pipeline:
    """Safe to share between threads: each query has its own cursor and its own snapshots."""

    def __init__(
        self,
        catalog: SessionCatalog,
        options: Options,
        supervisor: Supervisor,
        writing: RLock,
        history: History | None,
        cache: PlanCache | None,
        write_dump: Callable[[Planned, bool], str],
    ) -> None:
        self._catalog = catalog
        self._local = catalog.local_session
        self._options = options
        self._history = history
        self._write_dump = write_dump
        self._plans = cache and history and SessionPlans(cache, history, catalog, options)
        self.cache = cache
        self.prepared: dict[str, Statement] = {}  # by PREPARE, under their names
        self.supervisor = supervisor
        self.writing = writing
        self.turns = StatementTurns(self._local)
        self.latest = Stats()

    def start_query(
        self,
        statement: Statement,
        parameters: Parameters,
        hints: Hints,
        destination: Destination | None = None,
    ) -> Run:
        """Begin a query whose rows may be read at any later time."""
        start = partial(self.start, statement, parameters, hints, destination)
        with self.supervisor.task(hints.get("timeout", self._options.timeout)):
            return self.turns.start_query(start)

    def start(
        self,
        statement: Statement,
        parameters: Parameters,
        hints: Hints,
        destination: Destination | None = None,
    ) -> Run:
        """Begin a query. One that needs no other engine is DuckDB's alone, and runs as typed."""

        def attempt() -> Run:
            plans = self._plans if destination is None else None
            search = plans.search(statement, parameters, hints) if plans else None
            begin = partial(self._start, statement, parameters, hints, destination, search)
            return self._attempt(statement, begin)

        with self.supervisor.task(hints.get("timeout", self._options.timeout)):
            return self.retrying(attempt)

    def explain(
        self,
        statement: Statement,
        parameters: Parameters,
        hints: Hints,
        then: Callable[[Plan], Plan],
    ) -> Plan:
        def explained(resolution: Resolution, run: Run, engines: Mapping[str, Engine]) -> Plan:
            settings = self._settings_for(hints, engines)
            with closing(run):
                optimization = self._optimize(
                    statement, parameters, resolution, run, settings, engines
                )
            planned = Planned(
                statement,
                parameters,
                resolution,
                optimization.context.sites.engines,
                optimization.settings,
                optimization,
                run.stats.planning_seconds,
                self.supervisor,
                hints.get("timeout", self._options.timeout),
                self._local,
                self.turns,
                self._new_run,
                lambda: self._memory,
                self._write_dump,
            )
            return then(Plan(planned, optimization.plan))

        with self.turns.turn():
            return self.retrying(partial(self._attempt, statement, explained))

    def bound(self, statement: Statement, parameters: Parameters) -> Query:
        def attempt() -> Query:
            resolution = Resolution(statement, self._catalog)
            return self._bind(statement, parameters, resolution, self._catalog.engines)

        return self.retrying(attempt)

    def check(self, statement: Statement) -> None:
        """Raise the errors that a query has whatever its parameters are."""

        def attempt() -> None:
            resolution = Resolution(statement, self._catalog)
            sources = _sources_of(resolution.tables, self._catalog.engines)
            with (
                _verifying_on_error(sources, resolution.tables),
                self._local.describing() as cursor,
            ):
                check_without_values(statement, resolution, cursor)

        self.retrying(attempt)

    def retrying(self, attempt: Callable[[], T]) -> T:
        """Planning trusts what was looked up before. If that is out of date, it starts again."""
        failures = count(1)
        while True:
            checkpoint()
            version = self._catalog.shared.settled_version()
            try:
                return attempt()
            except LockWait:
                continue  # for as long as a plain client would have waited
            except Rescaled:
                continue  # each time, a column has gained digits, of which there are only 38
            except Resized:
                continue  # once at most for each source
            except Error as error:
                version_changed = self._catalog.shared.version != version
                sources_changed = isinstance(error, Detached) or version_changed
                if not (sources_changed or isinstance(error, StaleCatalog)):
                    raise
                if next(failures) < _ATTEMPTS:
                    continue
                if sources_changed:
                    raise Cancelled("The session's sources kept changing under the query") from None
                raise

    def _attempt(
        self, statement: Statement, use: Callable[[Resolution, Run, Mapping[str, Engine]], T]
    ) -> T:
        run = self._new_run()
        with refusing_deep_queries(), run.guarded():
            engines = self._catalog.engines
            resolution = Resolution(statement, self._catalog)
            self._require_unchanged(run, resolution.tables, engines)
            run.reads(resolution)
        return use(resolution, run, engines)

    def _require_unchanged(
        self, run: Run, tables: Sequence[Table], engines: Mapping[str, Engine]
    ) -> None:
        """The tables must be those of these engines, and all must have the run's time zone."""
        self._catalog.shared.settled_version()
        attached = self._catalog.engines
        names = {table.engine for table in tables} - {LOCAL}
        replaced = any(
            name not in engines or attached.get(name) is not engines[name] for name in names
        )
        if replaced or run.transaction.time_zone_changed:
            raise Detached("A source or the time zone changed while the query was planned")

    def _start(
        self,
        statement: Statement,
        parameters: Parameters,
        hints: Hints,
        destination: Destination | None,
        search: Search | None,
        resolution: Resolution,
        run: Run,
        engines: Mapping[str, Engine],
    ) -> Run:
        with refusing_deep_queries(), run.guarded():
            if search and self._reuse(search, statement, resolution, run):
                return run
            settings, tables = self._settings_for(hints, engines), resolution.tables
            if destination is not None:
                settings = replace(settings, destination=destination)
            if self._catalog.duckdb_can_run(resolution) and not _helping_clusters(
                engines, tables, settings
            ):
                run.describe(resolution.spelled(statement), parameters)
                return run
            self._catalog.require_plannable(statement, resolution)
            bound = partial(
                self._bind, parameters=parameters, resolution=resolution, attached=engines
            )
            lone = None if destination else LonePivot.of(statement, bound)
            listed = statement if lone else pivots.with_values(statement, self._catalog)
            subject = lone.cells if lone else listed
            trace = Trace()
            with trace.recording() if search else nullcontext():
                optimization = self._optimize(
                    subject, parameters, resolution, run, settings, engines
                )
            kept = search and search.prepare(optimization, trace, resolution)
            plan, used = optimization.plan, optimization.context.sites.engines
            execution = Execution(
                plan, used, run.transaction, self._memory, not statement.open_pivots
            )
            run.execute(execution, plan, statement.text)
            if search and kept and not run.stats.changes:
                search.keep(kept)
            if lone:
                run.call(partial(lone.lay_out, run))
            elif statement.open_pivots and not optimization.query.relation.props.volatile:
                self._require_same_values(statement, listed, run.call(execution.pivot_values))
        return run

    def _reuse(
        self, search: Search, statement: Statement, resolution: Resolution, run: Run
    ) -> bool:
        """Begin the run on a kept plan, if one suits. A plan that is given up is kept no longer."""
        began = perf_counter()
        found = search.find(resolution)
        run.stats.planning_seconds += perf_counter() - began
        if found is None:
            return False
        plan, engines = found
        run.stats.reused_plan = True
        run.execute(Execution(plan, engines, run.transaction, self._memory), plan, statement.text)
        if run.stats.changes:
            search.discard_found()
        return True

    def _require_same_values(
        self, statement: Statement, listed: Statement, fetched: Sequence[list[tuple[Any, ...]]]
    ) -> None:
        """A PIVOT's values were found by an earlier query. One added since would get no column.

        They are looked up again, unless the query itself has `fetched` just those.
        """
        is_whole = len(fetched) == len(statement.open_pivots)
        if is_whole and reduce(pivots.with_first_values, fetched, statement).text == listed.text:
            return
        if pivots.with_values(statement, self._catalog).text != listed.text:
            raise StaleCatalog("The values of a PIVOT keep changing. List them with IN (...)")

    def _new_run(self) -> Run:
        run = self.blank()
        self.latest = run.stats
        return run

    def blank(self, joins: bool = True) -> Run:
        """A cursor that `cancel` and the timeout can stop. It `joins` any open transaction."""
        with self.supervisor.task(self._options.timeout) as task:
            return Run(task, self._local, joins)

    def _bind(
        self,
        statement: Statement,
        parameters: Parameters,
        resolution: Resolution,
        attached: Mapping[str, Engine],
    ) -> Query:
        tables = resolution.tables
        with (
            _verifying_on_error(_sources_of(tables, attached), tables),
            self._with_same_macros(),
            ExitStack() as cursors,
        ):

            def connect() -> duckdb.DuckDBPyConnection:
                return cursors.enter_context(self._local.describing())

            return bind_resolved(statement, parameters, resolution, connect)

    def _optimize(
        self,
        query: Statement | Query,
        parameters: Parameters,
        resolution: Resolution,
        run: Run,
        settings: Settings,
        attached: Mapping[str, Engine],
    ) -> Optimization:
        began, local, tables = perf_counter(), self._catalog.local, resolution.tables
        with refusing_deep_queries(), run.guarded():
            read = _sources_of(tables, attached)
            if isinstance(query, Statement):
                query = self._bind(query, parameters, resolution, attached)
            engines = {LOCAL: local, **read, **_helping_clusters(attached, tables, settings)}
            if self._options.rules:
                settings = replace(settings, attached=attached)
            if self._history is not None:
                lessons = self._history.lessons_on(tables, read)
                settings = replace(settings, lessons=lessons, history=self._history)
            optimization = Optimization(query, engines, settings)
            run.transaction.reads(optimization.context.other_tables.values(), [])
            self._require_unchanged(run, tables, attached)
        run.stats.planning_seconds += perf_counter() - began
        return optimization

    @contextmanager
    def _with_same_macros(self) -> Iterator[None]:
        """A transaction has no stand-in for a macro or a type that changes while it binds."""
        changes = self._catalog.local.macros_and_types
        version = changes.version
        try:
            yield
        finally:
            if self._local.transaction and changes.changed_since(version):
                with holding(self.writing):  # the change is over by then
                    raise StaleCatalog("Macros or types kept changing while the query was planned")

    def _settings_for(self, hints: Hints, engines: Mapping[str, Engine]) -> Settings:
        settings, zone = self._settings, zone_named(self._local.time_zone)
        return hinted(
            settings if settings.zone is zone else replace(settings, zone=zone), hints, engines
        )

    @lazy_property
    def _settings(self) -> Settings:
        options = self._options
        return Settings(
            pushdown=options.pushdown,
            rules=RULES | options.rules if options.rules else RULES,
            disabled_rules=options.disabled_rules,
            pin=options.pin,
            cost_model=options.cost_model,
            zone=zone_named(self._local.time_zone),
        )

    @property
    def _memory(self) -> Memory:
        """Fetched rows that wait outside DuckDB take a small share of its limit."""
        limit, directory = self._catalog.local.memory_limit, self._options.temp_directory
        return Memory(limit // 16, None if directory is None else str(directory))


@contextmanager
def _verifying_on_error(engines: Mapping[str, Engine], tables: Sequence[Table]) -> Iterator[None]:
    """A query that does not bind may name a column added since its table was looked up."""
    try:
        yield
    except QueryError:
        for name, engine in engines.items():
            check = engine.snapshot([table for table in tables if table.engine == name])
            with closing(check), current().on_cancel(check.cancel):
                check.verify()
        raise


def _sources_of(tables: Sequence[Table], attached: Mapping[str, Engine]) -> dict[str, Engine]:
    return {table.engine: attached[table.engine] for table in tables if table.engine != LOCAL}


def _helping_clusters(
    engines: Mapping[str, Engine], tables: Sequence[Table], settings: Settings
) -> dict[str, Engine]:
    return {engine.name: engine for engine in helping(engines.values(), tables, settings)}
