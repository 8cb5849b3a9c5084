"""Python functions that SQL can call."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, wraps
from threading import RLock
from typing import Any

import duckdb

from thalweg.binder.scalars.functions import built_in
from thalweg.engines.duckdb import LocalEngine
from thalweg.errors import QueryError
from thalweg.session.running.supervision import SupervisorGroup


def require_new_function(name: str) -> None:
    """The optimizer knows what the built-in functions do, so none may be given another meaning."""
    if name.lower() in built_in():
        raise QueryError(f"{name} is a built-in function. Choose another name")


class Functions:
    """All sessions on one DuckDB share them."""

    def __init__(self, local: LocalEngine, supervisors: SupervisorGroup) -> None:
        self._local = local
        self._supervisors = supervisors
        self._made: dict[str, tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]] = {}
        self._lock = RLock()

    @cached_property
    def _cursor(self) -> duckdb.DuckDBPyConnection:
        """Every cursor sees a function, for as long as the one that created it stays open."""
        return self._local.cursor()

    def create(
        self, name: str, function: Callable[..., Any], *signature: Any, **options: Any
    ) -> None:
        """A function of the same name is replaced, so that a notebook's cell can be run again."""
        require_new_function(name)
        with self._lock:
            if name.lower() in self._made:
                self.remove(name)
            try:
                stoppable = self._stoppable(function) if callable(function) else function
                self._cursor.create_function(name.lower(), stoppable, *signature, **options)
            except (duckdb.Error, TypeError, ValueError) as error:
                raise QueryError(f"Cannot create the function {name}: {error}") from None
            self._made[name.lower()] = function, signature, options

    def _stoppable(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """DuckDB looks for an interrupt only after 2,048 calls."""
        supervisors = self._supervisors

        @wraps(function)
        def call(*arguments: Any) -> Any:
            if supervisors.stopping:
                supervisors.check_caller()
            return function(*arguments)

        return call

    def take_over(self, inherited: Functions) -> None:
        for name, (function, signature, options) in inherited._made.items():
            self.create(name, function, *signature, **options)

    def remove(self, name: str) -> None:
        with self._lock:
            if name.lower() not in self._made:
                raise QueryError(f"There is no Python function named {name}")
            self._cursor.remove_function(name.lower())
            del self._made[name.lower()]
