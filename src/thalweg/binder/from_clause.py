"""FROM clauses. Every table sees those to its left, as if it were LATERAL."""

from __future__ import annotations

from collections.abc import Sequence

from sqlglot import exp

from thalweg.algebra.relations import Join, JoinKind
from thalweg.binder import pivots, subqueries, tables
from thalweg.binder.joins import joined
from thalweg.binder.scope import Block, Scope, Tables, unique
from thalweg.binder.syntax import MODIFIERS, Leaf, only_clauses
from thalweg.errors import QueryError

_TABLE_CLAUSES = frozenset(
    {"this", "alias", "joins", "pivots", "sample", "ordinality", "only", "reference", "cte", "ctes"}
)
_JOIN_CLAUSES = frozenset(
    {"this", "on", "using", "side", "kind", "method", "comma", "pivots", "nearest"}
)


def bind_from(query: exp.Select, outer: Block) -> Tables:
    if not (clause := query.args.get("from_")):
        return Tables(subqueries.one_row(), Scope())
    joins = [*(clause.this.args.get("joins") or ()), *(query.args.get("joins") or ())]
    return _From().chain(clause.this, joins, outer)


def bind_source(node: exp.Expr, outer: Block) -> Tables:
    return _From().item(node, outer)


class _From:
    def __init__(self) -> None:
        self.unnamed = 0

    def chain(self, first: exp.Expr, joins: Sequence[exp.Expr], outer: Block) -> Tables:
        """A comma binds more loosely than JOIN."""
        done: Tables | None = None
        current, block = self.single(first, outer), outer
        for join in joins:
            only_clauses(join, _JOIN_CLAUSES)
            if join.args["comma"]:
                done = _crossed(done, current)
                block = outer.child(done.scope)
                current = self.item(join.this, block)
            else:
                right = self.item(join.this, block.child(current.scope))
                current = joined(current, right, join, block)
                current = pivots.applied(current, join, block)
        return _crossed(done, current)

    def item(self, node: exp.Expr, outer: Block) -> Tables:
        joins = node.args.get("joins")
        return self.chain(node, joins, outer) if joins else self.single(node, outer)

    def single(self, node: exp.Expr, outer: Block) -> Tables:
        found = self._unmodified(node, outer)
        found = pivots.applied(found, node, outer)
        return (
            tables.sampled(found, node.args["sample"], outer) if node.args.get("sample") else found
        )

    def _unmodified(self, node: exp.Expr, outer: Block) -> Tables:
        if type(node) is exp.Table and type(node.this) in (exp.Identifier, Leaf):
            only_clauses(node, _TABLE_CLAUSES)
            return tables.bind_table(node, outer)
        alias, renames = tables.alias_of(node)
        if type(node) is exp.Values:
            return tables.derived(tables.bind_values(node, outer), alias or "valueslist", renames)
        if not isinstance(node, exp.Subquery | exp.Table):
            raise QueryError(f"Unsupported syntax: {node.key.upper()} in FROM")
        if _is_table(node.this) and not any(map(node.args.get, MODIFIERS)):
            return (
                self._aliased(node.this, alias, renames, outer)
                if alias
                else self.item(node.this, outer)
            )
        if not alias:
            self.unnamed += 1
            alias = f"unnamed_subquery{self.unnamed if self.unnamed > 1 else ''}"
        return tables.derived(outer.context.bind_query(node.this, outer), alias, renames)

    def _aliased(self, node: exp.Expr, alias: str, renames: Sequence[str], outer: Block) -> Tables:
        """Every column is made, since they may be read by position or as a whole row."""
        context = outer.context
        used, context.names = context.names, context.names | {"*"}
        inside = self.item(node, outer)
        context.names, star = used, inside.scope.star
        names = unique([*renames, *(entry.name for entry in star[len(renames) :])])
        return inside._replace(scope=Scope.of(alias, names, [entry.value for entry in star]))


def _is_table(node: exp.Expr) -> bool:
    """Whether what stands in parentheses is a table or a join, as opposed to a query."""
    if isinstance(node, exp.Subquery | exp.Values):
        dressed = any(map(node.args.get, ("alias", "joins", "pivots", "sample")))
        return dressed or (type(node) is exp.Subquery and _is_table(node.this))
    return type(node) is exp.Table


def _crossed(left: Tables | None, right: Tables) -> Tables:
    if left is None:
        return right
    return Tables(Join(left.relation, right.relation, JoinKind.INNER), left.scope + right.scope)
