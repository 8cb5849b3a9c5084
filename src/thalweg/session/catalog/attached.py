"""The sources that sessions share. They may be attached or detached under running queries."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

from thalweg.engines.interface import Engine, SourceOptions
from thalweg.engines.registry import open_engine
from thalweg.errors import Error, QueryError, SourceError, StaleCatalog
from thalweg.secrecy import shown
from thalweg.session.catalog.identifiers import written
from thalweg.session.catalog.session_catalog import SessionCatalog
from thalweg.session.catalog.shared_catalog import AttachedDatabase, SharedCatalog
from thalweg.session.catalog.sources import (
    Attached,
    Database,
    local_kind,
    require_attachable,
    unwrapped,
)
from thalweg.session.config.options import Options, known_options, nearest
from thalweg.session.running.logs import log


class AttachedSources:
    """A running query keeps the source that it began with. One being planned starts again."""

    def __init__(self, catalog: SharedCatalog, options: Options) -> None:
        self._catalog = catalog
        self._local = catalog.local
        self._options = options
        self._by_name: dict[str, Attached] = {}

    @property
    def kinds(self) -> dict[str, str]:
        return {found.name: found.kind for found in list(self._by_name.values())}

    def __contains__(self, name: str) -> bool:
        return name.lower() in self._by_name

    def attach(self, name: str, source: object, options: dict[str, Any]) -> None:
        require_attachable(name, source)
        if name in self._catalog.views:
            raise QueryError(f"Cannot attach {name}: a view has that name")
        is_database = isinstance(source, Database)
        if isinstance(source, Database):
            options, source = source.options | options, source.location
        source = unwrapped(source)
        if not self._attach_database(name, source, options):
            if is_database:
                raise Error(f"{name} is neither the URL of a known database nor a SQLite file")
            self._attach_locally(name, source, options)
        log.debug("Attached %s (%s)", name, self.kinds.get(name))

    def _attach_database(self, name: str, source: object, options: Mapping[str, Any]) -> bool:
        def open_in(time_zone: str) -> Engine | None:
            return open_engine(name, source, partial(self._source_options, options, time_zone))

        with self._catalog.changing():
            engine = open_in(self._local.time_zone)
            if engine is None:
                return False
            self._local.detach(name)
            _close(self._catalog.attach(AttachedDatabase(engine, self._local.time_zone, open_in)))
            self._by_name[name.lower()] = Attached(name, engine.kind)
        return True

    def _attach_locally(self, name: str, source: object, options: dict[str, Any]) -> None:
        found = self._local.source(name, source, options)  # listing files may take long
        with self._catalog.changing():
            if replaced := self._catalog.detach(name):
                del self._by_name[name.lower()]
                replaced.close()
            self._local.attach(name, found)
            self._by_name[name.lower()] = Attached(name, local_kind(source))

    def detach(self, name: str) -> None:
        with self._catalog.changing():
            self._require(name)
            del self._by_name[name.lower()]
            self._local.detach(name)
            _close(self._catalog.detach(name))

    def take_over(self, inherited: AttachedSources) -> None:
        """Have the sources and views that a parent process had."""
        self._local.take_over(inherited._local)
        self._catalog.take_over(inherited._catalog)
        self._by_name = dict(inherited._by_name)

    def table_names(self, source: str, catalog: SessionCatalog) -> list[str]:
        """Those of a source, or of `source.schema`. With no source, all that can be reached."""
        first, _, schema = source.lower().partition(".")
        if first:
            self._require(first)
        names = [written(view) for view in catalog.views.names]
        for qualifier, name in catalog.local_session.table_names():  # it may be "file.schema"
            names.append(written(*(qualifier or "").split(".", 1), name))
        asked = [e for e in catalog.engines.values() if first in ("", e.name.lower())]
        failures: dict[str, SourceError] = {}
        for engine in asked:
            try:
                listed = engine.table_names()
            except StaleCatalog:
                raise
            except SourceError as failure:
                failures[engine.name] = failure
                continue
            names += [written(engine.name, *name) for name in listed]
            if schema and _is_default(engine, schema, listed):
                return sorted(written(engine.name, name) for s, name in listed if s is None)
        for name, cause in failures.items():
            if first or (len(failures) == len(asked) and not names):  # there is nothing to answer
                raise cause
            log.warning("The tables of %s are left out. %s", name, cause)
        prefix = f"{written(first, schema)}." if first else ""
        return sorted(name for name in set(names) if f"{name.lower()}.".startswith(prefix))

    def _require(self, name: str) -> None:
        if name not in self:
            raise QueryError(f"There is no source named {shown(name)}. {nearest(name, self.kinds)}")

    def _source_options(self, given: Mapping[str, Any], time_zone: str) -> SourceOptions:
        defaults: dict[str, Any] = {
            "max_connections": self._options.max_connections,
            "connect_timeout": self._options.connect_timeout,
        }
        chosen: dict[str, Any] = (
            defaults | known_options(given, SourceOptions) | {"time_zone": time_zone}
        )
        return SourceOptions(**chosen)


def _close(database: AttachedDatabase | None) -> None:
    if database is not None:
        database.close()


def _is_default(engine: Engine, schema: str, listed: list[tuple[str | None, str]]) -> bool:
    """An engine lists the tables of its default schema with no schema, but finds them with it."""
    if any(other and other.lower() == schema for other, _ in listed):
        return False
    return any(engine.table(name, schema) for name in [n for s, n in listed if s is None][:1])
