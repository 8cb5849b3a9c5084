"""Drop the columns, orders and joins that nothing above needs."""

from __future__ import annotations

from thalweg.algebra.equality import join_keys
from thalweg.algebra.properties import Columns, null_rejected
from thalweg.algebra.relations import (
    Aggregate,
    Filter,
    Join,
    JoinKind,
    Limit,
    Opaque,
    Operator,
    Project,
    Read,
    Relation,
    Sample,
    Scan,
    SetKind,
    SetOperation,
    Sort,
    Subquery,
    Window,
    With,
    filtered,
    projected,
)
from thalweg.algebra.scalars import (
    NO_COLUMNS,
    Assignments,
    Buffer,
    Column,
    Literal,
    columns_of,
    is_call,
    is_order_blind,
)
from thalweg.optimizer.join_graph.graph import JoinGraph
from thalweg.recursion import recursive


def prune(relation: Relation, needed: Columns) -> Relation:
    return _Pruner().prune(relation, needed, ordered=True)


class _Pruner:
    def __init__(self) -> None:
        self._read: dict[Buffer, Columns] = {}

    @recursive
    def prune(self, relation: Relation, needed: Columns, ordered: bool) -> Relation:
        """`ordered` says whether the order of the relation's rows can be seen above it."""
        assert isinstance(relation, Operator)
        if (simpler := _bypassed(relation, needed, ordered)) is not None:
            return self.prune(simpler, needed, ordered)
        if isinstance(relation, With):
            body = self.prune(relation.right, needed, ordered)
            if relation.buffer not in self._read:
                return body
            definition = self.prune(relation.left, self._read[relation.buffer], ordered=True)
            return relation.with_inputs((definition, body))
        relation = _trimmed(relation, needed)
        if isinstance(relation, Read):
            stored = self._read.get(relation.buffer, NO_COLUMNS)
            self._read[relation.buffer] = stored.union(relation.stored)
        read = (
            relation.columns_read()
            if isinstance(relation, JoinGraph)
            else columns_of(relation.scalars())
        )
        if not isinstance(relation, Aggregate):
            read |= needed
        if isinstance(relation, Join) and relation.right.props.volatile and relation.lateral:
            read |= relation.right.props.columns  # once uncorrelated, it would run only once
        ordered = _shows_order(relation, ordered)
        inputs: list[Relation] = []
        for input in reversed(relation.inputs):  # a later input may read an earlier one's columns
            inputs.append(self.prune(input, read, ordered))
            read |= inputs[-1].props.outer
        return relation.with_inputs(inputs[::-1]).replace(keep=needed)


def _bypassed(relation: Operator, needed: Columns, ordered: bool) -> Relation | None:
    """What can stand in for an operator that has no effect."""
    match relation:
        case Sort() if not ordered:
            return relation.input
        case Project() | Window() if not _used(relation.assignments, needed):
            return relation.input
        case Subquery() if relation.column not in needed:
            return relation.left
        case Aggregate(sets=None) if relation.keys and not _used(relation.aggregates, needed):
            keys = frozenset([column for column, key in relation.keys if key is column])
            if len(keys) == len(relation.keys) and relation.input.props.has_key(keys):
                return relation.input
        case JoinGraph():
            return _without_unused_join(relation, needed) or _with_anti_join(relation, needed)
    return None


def _without_unused_join(graph: JoinGraph, needed: Columns) -> Relation | None:
    """A left join on a key neither drops nor repeats rows, so it only matters for its columns.

        SELECT o.total FROM orders AS o LEFT JOIN customers AS c ON c.id = o.customer_id

    If `c.id` is unique, `customers` is not read at all.
    """
    for position, (operand, link) in enumerate(zip(graph.operands, graph.links, strict=True)):
        columns = operand.props.columns
        if link.kind is not JoinKind.LEFT or not needed.isdisjoint(columns):
            continue
        pairs = join_keys(link.conditions, columns_of(link.conditions) - columns, columns)
        rest = graph.replace(
            operands=graph.operands[:position] + graph.operands[position + 1 :],
            links=graph.links[:position] + graph.links[position + 1 :],
        )
        matched_on = frozenset([key for _, key in pairs if isinstance(key, Column)])
        if operand.props.has_key(matched_on) and rest.columns_read().isdisjoint(columns):
            return rest if len(rest.operands) > 1 else filtered(rest.operands[0], rest.predicates)
    return None


