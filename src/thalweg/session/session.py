"""A session: one client's settings, temporary objects, transaction and running statements."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from functools import partial
from threading import Lock
from typing import Any, Self
from weakref import WeakSet

from thalweg.binder import Parameters
from thalweg.binder.parsing.statements import parse_statement
from thalweg.cancellation import Cancellation
from thalweg.engines.duckdb.local_session import LocalSession
from thalweg.errors import Cancelled, Error, QueryError
from thalweg.execution import Stats
from thalweg.explain import Plan
from thalweg.forking import never_free, notify_of_forks
from thalweg.session.catalog.session_catalog import SessionCatalog
from thalweg.session.config import settings
from thalweg.session.config.options import SESSION_OPTIONS, Options, known_options
from thalweg.session.output.result import Result
from thalweg.session.planning.pipeline import Pipeline
from thalweg.session.planning.planned import Planned
from thalweg.session.running.error_translation import as_ours
from thalweg.session.running.supervision import Supervisor, Task
from thalweg.session.shared_state import SharedState
from thalweg.session.sql_text.error_positions import locating_errors
from thalweg.session.statements.parameters import plain
from thalweg.session.statements.script import Script, statements_in
from thalweg.signals import closed_on_sigterm
from thalweg.terminal import printable


class Session:
    """Several threads may run queries on one session at once. `session` gives another."""

    def __init__(self, shared: SharedState, options: Options, first: Session | None = None) -> None:
        """`first` is the session that `connect` gave, whose `close` ends all the others."""
        self.options = options
        self._first = first
        self._others: WeakSet[Session] = WeakSet()
        self._lock = Lock()
        self._is_inherited = False
        self._open(shared)
        notify_of_forks(self)
        if first is None:
            closed_on_sigterm.add(self)

    def _open(self, shared: SharedState, time_zone: str | None = None) -> None:
        self._shared = shared
        self._local = LocalSession(shared.local, time_zone)
        self.catalog = SessionCatalog(
            shared.catalog, self._local, lambda sql: self.sql(sql).fetchall()
        )
        self._supervisor = Supervisor(shared.supervisors)
        self._pipeline = Pipeline(
            self.catalog,
            self.options,
            self._supervisor,
            shared.writing,
            shared.history,
            shared.plans,
            _write_dump,
        )

    def session(self, **options: Any) -> Session:
        """Another session on the same sources, pools and local tables. It opens no connection.

        It starts with this one's options, except for those given: `time_zone`, `timeout` and the
        optimizer's. Its temporary objects, its transaction and its `cancel` are its own.
        """
        options = known_options(options, Options)
        for name in options.keys() - SESSION_OPTIONS:
            raise Error(f"All sessions share {name}, so it can only be given to connect")
        with self._task():
            if options.get("time_zone") is None:
                time_zone = self._local.time_zone
            else:
                time_zone = settings.time_zone_name(options["time_zone"])
            first = self._first or self
            chosen = replace(self.options, **{**options, "time_zone": time_zone})
            with first._lock:
                if first._supervisor.closed:
                    raise Cancelled("The session is closed")
                other = Session(self._shared, chosen, first)
                other._local.set_time_zone(time_zone)
                first._others.add(other)
        return other

    @property
    def in_transaction(self) -> bool:
        """Whether BEGIN has been run, and neither COMMIT nor ROLLBACK since."""
        return not self._is_inherited and self._local.transaction is not None

    @property
    def sources(self) -> dict[str, str]:
        """The kind of each source, by its name."""
        return self._shared.sources.kinds

    def source_named(self, name: str) -> bool:
        _require_name("A source", name)
        return name in self._shared.sources

    def tables(self, source: str | None = None) -> list[str]:
        """Every table and view, or those of one source or schema, named as a query names them.

        A database that cannot be reached is left out with a warning, unless it was asked for.
        """
        with self._task():
            _require_name("A source", "" if source is None else source)
            names = partial(self._shared.sources.table_names, source or "", self.catalog)
            with self._pipeline.turns.turn(aborts=False):
                return self._pipeline.retrying(names)

    @property
    def progress(self) -> Stats:
        """The growing statistics of the query begun last. Another thread may watch them."""
        return self._pipeline.latest

    def attach(self, name: str, source: object, **options: Any) -> None:
        """Add a source, in place of any with that name. Queries that have begun keep the old one.

        The keywords are a database's `SourceOptions`, or a file's reader options.
        """
        with self._task():
            self.catalog.require_no_temporary(name)
            with self._shared.redefining():
                self._shared.sources.attach(name, source, options)

    register = attach  # as DuckDB names it

    def detach(self, name: str) -> None:
        with self._task():
            _require_name("A source", name)
            with self._shared.redefining():
                self._shared.sources.detach(name)

    def set(self, name: str, value: object) -> None:
        """As SET does. `time_zone` is this session's. `memory_limit` and `threads` are shared."""
        with self._task():
            _require_name("A setting", name)
            option, shared = settings.settable_option(name), self._shared
            if option == "time_zone":
                value = settings.time_zone_name(value)
                self._local.set_time_zone(value)
            else:
                value = settings.set_limit(shared.local, option, value)
            change: dict[str, Any] = {option: value}
            self.options = replace(self.options, **change)
            if option != "time_zone":
                shared.options = replace(shared.options, **change)

    def create_function(
        self, name: str, function: Callable[..., Any], *signature: Any, **options: Any
    ) -> None:
        """Let SQL call a Python function. The arguments are those of DuckDB's `create_function`."""
        with self._task():
            _require_name("A function", name)
            with self._shared.redefining():
                self._shared.functions.create(name, function, *signature, **options)

    def remove_function(self, name: str) -> None:
        with self._task():
            _require_name("A function", name)
            with self._shared.redefining():
                self._shared.functions.remove(name)

    def sql(self, sql: str, parameters: Parameters = None, **hints: Any) -> Result:
        """Run statements in DuckDB's dialect, and give the result of the last.

        `timeout` takes the place of the session's, for each of them. The other hints, for the last,
        are `disabled_rules`, `pin`, `pushdown` and `exhaustive`.
        """
        for result in self.results(sql, parameters, **hints):
            last = result
        return last

    execute = query = sql  # as DuckDB names them

    async def asql(self, sql: str, parameters: Parameters = None, **hints: Any) -> Result:
        """As `sql`, for asyncio. The query runs to its end, so reading its rows waits for nothing.

        Cancelling the task stops it, and no other. A `timeout` is for the whole call.
        """
        from thalweg.session.running.awaiting import awaited  # asyncio is slow to import

        def run(caller: Cancellation) -> Result:
            with self._task(hints) as task, caller.on_cancel(partial(task.follow, caller)):
                result = self.sql(sql, parameters, **hints)
                result.run_to_end()
                task.lift_timeout()
                return result

        return await awaited(run)

    def results(self, sql: str, parameters: Parameters = None, **hints: Any) -> Iterator[Result]:
        """The result of each statement, which runs once the result before it is done with.

        Named parameters are for them all; a list of parameters is for the last.
        """
        parameters = hints.pop("params", parameters)  # DuckDB's name for them
        with self._task(hints):  # the first statement's time includes the reading of them all
            require_no_cancel = self.watch_for_cancel()
            script = Script(self, self._pipeline, sql, parameters, hints)
            result = script.run_next()
        yield result
        while script:
            result.drain()
            with self._task(hints):
                require_no_cancel()
                result = script.run_next()
            yield result

    def explain(
        self, sql: str, parameters: Parameters = None, *, analyze: bool = False, **hints: Any
    ) -> Plan:
        """Plan a query. With `analyze`, also run it, and discard its rows.

        It takes the hints of `sql`, and `trace=True`.
        """
        with self._task(hints):
            parameters = plain(parameters)
            words, *others = statements_in(sql)
            with locating_errors(words, self.catalog, parameters):
                statement = parse_statement(str(words))
                if others or statement.kind != "query":
                    raise QueryError("Only a single query can be explained")
                return self._pipeline.explain(
                    statement, parameters, hints, Plan.analyze if analyze else lambda plan: plan
                )

    def cancel(self) -> None:
        """Stop this session's running and waiting statements. Any thread may call it."""
        if not self._is_inherited:
            self._supervisor.cancel()

    def watch_for_cancel(self) -> Callable[[], None]:
        """A check that raises once `cancel` has been called, to stop the rest of a batch."""
        supervisor = self._supervisor
        cancels = supervisor.cancels

        def check() -> None:
            if supervisor.cancels != cancels:
                raise Cancelled("The query was cancelled")

        return check

    def close(self) -> None:
        """End its statements and its transaction. The session from `connect` ends every other."""
        if not self._stop():
            return
        with self._lock:
            sessions = [self, *self._others]
        for session in sessions[1:]:
            session._stop()
        try:
            with ExitStack() as closing:
                if self._first is None:
                    closing.callback(self._shared.close)
                for session in sessions:
                    if not session._is_inherited:
                        session._supervisor.wait_until_idle()
                        closing.callback(session._local.close)
        except Exception as error:
            raise as_ours(error) from None

    def _stop(self) -> bool:
        """Cancel its statements, and take no more. False if it was stopped already."""
        if not self._is_inherited:
            return self._supervisor.close()
        was_open = not self._supervisor.closed
        self._supervisor.closed = True  # its statements are the parent's
        return was_open

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        listed = ", ".join(f"{name} ({kind})" for name, kind in self.sources.items())
        state = " (closed)" if self._supervisor.closed else ""
        return f"<thalweg.Session{state}: {printable(listed) or 'no sources'}>"

    # Forks

    def before_fork(self) -> None:
        if not (self._is_inherited or self._supervisor.closed):
            self._local.before_fork()

    def after_fork(self) -> None:
        self._is_inherited = self._supervisor.inherited = True
        self._lock = Lock()
        never_free(self._pipeline)

    def _reopen_in_child(self) -> None:
        inherited_local, inherited_catalog = self._local, self.catalog
        prepared = self._pipeline.prepared
        self._open(self._shared.in_this_process(), inherited_local.time_zone)
        self._pipeline.prepared.update(prepared)
        self._local.take_over(inherited_local)
        self.catalog.views.take_over(inherited_catalog.views)
        self._is_inherited = False

    def _task(self, hints: Mapping[str, Any] = {}) -> AbstractContextManager[Task]:
        """Every call runs inside one, which a timeout, `cancel`, `close` and signals can stop."""
        if self._is_inherited and not self._supervisor.closed:
            with self._lock:
                if self._is_inherited:
                    self._reopen_in_child()
        if "timeout" in hints:
            known_options({"timeout": hints["timeout"]}, Options)
        return self._supervisor.task(hints.get("timeout", self.options.timeout))


def _write_dump(planned: Planned, values: bool) -> str:
    from thalweg.session.dump.recording import dump  # only now, since it loads every driver

    return dump(planned, values)


def _require_name(what: str, name: object) -> None:
    if not isinstance(name, str):
        raise Error(f"{what} is named by a string, not by {type(name).__name__}")
