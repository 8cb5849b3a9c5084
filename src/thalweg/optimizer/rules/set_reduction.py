"""Key reduction for INTERSECT and EXCEPT."""

from __future__ import annotations

from collections.abc import Iterator

from thalweg.algebra.equality import interchangeable
from thalweg.algebra.relations import Materialize, Relation, SetKind, SetOperation
from thalweg.algebra.runtime_filters import SOME_BUFFER, AnyFilter, as_pair, filter_by
from thalweg.algebra.scalars import predicate
from thalweg.cascades import Pattern, rule
from thalweg.optimizer.context import Context
from thalweg.optimizer.key_sinking import KeyPairs, sink
from thalweg.optimizer.sites import is_any
from thalweg.optimizer.tuning import MAX_KEY_COLUMNS

_SYMMETRIC = (SetKind.INTERSECT, SetKind.INTERSECT_ALL)


def _matches_rows(operation: SetOperation) -> bool:
    is_reduced = any(is_any(operand, Materialize) for operand in operation.operands)
    return operation.kind is not SetKind.UNION_ALL and not (is_reduced or operation.props.outer)


@rule(Pattern(SetOperation, when=_matches_rows))
def reduce_set_operation(context: Context, operation: SetOperation) -> Iterator[Relation]:
    """A row that equals none of the first operand's changes nothing.

        SELECT customer_id FROM vips EXCEPT SELECT customer_id FROM shop.orders

    Only the orders of the customers in `vips` are fetched. In an INTERSECT, the smallest operand
    supplies the keys.
    """
    operands, supplier = [*operation.operands], 0
    if operation.kind in _SYMMETRIC:
        supplier = min(range(len(operands)), key=lambda at: context.estimate(operands[at]).rows)
    receivers = [
        position
        for position, operand in enumerate(operands)
        if position != supplier and context.sites.is_remote(operand)
    ]
    if not receivers:
        return
    stored = context.materialized(operands[supplier])
    for receiver in receivers:
        pairs = _pairs(operation, receiver, supplier)
        operands[receiver] = sink(operands[receiver], pairs, stored.buffer, context.sites)
    if tuple(operands) != operation.operands:
        operands[supplier] = stored
        yield operation.with_inputs(operands)


def _pairs(operation: SetOperation, receiver: int, supplier: int) -> KeyPairs:
    """Here a null matches a null, which keys do not. So nulls pass, if both sides may have them."""
    columns = zip(operation.branches[receiver], operation.branches[supplier], strict=True)
    pairs = [(own, key) for own, key in columns if interchangeable(own.type, key.type)]
    filled = (
        operation.operands[receiver].props.not_null | operation.operands[supplier].props.not_null
    )
    if never_both_null := [pair for pair in pairs if not filled.isdisjoint(pair)]:
        return [*dict(never_both_null).items()][:MAX_KEY_COLUMNS]
    if not pairs:
        return []
    own, _ = first = pairs[0]
    either = AnyFilter.of([[filter_by([first], SOME_BUFFER)], [predicate("is null", own)]])
    return [as_pair(either)] if either else []
