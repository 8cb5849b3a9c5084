"""UNION, INTERSECT and EXCEPT."""

from __future__ import annotations

from collections.abc import Sequence

from thalweg.algebra import types
from thalweg.algebra.relations import Relation, SetKind, SetOperation
from thalweg.algebra.scalars import Column, Literal, Scalar
from thalweg.algebra.types import SqlType
from thalweg.binder.operators.projection import Projection
from thalweg.binder.queries import modifiers
from thalweg.binder.scope import Block, BoundQuery
from thalweg.binder.syntax import Compound, Expression, folded

_NULL = Literal(None, types.NULL)


def bind_set_operation(node: Compound, outer: Block) -> BoundQuery:
    branches = [outer.context.bind_query(branch, outer) for branch in node.branches]
    names: Sequence[str] = branches[0].names
    rows: list[Sequence[Scalar]] = [branch.columns for branch in branches]
    spellings = [pair for branch in branches for pair in _spellings(branch)]
    if node.by_name:
        names, rows = _by_name(branches)
        spellings = []
    kinds = [
        outer.calls.oracle.common_type(v.type for v in values) for values in zip(*rows, strict=True)
    ]
    if node.anchored:
        kinds = [column.type for column in branches[0].columns]
    parts = [_cast(b.sorted(), row, kinds, outer) for b, row in zip(branches, rows, strict=True)]
    columns = tuple(Column(str(name), kind) for name, kind in zip(names, kinds, strict=True))
    is_union = node.operator == "UNION"
    keeps_duplicates = is_union or not node.distinct  # a UNION loses them in a step of its own
    kind = SetKind(f"{node.operator} ALL" if keeps_duplicates else node.operator)
    operands, lists = zip(*parts, strict=True)
    relation: Relation = SetOperation(operands, kind, columns, lists)
    if is_union and node.distinct:
        relation = modifiers.distinct(relation, columns)
    return BoundQuery(relation, columns, names, (), spellings)


def _spellings(branch: BoundQuery) -> list[tuple[str | Expression, int]]:
    return [*((name, i) for i, name in enumerate(branch.names)), *branch.spellings]


def _by_name(branches: Sequence[BoundQuery]) -> tuple[list[str], list[Sequence[Scalar]]]:
    names: dict[str, str] = {}
    rows = []
    for branch in branches:
        own = branch.true_names()
        rows.append(dict(zip(map(folded, own), branch.columns, strict=True)))
        for name in own:
            names.setdefault(folded(name), name)
    return list(names.values()), [[row.get(key, _NULL) for key in names] for row in rows]


def cast_columns(
    bound: BoundQuery, kinds: Sequence[SqlType], block: Block
) -> tuple[Relation, tuple[Column, ...]]:
    """A query's relation and columns, once they have these types."""
    return _cast(bound.relation, bound.columns, kinds, block)


def _cast(
    relation: Relation, values: Sequence[Scalar], kinds: Sequence[SqlType], block: Block
) -> tuple[Relation, tuple[Column, ...]]:
    projection = Projection(relation, correlated=False)
    columns = tuple(
        projection.column(block.calls.cast(value, kind), getattr(value, "name", "null"))
        for value, kind in zip(values, kinds, strict=True)
    )
    return projection.relation(), columns