def _with_anti_join(graph: JoinGraph, needed: Columns) -> Relation | None:
    """A left join of which only the unmatched rows are kept is an anti join.

        SELECT c.name FROM customers c LEFT JOIN orders o ON o.customer_id = c.id WHERE o.id IS NULL

    That needs a column which no matching row has null.
    """
    for test in graph.predicates:
        if not is_call(test, "is null"):
            continue
        for position, (operand, link) in enumerate(zip(graph.operands, graph.links, strict=True)):
            props = operand.props
            if link.kind is not JoinKind.LEFT or test.args[0] not in props.columns:
                continue
            if test.args[0] not in props.not_null | null_rejected(link.conditions):
                continue
            before, after = graph.links[:position], graph.links[position + 1 :]
            rest = tuple([other for other in graph.predicates if other is not test])
            read = columns_of([*rest, *(c for other in before + after for c in other.conditions)])
            read = read.union(
                needed, *graph.classes, *[each.props.outer for each in graph.operands]
            )
            if read.isdisjoint(props.columns) and not (props.outer or props.volatile):
                links = (*before, link._replace(kind=JoinKind.ANTI), *after)
                return graph.replace(links=links, predicates=rest)
    return None


def _used(assignments: Assignments, needed: Columns) -> Assignments:
    return tuple([assignment for assignment in assignments if assignment[0] in needed])


def _trimmed(relation: Operator, needed: Columns) -> Operator:
    """The operator, making only columns that are needed."""
    match relation:
        case Scan():
            read = needed | columns_of(relation.predicates)
            # A key that nothing reads is dropped too: the rewrites that need it are done.
            return relation.replace(columns=tuple([c for c in relation.columns if c in read]))
        case Project() | Window():
            return relation.replace(assignments=_used(relation.assignments, needed))
        case Aggregate():
            return relation.replace(aggregates=_used(relation.aggregates, needed))
        case Read():
            kept = [i for i, column in enumerate(relation.columns) if column in needed]
            return relation.replace(
                columns=_pick(relation.columns, kept), stored=_pick(relation.stored, kept)
            )
        case SetOperation(kind=SetKind.UNION_ALL):
            kept = [i for i, column in enumerate(relation.columns) if column in needed]
            branches = tuple([_pick(branch, kept) for branch in relation.branches])
            return relation.replace(columns=_pick(relation.columns, kept), branches=branches)
        case Opaque():
            return _with_nulls_for_unused(relation, needed)
    return relation


def _with_nulls_for_unused(opaque: Opaque, needed: Columns) -> Opaque:
    """Its SQL cannot drop a column. So one that it only passes on, unused, is given as NULL."""
    used = {argument for output, argument in opaque.carried if output in needed}
    unused = {c: Column(c.name, c.type) for _, c in opaque.carried if c not in used}
    operands, arguments = [], []
    for operand, named in zip(opaque.operands, opaque.arguments, strict=True):
        nulls = {unused[c]: Literal(None, c.type) for _, c in named if c in unused}
        operands.append(projected(operand, [*nulls.items()]))
        arguments.append(tuple([(name, unused.get(column, column)) for name, column in named]))
    carried = tuple([pair for pair in opaque.carried if pair[1] in used])
    return opaque.replace(operands=tuple(operands), arguments=tuple(arguments), carried=carried)


def _pick(columns: tuple[Column, ...], kept: list[int]) -> tuple[Column, ...]:
    return tuple([columns[position] for position in kept])


def _shows_order(relation: Operator, ordered: bool) -> bool:
    """Whether the order of the operator's inputs can be seen in its result."""
    match relation:
        case Filter() | Project() | Subquery() | SetOperation(kind=SetKind.UNION_ALL):
            return ordered
        case Aggregate():
            return not all(is_order_blind(call) for _, call in relation.aggregates)
        case Limit():
            return not relation.order
        case Sort() | Join() | JoinGraph() | SetOperation() | Sample():
            return False
    return True
