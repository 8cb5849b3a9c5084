"""Calls of window functions. Each becomes a column, which a `Window` operator computes."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from thalweg.algebra.scalars import Column, Scalar
from thalweg.algebra.windows import Direction, WindowCall, WindowOperands, WindowSpec
from thalweg.binder.scalars.calls import UNKNOWN
from thalweg.binder.scalars.literals import with_fixed_type
from thalweg.binder.scope import Block
from thalweg.binder.syntax import Function, Named, Node, Ordering

BindAll = Callable[[Sequence[Node], Block], list[Scalar]]


def window(name: str, node: Function, block: Block, bind_all: BindAll) -> Column:
    def sort_keys(order: Sequence[Ordering[Node]]) -> list[Scalar]:
        return [with_fixed_type(key) for key in bind_all([each.key for each in order], block)]

    over = node.over
    assert over is not None
    partition = bind_all(over.partition, block)
    names, arguments = [], []
    for arg in node.args:
        values = bind_all([arg.value if isinstance(arg, Named) else arg], block)
        arguments += values  # several, if it unpacks COLUMNS(...)
        names += [arg.name if isinstance(arg, Named) else "" for _ in values]
    operands = WindowOperands(
        partition,
        arguments,
        argument_order=sort_keys(node.order),
        filter=bind_all([node.filter], block) if node.filter else (),
        order=sort_keys(over.order),
        offsets=bind_all(over.offsets, block),
    )
    spec = WindowSpec(
        arguments=tuple(names),
        argument_order=_directions(node.order),
        distinct=node.distinct,
        ignore_nulls=over.ignore_nulls,
        filtered=node.filter is not None,
        partition_keys=len(partition),
        order=_directions(over.order),
        frame=over.frame,
        schema=node.qualifier,
    )
    call = block.calls.typed(WindowCall.of(name, spec, operands, UNKNOWN))
    if number := block.occurrence(call, node):
        call = WindowCall.of(name, spec._replace(occurrence=number), operands, call.type)
    if call not in block.windows:
        block.windows[call] = Column(name, call.type)
    return block.windows[call]


def _directions(order: Sequence[Ordering[Node]]) -> tuple[Direction, ...]:
    return tuple(Direction(key.descending, key.nulls_first) for key in order)
