"""A session: the attached sources, and the statements that can be run on them."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from functools import partial
from threading import Lock
from time import perf_counter
from typing import Any, Self

from thalweg.binder import Parameters, parse
from thalweg.cancellation import Cancellation, checkpoint
from thalweg.engines.duckdb import LocalEngine
from thalweg.engines.interface import Engine, SourceOptions
from thalweg.engines.registry import open_engine
from thalweg.errors import Cancelled, Error, QueryError, SourceError, StaleCatalog
from thalweg.execution import Stats
from thalweg.explain import Plan
from thalweg.forking import never_free, notify_of_forks
from thalweg.secrecy import shown
from thalweg.session import local_settings, statements
from thalweg.session.catalog import Catalog
from thalweg.session.failures import as_ours
from thalweg.session.functions import Functions
from thalweg.session.logs import log, log_statement
from thalweg.session.options import Options, known_options, nearest
from thalweg.session.pipeline import Pipeline
from thalweg.session.pointing import pointing
from thalweg.session.result import Result
from thalweg.session.signals import closed_on_sigterm
from thalweg.session.sources import Attached, Database, require_attachable
from thalweg.session.statements.call import Call
from thalweg.session.statements.parameters import plain, used
from thalweg.session.statements.words import Words, split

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
        from thalweg.session.project import Project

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
        self._attached: dict[str, Attached] = {}
        self._reopening = Lock()
        self._is_inherited = False
        self._open(local or _local_engine(options))
        self._can_reopen = local is None and options.database is None
        notify_of_forks(self)
        closed_on_sigterm.add(self)

    def _open(self, local: LocalEngine) -> None:
        self._local = local
        self.catalog = Catalog(local, lambda sql: self.sql(sql).fetchall())
        self._functions = Functions(local)
        self._pipeline = Pipeline(self.catalog, self.options)

    @property
    def sources(self) -> dict[str, str]:
        """The kind of each source, by its name."""
        return {found.name: found.kind for found in list(self._attached.values())}

    def source_named(self, name: str) -> bool:
        return name.lower() in self._attached

    def tables(self, source: str | None = None) -> list[str]:
        """Every table and view, or those of one source or schema, named as a query names them.

        A database that cannot be reached is left out with a warning, unless it was asked for.
        """
        with self._task():
            _require_name("A source", "" if source is None else source)
            return self._pipeline.retrying(partial(self._tables, source or ""))

    def _tables(self, source: str) -> list[str]:
        first, _, schema = source.lower().partition(".")
        if first:
            self._require_source(first)
        names = self.catalog.views + [_dotted(*name) for name in self._local.table_names()]
        for engine in self.catalog.engines.values():
            if first not in ("", engine.name.lower()):
                continue
            try:
                listed = engine.table_names()
            except SourceError as error:
                if first or isinstance(error, StaleCatalog):
                    raise
                log.warning("The tables of %s are left out. %s", engine.name, error)
                continue
            names += [_dotted(engine.name, *name) for name in listed]
            if schema and _is_default(engine, schema, listed):
                return sorted(_dotted(engine.name, name) for s, name in listed if s is None)
        prefix = f"{_dotted(first, schema)}." * bool(first)
        return sorted(name for name in names if f"{name.lower()}.".startswith(prefix))

    @property
    def progress(self) -> Stats:
        """The growing statistics of the query begun last. Another thread may watch them."""
        return self._pipeline.latest

    def attach(self, name: str, source: object, **options: Any) -> None:
        """Add a source, in place of any with that name. Queries that have begun keep the old one.

        The keywords are a database's `SourceOptions`, or a file's reader options.
        """
        with self._task():
            require_attachable(name, source)
            if name.lower() in map(str.lower, self.catalog.views):
                raise QueryError(f"Cannot attach {name}: a view has that name")
            database = isinstance(source, Database)
            if isinstance(source, Database):
                options, source = source.options | options, source.location
            with self.catalog.changing():
                engine = open_engine(name, source, partial(self._source_options, options))
                if engine is not None:
                    self._local.detach(name)
                    _close(self.catalog.attach(engine))
                    self._attached[name.lower()] = Attached.of(name, source, options, engine)
            if engine is None and database:
                raise Error(f"{name} is neither the URL of a known database nor a SQLite file")
            if engine is None:
                found = self._local.source(name, source, options)  # which may take long to list
                with self.catalog.changing():
                    _close(self.catalog.detach(name))
                    self._attached.pop(name.lower(), None)
                    self._local.attach(name, found)
                    self._attached[name.lower()] = Attached.of(name, source, options, None)
            log.debug("Attached %s (%s)", name, self.sources.get(name))

    register = attach  # as DuckDB names it

    def detach(self, name: str) -> None:
        with self._task(), self.catalog.changing():
            _require_name("A source", name)
            self._require_source(name)
            del self._attached[name.lower()]
            self._local.detach(name)
            _close(self.catalog.detach(name))

    def set(self, name: str, value: object) -> None:
        """Change `time_zone`, `memory_limit` or `threads`, as SET does."""
        with self._task(), self.catalog.changing():
            _require_name("A setting", name)
            with Cancellation().in_force():  # half done, it would leave sources in the old zone
                name, value = local_settings.assign(self._local, name, value)
                self.options = replace(self.options, **dict[str, Any]({name: value}))
                self._pipeline.reconsider()
                self._local.reconsider()
                if name == "time_zone":
                    self._reopen_databases()

    def _reopen_databases(self) -> None:
        """An engine sets the time zone on each connection that it opens."""
        for name, _, database in list(self._attached.values()):
            if database is not None:
                options = partial(self._source_options, database.options)
                if engine := open_engine(name, database.location, options):
                    _close(self.catalog.attach(engine))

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
        began, cancels = perf_counter(), self.cancels
        for_all = {"timeout": hints["timeout"]} if "timeout" in hints else {}
        with self._task(hints):  # the first statement's time includes the reading of them all
            parameters = plain(hints.pop("params", parameters))  # DuckDB's name for them
            script = deque(map(self._prepare, self._split(sql)))
            parsing, several = perf_counter() - began, len(script) > 1

            def run_next() -> Result:
                self.require_no_cancel_since(cancels)
                words, handler = script.popleft()
                given = parameters if not script or isinstance(parameters, Mapping) else None
                if several:
                    given = used(given, str(words))
                log_statement(words)
                with pointing(words, self.catalog, given):
                    result = handler(
                        Call(self, self._pipeline, words, given, for_all if script else hints)
                    )
                result.stats.planning_seconds += parsing
                return result

            result = run_next()
        yield result
        while script:
            result.drain()
            with self._task(hints):
                result = run_next()
            yield result

    def _prepare(self, words: Words) -> tuple[Words, statements.Handler]:
        checkpoint()
        with pointing(words, self.catalog):
            return words, statements.prepare(words)

    def explain(
        self, sql: str, parameters: Parameters = None, *, analyze: bool = False, **hints: Any
    ) -> Plan:
        """Plan a query. With `analyze`, also run it, and discard its rows.

        It takes the hints of `sql`, and `trace=True`.
        """
        with self._task(hints):
            parameters = plain(parameters)
            words, *others = self._split(sql)
            with pointing(words, self.catalog, parameters):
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

    @property
    def cancels(self) -> int:
        """How often `cancel` has been called."""
        return self._pipeline.supervisor.cancels

    def require_no_cancel_since(self, cancels: int) -> None:
        """Between the statements of a batch, which one `cancel` stops as a whole."""
        if self.cancels != cancels:
            raise Cancelled("The query was cancelled")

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
        return f"<thalweg.Session{state}: {listed or 'no sources'}>"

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
        local, catalog, functions, cancels = (
            self._local,
            self.catalog,
            self._functions,
            self.cancels,
        )
        self._open(_local_engine(self.options))
        self._pipeline.supervisor.cancels = cancels
        self._local.take_over(local)
        self.catalog.take_over(catalog)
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

    def _split(self, sql: str) -> list[Words]:
        if found := split(sql):
            return found
        raise QueryError("There is no SQL to run")

    def _require_source(self, name: str) -> None:
        if not self.source_named(name):
            raise QueryError(
                f"There is no source named {shown(name)}. {nearest(name, self.sources)}"
            )

    def _source_options(self, given: Mapping[str, Any]) -> SourceOptions:
        defaults: dict[str, Any] = {
            "max_connections": self.options.max_connections,
            "connect_timeout": self.options.connect_timeout,
        }
        chosen: dict[str, Any] = (
            defaults | known_options(given, SourceOptions) | {"time_zone": self._local.time_zone}
        )
        return SourceOptions(**chosen)


def _local_engine(options: Options) -> LocalEngine:
    return LocalEngine(
        options.database,
        options.time_zone,
        options.memory_limit,
        options.threads,
        options.temp_directory,
    )


def _close(engine: Engine | None) -> None:
    if engine is not None:
        engine.close()


def _require_name(what: str, name: object) -> None:
    if not isinstance(name, str):
        raise Error(f"{what} is named by a string, not by {type(name).__name__}")


def _is_default(engine: Engine, schema: str, listed: list[tuple[str | None, str]]) -> bool:
    """An engine lists the tables of its default schema with no schema, but finds them with it."""
    if any(other and other.lower() == schema for other, _ in listed):
        return False
    return any(engine.table(name, schema) for name in [n for s, n in listed if s is None][:1])


def _dotted(*parts: str | None) -> str:
    return ".".join(filter(None, parts))
