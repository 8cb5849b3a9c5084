"""Where views are kept.

The binder puts a view's query in the place of its name. DuckDB also has a shadow of each view, a
view of its own that checks queries, and runs those that read no database.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from threading import RLock
from typing import NamedTuple

from thalweg.algebra.spelling import quote
from thalweg.binder import View
from thalweg.cancellation import holding
from thalweg.engines.duckdb.explicit_transaction import ExplicitTransaction
from thalweg.engines.duckdb.instance import MEMORY
from thalweg.engines.duckdb.local_session import LocalSession
from thalweg.session.catalog.shadows import run


class DeferredView(NamedTuple):
    """A view defined when first read, so that a query reaches only the sources that it needs."""

    name: str
    sql: str  # its CREATE VIEW
    blaming: Callable[[], AbstractContextManager[None]] = nullcontext  # names where it was written

    @classmethod
    def of(cls, view: View) -> DeferredView:
        return cls(view.name, f"CREATE VIEW {view_heading(view)} AS {view.query.text}")


class CheckedView(NamedTuple):
    view: View
    shadow_sql: str  # its query as DuckDB can check it


def view_heading(view: View) -> str:
    return quote(view.name) + column_list(view)


def column_list(view: View) -> str:
    return f"({', '.join(map(quote, view.columns))})" if view.columns else ""


class ViewStore:
    """The views whose shadows are in one schema: those that all share, or one session's."""

    def __init__(self, schema: str) -> None:
        self._schema = schema
        self._views: dict[str, View | DeferredView] = {}
        self._being_defined: set[str] = set()
        self._defining = RLock()  # the only lock of a catalog that is held while a source answers
        self._lock = RLock()

    def __contains__(self, name: str) -> bool:
        return name.lower() in self._views

    @property
    def names(self) -> list[str]:
        return [view.name for view in list(self._views.values())]

    def is_being_defined(self, name: str) -> bool:
        return name.lower() in self._being_defined

    def shadow_name(self, name: str) -> str:
        return f"{MEMORY}.{self._schema}.{quote(name)}"

    def get(
        self, name: str, check: Callable[[str], CheckedView], local: LocalSession
    ) -> View | None:
        """A deferred view is defined first. Inside its own query, its name means something else."""
        key = name.lower()
        if not isinstance(found := self._views.get(key), DeferredView):
            return found
        with holding(self._defining):
            if not isinstance(found := self._views.get(key), DeferredView):
                return found
            if key in self._being_defined:
                return None
            self._being_defined.add(key)
            try:
                with found.blaming():
                    checked = check(found.sql)
                    with self._lock:
                        if self._views.get(key) is found:  # or it was dropped or replaced meanwhile
                            self.put(checked, local)
            finally:
                self._being_defined.remove(key)
        return checked.view

    def put(self, checked: CheckedView, local: LocalSession) -> None:
        view = checked.view
        heading = self.shadow_name(view.name) + column_list(view)
        with self._lock:
            run(local, f"CREATE OR REPLACE VIEW {heading} AS {checked.shadow_sql}")
            self._views[view.name.lower()] = view

    def defer(self, view: DeferredView) -> None:
        with self._lock:
            self._views[view.name.lower()] = view

    def remove(self, name: str, local: LocalSession) -> None:
        with self._lock:
            self._views.pop(name.lower(), None)
            local.instance.tidy_up(f"DROP VIEW IF EXISTS {self.shadow_name(name)}")

    def take_over(self, inherited: ViewStore) -> None:
        """Have the views that a parent process had."""
        for view in inherited._views.values():
            self.defer(view if isinstance(view, DeferredView) else DeferredView.of(view))


class UncommittedViews:
    """A store as one transaction sees it. The store itself changes only on `commit`."""

    def __init__(self, store: ViewStore, transaction: ExplicitTransaction) -> None:
        self._store = store
        self._transaction = transaction
        self._changes: dict[str, View | None] = {}  # None for one that is dropped

    def __contains__(self, name: str) -> bool:
        if name.lower() in self._changes:
            return self._changes[name.lower()] is not None
        return name in self._store

    @property
    def names(self) -> list[str]:
        kept = [name for name in self._store.names if name.lower() not in self._changes]
        return kept + [view.name for view in self._changes.values() if view is not None]

    def shadow_name(self, name: str) -> str:
        return quote(name) if name.lower() in self._changes else self._store.shadow_name(name)

    def get(
        self, name: str, check: Callable[[str], CheckedView], local: LocalSession
    ) -> View | None:
        if name.lower() in self._changes:
            return self._changes[name.lower()]
        return self._store.get(name, check, local)

    def put(self, checked: CheckedView, local: LocalSession) -> None:
        view = checked.view
        rest = f"{column_list(view)} AS {checked.shadow_sql}"
        run(local, f"CREATE OR REPLACE TEMP VIEW {quote(view.name)} {rest}")  # only to check it
        self._transaction.define("view", view.name, rest)
        self._changes[view.name.lower()] = view

    def remove(self, name: str, local: LocalSession) -> None:
        self._transaction.undefine("view", name)
        self._changes[name.lower()] = None

    def commit(self, local: LocalSession) -> None:
        """New views are deferred, so that nothing here can fail or wait for a source."""
        for name, view in self._changes.items():
            if view is None:
                self._store.remove(name, local)
            else:
                self._store.defer(DeferredView.of(view))
