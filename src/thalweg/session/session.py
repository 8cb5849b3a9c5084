"""A session: the attached sources, and the statements that can be run on them."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from time import perf_counter
from typing import Any, Self

from thalweg.binder import Parameters, parse
from thalweg.engines.duckdb import LocalEngine
from thalweg.engines.interface import Engine, SourceOptions
from thalweg.engines.registry import open_engine
from thalweg.errors import Error, QueryError
from thalweg.execution import Stats
from thalweg.explain import Plan
from thalweg.session import local_settings, statements
from thalweg.session.catalog import Catalog
from thalweg.session.functions import Functions
from thalweg.session.logs import log, log_statement
from thalweg.session.options import Options, known_options, nearest
from thalweg.session.pipeline import Pipeline
from thalweg.session.pointing import pointing
from thalweg.session.result import Result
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
        self._local = local or LocalEngine(
            options.database,
            options.time_zone,
            options.memory_limit,
            options.threads,
            options.temp_directory,
        )
        self.catalog = Catalog(self._local, lambda sql: self.sql(sql).fetchall())
        self._pipeline = Pipeline(self.catalog, options)
        self._attached: dict[str, Attached] = {}
        self._functions = Functions(self._local)

    @property
    def sources(self) -> dict[str, str]:
        """The kind of each source, by its name."""
        return {found.name: found.kind for found in list(self._attached.values())}

    def source_named(self, name: str) -> bool:
        return name.lower() in self._attached

    def tables(self, source: str | None = None) -> list[str]:
        """Every table and view, or those of one source or schema, named as a query names them."""
        self._check_open()
        first, _, schema = (source or "").lower().partition(".")
        if first:
            self._require_source(first)
        names = self.catalog.views + [_dotted(*name) for name in self._local.table_names()]
        for engine in self.catalog.engines.values():
            if first in ("", engine.name.lower()):
                listed = engine.table_names()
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
        """Add a source, in place of any with that name.

        The keywords are a database's `SourceOptions`, or a file's reader options.
        """
        self._check_open()
        require_attachable(name, source)
        if name.lower() in map(str.lower, self.catalog.views):
            raise QueryError(f"Cannot attach {name}: a view has that name")
        database = isinstance(source, Database)
        if isinstance(source, Database):
            options, source = source.options | options, source.location
        engine = open_engine(name, source, partial(self._source_options, options))
        if engine is None and database:
            raise Error(f"{name} is neither the URL of a known database nor a SQLite file")
        self._release(name)
        if engine is None:
            self._local.attach(name, source, **options)
        else:
            self.catalog.attach(engine)
        self._attached[name.lower()] = found = Attached.of(name, source, options, engine)
        log.debug("Attached %s (%s)", name, found.kind)

    register = attach  # as DuckDB names it

    def detach(self, name: str) -> None:
        self._check_open()
        self._require_source(name)
        self._release(name)

    def set(self, name: str, value: object) -> None:
        """Change `time_zone`, `memory_limit` or `threads`, as SET does."""
        self._check_open()
        name, value = local_settings.assign(self._local, name, value)
        self.options = replace(self.options, **dict[str, Any]({name: value}))
        self._pipeline.reconsider()
        self._local.reconsider()
        if name == "time_zone":  # an engine sets it on each connection that it opens
            for found in list(self._attached.values()):
                if found.database is not None:
                    self.attach(found.name, found.database)

    def create_function(
        self, name: str, function: Callable[..., Any], *signature: Any, **options: Any
    ) -> None:
        """Let SQL call a Python function. The arguments are those of DuckDB's `create_function`."""
        self._check_open()
        self._functions.create(name, function, *signature, **options)

    def remove_function(self, name: str) -> None:
        self._check_open()
        self._functions.remove(name)

    def sql(self, sql: str, parameters: Parameters = None, **hints: Any) -> Result:
        """Run statements in DuckDB's dialect, and give the result of the last.

        The hints, for that one, are `disabled_rules`, `pin`, `pushdown` and `exhaustive`.
        """
        for result in self.results(sql, parameters, **hints):
            last = result
        return last

    execute = query = sql  # as DuckDB names them

    def results(self, sql: str, parameters: Parameters = None, **hints: Any) -> Iterator[Result]:
        """The result of each statement, which runs once the result before it is done with.

        Named parameters are for them all; a list of parameters is for the last.
        """
        began = perf_counter()
        parameters = plain(hints.pop("params", parameters))  # DuckDB's name for them
        prepared = []
        for words in self._split(sql):
            with pointing(words, self.catalog):
                prepared.append((words, statements.prepare(words)))
        parsing = perf_counter() - began
        for number, (words, handler) in enumerate(prepared, 1):
            last = number == len(prepared)
            given = parameters if last or isinstance(parameters, Mapping) else None
            if len(prepared) > 1:
                given = used(given, str(words))
            log_statement(words)
            with pointing(words, self.catalog, given):
                result = handler(Call(self, self._pipeline, words, given, hints if last else {}))
            result.stats.planning_seconds += parsing
            yield result
            if not last:
                result.drain()

    def explain(
        self, sql: str, parameters: Parameters = None, *, analyze: bool = False, **hints: Any
    ) -> Plan:
        """Plan a query. With `analyze`, also run it, and discard its rows.

        It takes the hints of `sql`, and `trace=True`.
        """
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
        """Stop every query that is running. It may be called from any thread."""
        self._pipeline.cancel()

    def close(self) -> None:
        if not self._pipeline.closed:
            self._pipeline.close()
            for engine in (*self.catalog.engines.values(), self._local):
                engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        listed = ", ".join(f"{name} ({kind})" for name, kind in self.sources.items())
        return f"<thalweg.Session{' (closed)' * self._pipeline.closed}: {listed or 'no sources'}>"

    def _split(self, sql: str) -> list[Words]:
        self._check_open()
        if found := split(sql):
            return found
        raise QueryError("There is no SQL to run")

    def _require_source(self, name: str) -> None:
        if not self.source_named(name):
            raise QueryError(f"There is no source named {name}. {nearest(name, self.sources)}")

    def _release(self, name: str) -> None:
        self._attached.pop(name.lower(), None)
        self._local.detach(name)
        if engine := self.catalog.detach(name):
            engine.close()

    def _source_options(self, given: Mapping[str, Any]) -> SourceOptions:
        defaults: dict[str, Any] = {
            "max_connections": self.options.max_connections,
            "connect_timeout": self.options.connect_timeout,
        }
        chosen: dict[str, Any] = (
            defaults | known_options(given, SourceOptions) | {"time_zone": self._local.time_zone}
        )
        return SourceOptions(**chosen)

    def _check_open(self) -> None:
        if self._pipeline.closed:
            raise Error("The session is closed")


def _is_default(engine: Engine, schema: str, listed: list[tuple[str | None, str]]) -> bool:
    """An engine lists the tables of its default schema with no schema, but finds them with it."""
    if any(other and other.lower() == schema for other, _ in listed):
        return False
    return any(engine.table(name, schema) for name in [n for s, n in listed if s is None][:1])


def _dotted(*parts: str | None) -> str:
    return ".".join(filter(None, parts))
