"""A session: the attached sources, and the statements that can be run on them."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from functools import partial
from threading import Lock
from typing import Any, Self

from thalweg.binder import Parameters, parse
from thalweg.cancellation import Cancellation
from thalweg.engines.duckdb import LocalEngine
from thalweg.errors import Cancelled, Error, QueryError
from thalweg.execution import Stats
from thalweg.explain import Plan
from thalweg.forking import never_free, notify_of_forks
from thalweg.session.catalog.attached import AttachedSources
from thalweg.session.catalog.functions import Functions
from thalweg.session.catalog.session_catalog import SessionCatalog
from thalweg.session.config import settings
from thalweg.session.config.options import Options, known_options
from thalweg.session.output.result import Result
from thalweg.session.planning.pipeline import Pipeline
from thalweg.session.running.error_translation import as_ours
from thalweg.session.running.signals import closed_on_sigterm
from thalweg.session.sql_text.error_positions import locating_errors
from thalweg.session.statements.parameters import plain
from thalweg.session.statements.script import Script, statements_in
from thalweg.terminal import printable

StrPath = str | os.PathLike[str]


def connect(
    sources: Mapping[str, object] | None = None, *, config: StrPath | None = None, **options: Any
) -> Session:
    """Open a session on named sources: database URLs, SQLite files, data files and DataFrames.

    Nothing is read until a query needs it. The keywords are the fields of `Options`. `config` is
    the path of a thalweg.toml, over which the sources and keywords given here prevail.
    """
    if not isinstance(sources, Mapping | None):
        raise Error(
            'Give each source a name, as in connect({"shop": ...}). A thalweg.toml is passed as '
            "config=, and a file for local tables as database="
        )
    project = None
    if config is not None:
        if not isinstance(config, str | os.PathLike):
            raise Error("config must be the path of a thalweg.toml")
        from thalweg.session.config.project import Project

        project = Project(config)
        options = project.options() | options
    session = Session(Options(**known_options(options, Options)))
    try:
        for name, source in (sources or {}).items():
            session.attach(name, source)
        if project is not None:
            project.apply(session)
    except BaseException:
        session.close()
        raise
    return session


class Session:
    """Several threads may run queries on one session at once."""

    def __init__(self, options: Options, local: LocalEngine | None = None) -> None:
        self.options = options
        self._reopening = Lock()
        self._is_inherited = False
        self._open(local or _local_engine(options))
        self._can_reopen = local is None and options.database is None
        notify_of_forks(self)
        closed_on_sigterm.add(self)

    def _open(self, local: LocalEngine) -> None:
        self._local = local
        self.catalog = SessionCatalog(local, lambda sql: self.sql(sql).fetchall())
        self._attached = AttachedSources(self.catalog, self.options)
        self._pipeline = Pipeline(self.catalog, self.options)
        self._functions = Functions(local, self._pipeline.supervisor)

    @property
    def sources(self) -> dict[str, str]:
        """The kind of each source, by its name."""
        return self._attached.kinds

    def source_named(self, name: str) -> bool:
        _require_name("A source", name)
        return name in self._attached

    def tables(self, source: str | None = None) -> list[str]:
        """Every table and view, or those of one source or schema, named as a query names them.

        A database that cannot be reached is left out with a warning, unless it was asked for.
        """
        with self._task():
            _require_name("A source", "" if source is None else source)
            return self._pipeline.retrying(partial(self._attached.table_names, source or ""))

    @property
    def progress(self) -> Stats:
        """The growing statistics of the query begun last. Another thread may watch them."""
        return self._pipeline.latest

    def attach(self, name: str, source: object, **options: Any) -> None:
        """Add a source, in place of any with that name. Queries that have begun keep the old one.

        The keywords are a database's `SourceOptions`, or a file's reader options.
        """
        with self._task():
            self._attached.attach(name, source, options)

    register = attach  # as DuckDB names it

    def detach(self, name: str) -> None:
        with self._task():
            _require_name("A source", name)
            self._attached.detach(name)

    def set(self, name: str, value: object) -> None:
        """Change `time_zone`, `memory_limit` or `threads`, as SET does."""
        with self._task(), self.catalog.changing():
            _require_name("A setting", name)
            with Cancellation().in_force():  # half done, it would leave sources in the old zone
                name, value = settings.assign(self._local, name, value)
                self.options = replace(self.options, **dict[str, Any]({name: value}))
                self._pipeline.reconsider()
                self._local.reconsider()
                if name == "time_zone":
                    self._attached.reopen_databases()

    def create_function(
        self, name: str, function: Callable[..., Any], *signature: Any, **options: Any
    ) -> None:
        """Let SQL call a Python function. The arguments are those of DuckDB's `create_function`."""
        with self._task():
            _require_name("A function", name)
            self._functions.create(name, function, *signature, **options)

    def remove_function(self, name: str) -> None:
        with self._task():
            _require_name("A function", name)
            self._functions.remove(name)

    def sql(self, sql: str, parameters: Parameters = None, **hints: Any) -> Result:
        """Run statements in DuckDB's dialect, and give the result of the last.

        `timeout` takes the place of the session's, for each of them. The other hints, for the last,
        are `disabled_rules`, `pin`, `pushdown` and `exhaustive`.
        """
        for result in self.results(sql, parameters, **hints):
            last = result
        return last

    execute = query = sql  # as DuckDB names them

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
                (statement,) = parse(str(words))
                if others or statement.kind != "query":
                    raise QueryError("Only a single query can be explained")
                return self._pipeline.explain(
                    statement, parameters, hints, Plan.analyze if analyze else lambda plan: plan
                )

    def cancel(self) -> None:
        """Stop every statement that is running or waiting. It may be called from any thread."""
        if not self._is_inherited:
            self._pipeline.supervisor.cancel()

    def watch_for_cancel(self) -> Callable[[], None]:
        """A check that raises once `cancel` has been called, to stop the rest of a batch."""
        supervisor = self._pipeline.supervisor
        cancels = supervisor.cancels

        def check() -> None:
            if supervisor.cancels != cancels:
                raise Cancelled("The query was cancelled")

        return check

    def close(self) -> None:
        if self._is_inherited:
            self._pipeline.supervisor.closed = True
        elif self._pipeline.supervisor.close():
            try:
                with ExitStack() as closing:  # one that fails does not keep the others open
                    for engine in (self._local, *self.catalog.engines.values()):
                        closing.callback(engine.close)
            except Exception as error:
                raise as_ours(error) from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        listed = ", ".join(f"{name} ({kind})" for name, kind in self.sources.items())
        state = " (closed)" if self._pipeline.supervisor.closed else ""
        return f"<thalweg.Session{state}: {printable(listed) or 'no sources'}>"

    # Forks

    def before_fork(self) -> None:
        if not (self._is_inherited or self._pipeline.supervisor.closed):
            self._local.before_fork()

    def after_fork(self) -> None:
        """DuckDB's threads do not come along, so the child will start another when it needs one."""
        self._is_inherited = self._pipeline.supervisor.inherited = True
        self._reopening = Lock()
        self._local.after_fork()
        never_free((self._pipeline, self._functions))

    def _reopen_in_child(self) -> None:
        if not self._can_reopen:
            raise Error(
                "This process was forked from the one that opened the session, whose database file"
                " or declared tables it cannot share. Open a session without them here"
            )
        attached, functions = self._attached, self._functions
        self._open(_local_engine(self.options))
        self._attached.take_over(attached)
        self._functions.take_over(functions)
        self._is_inherited = False

    def _task(self, hints: Mapping[str, Any] = {}) -> AbstractContextManager[object]:
        """Every call runs inside one, which a timeout, `cancel`, `close` and signals can stop."""
        if self._is_inherited and not self._pipeline.supervisor.closed:
            with self._reopening:
                if self._is_inherited:
                    self._reopen_in_child()
        if "timeout" in hints:
            known_options({"timeout": hints["timeout"]}, Options)
        return self._pipeline.supervisor.task(hints.get("timeout", self.options.timeout))


def _local_engine(options: Options) -> LocalEngine:
    return LocalEngine(
        options.database,
        options.time_zone,
        options.memory_limit,
        options.threads,
        options.temp_directory,
    )


def _require_name(what: str, name: object) -> None:
    if not isinstance(name, str):
        raise Error(f"{what} is named by a string, not by {type(name).__name__}")
