"""Common table expressions: bound again for each reader, shared by all, or recursive."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

from thalweg.algebra import types
from thalweg.algebra.relations import Aggregate, Limit, Opaque, Relation, Window, walk
from thalweg.algebra.scalars import Buffer, Column
from thalweg.algebra.spelling import quote
from thalweg.binder.operators import sharing
from thalweg.binder.operators.opaque import Builder
from thalweg.binder.queries.set_operations import conformed
from thalweg.binder.scalars.oracle import nulls
from thalweg.binder.scalars.templates import escape
from thalweg.binder.scope import Block, Bound, unique
from thalweg.binder.syntax import Compound, Cte

_MAX_INLINED = 12  # operators, so that CTEs that each read the last twice cannot multiply


class Definition:
    """A CTE where it was defined. Calling it gives the rows for one more reader."""

    def __init__(self, cte: Cte, outer: Block) -> None:
        self._cte = cte
        self._outer = outer
        self._shared: tuple[Buffer, Bound] | None = None

    def __call__(self, recurring: bool) -> Bound:
        if self._shared is None:
            bound = self._bind()
            if not self._worth_sharing(bound.relation):
                return bound
            buffer = sharing.stored(bound.relation, self._cte.name, self._outer.context)
            self._shared = buffer, bound
        buffer, bound = self._shared
        read, copies = sharing.read(buffer, [*bound.columns, *(key.column for key in bound.order)])
        return Bound(
            read,
            [copies[column] for column in bound.columns],
            bound.names,
            tuple(key._replace(column=copies[key.column]) for key in bound.order),
        )

    def _bind(self) -> Bound:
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
    outer.context.ctes |= {cte: Definition(cte, outer) for cte in ctes}


def _renamed(bound: Bound, cte: Cte) -> list[str]:
    return [*cte.columns, *bound.true_names()[len(cte.columns) :]][: len(bound.columns)]


def _recursive(cte: Cte, outer: Block) -> Bound:
    context, union = outer.context, cte.query
    assert isinstance(union, Compound)
    define(union.ctes, outer)
    start = context.bind_query(union.branches[0], outer)
    names = unique(_renamed(start, cte))
    kinds = [types.INTEGER if c.type is types.NULL else c.type for c in start.columns]
    marker = Column(cte.name, types.BOOLEAN)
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

    def working_table(recurring: bool) -> Bound:
        columns = tuple(map(Column, names, results if recurring else kinds))
        sql = f"SELECT * FROM {'recurring.' * recurring}{escape(table)}"
        return Bound(Opaque((), cte.name, sql, columns, depends=marker.columns), columns, names)

    definition, context.ctes[cte] = context.ctes[cte], working_table
    step = context.bind_query(union.branches[1], outer)
    context.ctes[cte] = definition
    builder = Builder(context)
    first, second = (
        builder.operand(relation, zip(names, columns, strict=True))
        for relation, columns in (conformed(part, kinds, outer) for part in (start, step))
    )
    columns = tuple(map(Column, names, results))
    relation = builder.build("recursive CTE", statement(first, second), columns)
    return Bound(relation.replace(binds=marker.columns), columns, names)
