"""UNION, INTERSECT and EXCEPT."""

from __future__ import annotations

from collections.abc import Sequence

from sqlglot import exp

from thalweg.algebra import types
from thalweg.algebra.relations import Relation, SetKind, SetOperation
from thalweg.algebra.scalars import Column, Literal, Scalar
from thalweg.algebra.types import SqlType
from thalweg.binder import modifiers
from thalweg.binder.modifiers import Projection
from thalweg.binder.scope import Block, Bound
from thalweg.binder.syntax import MODIFIERS, folded, only_clauses

_MANNERS = ("distinct", "by_name", "anchored")
_CLAUSES = frozenset({"this", "expression", *_MANNERS, *MODIFIERS})
_NULL = Literal(None, types.NULL)


def bind_set_operation(node: exp.Expr, outer: Block) -> Bound:
    only_clauses(node, _CLAUSES)
    branches = [outer.context.bind_query(branch, outer) for branch in _branches(node)]
    distinct = bool(node.args.get("distinct"))
    names: Sequence[str] = branches[0].names
    rows: list[Sequence[Scalar]] = [branch.columns for branch in branches]
    spellings = [pair for branch in branches for pair in _spellings(branch)]
    if node.args.get("by_name"):
        names, rows = _by_name(branches)
        spellings = []
    kinds = [
        outer.calls.oracle.common_type(v.type for v in values) for values in zip(*rows, strict=True)
    ]
    if node.args.get("anchored"):  # under WITH RECURSIVE, the first part decides
        kinds = [column.type for column in branches[0].columns]
    parts = [_cast(b.sorted(), row, kinds, outer) for b, row in zip(branches, rows, strict=True)]
    columns = tuple(Column(str(name), kind) for name, kind in zip(names, kinds, strict=True))
    union = type(node) is exp.Union
    kind = SetKind.UNION_ALL if union else SetKind(node.key.upper() + " ALL" * (not distinct))
    operands, lists = zip(*parts, strict=True)
    relation: Relation = SetOperation(operands, kind, columns, lists)
    if union and distinct:
        relation = modifiers.distinct(relation, columns)
    return Bound(relation, columns, names, (), spellings)


def _branches(node: exp.Expr) -> list[exp.Expr]:
    """A chain of the same union is one operation."""
    branches, left = [node.expression], node.this
    while type(node) is type(left) is exp.Union and _same_union(node, left):
        branches.append(left.expression)
        left = left.this
    return [left, *reversed(branches)]


def _same_union(node: exp.Expr, left: exp.Expr) -> bool:
    same = all(bool(node.args.get(k)) == bool(left.args.get(k)) for k in _MANNERS)
    return same and not any(map(left.args.get, MODIFIERS))


def _spellings(branch: Bound) -> list[tuple[str, int]]:
    return [*((name, i) for i, name in enumerate(branch.names)), *branch.spellings]


def _by_name(branches: Sequence[Bound]) -> tuple[list[str], list[Sequence[Scalar]]]:
    names: dict[str, str] = {}
    rows = []
    for branch in branches:
        own = branch.true_names()
        rows.append(dict(zip(map(folded, own), branch.columns, strict=True)))
        for name in own:
            names.setdefault(folded(name), name)
    return list(names.values()), [[row.get(key, _NULL) for key in names] for row in rows]


def conformed(
    bound: Bound, kinds: Sequence[SqlType], block: Block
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
