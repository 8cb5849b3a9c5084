"""New values for the parameters of a query that was bound before."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import duckdb

from thalweg.algebra.parameters import Derivation, Values, substituted, unify
from thalweg.algebra.scalars import Literal, Parameter, Scalar
from thalweg.binder.scalars.calls import Calls
from thalweg.binder.scalars.oracle import Oracle
from thalweg.binder.scalars.parameters import constant
from thalweg.errors import QueryError

Connect = Callable[[], duckdb.DuckDBPyConnection]


class Rebinding:
    """One run's values, to be tried on each plan of its statement. Most never need DuckDB."""

    def __init__(self, given: Mapping[str, Any], connect: Connect, new_cursor: Connect) -> None:
        self._given = given
        self._calls = Calls(Oracle(connect, new_cursor))
        self._constants: dict[str, Scalar] = {}
        self._answers: dict[tuple[object, ...], Any] = {}

    def values(
        self, given: Mapping[str, Scalar], derivations: Sequence[Derivation]
    ) -> Values | None:
        """Do again what a `Trace` recorded. None if planning would now have gone another way."""
        values: dict[Parameter, Literal] = {}
        try:
            for key, recorded in given.items():
                if not unify(recorded, self._constant(key), values):
                    return None
            for function, arguments, recorded, asks_oracle in derivations:
                plain = substituted(arguments, values)
                outcome = self._answer(function, plain) if asks_oracle else function(*plain)
                if not unify(recorded, outcome, values):
                    return None
        except QueryError:
            return None  # binding it afresh will report that in full
        return values

    def _constant(self, key: str) -> Scalar:
        if key not in self._constants:
            self._constants[key] = constant(self._given[key], self._calls)
        return self._constants[key]

    def _answer(self, question: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        if (key := (question, arguments)) not in self._answers:
            self._answers[key] = question(self._calls.oracle, *arguments)
        return self._answers[key]
