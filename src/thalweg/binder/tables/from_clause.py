"""FROM clauses. Every table sees those to its left, as if it were LATERAL."""

from __future__ import annotations

from thalweg.algebra.relations import Join, JoinKind
from thalweg.binder import limits
from thalweg.binder.operators import subqueries
from thalweg.binder.scope import Block, BoundFrom, Scope
from thalweg.binder.syntax import (
    CteTable,
    Derived,
    FromItem,
    Joined,
    NamedTable,
    Pivot,
    Summary,
    TableFunction,
    ValuesList,
)
from thalweg.binder.tables import pivots, sources, table_functions
from thalweg.binder.tables.joins import joined
from thalweg.recursion import recursive


def bind_from(item: FromItem | None, outer: Block) -> BoundFrom:
    return _From().item(item, outer) if item else BoundFrom(subqueries.one_row(), Scope())


class _From:
    def __init__(self) -> None:
        self._unnamed = 0  # subqueries so far that have no alias

    @recursive
    def item(self, item: FromItem, outer: Block) -> BoundFrom:
        if isinstance(item, NamedTable | CteTable | TableFunction):
            outer.context.references += 1
            limits.TABLE_REFERENCES.check(outer.context.references)
        found = self._unsampled(item, outer)
        return sources.sampled(found, item.sample, outer) if item.sample else found

    def _unsampled(self, item: FromItem, outer: Block) -> BoundFrom:
        context, alias = outer.context, item.alias
        match item:
            case NamedTable():
                return sources.bind_table(item, outer)
            case Joined():
                return self._joined(item, outer)
            case TableFunction():
                return table_functions.call(item, outer)
            case CteTable():
                bound, alias = context.ctes[item.cte](item.recurring), alias or item.cte.name
            case Derived():
                alias = alias or self._next_unnamed()
                bound = context.bind_query(item.query, outer)
            case ValuesList():
                bound = sources.bind_values(item, outer)
            case Summary():
                bound = sources.bind_summary(item, outer)
            case Pivot():
                bound = pivots.pivoted(self.item(item.source, outer), item, outer)
                alias = alias or "unnamed_pivot"
        return sources.derived(bound, alias, item.renames)

    def _joined(self, join: Joined, outer: Block) -> BoundFrom:
        left = self.item(join.left, outer)
        right = self.item(join.right, outer.child(left.scope))
        if join.method == "CROSS":
            product = Join(left.relation, right.relation, JoinKind.INNER)
            return BoundFrom(product, left.scope + right.scope)
        return joined(left, right, join, outer)

    def _next_unnamed(self) -> str:
        self._unnamed += 1
        return f"unnamed_subquery{self._unnamed if self._unnamed > 1 else ''}"
