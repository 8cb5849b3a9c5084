"""The values from which a column's type is inferred.

The first values can mislead: `total * qty` may be whole for a thousand rows, and then 19.99. So
the rest of the column is searched for values that the type would not hold.
"""

from __future__ import annotations

from typing import Any

from thalweg.algebra.types import BLOB, VARCHAR, SqlType
from thalweg.engines.interface import Unreachable
from thalweg.engines.sqlite.catalog import fields, inference
from thalweg.engines.sqlite.driver.connection import SqliteConnection, SumOverflow, TooBig
from thalweg.engines.sqlite.python_functions import Origin, Stored
from thalweg.errors import SourceError

_FIRST_VALUES = 1_000
_LATER_VALUES = 100  # too few to outweigh the first ones by rows
_LONGEST_TEXT = 100  # characters, which is more than any number or time has
_SEARCH_BUDGET = 100_000  # in SQLite's instructions, since a view may be any amount of work
_SEARCHES = 3  # placeholders, then whole numbers, then fractions


class ColumnSample:
    def __init__(self, connection: SqliteConnection, reference: str, quoted_column: str) -> None:
        self._connection = connection
        self._reference = reference
        self._stored = f"t.{quoted_column}"
        self.values: list[Stored] = []

    def infer(self, declared: str, in_full: bool) -> SqlType:
        """With `in_full`, the search goes to the end of the column, whatever that costs."""
        self.values = self._read("TRUE", _FIRST_VALUES)
        type = inference.inferred_type(declared, self.values)
        if len(self.values) < _FIRST_VALUES or fields.names_a_decimal(declared):
            return type
        for _ in range(_SEARCHES):
            self.values += self._values_not_fitting(type, None if in_full else _SEARCH_BUDGET)
            before, type = type, inference.inferred_type(declared, self.values)
            if type is before:
                break
        return type

    def confirm(self, declared: SqlType, in_full: bool) -> SqlType:
        """The type of a UNION's numbers. It declares that of one branch, and others may differ.

        SELECT n FROM integers UNION ALL SELECT code FROM texts  -- says INTEGER, and holds '007'
        """
        not_fitting = self._values_not_fitting(declared, None if in_full else _SEARCH_BUDGET)
        if not not_fitting:
            return declared
        self.values = self._read("TRUE", _FIRST_VALUES) + not_fitting
        return inference.inferred_type("", self.values)

    def _values_not_fitting(self, type: SqlType, budget: int | None) -> list[Stored]:
        if type is VARCHAR and inference.may_be_placeholders(self.values):
            condition = "TRUE"
        elif type is not VARCHAR and type is not BLOB and fields.is_guarded(type):
            guard = fields.guard(type, "", "", Origin.INFERRED)
            condition = f"{guard.format(self._stored)} IS NULL"
        else:
            return []
        with self._connection.ignoring_conversion_errors(), self._connection.within(budget):
            return self._read(condition, _LATER_VALUES, distinct=True)

    def _read(self, condition: str, limit: int, distinct: bool = False) -> list[Stored]:
        """The values before any failure or the end of the budget.

        A view's expression may fail on some row. That stops only the queries that need its value.
        """
        stored = self._stored
        start = f"substr({stored}, 1, {_LONGEST_TEXT})"
        short = f"CASE typeof({stored}) WHEN 'text' THEN {start} WHEN 'blob' THEN x''"
        query = (
            f"SELECT {'DISTINCT' if distinct else ''} typeof({stored}) = 'text',"
            f" {short} ELSE {stored} END FROM {self._reference} AS t"
            f" WHERE {stored} COLLATE BINARY <> '' AND {condition}"
        )
        rows, failed = self._rows(f"{query} LIMIT {limit}")
        if failed:  # the driver reads one row ahead, and so drops the last good one
            rows, _ = self._rows(f"{query} LIMIT {len(rows) + 1}")
        return [value.decode(errors="replace") if is_text else value for is_text, value in rows]

    def _rows(self, query: str) -> tuple[list[Any], bool]:
        """Its rows, and whether a failure cut them short."""
        rows = []
        try:
            with self._connection.fetching():
                for row in self._connection.driver.execute(query):
                    rows.append(row)
        except Unreachable:
            raise
        except (SourceError, SumOverflow, TooBig):
            return rows, True
        return rows, False
