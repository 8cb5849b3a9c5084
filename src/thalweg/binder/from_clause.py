"""FROM clauses. Every table sees those to its left, as if it were LATERAL."""

from __future__ import annotations

from collections.abc import Sequence

from sqlglot import exp

from thalweg.algebra.relations import Join, JoinKind
from thalweg.binder import pivots, subqueries, tables
from thalweg.binder.joins import joined
from thalweg.binder.scope import Block, Scope, Tables, unique


def bind_from(query: exp.Select, outer: Block) -> Tables:
    if not (clause := query.args.get("from_")):
        return Tables(subqueries.one_row(), Scope())
    return _From().item(clause.this, outer)


def bind_source(node: exp.Expr, outer: Block) -> Tables:
    return _From().item(node, outer)


class _From:
    def __init__(self) -> None:
        self.unnamed = 0

    def item(self, first: exp.Expr, outer: Block) -> Tables:
        """A table and its joins. A comma binds more loosely than JOIN."""
        done: Tables | None = None
        current, block = self._table(first, outer), outer
        if sample := first.args.get("sample"):
            current = tables.sampled(current, sample, outer)
        current = pivots.applied(current, first, outer)
        for join in first.args.get("joins") or ():
            if "comma" in join.args:
                done = _crossed(done, current)
                block = outer.child(done.scope)
                current = self.item(join.this, block)
            else:
                right = self.item(join.this, block.child(current.scope))
                current = pivots.applied(joined(current, right, join, block), join, block)
        return _crossed(done, current)

    def _table(self, node: exp.Expr, outer: Block) -> Tables:
        if type(node) is exp.Table:
            return tables.bind_table(node, outer)
        alias, renames = tables.alias_of(node)
        if type(node) is exp.Paren:
            inside = node.this
            return (
                self._aliased(inside, alias, renames, outer) if alias else self.item(inside, outer)
            )
        if not alias:
            self.unnamed += 1
            alias = f"unnamed_subquery{self.unnamed if self.unnamed > 1 else ''}"
        query = node if type(node) is exp.Values else node.this
        return tables.derived(outer.context.bind_query(query, outer), alias, renames)

    def _aliased(self, node: exp.Expr, alias: str, renames: Sequence[str], outer: Block) -> Tables:
        """Every column is made, since they may be read by position or as a whole row."""
        context = outer.context
        used, context.names = context.names, context.names | {"*"}
        inside = self.item(node, outer)
        context.names, star = used, inside.scope.star
        names = unique([*renames, *(entry.name for entry in star[len(renames) :])])
        return inside._replace(scope=Scope.of(alias, names, [entry.value for entry in star]))


def _crossed(left: Tables | None, right: Tables) -> Tables:
    if left is None:
        return right
    return Tables(Join(left.relation, right.relation, JoinKind.INNER), left.scope + right.scope)
