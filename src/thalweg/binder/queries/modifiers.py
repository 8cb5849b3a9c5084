"""DISTINCT, ORDER BY and LIMIT."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from thalweg.algebra import types
from thalweg.algebra.relations import Aggregate, Filter, Limit, Relation, Window
from thalweg.algebra.scalars import Column, Literal, Scalar, SortKey, predicate
from thalweg.algebra.windows import Direction, row_number
from thalweg.binder.expressions import stars
from thalweg.binder.expressions.expression import bind
from thalweg.binder.operators import random_rows, subqueries
from thalweg.binder.operators.opaque import OpaqueBuilder
from thalweg.binder.operators.projection import Projection
from thalweg.binder.scope import Block, BoundQuery, Scope
from thalweg.binder.syntax import (
    Expression,
    Form,
    Modifiers,
    Name,
    Node,
    Ordering,
    Position,
    Star,
    folded,
)
from thalweg.errors import QueryError

Find = Callable[[Expression], int | None]
Key = Ordering[Scalar | int]
"""Sorts by a scalar, or by a position in the select list."""


def position_of(node: Node, positions: dict[str, int]) -> int | None:
    """The select item that a number or a name in ORDER BY means."""
    if type(node) is Literal and node.bare and type(node.value) is int:
        return node.value - 1
    if type(node) is Position:
        return node.number - 1
    if type(node) is Name and len(node.parts) == 1:
        return positions.get(folded(node.parts[0]))
    return None


def order_keys(
    order: Sequence[Ordering[Expression]], values: Sequence[Scalar], find: Find, block: Block
) -> list[Key]:
    return [
        Ordering(target, descending, nulls_first)
        for key, descending, nulls_first in order
        for target in sort_targets(key, values, find, block)
    ]


def sort_targets(
    key: Expression, values: Sequence[Scalar], find: Find, block: Block
) -> list[Scalar | int]:
    node = key.node
    if type(node) is Star:
        return list(range(len(values)))
    if (position := find(key)) is not None:
        if position >= len(values):  # DuckDB lets it reach the keys of DISTINCT ON
            raise QueryError(f"There is no select item {position + 1} to order by")
        return [position]
    if type(node) is Form and "COLLATE" in node.template:
        position = find(Expression.of(node.args[0]))
        if position is not None:
            return [block.calls.verbatim(node.template, (values[position],))]
    scalars = [bind(node, block) for _ in stars.repetitions(key, block)]
    return [values.index(scalar) if scalar in values else scalar for scalar in scalars]


def sort_order(
    keys: Sequence[Key], columns: Sequence[Column], projection: Projection
) -> tuple[SortKey, ...]:
    order: dict[Column, SortKey] = {}
    for key, descending, nulls_first in keys:
        if isinstance(key, int) or key.columns or key.volatile:
            column = columns[key] if isinstance(key, int) else projection.column(key, "order")
            order.setdefault(column, SortKey(column, descending, nulls_first))
    return tuple(order.values())


def distinct(relation: Relation, columns: Sequence[Column]) -> Relation:
    return Aggregate(relation, tuple((column, column) for column in dict.fromkeys(columns)))


def first_of_each(relation: Relation, keys: Sequence[Column], order: Sequence[SortKey]) -> Relation:
    """`DISTINCT ON (a) ... ORDER BY b` keeps the rows numbered 1 in each `a`, by `b`."""
    within = [key for key in order if key.column not in keys]
    call = row_number(keys, within)
    number = Column("row_number", types.BIGINT)
    first = predicate("=", number, Literal(1, types.BIGINT))
    return Filter(Window(relation, ((number, call),)), (first,))


def limited(bound: BoundQuery, modifiers: Modifiers, outer: Block) -> BoundQuery:
    if not modifiers.limits_rows:
        return bound
    block = outer.child(Scope())
    count, skip = _amount(modifiers.limit, block), _amount(modifiers.offset, block)
    percent = modifiers.percent
    rows, skipped = (block.calls.cast(amount, types.BIGINT) for amount in (count, skip))
    if percent or type(rows) is not Literal or type(skipped) is not Literal:
        return _computed_limit(bound, count, skip, percent, block)
    if rows.value is None and not skipped.value:
        return bound
    relation = bound.relation
    if rows.value and not skipped.value:
        relation = random_rows.first_at_random(bound, rows.value, outer.context)
    return replace(bound, relation=Limit(relation, bound.order, rows.value, skipped.value or 0))


def _amount(node: Node | None, block: Block) -> Scalar:
    return bind(node, block) if node else Literal(None, types.BIGINT)


def _computed_limit(
    bound: BoundQuery, count: Scalar, skip: Scalar, percent: bool, block: Block
) -> BoundQuery:
    """`LIMIT 10%` or `LIMIT (SELECT n FROM settings)`, which only DuckDB runs."""
    builder = OpaqueBuilder(block.context)
    kept = list(dict.fromkeys([*bound.columns, *(key.column for key in bound.order)]))
    source = builder.numbered(bound.relation, kept)
    amounts = Projection(subqueries.attach(subqueries.one_row(), (count, skip), block), True)
    named = [(name, amounts.column(value, name)) for name, value in (("n", count), ("k", skip))]
    given = builder.operand(amounts.relation(), named)
    order = ", ".join(
        f"{builder.names[key.column]} {Direction(key.descending, key.nulls_first)}"
        for key in bound.order
    )
    sql = f"WITH amounts AS {given} SELECT * FROM {source}"
    if order:
        sql += f" ORDER BY {order}"
    sql += f" LIMIT (SELECT n FROM amounts){'%' if percent else ''} OFFSET (SELECT k FROM amounts)"
    copies = builder.copies(kept)
    builder.carry(copies, [key.column for key in bound.order])
    return BoundQuery(
        builder.build("limit", sql, list(copies.values())),
        [copies[column] for column in bound.columns],
        bound.names,
        tuple(key._replace(column=copies[key.column]) for key in bound.order),
    )
