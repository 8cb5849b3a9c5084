"""Spark's SQL."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import pyarrow as pa

from thalweg.algebra.relations import JoinKind, Limit, Operator, Subquery, Write
from thalweg.algebra.scalars import Column, KeyFilter, Literal, Scalar, all_of, predicate
from thalweg.algebra.types import Family, SqlType
from thalweg.engines.spark import literals
from thalweg.engines.spark.dialect.allowlist import ALLOW_LIST, ORDERED
from thalweg.engines.sql.dialect.dialect import Dialect, Scope
from thalweg.engines.sql.quoting import backquoted

_MAX_LIMIT = 2**31 - 1
_MAX_LISTED_KEYS = 1_000


class SparkDialect(Dialect):
    """`upload` gives Arrow rows a name for one statement. Planning needs none."""

    allow_list = ALLOW_LIST
    comparable = sortable = shippable = ORDERED
    join_kinds = frozenset(JoinKind)
    semi_join_syntax = True
    max_depth = 30  # its parser and analyzer recurse

    def __init__(self, upload: Callable[[pa.Table, Sequence[SqlType]], str] | None = None) -> None:
        self._upload = upload

    def runs(self, operator: Operator) -> bool:
        if isinstance(operator, Write):
            return all(key.column.type.family in self.sortable for key in operator.order)
        if isinstance(operator, Subquery):
            return _is_plain_in(operator) and all(map(self.evaluates, operator.scalars()))
        if isinstance(operator, Limit) and operator.offset + (operator.count or 0) > _MAX_LIMIT:
            return False
        return super().runs(operator)

    def evaluates(self, scalar: Scalar) -> bool:
        if isinstance(scalar, KeyFilter) and not self.evaluates(_matches(scalar)[0]):
            return False
        return super().evaluates(scalar)

    def accepts(self, type: SqlType) -> bool:
        return super().accepts(type) and type.name != "UHUGEINT"

    def can_write(self, literal: Literal) -> bool:
        too_long = isinstance(literal.value, int) and abs(literal.value) >= 10**38
        return super().can_write(literal) and not too_long

    def quote(self, name: str) -> str:
        return backquoted(name)

    def literal(self, literal: Literal) -> str:
        return literals.literal(literal)

    def any_of(self, operand: str, comparison: str, subquery: str) -> str:
        """Outside WHERE, Spark's IN is false where it should be null."""
        unknown = f"EXISTS (SELECT 1 FROM {subquery} AS s WHERE s.c0 IS NULL)"
        unknown += f" OR ({operand} IS NULL AND EXISTS {subquery})"
        return (
            f"(CASE WHEN {operand} IN {subquery} THEN TRUE WHEN {unknown} THEN NULL ELSE FALSE END)"
        )

    def limit(self, count: int | None, offset: int) -> str:
        clause = f"LIMIT {'ALL' if count is None else count}"
        return f"{clause} OFFSET {offset}" if offset else clause

    def inline_table(self, rows: pa.Table, types: Sequence[SqlType], alias: str) -> str:
        assert self._upload is not None
        return f"{self._upload(rows, types)} AS {alias}"

    def key_filter(self, filter: KeyFilter, keys: pa.Table, scope: Scope) -> str:
        """A few keys are listed, so that the scan can skip files and row groups by them."""
        types = [key.type for key in filter.key_set.keys]
        plain = types[0].family is Family.TEXT or literals.fits_bigint(types[0])
        if len(types) == 1 and plain and len(keys) <= _MAX_LISTED_KEYS:
            listed = (Literal(value, types[0]) for value in keys.column(0).to_pylist())
            return self.scalar(predicate("in", filter.args[0], *listed), scope)
        condition, columns = _matches(filter)
        named = Scope({column: f"k.c{position}" for position, column in enumerate(columns)})
        rows = self.inline_table(keys, types, "k")
        return f"EXISTS (SELECT 1 FROM {rows} WHERE {self.scalar(condition, scope | named)})"


def _is_plain_in(subquery: Subquery) -> bool:
    """Whether it is an IN over one type, with no correlation."""
    operand, value = subquery.operand, subquery.value
    if not isinstance(operand, Column) or value is None or subquery.right.props.outer:
        return False
    exact = value.type.family in ORDERED - {Family.FLOAT, Family.DOUBLE}
    return subquery.comparison == "=" and operand.type is value.type and exact


def _matches(filter: KeyFilter) -> tuple[Scalar, list[Column]]:
    """The condition that a row equals a key, and the columns that stand for that key."""
    columns = [Column("key", key.type) for key in filter.key_set.keys]
    pairs = zip(filter.args, columns, strict=True)
    return all_of([predicate("=", *pair) for pair in pairs]), columns
