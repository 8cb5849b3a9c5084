"""SQLite's SQL."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import copy
from functools import partial
from typing import Self

import pyarrow as pa

from thalweg.algebra.periods import Period
from thalweg.algebra.relations import Join, JoinKind, Operator, SetOperation
from thalweg.algebra.scalars import (
    AggregateCall,
    Call,
    Column,
    KeyFilter,
    Literal,
    Scalar,
    SortKey,
    is_call,
)
from thalweg.algebra.types import Family, SqlType
from thalweg.cancellation import checkpoint
from thalweg.engines.sql.catalog.tables import Probe, StoredField, stored_field
from thalweg.engines.sql.dialect.coercion import MOMENTS
from thalweg.engines.sql.dialect.dialect import Scope
from thalweg.engines.sql.dialect.index_probes import ProbingDialect
from thalweg.engines.sql.dialect.periods import TimeSql, spell_period
from thalweg.engines.sql.dialect.standard_calls import BOOLEANS, DOUBLES, EXACT_NUMBERS, TEXTS
from thalweg.engines.sql.dialect.windows import WINDOW_FUNCTIONS
from thalweg.engines.sqlite import literals
from thalweg.engines.sqlite.dialect import arithmetic
from thalweg.engines.sqlite.dialect.allowlist import allow_list

_MAX_TERMS = 50  # in one AND or OR; each deepens an expression, and SQLite allows 1,000 levels
_MAX_ARGUMENTS = 100  # of a function
_MAX_BRANCHES = 400  # of a union
_PROBED_DAYS = {Family.TIMESTAMP: 1, Family.TIMESTAMPTZ: 4}  # a probe finds whole days
_DAY_IN_MICROSECONDS = 86_400e6


class SqliteDialect(ProbingDialect):
    shippable = BOOLEANS | EXACT_NUMBERS | TEXTS | MOMENTS | {Family.TIMESTAMPTZ, Family.UUID}
    writable = comparable = sortable = shippable | DOUBLES | {Family.TIME, Family.BLOB}
    row_list = "SELECT * FROM (VALUES {0})"  # a bare VALUES would not reach the index
    integer_of_text = "CAST({0} AS INTEGER)"
    random = f"(random() / {2**64}.0 + 0.5)"
    barrier = " LIMIT -1 OFFSET 0"
    estimates_ranges = False
    writes_periods = True
    window_functions = WINDOW_FUNCTIONS
    max_depth = 8  # before 3.46 the parser's stack holds 100 symbols, guards included

    def __init__(self, python_sums: bool = False) -> None:
        self.allow_list = allow_list(True, python_sums)
        self._python_sums = python_sums
        self._is_safe: Callable[[Column, Probe], bool] = lambda column, probe: True

    def probing(self, is_safe: Callable[[Column, Probe], bool]) -> Self:
        """This dialect, with only the probes that lose no row of one snapshot."""
        dialect = copy(self)
        dialect._is_safe = is_safe
        return dialect

    def runs(self, operator: Operator) -> bool:
        if isinstance(operator, SetOperation) and len(operator.branches) > _MAX_BRANCHES:
            return False
        if isinstance(operator, Join) and operator.kind in (JoinKind.SEMI, JoinKind.ANTI):
            # It would compute a subquery again for each outer row. A plain table it only probes.
            return operator.right.props.height == 1 and super().runs(operator)
        return super().runs(operator)

    def evaluates(self, scalar: Scalar) -> bool:
        too_wide = is_call(scalar, "coalesce") and len(scalar.args) > _MAX_ARGUMENTS
        return not too_wide and super().evaluates(scalar)

    def accepts(self, type: SqlType) -> bool:
        return super().accepts(type) and not arithmetic.is_wide(type)

    def literal(self, literal: Literal) -> str:
        return literals.literal(literal)

    def constants(self, values: pa.Array, type: SqlType) -> pa.Array:
        return literals.constants(values, type)

    def scalar(self, scalar: Scalar, scope: Scope) -> str:
        spell = partial(self.scalar, scope=scope)
        if arithmetic.is_formula(scalar):
            return arithmetic.formula(scalar, spell)
        if type(scalar) is AggregateCall and scalar.name == "sum" and not self._python_sums:
            term = scalar.args[0]
            if term.type.family in EXACT_NUMBERS:  # the sum's own test finds an overflow
                return self.call(scalar, [arithmetic.unchecked(term, spell)])
        return super().scalar(scalar, scope)

    def call(self, call: Call, args: Sequence[str]) -> str:
        if call.name in ("and", "or") and len(args) > _MAX_TERMS:
            half = len(args) // 2
            args = [self.call(call, args[:half]), self.call(call, args[half:])]
        return super().call(call, args)

    def period(self, period: Period, scope: Scope) -> str:
        """A subquery names the seconds, since reading a time takes long."""
        whole = f"substr({self.scalar(period.args[0], scope)}, 1, 19)"
        named = f"SELECT CAST(strftime('%s', {whole}) AS INTEGER) AS s{self.barrier}"
        month = "strftime('%Y%m', {0}, 'unixepoch')"
        sql = TimeSql(lambda bound: f"(s < {bound})", "s", "s", "({0} / {1})", month)
        return f"(SELECT {spell_period(period, sql)} FROM ({named}))"

    def sort_key(self, key: SortKey, sql: str, nullable: bool) -> str:
        if not arithmetic.is_wide(key.column.type):
            return super().sort_key(key, sql, nullable)
        roughly = super().sort_key(key, f"{sql} + 0", nullable)
        exactly = super().sort_key(key, f"CAST({sql} AS TEXT) COLLATE thalweg_number", False)
        return f"{roughly}, {exactly}"

    def inline_table(self, rows: pa.Table, types: Sequence[SqlType], alias: str) -> str:
        positions = range(len(types) or 1)
        if not len(rows):
            return f"(SELECT {', '.join(f'NULL AS c{i}' for i in positions)} WHERE 0) AS {alias}"
        columns = ", ".join(f"column{i + 1} AS c{i}" for i in positions)
        values = f"VALUES {self.row_constants(rows, types)}"
        # The limit tells newer SQLites how few the rows are, or they scan the other side of a join.
        return f"(SELECT {columns} FROM ({values}) LIMIT {len(rows)}) AS {alias}"

    def probe(self, column: Column, joining: bool) -> Probe | None:
        """A probe hides ill-typed values from the guard, so it is sent only where it pays.

        SQLite builds an index for a join that has none.
        """
        field = stored_field(column)
        probe = field.probe if field and (joining or field.indexed) else None
        return probe if probe and self._is_safe(column, probe) else None

    def ignores_case(self, field: StoredField) -> bool:
        return field.probe is not None and field.probe.column.endswith("NOCASE")

    def probed_value(self, value: Scalar, column: Column, scope: Scope) -> str | None:
        checkpoint()
        source, target = value.type, column.type
        if target.family in EXACT_NUMBERS:
            if source.family not in EXACT_NUMBERS:
                return None
            if isinstance(value, Literal) and value.value is not None:
                if value.value != int(value.value) and self._may_hold_fractions(column):
                    return None  # a probe for 19.99 would look for 20
                sql = literals.units(value.value, target.scale)
                return None if sql.startswith("'") else sql
            if source.scale != target.scale or arithmetic.is_wide(source):
                return None
        return self.scalar(value, scope)

    def key_filter(self, filter: KeyFilter, keys: pa.Table, scope: Scope) -> str:
        """The key 19.99 arrives as 20, so a probe would hide a stored 19.99 from the guard."""
        unprobed = {
            arg
            for arg, key in zip(filter.args, filter.key_set.keys, strict=True)
            if isinstance(arg, Column) and self._may_hold_fractions(arg) and _is_rounded(key)
        }
        is_safe = self._is_safe
        dialect = self.probing(lambda c, probe: c not in unprobed and is_safe(c, probe))
        return ProbingDialect.key_filter(dialect, filter, keys, scope)

    def probe_slack(self, type: SqlType) -> float:
        return _PROBED_DAYS.get(type.family, 0) * _DAY_IN_MICROSECONDS

    def with_share(self, condition: str, share: float) -> str:
        """Without it, SQLite takes a few dozen ranges to hold the whole table."""
        return f"likelihood({condition}, {share:.6f})"

    def evaluated_once(self, value: str, use: Callable[[str], str]) -> str:
        """A guard costs far more than a subquery."""
        return f"(SELECT {use('v')} FROM (SELECT {value} AS v))"

    def _may_hold_fractions(self, column: Column) -> bool:
        """Whether it is read as an integer, though its declaration does not say so."""
        field = stored_field(column)
        is_loose = bool(field and field.probe and field.probe.strays)
        return is_loose and column.type.family is Family.INTEGER

    def prefix_probe(self, column: Column, stored: str, prefix: str) -> str | None:
        probe = self.probe(column, joining=False)
        if probe is None or probe.bounds is None or probe.strays:
            return None
        low, high = literals.string(prefix), literals.string(prefix[:-1] + chr(ord(prefix[-1]) + 1))
        return f"{probe.column.format(stored)} BETWEEN {low} AND {high}"


def _is_rounded(key: Scalar) -> bool:
    """Whether an integer key is made from a number that may have a fraction."""
    if not is_call(key, "try_cast"):
        return False
    source = key.args[0].type
    return source.family in (Family.FLOAT, Family.DOUBLE) or source.scale > 0


class Utf16Dialect(SqliteDialect):
    """For a database whose text is UTF-16, and so sorts by other bytes than DuckDB's."""

    sortable = SqliteDialect.sortable - TEXTS

    def __init__(self, python_sums: bool = False) -> None:
        super().__init__(python_sums)
        self.allow_list = allow_list(False, python_sums)
