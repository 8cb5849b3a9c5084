"""Common table expressions: bound again for each reader, shared by all, or recursive."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

from thalweg.algebra import types
from thalweg.algebra.relations import Aggregate, Limit, Opaque, Relation, Window, walk
from thalweg.algebra.scalars import Buffer, Column
from thalweg.algebra.spelling import quote
from thalweg.algebra.tables import ROUND
from thalweg.binder.operators import sharing
from thalweg.binder.operators.opaque import OpaqueBuilder
from thalweg.binder.queries.set_operations import cast_columns
from thalweg.binder.scalars.oracle import nulls
from thalweg.binder.scalars.templates import escape
from thalweg.binder.scope import Block, BoundQuery, unique
from thalweg.binder.syntax import Compound, Cte

_MAX_INLINED = 12  # operators, so that CTEs that each read the last twice cannot multiply


class CteDefinition:
    """A CTE where it was defined. Calling it gives the rows for one more reader."""

    def __init__(self, cte: Cte, outer: Block) -> None:
        self._cte = cte
        self._outer = outer
        self._shared: tuple[Buffer, BoundQuery] | None = None

    def __call__(self, recurring: bool) -> BoundQuery:
        if self._shared is None:
            bound = self._bind()
            if not self._worth_sharing(bound.relation):
                return bound
            buffer = sharing.stored(bound.relation, self._cte.name, self._outer.context)
            self._shared = buffer, bound
        buffer, bound = self._shared
        read, copies = sharing.read(buffer, [*bound.columns, *(key.column for key in bound.order)])
        return BoundQuery(
            read,
            [copies[column] for column in bound.columns],
            bound.names,
            tuple(key._replace(column=copies[key.column]) for key in bound.order),
        )

    def _bind(self) -> BoundQuery:
        cte, context = self._cte, self._outer.context
        if cte.recursive:
            return _recursive(cte, self._outer)
        assert cte.query is not None
        bound = context.bind_query(cte.query, self._outer)
        return replace(bound, names=_renamed(bound, cte))

    def _worth_sharing(self, relation: Relation) -> bool:
        cte = self._cte
        if relation.props.outer:
            return False
        if relation.props.volatile:
            return cte.materialized is not False
        if cte.readers == 1:
            return bool(cte.materialized)  # a fence, for conditions that fail on other rows
        operators = list(islice(walk(relation), _MAX_INLINED + 1))
        costly = any(isinstance(o, Aggregate | Window | Limit | Opaque) for o in operators)
        wanted = costly if cte.materialized is None else cte.materialized
        return wanted or len(operators) > _MAX_INLINED


def define(ctes: Iterable[Cte], outer: Block) -> None:
    outer.context.ctes |= {cte: CteDefinition(cte, outer) for cte in ctes}


def _renamed(bound: BoundQuery, cte: Cte) -> list[str]:
    return [*cte.columns, *bound.true_names()[len(cte.columns) :]][: len(bound.columns)]


def _recursive(cte: Cte, outer: Block) -> BoundQuery:
    """DuckDB runs the loop. Its start and its step are operands, and are optimized as usual.

    WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < 9)

    Inside the step, `r` is a table that depends on a marker column, so nothing moves it out.
    """
    context, union = outer.context, cte.query
    assert isinstance(union, Compound)
    define(union.ctes, outer)
    start = context.bind_query(union.branches[0], outer)
    names = unique(_renamed(start, cte))
    kinds = [types.INTEGER if c.type is types.NULL else c.type for c in start.columns]
    marker = Column(cte.name, ROUND.type, ROUND)
    table = quote(f"{cte.name}#{len(context.ctes)}")
    heading = f"{table}({', '.join(map(quote, names))})"
    if cte.key:
        heading += f" USING KEY ({cte.key})"
    keyword = "UNION" if union.distinct else "UNION ALL"

    def statement(first: str, second: str) -> str:
        return f"WITH RECURSIVE {heading} AS ({first} {keyword} {second}) SELECT * FROM {table}"

    results = kinds
    if cte.key:  # an aggregate in it may change a column's type
        sql = statement(nulls(zip(names, kinds, strict=True)), f"FROM {table}")
        results = [kind for _, kind in context.calls.oracle.describe(sql)]

    def working_table(recurring: bool) -> BoundQuery:
        columns = tuple(map(Column, names, results if recurring else kinds))
        schema = "recurring." if recurring else ""
        sql = f"SELECT * FROM {schema}{escape(table)}"
        return BoundQuery(
            Opaque((), cte.name, sql, columns, depends=marker.columns), columns, names
        )

    definition, context.ctes[cte] = context.ctes[cte], working_table
    step = context.bind_query(union.branches[1], outer)
    context.ctes[cte] = definition
    builder = OpaqueBuilder(context)
    first, second = (
        builder.operand(relation, zip(names, columns, strict=True))
        for relation, columns in (cast_columns(part, kinds, outer) for part in (start, step))
    )
    columns = tuple(map(Column, names, results))
    relation = builder.build("recursive CTE", statement(first, second), columns)
    relation = relation.replace(binds=marker.columns, union="" if cte.key else keyword)
    return BoundQuery(relation, columns, names)
