"""FROM clauses and their joins. Every table sees those to its left, as if it were LATERAL."""

from __future__ import annotations

from collections.abc import Sequence

from sqlglot import exp

from thalweg.algebra.relations import Filter, Join, JoinKind, Relation, filtered
from thalweg.algebra.scalars import TRUE, Scalar, all_of, columns_of, in_order
from thalweg.binder import pivots, subqueries, tables
from thalweg.binder.expressions import predicates
from thalweg.binder.opaque import Builder
from thalweg.binder.scope import Block, Scope, Tables, unique
from thalweg.binder.syntax import MODIFIERS, Leaf, folded, node_of, only_clauses
from thalweg.errors import QueryError

_TABLE_CLAUSES = frozenset(
    {"this", "alias", "joins", "pivots", "sample", "ordinality", "only", "reference", "cte"}
)
_JOIN_CLAUSES = frozenset({"this", "on", "using", "side", "kind", "method", "comma", "pivots"})
_KINDS = {
    **dict.fromkeys(("", "INNER", "CROSS"), JoinKind.INNER),
    **dict.fromkeys(("LEFT", "RIGHT"), JoinKind.LEFT),
    "FULL": JoinKind.FULL,
    "SEMI": JoinKind.SEMI,
    "ANTI": JoinKind.ANTI,
}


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
                current = _joined(current, right, join, block)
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
            inside = self.item(node.this, outer)
            return _renamed(inside, alias, renames) if alias else inside
        if not alias:
            self.unnamed += 1
            alias = f"unnamed_subquery{self.unnamed if self.unnamed > 1 else ''}"
        return tables.derived(outer.context.bind_query(node.this, outer), alias, renames)


def _is_table(node: exp.Expr) -> bool:
    """Whether what stands in parentheses is a table or a join, as opposed to a query."""
    if isinstance(node, exp.Subquery | exp.Values):
        dressed = any(map(node.args.get, ("alias", "joins", "pivots", "sample")))
        return dressed or (type(node) is exp.Subquery and _is_table(node.this))
    return type(node) is exp.Table


def _renamed(inside: Tables, alias: str, renames: Sequence[str]) -> Tables:
    star = inside.scope.star
    names = unique([*renames, *(entry.name for entry in star[len(renames) :])])
    return inside._replace(scope=Scope.of(alias, names, [entry.value for entry in star]))


def _crossed(left: Tables | None, right: Tables) -> Tables:
    if left is None:
        return right
    return Tables(Join(left.relation, right.relation, JoinKind.INNER), left.scope + right.scope)


def _joined(left: Tables, right: Tables, join: exp.Expr, outer: Block) -> Tables:
    side, written, method = (join.args.get(key) or "" for key in ("side", "kind", "method"))
    kind = _KINDS.get(written if written in ("SEMI", "ANTI") else side or written)
    if kind is None:
        raise QueryError(f"Unsupported syntax: {side} {written} JOIN")
    scope = left.scope + right.scope
    block = outer.child(scope)
    block.clause = "where"
    if on := join.args.get("on"):
        conditions = [term for term in predicates(node_of(on), block) if term != TRUE]
    else:
        shared = _shared_names(left.scope, right.scope, join)
        conditions, scope = _using(shared, left.scope, right.scope, join, block)
    if method in ("ASOF", "POSITIONAL"):
        return _opaque_join(left, right, conditions, scope, f"{method} {side} {written}", block)
    first, second = (right, left) if side == "RIGHT" else (left, right)
    relation = _join(first.relation, second.relation, kind, conditions, block)
    return Tables(relation, first.scope if kind in (JoinKind.SEMI, JoinKind.ANTI) else scope)


def _join(
    left: Relation, right: Relation, kind: JoinKind, conditions: Sequence[Scalar], block: Block
) -> Relation:
    """A subquery in ON goes above an inner join, and else under the side that it reads."""
    if not block.subqueries:
        return Join(left, right, kind, tuple(conditions))
    plain = tuple(term for term in conditions if term.columns.isdisjoint(block.subqueries))
    nested = tuple(term for term in conditions if term not in plain)
    if kind is JoinKind.INNER:
        return filtered(subqueries.attach(Join(left, right, kind, plain), nested, block), nested)
    for column in list(block.subqueries):
        read = subqueries.reads([column], block)
        if read.isdisjoint(left.props.columns):
            right = subqueries.attach(right, [column], block)
        elif read.isdisjoint(right.props.columns):
            left = subqueries.attach(left, [column], block)
    if not block.subqueries:
        return Join(left, right, kind, tuple(conditions))
    if kind is JoinKind.FULL:
        raise QueryError("A subquery in the ON clause of a FULL JOIN cannot read both sides")
    right = Filter(subqueries.attach(filtered(right, plain), nested, block), nested)
    return Join(left, right, kind)


def _shared_names(left: Scope, right: Scope, join: exp.Expr) -> list[str]:
    if join.args.get("method") == "NATURAL":
        names = [folded(entry.name) for entry in left.star]
        return [name for name in dict.fromkeys(names) if right.find(name)]
    return list(dict.fromkeys(folded(name.name) for name in join.args.get("using") or ()))


def _using(
    names: Sequence[str], left: Scope, right: Scope, join: exp.Expr, block: Block
) -> tuple[list[Scalar], Scope]:
    conditions, merged = [], {}
    side = join.args.get("side")
    for name in names:
        first, second = left.find(name), right.find(name)
        assert first is not None and second is not None
        inequality = join.args.get("method") == "ASOF" and name == names[-1]
        conditions.append(block.calls.call(">=" if inequality else "=", (first, second)))
        if side == "FULL":
            merged[name] = block.calls.call("coalesce", (first, second))
        else:
            merged[name] = second if side == "RIGHT" else first
    star = [
        entry._replace(value=merged.get(folded(entry.name), entry.value)) for entry in left.star
    ] + [entry for entry in right.star if folded(entry.name) not in merged]
    both = left + right
    return conditions, Scope(both.sources, star, {**both.merged, **merged})


def _opaque_join(
    left: Tables, right: Tables, conditions: Sequence[Scalar], scope: Scope, how: str, block: Block
) -> Tables:
    if block.subqueries or not right.relation.props.outer.isdisjoint(left.relation.props.columns):
        raise QueryError(
            f"A subquery or lateral reference in {how.split()[0]} JOIN is not supported"
        )
    builder, words = Builder(block.context), how.split()
    read = columns_of(conditions)
    sides = [
        in_order(side.scope.columns() | (read & side.relation.props.columns))
        for side in (left, right)
    ]
    first, second = (
        builder.numbered(side.sorted(), columns)
        for side, columns in zip((left, right), sides, strict=True)
    )
    on = f" ON {builder.scalar(all_of(conditions))}" if conditions else ""
    keeps_left = words[0] == "ASOF" and not {"RIGHT", "FULL"} & set(words)
    copies = builder.copies(sides[0], 0 if keeps_left else None)
    if {"SEMI", "ANTI"} & set(words):
        scope = left.scope
    else:
        copies |= builder.copies(sides[1], None)
    builder.carry(copies, read)
    items = ", ".join(builder.names[column] for column in copies) or "NULL"
    sql = f"SELECT {items} FROM {first} {' '.join(words)} JOIN {second}{on}"
    relation = builder.build(f"{folded(words[0])} join", sql, list(copies.values()))
    return Tables(relation, scope.mapped(copies))
