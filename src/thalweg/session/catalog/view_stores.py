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
from thalweg.binder import Statement, View, parse
from thalweg.cancellation import holding
from thalweg.engines.duckdb.explicit_transaction import ExplicitTransaction
from thalweg.engines.duckdb.instance import MEMORY
from thalweg.engines.duckdb.local_session import LocalSession
from thalweg.errors import QueryError
from thalweg.session.catalog.shadows import run


class DeferredView(NamedTuple):
    """A view defined when first read, so that a query reaches only the sources that it needs."""

    name: str
    sql: str  # its CREATE VIEW
    blaming: Callable[[], AbstractContextManager[None]] = nullcontext  # names where it was written

    @classmethod
    def of(cls, view: View) -> DeferredView:
        return cls(view.name, f"CREATE VIEW {view_heading(view)} AS {view.query.text}")

    @property
    def query(self) -> Statement:
        clauses = parse(self.sql)[0].view
        assert clauses is not None
        return parse(clauses.query)[0]


class CheckedView(NamedTuple):
    view: View
    shadow_sql: str  # its query as DuckDB can check it


Check = Callable[[str, bool], CheckedView]
"""Given a CREATE VIEW, and whether its shadow is only for one transaction."""


def view_heading(view: View) -> str:
    return quote(view.name) + column_list(view)


def column_list(view: View) -> str:
    return f"({', '.join(map(quote, view.columns))})" if view.columns else ""


class ViewStore:
    """The views whose shadows are in one schema: those that all share, or one session's."""

    def __init__(self, schema: str) -> None:
        self._schema = schema
        self._views: dict[str, View | DeferredView] = {}
        self.version = 0
        self._changed_in: dict[str, int] = {}  # the version that last changed each name
        self._being_defined: set[str] = set()
        self._defining = RLock()  # the only lock of a catalog that is held while a source answers
        self._lock = RLock()

    def __contains__(self, name: str) -> bool:
        return name.lower() in self._views

    @property
    def names(self) -> list[str]:
        return [view.name for view in list(self._views.values())]

    def peek(self, name: str) -> View | DeferredView | None:
        """Unlike `get`, it defines nothing."""
        return self._views.get(name.lower())

    def is_being_defined(self, name: str) -> bool:
        return name.lower() in self._being_defined

    def shadow_name(self, name: str) -> str:
        return f"{MEMORY}.{self._schema}.{quote(name)}"

    def has_stand_in(self, name: str) -> bool:
        """Only a transaction has any."""
        return False

    def snapshot(self) -> dict[str, View | DeferredView]:
        with self._lock:
            return dict(self._views)

    def settled_version(self) -> int:
        """The version, once no change is under way."""
        with self._lock:
            return self.version

    def changed_since(self, version: int, name: str) -> bool:
        return self._changed_in.get(name.lower(), 0) > version

    def _note_change(self, name: str) -> None:
        self.version += 1
        self._changed_in[name.lower()] = self.version

    def get(self, name: str, check: Check, local: LocalSession) -> View | None:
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
                    checked = check(found.sql, False)
                    with self._lock:
                        if self._views.get(key) is found:  # or it was dropped or replaced meanwhile
                            self._write_shadow(checked, local)
            finally:
                self._being_defined.remove(key)
        return checked.view

    def put(self, checked: CheckedView, local: LocalSession) -> None:
        with self._lock:
            self._write_shadow(checked, local)
            self._note_change(checked.view.name)

    def _write_shadow(self, checked: CheckedView, local: LocalSession) -> None:
        view = checked.view
        heading = self.shadow_name(view.name) + column_list(view)
        run(local, f"CREATE OR REPLACE VIEW {heading} AS {checked.shadow_sql}")
        self._views[view.name.lower()] = view

    def defer(self, view: DeferredView) -> None:
        with self._lock:
            self._note_change(view.name)
            self._views[view.name.lower()] = view

    def remove(self, name: str, local: LocalSession) -> None:
        with self._lock:
            self._note_change(name)
            self._views.pop(name.lower(), None)
            local.instance.tidy_up(f"DROP VIEW IF EXISTS {self.shadow_name(name)}")

    def take_over(self, inherited: ViewStore) -> None:
        """Have the views that a parent process had."""
        for view in inherited._views.values():
            self.defer(view if isinstance(view, DeferredView) else DeferredView.of(view))


class UncommittedViews:
    """A store as it was at BEGIN, with a transaction's changes. It gets those on `commit`."""

    def __init__(
        self, store: ViewStore, shared: ViewStore, transaction: ExplicitTransaction
    ) -> None:
        self._store = store
        self._shared = shared
        self._transaction = transaction
        self._views = store.snapshot()
        self._version_at_begin = store.version
        self._shared_version_at_begin = shared.version
        self._changes: dict[str, View | None] = {}  # None for one that is dropped
        self._with_stand_in: dict[str, View] = {}
        self._being_defined: set[str] = set()

    def __contains__(self, name: str) -> bool:
        return name.lower() in self._views

    @property
    def names(self) -> list[str]:
        return [view.name for view in list(self._views.values())]

    def has_stand_in(self, name: str) -> bool:
        return name.lower() in self._with_stand_in

    def shadow_name(self, name: str) -> str:
        return quote(name) if self.has_stand_in(name) else self._store.shadow_name(name)

    def get(self, name: str, check: Check, local: LocalSession) -> View | None:
        """Once another session changes a view, no shadow will do, since any may read that one."""
        key = name.lower()
        if key not in self._views or key in self._being_defined:
            return None
        if key in self._with_stand_in:
            return self._with_stand_in[key]
        if self._shared.version == self._shared_version_at_begin:
            view = self._store.get(name, check, local)
            if self._shared.settled_version() == self._shared_version_at_begin:
                return view
        at_begin = self._views[key]
        deferred = at_begin if isinstance(at_begin, DeferredView) else DeferredView.of(at_begin)
        self._being_defined.add(key)
        try:
            with deferred.blaming():
                self._give_stand_in(check(deferred.sql, True), local)
        finally:
            self._being_defined.remove(key)
        return self._with_stand_in[key]

    def put(self, checked: CheckedView, local: LocalSession) -> None:
        key = checked.view.name.lower()
        self._require_unchanged(key)
        self._give_stand_in(checked, local)
        self._views[key] = self._changes[key] = checked.view

    def _give_stand_in(self, checked: CheckedView, local: LocalSession) -> None:
        view = checked.view
        rest = f"{column_list(view)} AS {checked.shadow_sql}"
        run(local, f"CREATE OR REPLACE TEMP VIEW {quote(view.name)} {rest}")  # only to check it
        self._transaction.define("view", view.name, rest)
        self._with_stand_in[view.name.lower()] = view

    def remove(self, name: str, local: LocalSession) -> None:
        key = name.lower()
        self._require_unchanged(key)
        if self._with_stand_in.pop(key, None):
            self._transaction.undefine("view", name)
        del self._views[key]
        self._changes[key] = None

    def require_no_conflict(self) -> None:
        for name in self._changes:
            self._require_unchanged(name)

    def _require_unchanged(self, name: str) -> None:
        if self._store.changed_since(self._version_at_begin, name):
            raise QueryError(f"Conflict on the view {name}: another session changed it after BEGIN")

    def commit(self, local: LocalSession) -> None:
        """New views are deferred, so that nothing here can fail or wait for a source."""
        for name, view in self._changes.items():
            if view is None:
                self._store.remove(name, local)
            else:
                self._store.defer(DeferredView.of(view))
