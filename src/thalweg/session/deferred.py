"""Views defined when first read, so that a query reaches only the sources that it needs."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from threading import RLock
from typing import NamedTuple

from thalweg.binder import Resolved, Statement, views
from thalweg.binder.syntax import Reference
from thalweg.engines.duckdb import LocalEngine
from thalweg.session.catalog import Catalog, Rows


class Deferred(NamedTuple):
    name: str
    definition: Statement
    blaming: Callable[[], AbstractContextManager[None]]  # tells where it was written


class DeferringCatalog(Catalog):
    def __init__(self, local: LocalEngine, rows: Rows) -> None:
        super().__init__(local, rows)
        self._deferred: dict[str, Deferred] = {}
        self._begun: set[str] = set()
        self._defining = RLock()

    @property
    def views(self) -> list[str]:
        return list(dict.fromkeys(super().views + [v.name for v in list(self._deferred.values())]))

    def defer(self, view: Deferred) -> None:
        self._deferred[view.name.lower()] = view

    def resolve(self, reference: Reference) -> Resolved:
        *path, name = (part.lower() for part in reference.parts)
        if set(path) <= {"memory", "main"}:
            self._define(name)
        return super().resolve(reference)

    def create_view(self, statement: Statement) -> None:
        assert statement.tree is not None
        self._define(statement.tree.args["name"][-1].lower())
        super().create_view(statement)

    def drop_view(self, statement: Statement) -> None:
        if not self._deferred.pop(views.dropped(statement)[0].lower(), None):
            super().drop_view(statement)

    def _define(self, name: str) -> None:
        if name not in self._deferred:
            return
        with self._defining:
            if (view := self._deferred.get(name)) is None or name in self._begun:
                return
            self._begun.add(name)
            try:
                with view.blaming():
                    super().create_view(view.definition)
                del self._deferred[name]
            finally:
                self._begun.remove(name)
