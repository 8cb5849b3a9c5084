"""The views that one session sees: its temporary ones, the shared ones, and its transaction's."""

from __future__ import annotations

from collections.abc import Callable

from thalweg.algebra.spelling import quote
from thalweg.binder import View
from thalweg.binder.views import Definition
from thalweg.engines.duckdb.explicit_transaction import ExplicitTransaction
from thalweg.engines.duckdb.local_session import LocalSession
from thalweg.errors import QueryError
from thalweg.session.catalog.shadows import run
from thalweg.session.catalog.shared_catalog import SharedCatalog
from thalweg.session.catalog.view_stores import (
    CheckedView,
    DeferredView,
    UncommittedViews,
    ViewStore,
    view_heading,
)


class SessionViews:
    def __init__(self, shared: SharedCatalog, local: LocalSession) -> None:
        self._local = local
        self._has_file = shared.has_file
        self._temporary_store = ViewStore(local.temporary_schema)
        self._shared_store = shared.views
        self.temporary: ViewStore | UncommittedViews = self._temporary_store
        self.shared: ViewStore | UncommittedViews = self._shared_store

    @property
    def names(self) -> list[str]:
        return self.temporary.names + self.shared.names

    def peek(self, name: str) -> View | DeferredView | None:
        """The committed view of that name, as it is."""
        return self._temporary_store.peek(name) or self._shared_store.peek(name)

    def is_being_defined(self, name: str) -> bool:
        stores = self._temporary_store, self._shared_store
        return any(store.is_being_defined(name) for store in stores)

    def find(
        self, name: str, temporary: bool, define: Callable[[str, bool], Definition]
    ) -> View | None:
        """`define` is given a CREATE VIEW, and whether only this transaction will use it."""

        def check(sql: str, is_own: bool) -> CheckedView:
            definition = define(sql, is_own)
            if not is_own and self._local.shared_table(name):
                raise QueryError(f"A table named {name} already exists")
            return CheckedView(definition.view, definition.shadow_sql)

        store = self.temporary if temporary else self.shared
        return store.get(name, check, self._local)

    def create(self, definition: Definition, temporary: bool) -> None:
        name = definition.view.name
        store = self.temporary if temporary else self.shared
        if name in store:
            if definition.if_not_exists:
                return
            if not definition.replace:
                raise QueryError(f"A view named {name} already exists")
        elif self._local.temporary_table(name) or self._local.shared_table(name):
            raise QueryError(f"A table named {name} already exists")
        checked = CheckedView(definition.view, definition.shadow_sql)
        if temporary:
            self._local.create_temporary_schema()
        elif self._has_file:
            self._store_in_file(checked)
        store.put(checked, self._local)

    def drop(self, name: str, temporary: bool) -> None:
        if self._has_file and not temporary:
            home = self._local.instance.home
            self._local.rows(f"DROP VIEW IF EXISTS {home}.main.{quote(name)}")
        store = self.temporary if temporary else self.shared
        store.remove(name, self._local)

    def _store_in_file(self, checked: CheckedView) -> None:
        """As a plain view of DuckDB's, with the user's own query. Its sources are not stored."""
        heading = view_heading(checked.view)
        trial = f"CREATE OR REPLACE TEMP VIEW {heading} AS {checked.shadow_sql}"
        run(self._local, trial)  # so that a wrong query never reaches the file
        self._local.rows(
            f"CREATE OR REPLACE VIEW {self._local.instance.home}.main.{heading}"
            f" WITH (defer_binding) AS {checked.view.query.text}"
        )

    # Transactions

    def begin(self, transaction: ExplicitTransaction) -> None:
        self.temporary = UncommittedViews(self._temporary_store, self._shared_store, transaction)
        self.shared = UncommittedViews(self._shared_store, self._shared_store, transaction)

    def require_no_conflict(self) -> None:
        assert isinstance(self.shared, UncommittedViews)
        self.shared.require_no_conflict()

    def commit(self) -> None:
        for views in self.temporary, self.shared:
            assert isinstance(views, UncommittedViews)
            views.commit(self._local)

    def end_transaction(self) -> None:
        self.temporary, self.shared = self._temporary_store, self._shared_store

    # Forks

    def take_over(self, inherited: SessionViews) -> None:
        """Have the temporary views that the session had in a parent process."""
        if inherited._temporary_store.names:
            self._local.create_temporary_schema()
            self._temporary_store.take_over(inherited._temporary_store)
