"""Two tables and the JOIN between them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from thalweg.algebra import types
from thalweg.algebra.equality import join_keys
from thalweg.algebra.relations import (
    Filter,
    Join,
    JoinKind,
    Limit,
    Relation,
    SetKind,
    SetOperation,
    filtered,
)
from thalweg.algebra.scalars import (
    TRUE,
    Column,
    Literal,
    Scalar,
    SortKey,
    all_of,
    columns_of,
    in_order,
    predicate,
)
from thalweg.binder.expressions.expression import bind, predicates
from thalweg.binder.operators import sharing, subqueries
from thalweg.binder.operators.opaque import OpaqueBuilder
from thalweg.binder.operators.projection import Projection
from thalweg.binder.scope import Block, BoundFrom, Scope
from thalweg.binder.syntax import Joined, Nearest, folded
from thalweg.errors import QueryError

_KINDS = {
    "": JoinKind.INNER,
    **dict.fromkeys(("LEFT", "RIGHT", "SINGLE"), JoinKind.LEFT),
    **dict.fromkeys(("SEMI", "MARK"), JoinKind.SEMI),
    "FULL": JoinKind.FULL,
    "ANTI": JoinKind.ANTI,
}
_MARKER = "__mark_join_marker"


def joined(left: BoundFrom, right: BoundFrom, join: Joined, outer: Block) -> BoundFrom:
    side, written, method = join.side, join.kind, join.method
    kind = _KINDS[written if written in ("SEMI", "ANTI") else side or written]
    conditions, scope, block = _conditions(left.scope, right.scope, join, outer)
    first, second = (right, left) if side == "RIGHT" else (left, right)
    if kind is JoinKind.SEMI or kind is JoinKind.ANTI:
        scope = first.scope
    elif side:
        padded = scope if kind is JoinKind.FULL else second.scope
        scope.padded += tuple([source.alias for source in padded.sources])
    if nearest := join.nearest:
        return BoundFrom(Join(left.relation, _nearest(right.relation, nearest, block), kind), scope)
    if written in ("MARK", "SINGLE"):
        return _opaque_join(left, right, conditions, scope, join, block)
    # DuckDB forgets these two words when the right side reads the left.
    if method in ("ASOF", "POSITIONAL") and not Join(left.relation, right.relation, kind).lateral:
        return _opaque_join(left, right, conditions, scope, join, block)
    one, other = _attached(first.relation, second.relation, kind, block)
    if kind is JoinKind.FULL and block.subqueries:
        return _full_join(left, right, scope, join, outer)
    return BoundFrom(_join(one, other, kind, conditions, block), scope)


def _conditions(
    left: Scope, right: Scope, join: Joined, outer: Block
) -> tuple[list[Scalar], Scope, Block]:
    """What must hold, the names that the result has, and where the subqueries wait."""
    block = outer.child(left + right)
    block.clause = "where"
    if join.on:
        return [term for term in predicates(join.on, block) if term != TRUE], block.scope, block
    return *_using(_shared_names(left, right, join), left, right, join, block), block


def _shared_names(left: Scope, right: Scope, join: Joined) -> list[str]:
    if join.method == "NATURAL":
        theirs = {folded(entry.name) for entry in right.star}
        return [name for name in dict.fromkeys(folded(e.name) for e in left.star) if name in theirs]
    return list(dict.fromkeys(join.using))


def _using(
    names: Sequence[str], left: Scope, right: Scope, join: Joined, block: Block
) -> tuple[list[Scalar], Scope]:
    """`a JOIN b USING (id)` has one `id`: the preserved side's, or in a FULL JOIN either's."""
    conditions, merged = [], {}
    side = join.side
    for name in names:
        first, second = left.find(name), right.find(name)
        assert first is not None and second is not None
        inequality = join.method == "ASOF" and name == names[-1]
        conditions.append(block.calls.call(">=" if inequality else "=", (first, second)))
        if side == "FULL":
            merged[name] = block.calls.call("coalesce", (first, second))
        else:
            merged[name] = second if side == "RIGHT" else first
    right_names = {folded(entry.name): entry.name for entry in right.star}
    star = []
    for entry in left.star:
        if (key := folded(entry.name)) in merged:
            name = right_names.get(key, entry.name) if side == "RIGHT" else entry.name
            entry = entry._replace(name=name, value=merged[key])
        star.append(entry)
    star += [entry for entry in right.star if folded(entry.name) not in merged]
    return conditions, replace(block.scope, star=star, merged={**block.scope.merged, **merged})


def _attached(
    left: Relation, right: Relation, kind: JoinKind, block: Block
) -> tuple[Relation, Relation]:
    """Unless the join is inner, a subquery in ON that reads only one side goes under that side."""
    for column in () if kind is JoinKind.INNER else list(block.subqueries):
        read = subqueries.reads([column], block)
        if read.isdisjoint(left.props.columns):
            right = subqueries.attach(right, [column], block)
        elif read.isdisjoint(right.props.columns):
            left = subqueries.attach(left, [column], block)
    return left, right


def _join(
    left: Relation, right: Relation, kind: JoinKind, conditions: Sequence[Scalar], block: Block
) -> Relation:
    if not block.subqueries:
        return Join(left, right, kind, tuple(conditions))
    plain = tuple(term for term in conditions if term.columns.isdisjoint(block.subqueries))
    nested = tuple(term for term in conditions if term not in plain)
    if kind is JoinKind.INNER:
        return filtered(subqueries.attach(Join(left, right, kind, plain), nested, block), nested)
    right = Filter(subqueries.attach(filtered(right, plain), nested, block), nested)
    return Join(left, right, kind)


def _full_join(
    left: BoundFrom, right: BoundFrom, scope: Scope, join: Joined, outer: Block
) -> BoundFrom:
    """With a subquery over both sides: a left join, and then the right rows that match none.

        a FULL JOIN b ON a.x = (SELECT max(y) FROM c WHERE c.k = b.k AND c.z > a.z)

    Each side is read twice, so it is computed once and stored.
    """
    if left.relation.props.outer or right.relation.props.outer:
        raise QueryError("In a correlated FULL JOIN, a subquery in ON cannot read both sides")
    sides = [in_order(side.scope.columns()) for side in (left, right)]
    buffers = [sharing.stored(side.relation, "full join", outer.context) for side in (left, right)]
    results = {column: Column(column.name, column.type) for side in sides for column in side}
    parts = []
    for kind in (JoinKind.LEFT, JoinKind.ANTI):
        (one, own), (other, theirs) = map(sharing.read, buffers, sides)
        conditions, _, block = _conditions(
            left.scope.mapped(own), right.scope.mapped(theirs), join, outer
        )
        first, second = (one, other) if kind is JoinKind.LEFT else (other, one)
        rows = Projection(_join(first, second, kind, conditions, block), correlated=False)
        values = {c: Literal(None, c.type) for c in own} if kind is JoinKind.ANTI else own
        columns = tuple(rows.column(value, c.name) for c, value in {**values, **theirs}.items())
        parts.append((rows.relation(), columns))
    operands, branches = zip(*parts, strict=True)
    union = SetOperation(operands, SetKind.UNION_ALL, tuple(results.values()), branches)
    return BoundFrom(union, scope.mapped(results))


def _nearest(right: Relation, nearest: Nearest, block: Block) -> Relation:
    """The right rows that rank first for one left row."""
    rank = bind(nearest.rank, block)
    ranked = Projection(subqueries.attach(right, [rank], block), correlated=True)
    key = SortKey(ranked.column(rank, "rank"), nearest.descending)
    known = Filter(ranked.relation(), (predicate("is not null", key.column),))
    return Limit(known, (key,), nearest.rows)


def _opaque_join(
    left: BoundFrom,
    right: BoundFrom,
    conditions: Sequence[Scalar],
    scope: Scope,
    join: Joined,
    block: Block,
) -> BoundFrom:
    """A kind of join that the algebra lacks, such as `trades ASOF JOIN quotes USING (time)`."""
    builder = OpaqueBuilder(block.context)
    if block.subqueries:
        left, right = _with_operands(left, right, conditions, block)
    read = columns_of(conditions)
    sides = [
        in_order(side.scope.columns() | (read & side.relation.props.columns))
        for side in (left, right)
    ]
    first, second = (
        builder.numbered(side.sorted(), columns)
        for side, columns in zip((left, right), sides, strict=True)
    )
    on = "" if join.method == "POSITIONAL" else f" ON {builder.scalar(all_of(conditions))}"
    keeps_left = join.method == "ASOF" and join.side not in ("RIGHT", "FULL")
    copies = builder.copies(sides[0], passed=keeps_left)
    if join.kind not in ("SEMI", "ANTI", "MARK"):
        copies |= builder.copies(sides[1])
    builder.carry(copies, read)
    items, columns = [builder.names[column] for column in copies], list(copies.values())
    scope = scope.mapped(copies)
    if join.kind == "MARK":
        items.append(_MARKER)
        columns.append(Column(_MARKER, types.BOOLEAN))
        scope += Scope.of("", [_MARKER], columns[-1:])
    if join.kind in ("MARK", "SINGLE"):
        label, keywords = join.kind.lower(), f"JOIN BY (TYPE {join.kind})"
    else:
        label = join.method.lower()
        keywords = " ".join(filter(None, (join.method, join.side, join.kind, "JOIN")))
    sql = f"SELECT {', '.join(items) or 'NULL'} FROM {first} {keywords} {second}{on}"
    keys = join_keys(conditions, right.relation.props.columns, left.relation.props.columns)
    opaque = builder.build(f"{label} join", sql, columns)
    return BoundFrom(opaque.replace(matched=tuple(keys)) if keeps_left else opaque, scope)


def _with_operands(
    left: BoundFrom, right: BoundFrom, conditions: Sequence[Scalar], block: Block
) -> tuple[BoundFrom, BoundFrom]:
    """Each operand of a comparison must read one side, so its subqueries go under that side."""
    sides = [left, right]
    for part in [*conditions, *(arg for term in conditions for arg in term.args)]:
        read = subqueries.reads(part.columns, block)
        touched = [i for i in (0, 1) if not read.isdisjoint(sides[i].relation.props.columns)]
        if len(touched) < 2:
            side = sides[at := max(touched, default=0)]
            sides[at] = side._replace(relation=subqueries.attach(side.relation, [part], block))
    if block.subqueries:
        raise QueryError("In this kind of join, a subquery in ON cannot read both sides")
    return sides[0], sides[1]
