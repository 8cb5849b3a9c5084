"""GROUP BY, and the operator that computes a block's aggregates."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from thalweg.algebra.relations import Aggregate, Relation, Sort
from thalweg.algebra.scalars import (
    AggregateCall,
    Column,
    Literal,
    Scalar,
    SortKey,
    columns_of,
    in_order,
    is_order_blind,
)
from thalweg.binder.operators import subqueries
from thalweg.binder.scalars.literals import with_fixed_type
from thalweg.binder.scope import Block
from thalweg.recursion import recursive

Keys = tuple[Scalar, ...]


def declare_keys(keys: Sequence[Scalar], block: Block) -> None:
    """Gives each key its column. Only a column of this block can stand for itself."""
    own = block.scope.columns() if block.nested or block.subqueries else None
    for key in dict.fromkeys(keys):
        if type(key) is Column and not block.several_sets and (own is None or key in own):
            block.keys[key] = key
        else:
            block.keys[key] = Column(key.name if type(key) is Column else "key", key.type)


def all_keys(values: Sequence[Scalar], having: Sequence[Scalar], block: Block) -> list[Keys]:
    """GROUP BY ALL: the items that read columns and no aggregate, and what else HAVING reads."""
    own = block.scope.columns()
    computed = {*block.aggregates.values(), *block.windows.values()}
    keys = [
        value
        for value in values
        if (read := subqueries.reads(value.columns, block)).isdisjoint(computed)
        if value.volatile or not read.isdisjoint(own)
    ]
    declare_keys(keys, block)
    if having:
        left_over = columns_of(map(over_keys(block) or with_fixed_type, having)) - block.keys.keys()
        keys += (more := in_order(left_over & own))
        declare_keys(more, block)
    return [tuple(keys)] if keys or block.aggregates else []


def aggregated(
    relation: Relation, sets: Sequence[Keys], order: tuple[SortKey, ...], block: Block
) -> Relation:
    keys = tuple((column, key) for key, column in block.keys.items())
    calls = tuple((column, call) for call, column in block.aggregates.items())
    relation = subqueries.attach(relation, [*block.keys, *block.aggregates], block)
    if order and not all(map(is_order_blind, block.aggregates)):
        relation = Sort(relation, order)
    grouping = any(type(c) is AggregateCall and c.name == "grouping" for c in block.aggregates)
    if len(sets) == 1 and not grouping:
        if not keys and not calls:  # one row, whatever the input
            return subqueries.one_row()
        return Aggregate(relation, keys, calls)
    position = {key: index for index, key in enumerate(block.keys)}
    positions = tuple(tuple(sorted({position[key] for key in keys})) for keys in sets)
    return Aggregate(relation, keys, calls, positions)


def over_keys(block: Block) -> Callable[[Scalar], Scalar] | None:
    """What rewrites a scalar to read the keys' columns. None if every key is its own column.

    In `SELECT (a + b) * 2 ... GROUP BY a + b`, the item becomes `key * 2`.
    """
    keys = {key: column for key, column in block.keys.items() if key is not column}
    if not keys:
        return None

    @recursive
    def rewrite(scalar: Scalar) -> Scalar:
        if type(scalar) is not Literal and (column := keys.get(scalar)) is not None:
            return column
        return scalar.with_args([rewrite(arg) for arg in scalar.args]) if scalar.args else scalar

    return rewrite
