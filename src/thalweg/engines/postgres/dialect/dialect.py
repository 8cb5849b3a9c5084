"""PostgreSQL's SQL."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import ClassVar, Self

import pyarrow as pa
import pyarrow.compute as pc

from thalweg.algebra.equality import join_keys
from thalweg.algebra.periods import Period
from thalweg.algebra.relations import Join, JoinKind, Limit, Operator, Scan, SetKind, Sort
from thalweg.algebra.scalars import (
    COMPARISONS,
    Call,
    Column,
    KeyFilter,
    Literal,
    Scalar,
    SortKey,
    is_call,
)
from thalweg.algebra.spelling import quote
from thalweg.algebra.tables import Field, Table
from thalweg.algebra.types import VARCHAR, Family, SqlType
from thalweg.algebra.windows import WindowCall
from thalweg.engines.interface import Unshippable
from thalweg.engines.postgres import literals
from thalweg.engines.postgres.catalog.fields import PostgresField, field_of
from thalweg.engines.postgres.catalog.tables import PostgresTable
from thalweg.engines.postgres.dialect import partitions
from thalweg.engines.postgres.dialect.allowlist import COMPARABLE, ORDERED, allow_list
from thalweg.engines.postgres.dialect.case_folding import ServerFolding, folded
from thalweg.engines.postgres.dialect.index_conditions import IndexConditions, indexed, is_fold
from thalweg.engines.postgres.dialect.json_fields import AMBIGUOUS, json_field
from thalweg.engines.postgres.dialect.nan_guards import nan_guards, sort_guards, unless_nan
from thalweg.engines.postgres.dialect.periods import period_key
from thalweg.engines.postgres.dialect.strings import MATCHES, in_bytes
from thalweg.engines.sql.catalog.tables import Probe
from thalweg.engines.sql.dialect.allowlist import Families
from thalweg.engines.sql.dialect.dialect import Dialect, ScanTest, Scope
from thalweg.engines.sql.dialect.standard_calls import TEXTS, constant
from thalweg.engines.sql.dialect.windows import WINDOW_FUNCTIONS
from thalweg.engines.sql.driver.arrays import texts

_EQUALITIES = ("=", "<>", "in", "is null", "is not null")
_HIDING_NAN = {*COMPARISONS, "in", "is distinct from", "is not distinct from", "least"}
_TIES = 13  # the first version with FETCH FIRST n ROWS WITH TIES


class PostgresDialect(Dialect):
    comparable = COMPARABLE
    sortable: ClassVar[Families] = ORDERED | TEXTS
    shippable = (ORDERED | TEXTS) - {Family.BLOB}
    join_kinds = frozenset(JoinKind)
    set_kinds = frozenset(SetKind)
    window_functions = WINDOW_FUNCTIONS
    prefers_scalar_subqueries = True
    random = "random()"
    fence = barrier = " OFFSET 0"
    nulls_are_least = False
    finds_extremes = writes_periods = True
    max_columns = 1_600
    unicode: ClassVar[bool] = True

    def __init__(
        self, time_zone: str = "UTC", folding: ServerFolding | None = None, version: int = _TIES
    ) -> None:
        self.fetches_ties = version >= _TIES
        self.allow_list = allow_list(self.unicode, time_zone in ("UTC", "Etc/UTC", "GMT"))
        self._folding = folding or ServerFolding()

    @classmethod
    def in_time_zone(cls, time_zone: str) -> Self:
        return cls(time_zone)

    def indexed(self, table: Table, scalar: Scalar) -> bool:
        return indexed(scalar)

    def runs(self, operator: Operator) -> bool:
        if isinstance(operator, Join) and operator.kind is JoinKind.FULL:
            sides = operator.left.props.columns, operator.right.props.columns
            pairs = join_keys(operator.conditions, *sides)
            if not any(type(left) is type(right) is Column for left, right in pairs):
                return False  # it has no plan for one that it cannot hash
        return super().runs(operator)

    def evaluates(self, scalar: Scalar) -> bool:
        if (
            type(scalar) is KeyFilter
            and len(scalar.args) == 1
            and self._is_only_comparable(scalar.args[0])
        ):
            return scalar.key_set.keys[0].type is VARCHAR
        if type(scalar) is Call and self._compares_with_constants(scalar):
            return all(map(self.evaluates, scalar.args[1:]))
        return super().evaluates(scalar)

    def stored_table(self, table: Table) -> str:
        """Another client may give a plain table a child between two statements of a query."""
        is_plain = isinstance(table, PostgresTable) and table.self_contained
        return f"ONLY {table.reference}" if is_plain else table.reference

    def partitioned_scan(
        self, scan: Scan, alias: str, tests: Sequence[ScanTest], scope: Scope, is_joined: bool
    ) -> tuple[str, list[str]] | None:
        return partitions.fenced_scan(self, scan, alias, tests, scope, is_joined)

    def is_bulky(self, table: Table, test: ScanTest) -> bool:
        return partitions.is_bulky(table, test)

    def must_probe(self, table: Table, column: Column, type: SqlType, count: int) -> bool:
        return partitions.must_probe(self, table, column, type, count)

    def page_sample(self, table: Table, percentage: float) -> str:
        has_pages = isinstance(table, PostgresTable) and table.pages and table.self_contained
        return f"TABLESAMPLE SYSTEM ({percentage!r})" if has_pages else ""

    def stored_column(self, alias: str, field: Field) -> str:
        return _stored_column(alias, field)

    def can_write(self, literal: Literal) -> bool:
        if isinstance(literal.value, str):
            return literal.type.family in (Family.TEXT, Family.JSON) and "\0" not in literal.value
        return literal.type.family is not Family.OTHER

    def literal(self, literal: Literal) -> str:
        return literals.constant(literal)

    def scalar(self, scalar: Scalar, scope: Scope) -> str:
        if type(scalar) is Column:
            return scope.values[scalar]
        if type(scalar) is Call and self._compares_with_constants(scalar):
            operand, *others = scalar.args
            sql = self._for_comparison(operand, scope, set("".join(_texts(others))))
            return self.call(scalar, [sql, *(self.scalar(other, scope) for other in others)])
        if self._is_only_comparable(scalar):  # a plan shows it as the operand of a key filter
            return self._for_comparison(scalar, scope, set())
        if type(scalar) is Call and scalar.name in _HIDING_NAN:
            args = [(arg, self.scalar(arg, scope)) for arg in scalar.args]
            return self.call(scalar, [unless_nan(arg, sql, sql) for arg, sql in args])
        return super().scalar(scalar, scope)

    def period(self, period: Period, scope: Scope) -> str:
        return period_key(period, self.scalar(period.args[0], scope))

    def window(self, call: WindowCall, scope: Scope, not_null: frozenset[Column]) -> str:
        sql = super().window(call, scope, not_null)
        return f"({sql})::int8" if call.name == "ntile" else sql  # its own is an int4

    def condition(self, predicate: Scalar, scope: Scope) -> str:
        tests = [self._test(predicate, scope), *nan_guards(predicate, scope)]
        return tests[0] if len(tests) == 1 else f"({' AND '.join(tests)})"

    def places_nulls(self, column: Column, nullable: bool) -> bool:
        """An index on (day DESC NULLS LAST) serves only an ORDER BY that says NULLS LAST too.

        So that is written even where a condition has already removed the nulls.
        """
        field = field_of(column)
        return nullable or (field is not None and field.nullable and field.index_moves_nulls)

    def sort_key(self, key: SortKey, sql: str, nullable: bool) -> str:
        return super().sort_key(key, in_bytes(sql) if key.column.type is VARCHAR else sql, nullable)

    def sort_checks(self, operator: Limit | Sort) -> dict[Column, str]:
        return sort_guards(operator)

    def limit(self, count: int | None, offset: int) -> str:
        return f"OFFSET {offset}" if count is None else super().limit(count, offset)

    def inline_table(self, rows: pa.Table, types: Sequence[SqlType], alias: str) -> str:
        if not types:
            return f"generate_series(1, {len(rows)}) AS {alias}"
        return f"({self._rows(rows, types)}) AS {alias}"

    def inline_set(self, rows: pa.Table, types: Sequence[SqlType], alias: str) -> str:
        """Without DISTINCT the server expects 200 values, and probes every partition with each."""
        if len(rows) < 2 or not types or any(t.family not in partitions.EXACT for t in types):
            return self.inline_table(rows, types, alias)
        return f"({self._rows(rows, types, 'SELECT DISTINCT')}) AS {alias}"

    def key_filter(self, filter: KeyFilter, keys: pa.Table, scope: Scope) -> str:
        """One column is tested against an array, which an index or a hash table serves well."""
        conditions = IndexConditions(self.scalar, scope, self._folding)
        types = [key.type for key in filter.key_set.keys]
        for position, type in enumerate(types):
            if type is VARCHAR:
                keys = keys.filter(
                    pc.invert(pc.match_substring(keys[position].cast(pa.string()), "\0"))
                )
        if len(types) == 1:
            return conditions.among(filter.args[0], keys[0].combine_chunks(), types[0])
        values = [self.scalar(arg, scope) for arg in filter.args]
        tests = [
            conditions.among(arg, pc.unique(column), type)
            for arg, value, column, type in zip(
                filter.args, values, keys.columns, types, strict=True
            )
            if indexed(arg) and value not in scope.stored.values()
        ]
        return " AND ".join([*tests, f"({', '.join(values)}) IN ({self._rows(keys, types)})"])

    def range_probe(self, column: Column, scope: Scope) -> Probe | None:
        is_number = column.type.family in (Family.INTEGER, Family.DECIMAL)
        return Probe() if is_number and indexed(column) else super().range_probe(column, scope)

    def _rows(self, rows: pa.Table, types: Sequence[SqlType], select: str = "SELECT") -> str:
        """The server counts the elements of a constant array, and so knows the number of rows.

        A single row becomes constants, which its statistics and range scans can use.
        """
        form = "({})[1] AS c{}" if len(rows) == 1 else "unnest({}) AS c{}"
        arrays = (
            f"{literals.array(values.combine_chunks(), type)}::{literals.type_name(type)}[]"
            for values, type in zip(rows.columns, types, strict=True)
        )
        return f"{select} {', '.join(map(form.format, arrays, range(len(types))))}"

    def _test(self, predicate: Scalar, scope: Scope) -> str:
        if is_call(predicate, "and") or is_call(predicate, "or"):
            assert isinstance(predicate, Call)
            return self.call(predicate, [self._test(term, scope) for term in predicate.args])
        is_equality = is_call(predicate, "=") or is_call(predicate, "in")
        if is_equality and predicate.args[0].type is VARCHAR:
            operand, *others = predicate.args
            if isinstance(operand, Literal) and len(others) == 1:
                operand, others = others[0], [operand]
            conditions = IndexConditions(self.scalar, scope, self._folding)
            if not all(isinstance(other, Literal) for other in others):
                if len(others) == 1 and (better := conditions.equal(operand, others[0])):
                    return better
            elif not _is_plain(operand, scope):
                return conditions.among(operand, texts(_texts(others)), VARCHAR)
        return " AND ".join([*self._stored_bounds(predicate, scope), self._bare(predicate, scope)])

    def _bare(self, predicate: Scalar, scope: Scope) -> str:
        """A test of numbers as an index or a hash join needs it. `nan_guards` go beside it."""
        if type(predicate) is Call and any(a.type.family is Family.DECIMAL for a in predicate.args):
            return super().scalar(predicate, scope)
        return self.scalar(predicate, scope)

    def _stored_bounds(self, predicate: Scalar, scope: Scope) -> Iterator[str]:
        """The same comparison of a number as it is stored, before the check that it fits."""
        if type(predicate) is Call and predicate.name in (*COMPARISONS, "in"):
            exact = all(
                arg.type.family in (Family.INTEGER, Family.DECIMAL) for arg in predicate.args
            )
            checked = [a for a in predicate.args if a in scope.stored and not _is_plain(a, scope)]
            if exact and any(indexed(a) or _in_view(a) for a in checked):
                yield self._bare(predicate, Scope(scope.values | scope.stored))

    def _is_only_comparable(self, scalar: Scalar) -> bool:
        """Whether a text can be compared with constants, though it cannot itself be computed.

        `lower(name) = 'ann'` and `doc->>'k' = 'v'` can be sent. `SELECT lower(name)` cannot.
        """
        if not scalar.args:
            return False
        if is_fold(scalar):
            return self.unicode and self.evaluates(scalar.args[0])
        return self.unicode and json_field(scalar) is not None

    def _for_comparison(self, scalar: Scalar, scope: Scope, alphabet: set[str]) -> str:
        if found := json_field(scalar):
            return found.text(scope)
        assert isinstance(scalar, Call)
        return folded(scalar.name, self.scalar(scalar.args[0], scope), alphabet)

    def _compares_with_constants(self, call: Call) -> bool:
        if call.name not in _EQUALITIES and call.name not in MATCHES:
            return False
        operand, *others = call.args
        if not (
            self._is_only_comparable(operand)
            and all(constant(o) and o.type is VARCHAR for o in others)
        ):
            return False
        return is_fold(operand) or (
            call.name in _EQUALITIES and not any(re.match(AMBIGUOUS, t) for t in _texts(others))
        )


class AsciiDialect(PostgresDialect):
    """For a database that is not in UTF-8: it may lack a character, and orders bytes otherwise."""

    sortable = ORDERED
    unicode = False

    def can_write(self, literal: Literal) -> bool:
        return super().can_write(literal) and str(literal.value).isascii()

    def inline_table(self, rows: pa.Table, types: Sequence[SqlType], alias: str) -> str:
        return _ascii(super().inline_table(rows, types, alias))

    def inline_set(self, rows: pa.Table, types: Sequence[SqlType], alias: str) -> str:
        return _ascii(super().inline_set(rows, types, alias))

    def key_filter(self, filter: KeyFilter, keys: pa.Table, scope: Scope) -> str:
        return _ascii(super().key_filter(filter, keys, scope))


@lru_cache(maxsize=4096)
def _stored_column(alias: str, field: Field) -> str:
    """A varchar or a domain borrows another type's operators, unless a user has given it some.

    Naming that type makes the built-in operator an exact match. Indexes see through the cast.
    """
    sql = f"{alias}.{quote(field.name)}"
    if not isinstance(field, PostgresField):
        return sql
    if field.prepare != "{0}" or field.stored.dimensions:
        return field.prepare.format(sql)
    if field.stored.name == "varchar":
        return f"{sql}::text"
    is_built_in = field.stored.name not in ("enum", "citext", "other")
    return f'{sql}::"{field.stored.name}"' if field.stored.domain and is_built_in else sql


def _ascii(sql: str) -> str:
    if not sql.isascii():
        raise Unshippable
    return sql


def _texts(scalars: Sequence[Scalar]) -> list[str]:
    return [s.value for s in scalars if isinstance(s, Literal) and s.value is not None]


def _in_view(scalar: Scalar) -> bool:
    return (field := field_of(scalar)) is not None and field.in_view


def _is_plain(scalar: Scalar, scope: Scope) -> bool:
    """Whether it is a column that is written just as it is stored."""
    return isinstance(scalar, Column) and scope.stored.get(scalar) in (None, scope.values[scalar])
