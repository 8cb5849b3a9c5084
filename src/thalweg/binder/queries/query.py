"""A query of any kind, with the ORDER BY and LIMIT that follow a set operation."""

from __future__ import annotations

from dataclasses import replace

from thalweg.algebra.relations import Project
from thalweg.algebra.scalars import Column
from thalweg.binder import limits, syntax
from thalweg.binder.operators import subqueries
from thalweg.binder.operators.projection import Projection
from thalweg.binder.queries import ctes, modifiers
from thalweg.binder.queries.selects import bind_select
from thalweg.binder.queries.set_operations import bind_set_operation
from thalweg.binder.scope import Block, BoundQuery, Scope
from thalweg.binder.syntax import (
    Compound,
    Expression,
    Modifiers,
    Name,
    Select,
    folded,
)
from thalweg.cancellation import checkpoint
from thalweg.recursion import recursive


@recursive
def bind_query(node: syntax.Query, outer: Block) -> BoundQuery:
    context = outer.context
    checkpoint()
    context.depth += 1
    limits.CHAIN.check(context.depth)
    ctes.define(node.ctes, outer)
    if isinstance(node, Select):
        bound = bind_select(node, outer)
    else:
        assert isinstance(node, Compound)
        bound = bind_set_operation(node, outer)
        for each in node.modifiers:
            bound = modifiers.limited(_ordered(bound, each, outer), each, outer)
    context.depth -= 1
    return _without_repeated_columns(bound) if context.depth else bound


def _without_repeated_columns(bound: BoundQuery) -> BoundQuery:
    """A column that is selected twice makes two, since grouping sets may null only one."""
    if len(set(bound.columns)) == len(bound.columns):
        return bound
    columns: dict[Column, Column] = {}
    for column in bound.columns:
        columns[Column(column.name, column.type) if column in columns else column] = column
    copies = tuple((copy, column) for copy, column in columns.items() if copy is not column)
    return replace(bound, relation=Project(bound.relation, copies), columns=list(columns))


def _ordered(bound: BoundQuery, clauses: Modifiers, outer: Block) -> BoundQuery:
    """ORDER BY after a set operation may repeat a name or a select item of any branch:

    SELECT a + 1 FROM t UNION SELECT b FROM u ORDER BY a + 1, b
    """
    if not clauses.order:
        return bound
    names = bound.true_names()
    spellings = [*((name, at) for at, name in enumerate(names)), *bound.spellings]
    positions = {folded(name): at for name, at in reversed(spellings) if type(name) is str}

    def find(key: Expression) -> int | None:
        if (position := modifiers.position_of(key.node, positions)) is not None:
            return position
        wanted = folded(key.sql())
        for item, at in spellings:
            if isinstance(item, Expression) and folded(item.sql()) == wanted:
                return at
        return positions.get(folded(key.node.parts[-1])) if type(key.node) is Name else None

    block = outer.child(Scope.of("", names, bound.columns))
    keys = modifiers.order_keys(clauses.order, bound.columns, find, block)
    scalars = [key for key, _, _ in keys if not isinstance(key, int)]
    relation = subqueries.attach(bound.relation, scalars, block)
    projection = Projection(relation, correlated=True)
    sort = modifiers.sort_order(keys, bound.columns, projection)
    return replace(bound, order=sort, relation=projection.relation())
