"""The names of one session: its databases, its views and its local tables."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from difflib import get_close_matches
from functools import cache
from threading import RLock
from time import monotonic
from typing import Any, NamedTuple

import duckdb

from thalweg.algebra.spelling import quote
from thalweg.algebra.tables import LOCAL, Table
from thalweg.binder import Resolved, Statement, View, parse, views
from thalweg.binder.syntax import Reference
from thalweg.cancellation import holding
from thalweg.engines.duckdb import LocalEngine
from thalweg.engines.interface import Engine, Unreachable
from thalweg.errors import QueryError, SourceError
from thalweg.session.catalog.shadows import Shadows, run
from thalweg.session.catalog.shapes import Shapes

Rows = Callable[[str], list[tuple[Any, ...]]]

_SYSTEM_SCHEMAS = ("information_schema", "pg_catalog")
# These would list our stand-ins for tables, and no table that a query has yet to name.
_LISTINGS = re.compile(r"(duckdb_|pg_)?(tables|columns|views)|pg_(class|attribute)|sqlite_\w+")
_DOWN_SECONDS = 30  # for which a bare name does not wait again for a database that is down
_FILE_SUFFIXES = ("parquet", "csv", "tsv", "json", "jsonl", "ndjson", "xlsx")


class Deferred(NamedTuple):
    """A view defined when first read, so that a query reaches only the sources that it needs."""

    name: str
    definition: Statement
    blaming: Callable[[], AbstractContextManager[None]]  # tells where it was written


class SessionCatalog:
    """Safe to share between threads. Only a deferred view holds a lock while a source answers."""

    def __init__(self, local: LocalEngine, rows: Rows | None = None) -> None:
        self.local = local
        self._rows = rows
        self._shapes = Shapes(local)
        self._databases: dict[str, tuple[Engine, Shadows]] = {}  # replaced, never changed
        self._views: dict[str, View] = {}
        self._lock = RLock()
        self._deferred: dict[str, Deferred] = {}
        self._begun: set[str] = set()
        self._defining = RLock()
        self._changing = RLock()
        self.version = 0
        self._unreachable: dict[str, float] = {}  # when each database last failed to answer

    @property
    def engines(self) -> Mapping[str, Engine]:
        """The attached databases, each under the name that its tables carry."""
        return {engine.name: engine for engine, _ in self._databases.values()}

    @property
    def views(self) -> list[str]:
        return [view.name for view in (self._deferred | self._views).values()]

    def attach(self, engine: Engine) -> Engine | None:
        """The engine that it takes the place of, for the caller to close."""
        with self._lock:
            replaced, shadows = self._databases.get(key := engine.name.lower(), (None, None))
            shadows = shadows or Shadows(self.local, engine.name)
            self._databases = {**self._databases, key: (engine, shadows)}
            return replaced

    def detach(self, name: str) -> Engine | None:
        """The engine that had this name, for the caller to close."""
        with self._lock:
            databases = dict(self._databases)
            if (found := databases.pop(name.lower(), None)) is None:
                return None
            self._databases = databases
            found[1].close()
            return found[0]

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Attach, detach or set inside. A query that this trips up is planned again."""
        with holding(self._changing):
            self.version += 1
            yield

    def settled_version(self) -> int:
        """The version, once no change is under way."""
        with holding(self._changing):
            return self.version

    def take_over(self, inherited: SessionCatalog) -> None:
        """Have the databases and views that a parent process had."""
        for engine in inherited.engines.values():
            self.attach(engine)
        self._deferred = dict(inherited._deferred)
        for view in inherited._views.values():
            columns = f"({', '.join(map(quote, view.columns))})" if view.columns else ""
            [definition] = parse(f"CREATE VIEW {quote(view.name)}{columns} AS {view.query.text}")
            self.defer(Deferred(view.name, definition, nullcontext))

    def shape(self, table: Table, name: str, roughly: bool = False) -> str | None:
        return self._shapes.of(table, name, roughly)

    def stores_rowid(self, table: Table) -> bool:
        if table.engine != LOCAL:
            return any(field.name.lower() == "rowid" for field in table.fields)
        with suppress(QueryError):
            run(self.local, f"DESCRIBE SELECT rowid FROM {table.reference}")
            return True
        return False

    def cursor(self) -> duckdb.DuckDBPyConnection:
        return self.local.cursor()

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        if self._rows is None:
            raise QueryError("This PIVOT needs its values listed with IN (...)")
        return self._rows(sql)

    # Views

    def defer(self, view: Deferred) -> None:
        self._deferred[view.name.lower()] = view

    def create_view(self, statement: Statement) -> None:
        """Run a CREATE VIEW. Its bare names keep the meaning that they have now."""
        assert statement.tree is not None
        self._define_deferred(statement.tree.args["name"][-1].lower())
        definition = views.definition(statement, self)
        view = definition.view
        with self._lock:
            exists = view.name.lower() in self._views
            if not exists and self.local.table(view.name):
                raise QueryError(f"A table named {view.name} already exists")
            if exists and definition.if_not_exists:
                return
            if exists and not definition.replace:
                raise QueryError(f"A view named {view.name} already exists")
            columns = f"({', '.join(map(quote, view.columns))})" * bool(view.columns)
            name = f"memory.main.{quote(view.name)}{columns}"
            run(self.local, f"CREATE OR REPLACE VIEW {name} AS {definition.shadow_sql}")
            self._views[view.name.lower()] = view

    def drop_view(self, statement: Statement) -> None:
        name, if_exists = views.dropped(statement)
        if self._deferred.pop(name.lower(), None):
            return
        with self._lock:
            if self._views.pop(name.lower(), None):
                run(self.local, f"DROP VIEW memory.main.{quote(name)}")
            elif not if_exists:
                raise QueryError(f"There is no view named {name}")

    def _define_deferred(self, name: str) -> None:
        if name not in self._deferred:
            return
        with holding(self._defining):
            if (view := self._deferred.get(name)) is None or name in self._begun:
                return
            self._begun.add(name)
            try:
                with view.blaming():
                    self.create_view(view.definition)
                del self._deferred[name]
            finally:
                self._begun.remove(name)

    # Names

    def resolve(self, reference: Reference) -> Resolved:
        *path, name = reference.parts
        if reference.native_sql is not None:
            return self._native(name, reference.native_sql)
        if path and path[0].lower() in self._databases:
            found = self._remote(path[0], ".".join(path[1:]) or None, name)
        else:
            found = self._own(path, name) or self._elsewhere(path, name)
        if found is None:
            raise self._unknown(".".join(reference.parts))
        return found

    def _own(self, path: list[str], name: str) -> Resolved | None:
        if path and path[0].lower() == "memory":
            path = path[1:]
        schema = ".".join(path) or None
        if (schema or "main").lower() == "main":
            self._define_deferred(name.lower())
            if view := self._views.get(name.lower()):
                return Resolved(view)
        table = self.local.table(name, schema)
        return Resolved(table) if table else None

    def _elsewhere(self, path: list[str], name: str) -> Resolved | None:
        """What DuckDB reads unaided, or a bare name that exactly one database has."""
        if _is_file(file := ".".join((*path, name))):
            return self._file(file)
        if path:
            return _system_view(name) if path[-1].lower() in _SYSTEM_SCHEMAS else None
        if name.lower() in _system_views():
            return _system_view(name)
        found = self._databases_with(name)
        if len(found) > 1:
            choices = " or ".join(f"{database}.{name}" for database in found)
            raise QueryError(f"The table name {name} is ambiguous: write {choices}")
        return next((table._replace(database=key) for key, table in found.items()), None)

    def _databases_with(self, name: str) -> dict[str, Resolved]:
        """One that cannot be reached is an error only if no other has the table."""
        found: dict[str, Resolved] = {}
        failures = []
        doubtful = {
            key for key, at in [*self._unreachable.items()] if monotonic() - at < _DOWN_SECONDS
        }
        for key in sorted(self._databases, key=doubtful.__contains__):
            if found and key in doubtful:
                break
            try:
                if table := self._remote(key, None, name):
                    found[key] = table
                self._unreachable.pop(key, None)
            except Unreachable as failure:
                self._unreachable[key] = monotonic()
                failures.append(failure)
        if failures and not found:
            raise failures[0]
        return found

    def _file(self, path: str) -> Resolved:
        """DuckDB's own defaults misread many text files in silence."""
        if path.lower().endswith(".parquet"):
            return Resolved(None, path=path)
        table = self.local.file(path)
        return Resolved(table, table.reference)

    def _remote(self, database: str, schema: str | None, name: str) -> Resolved | None:
        engine, shadows = self._database(database)
        table = engine.table(name, schema)
        with self._lock:
            if table is None:
                shadows.drop(schema, name)
                return None
            shadows.cast(table, schema, name)
        return Resolved(table)

    def _native(self, database: str, sql: str) -> Resolved:
        engine, shadows = self._database(database)
        table = engine.native(sql)
        with self._lock:
            return Resolved(table, shadows.cast_native(table, sql))

    def _database(self, name: str) -> tuple[Engine, Shadows]:
        if found := self._databases.get(name.lower()):
            return found
        raise QueryError(f"There is no database named {name}{_suggestion(name, self._databases)}")

    def _unknown(self, written: str) -> QueryError:
        if written.lower() in self._begun:
            return QueryError(f"The view {written} reads itself")
        known = {name.lower(): name for name in self._table_names()}
        if "." not in written:
            known = {key.rpartition(".")[2]: name for key, name in reversed(known.items())}
        return QueryError(f"There is no table named {written}{_suggestion(written, known)}")

    def _table_names(self) -> Iterator[str]:
        yield from self.views
        for engine in (self.local, *self.engines.values()):
            prefix = None if engine is self.local else engine.name
            with suppress(SourceError):  # a suggestion is no reason to fail in another way
                yield from (".".join(filter(None, (prefix, *t))) for t in engine.table_names())


def _suggestion(written: str, known: Mapping[str, object]) -> str:
    for nearest in get_close_matches(written.lower(), known, n=1):
        return f". Did you mean {known[nearest] if isinstance(known[nearest], str) else nearest}?"
    return ""


def _is_file(name: str) -> bool:
    suffixes = name.lower().removesuffix(".gz").removesuffix(".zst").rpartition(".")
    return suffixes[2] in _FILE_SUFFIXES and bool(suffixes[1])


def _system_view(name: str) -> Resolved:
    if _LISTINGS.fullmatch(name.lower()):
        raise QueryError(f"The system view {name} is not supported. Use SHOW TABLES or DESCRIBE")
    return Resolved(None)


@cache
def _system_views() -> frozenset[str]:
    with duckdb.connect() as connection:
        query = "SELECT view_name FROM duckdb_views() WHERE schema_name <> 'information_schema'"
        return frozenset(name for (name,) in connection.execute(query).fetchall())
