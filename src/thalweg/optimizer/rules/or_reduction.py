"""Key reduction for an OR of subqueries, none of which can become a join by itself."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from thalweg.algebra.relations import Filter, Materialize, Relation, Subquery, SubqueryKind
from thalweg.algebra.runtime_filters import SOME_BUFFER, AnyFilter, as_pair, filter_by
from thalweg.algebra.scalars import Scalar, conjuncts, is_call
from thalweg.cascades import Pattern, rule
from thalweg.optimizer.context import Context
from thalweg.optimizer.key_sinking import sink
from thalweg.optimizer.loose_keys import all_keys
from thalweg.optimizer.normalize.conditions import movable
from thalweg.optimizer.normalize.subqueries import join_comparison
from thalweg.optimizer.sites import expressions, is_any


class _Supplier(NamedTuple):
    """A subquery whose rows are computed first, and the tests that a row passes if it is true."""

    subquery: Subquery
    filters: list[Scalar]


def _has_or_of_subqueries(filter: Filter) -> bool:
    if filter.props.outer or filter.props.volatile:
        return False
    return any(is_call(c, "or") for c in filter.predicates) and is_any(filter.input, Subquery)


@rule(Pattern(Filter, when=_has_or_of_subqueries))
def reduce_alternatives(context: Context, filter: Filter) -> Iterator[Relation]:
    """A row that passes an OR passes one of its branches, and so has a key of that branch.

        FROM shop.orders WHERE status = 'held' OR customer_id IN (SELECT customer_id FROM vips)

    `vips` is materialized, and `shop` gets `WHERE status = 'held' OR customer_id IN (its keys)`.
    """
    stack, rows = _subqueries_over(filter.input)
    if not context.sites.is_remote(rows):
        return
    reduced = rows
    suppliers: dict[Scalar, _Supplier] = {}
    for condition in [c for c in filter.predicates if is_call(c, "or")]:
        terms = [conjuncts(branch) for branch in condition.args]
        asked = [s for s in stack if any(s.column in branch for branch in terms)]
        found = {s.column: suppliers.get(s.column) or _supplier(context, s, rows) for s in asked}
        usable: dict[Scalar, _Supplier] = {column: s for column, s in found.items() if s}
        if either := AnyFilter.of([_tests(branch, usable, rows) for branch in terms]):
            before, reduced = reduced, sink(reduced, [as_pair(either)], SOME_BUFFER, context.sites)
            suppliers |= usable if reduced is not before else {}
    if reduced is rows:
        return
    for subquery in reversed(stack):
        supplier = suppliers.get(subquery.column)
        reduced = (supplier.subquery if supplier else subquery).replace(left=reduced)
    yield filter.with_inputs([reduced])


def _subqueries_over(relation: Relation) -> tuple[list[Subquery], Relation]:
    """The subqueries from the top down, and the rows that they are computed for."""
    stack = []
    while subquery := next((e for e in expressions(relation) if type(e) is Subquery), None):
        stack.append(subquery)
        relation = subquery.left
    return stack, relation


def _tests(
    terms: Sequence[Scalar], suppliers: dict[Scalar, _Supplier], rows: Relation
) -> list[Scalar]:
    plain = [t for t in terms if movable(t) and t.columns and t.columns <= rows.props.columns]
    return [*plain, *(test for t in terms if t in suppliers for test in suppliers[t].filters)]


def _supplier(context: Context, subquery: Subquery, rows: Relation) -> _Supplier | None:
    """Of an IN or an EXISTS that is correlated by a filter at its top, if at all."""
    right = subquery.right
    tied = next((e for e in expressions(right) if type(e) is Filter and e.props.outer), None)
    source = tied.input if tied else right
    if subquery.kind is SubqueryKind.SCALAR or source.props.outer or is_any(source, Materialize):
        return None
    conditions = [*(tied.predicates if tied else ()), *filter(None, [join_comparison(subquery)])]
    pairs = all_keys(conditions, rows.props.columns, source.props.columns)
    if not (pairs := [pair for pair in pairs if type(pair[0]) is not AnyFilter]):
        return None
    stored = context.materialized(source)
    supplying = subquery.replace(right=tied.with_inputs([stored]) if tied else stored)
    return _Supplier(supplying, [filter_by([pair], stored.buffer) for pair in pairs])
