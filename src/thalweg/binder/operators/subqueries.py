"""Subqueries in expressions. Each becomes a column, which a `Subquery` operator computes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from thalweg.algebra import types
from thalweg.algebra.relations import (
    Filter,
    Operator,
    Project,
    Relation,
    Subquery,
    SubqueryKind,
    Values,
    map_inputs,
)
from thalweg.algebra.scalars import (
    FALSE,
    TRUE,
    Column,
    Literal,
    Scalar,
    all_of,
    any_of,
    columns_of,
    conjuncts,
    in_order,
)
from thalweg.algebra.types import SqlType
from thalweg.binder.scope import Block, BoundQuery
from thalweg.binder.syntax import Query
from thalweg.recursion import recursive

Rewrite = Callable[[Scalar], Scalar]


def one_row() -> Relation:
    return Values((), ((),))


def _pending(
    block: Block,
    right: Relation,
    kind: SubqueryKind,
    value: Column | None = None,
    operand: Scalar | None = None,
    comparison: str = "=",
) -> Column:
    """The subquery's column. Its left input is not known until `attach` is called."""
    if kind is SubqueryKind.SCALAR and value is not None:
        column = Column(value.name, value.type)
    else:
        column = Column(kind.value, types.BOOLEAN)
    block.subqueries[column] = Subquery(right, right, kind, column, value, operand, comparison)
    return column


def scalar_subquery(bound: BoundQuery, block: Block) -> Scalar:
    return _pending(block, bound.relation, SubqueryKind.SCALAR, bound.columns[0])


def exists(relation: Relation, block: Block) -> Scalar:
    return _pending(block, relation, SubqueryKind.EXISTS)


def any_subquery(operand: Scalar, comparison: str, bound: BoundQuery, block: Block) -> Scalar:
    relation, value = bound.relation, bound.columns[0]
    operand = block.calls.adapted(operand, value.type)
    if type(operand) is Literal and operand.bare:
        operand = block.calls.cast(operand, _literal_type(operand, value.type))
    return _pending(block, relation, SubqueryKind.ANY, value, operand, comparison)


def _literal_type(literal: Literal, other: SqlType) -> SqlType:
    return other if literal.type is types.VARCHAR else literal.type


def any_row(
    operands: Sequence[Scalar], comparison: str, first: BoundQuery, query: Query, block: Block
) -> Scalar:
    """`(a, b) IN (SELECT ...)` is true if a row matches, and null if one might."""

    def matches(bound: BoundQuery) -> Scalar:
        # As a filter, DuckDB takes <> to compare whole rows, in which a null is a value.
        if comparison != "=" and (comparison != "<>" or block.clause == "conjunct"):
            rows = [block.calls.call("row", row) for row in (operands, bound.columns)]
            return block.calls.call(comparison, rows)
        pairs = zip(operands, bound.columns, strict=True)
        terms = [block.calls.call(comparison, pair) for pair in pairs]
        return all_of(terms) if comparison == "=" else any_of(terms)

    if any(operand.volatile for operand in operands) or first.relation.props.volatile:
        row = block.calls.call("row", operands)
        column = any_struct(row, comparison, first, block)
        block.subqueries[column] = block.subqueries[column].replace(fields=len(operands))
        return column
    found = exists(Filter(first.relation, conjuncts(matches(first))), block)
    if block.clause == "conjunct":
        return found
    again = block.context.bind_query(query, block)
    unsure = Filter(again.relation, (block.calls.call("is null", (matches(again),)),))
    unknown = Literal(None, types.BOOLEAN)
    return block.calls.call("case", (found, TRUE, exists(unsure, block), unknown, FALSE))


def any_struct(operand: Scalar, comparison: str, bound: BoundQuery, block: Block) -> Column:
    """A struct is compared with each row as one value, in which two nulls are equal."""
    row = block.calls.call("row", bound.columns)
    value = Column("row", row.type)
    relation = Project(bound.relation, ((value, row),))
    return _pending(block, relation, SubqueryKind.ANY, value, operand, comparison)


def inputs_of(subquery: Subquery) -> frozenset[Column]:
    """The columns that a subquery reads from around it."""
    outer = subquery.right.props.outer
    return outer | subquery.operand.columns if subquery.operand else outer


def reads(columns: Iterable[Column], block: Block) -> frozenset[Column]:
    """These columns, and all that the subqueries among them read."""
    found = frozenset(columns)
    for column in found & block.subqueries.keys():
        found |= reads(inputs_of(block.subqueries[column]), block)
    return found


def attach(
    relation: Relation, scalars: Iterable[Scalar], block: Block, rewrite: Rewrite | None = None
) -> Relation:
    """The relation under the subqueries that the scalars read, and that are still waiting."""
    if not block.subqueries:
        return relation
    needed = columns_of(scalars)
    if len(block.subqueries) > 1:
        needed = reads(needed, block)
    for column in in_order(needed & block.subqueries.keys()):
        subquery = block.subqueries.pop(column).replace(left=relation)
        if rewrite:
            right = _rewrite_outer(subquery.right, rewrite)
            operand = subquery.operand and rewrite(subquery.operand)
            subquery = subquery.replace(right=right, operand=operand)
        relation = subquery
    return relation


@recursive
def _rewrite_outer(relation: Relation, rewrite: Rewrite) -> Relation:
    if not relation.props.outer:
        return relation
    assert isinstance(relation, Operator)
    return map_inputs(relation.map_scalars(rewrite), lambda input: _rewrite_outer(input, rewrite))
