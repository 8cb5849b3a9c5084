"""The names that all sessions share: attached databases, and views that are not temporary."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from threading import RLock
from weakref import WeakValueDictionary

from thalweg.algebra.tables import Table
from thalweg.cancellation import holding
from thalweg.engines.duckdb import LocalEngine
from thalweg.engines.duckdb.instance import MEMORY
from thalweg.engines.interface import Engine
from thalweg.session.catalog.shadows import Shadows
from thalweg.session.catalog.shapes import Shapes
from thalweg.session.catalog.view_stores import DeferredView, ViewStore


class AttachedDatabase:
    """One database, with an engine for each time zone in which it has been read."""

    def __init__(
        self, engine: Engine, time_zone: str, reopen: Callable[[str], Engine | None] | None = None
    ) -> None:
        """`reopen` is for an engine that cannot serve another zone on the same connections."""
        self.name = engine.name
        # Bare names that it did not have, each with the table that another database had.
        self.found_elsewhere: WeakValueDictionary[str, Table] = WeakValueDictionary()
        self.unreachable_at: float | None = None  # when it failed to answer, unless it has since
        self._first = engine
        self._reopen = reopen
        self._by_time_zone = {time_zone: engine}

    def engine(self, time_zone: str) -> Engine:
        if found := self._by_time_zone.get(time_zone):
            return found
        engine = self._first.in_time_zone(time_zone)
        if engine is None and self._reopen is not None:
            engine = self._reopen(time_zone)
        return self._by_time_zone.setdefault(time_zone, engine or self._first)

    def close(self) -> None:
        with ExitStack() as closing:  # one that fails does not keep the others open
            for engine in set(self._by_time_zone.values()):
                closing.callback(engine.close)


class SharedCatalog:
    """Safe to share between threads."""

    def __init__(self, local: LocalEngine) -> None:
        self.local = local
        self.shapes = Shapes(local)
        self.views = ViewStore("main")
        self.databases: dict[str, tuple[AttachedDatabase, Shadows]] = {}  # replaced, never changed
        self.version = 0
        self.lock = RLock()  # held while databases or their shadows change
        self._changing = RLock()
        self.has_file = local.instance.home != MEMORY
        if self.has_file:
            self._load_stored_views()

    def _load_stored_views(self) -> None:
        instance = self.local.instance
        for name, sql in instance.run(
            "SELECT view_name, sql FROM duckdb_views() WHERE NOT internal"
            f" AND database_name = '{instance.home}' AND schema_name = 'main'"
        ):
            self.views.defer(DeferredView(name, sql))

    def attach(self, database: AttachedDatabase) -> AttachedDatabase | None:
        """Gives the database that it takes the place of, for the caller to close."""
        key = database.name.lower()
        with self.lock:
            replaced, shadows = self.databases.get(key, (None, None))
            shadows = shadows or Shadows(self.local, database.name)
            self.databases = {**self.databases, key: (database, shadows)}
            return replaced

    def detach(self, name: str) -> AttachedDatabase | None:
        """Gives the database that had this name, for the caller to close."""
        with self.lock:
            databases = dict(self.databases)
            if name.lower() not in databases:
                return None
            database, shadows = databases.pop(name.lower())
            self.databases = databases
            shadows.close()
            return database

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Attach or detach inside. A query that fails because of it is planned again."""
        with holding(self._changing):
            self.version += 1
            yield

    def settled_version(self) -> int:
        """The version, once no change is under way."""
        with holding(self._changing):
            return self.version

    def take_over(self, inherited: SharedCatalog) -> None:
        """Have the databases and views that a parent process had."""
        for database, _ in inherited.databases.values():
            self.attach(database)
        self.views.take_over(inherited.views)
