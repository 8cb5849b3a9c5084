"""A session: the attached sources, and the statements that can be run on them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import fields
from functools import partial
from time import perf_counter
from typing import Any, Self

from thalweg.binder import Parameters, Statement, parse
from thalweg.engines.duckdb import LocalEngine
from thalweg.engines.interface import SourceOptions
from thalweg.engines.registry import open_engine
from thalweg.errors import Error, QueryError
from thalweg.explain import Plan
from thalweg.session.catalog import Catalog
from thalweg.session.options import Options
from thalweg.session.pipeline import Pipeline
from thalweg.session.result import Result

_NOTHING = parse("SELECT true AS Success WHERE false")[0]


def connect(sources: Mapping[str, object] | None = None, **options: Any) -> Session:
    """Open a session on named sources: database URLs, SQLite files, data files and DataFrames.

    Nothing is read until a query needs it. The keywords are the fields of `Options`.
    """
    session = Session(Options(**known_options(options, Options)))
    try:
        for name, source in (sources or {}).items():
            session.attach(name, source)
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

    def attach(self, name: str, source: object, **options: Any) -> None:
        """Add a source, in place of any with that name.

        The keywords are a database's `SourceOptions`, or a file's reader options.
        """
        self._check_open()
        engine = open_engine(name, source, partial(self._source_options, options))
        self.detach(name)
        if engine is None:
            self._local.attach(name, source, **options)
        else:
            self.catalog.attach(engine)

    def detach(self, name: str) -> None:
        self._local.detach(name)
        if engine := self.catalog.detach(name):
            engine.close()

    def sql(self, sql: str, parameters: Parameters = None, **hints: Any) -> Result:
        """Run statements in DuckDB's dialect, and give the result of the last.

        The hints, for that one, are `disabled_rules`, `pin`, `pushdown` and `exhaustive`.
        """
        began = perf_counter()
        *earlier, last = self._statements(sql)
        parsing = perf_counter() - began
        for statement in earlier:
            self._run(statement, None).to_arrow()
        result = self._run(last, parameters, **hints)
        result.stats.planning_seconds += parsing
        return result

    def explain(
        self, sql: str, parameters: Parameters = None, *, analyze: bool = False, **hints: Any
    ) -> Plan:
        """Plan a query. With `analyze`, also run it, and discard its rows.

        It takes the hints of `sql`, and `trace=True`.
        """
        statement, *others = self._statements(sql)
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

    def _statements(self, sql: str) -> list[Statement]:
        self._check_open()
        if statements := parse(sql):
            return statements
        raise QueryError("There is no SQL to run")

    def _run(self, statement: Statement, parameters: Parameters, **hints: Any) -> Result:
        match statement.kind:
            case "query":
                return Result(partial(self._pipeline.start, statement, parameters, hints))
            case "create view":
                self.catalog.create_view(statement)
            case "drop view":
                self.catalog.drop_view(statement)
            case _:
                raise QueryError("Only queries, CREATE VIEW and DROP VIEW can be run")
        return self._run(_NOTHING, None)

    def _source_options(self, given: Mapping[str, Any]) -> SourceOptions:
        defaults = {
            "max_connections": self.options.max_connections,
            "connect_timeout": self.options.connect_timeout,
        }
        chosen = (
            defaults | known_options(given, SourceOptions) | {"time_zone": self._local.time_zone}
        )
        return SourceOptions(**chosen)

    def _check_open(self) -> None:
        if self._pipeline.closed:
            raise Error("The session is closed")


def known_options(options: Mapping[str, Any], holder: Any) -> dict[str, Any]:
    names = [field.name for field in fields(holder)]
    for name in options.keys() - names:
        raise Error(f"There is no option named {name}. The options are {', '.join(names)}")
    return dict(options)
