"""Calls of aggregates. Each becomes a column, which an `Aggregate` operator computes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from thalweg.algebra import types
from thalweg.algebra.scalars import (
    FALSE,
    PICKING,
    TRUE,
    AggregateCall,
    Call,
    Column,
    Literal,
    Scalar,
    Verbatim,
    in_order,
)
from thalweg.algebra.windows import Direction
from thalweg.binder.operators import subqueries
from thalweg.binder.scalars import functions
from thalweg.binder.scalars.calls import UNKNOWN
from thalweg.binder.scalars.literals import BARE_NULL, integer, with_fixed_type
from thalweg.binder.scalars.templates import Holes
from thalweg.binder.scope import Block
from thalweg.binder.syntax import Function, Name, Node, Operation, Star, folded


class Arguments(NamedTuple):
    args: Sequence[Scalar]
    template: str | None = None  # over them, where some are named or are lambdas
    volatile: bool = False  # of the bodies of the lambdas


Bind = Callable[[Node, Block], Scalar]
BindArguments = Callable[[Sequence[Node], Block], Arguments]


def aggregate(
    name: str, node: Function, block: Block, bind: Bind, bind_arguments: BindArguments
) -> Scalar:
    clause, constant_keys = block.clause, block.constant_keys
    block.constant_keys = []
    block.clause = clause if name == "grouping" else "aggregate"
    args, template, _ = bind_arguments(node.args, block)
    call: Call
    if name == "grouping":
        call = AggregateCall(
            name, [*map(with_fixed_type, args or block.keys)], types.BIGINT, detail=False
        )
    elif _is_modelled(name, node, template):
        call = _modelled(name, node, args, block, bind)
    else:
        call = block.calls.typed(_verbatim(name, node, args, template, block, bind))
    block.clause, block.constant_keys = clause, constant_keys
    known = _owner(call, block).aggregates
    if call not in known:
        known[call] = Column(name, call.type)
    return known[call]


def counted(star: Star, block: Block) -> list[Node]:
    """`count(t.*)` skips rows of nothing but nulls, if an outer join may have made them."""
    alias = folded("".join(star.qualifier))
    if alias not in block.scope.padded:
        return []
    columns = [Name((alias, entry.name)) for entry in block.scope.named([alias])[0].entries]
    present = Operation("or", [FALSE, *(Operation("is not null", (name,)) for name in columns)])
    return [Operation("case", (present, TRUE, BARE_NULL))]


def _is_modelled(name: str, node: Function, template: str | None) -> bool:
    if node.order or node.export_state or template is not None:
        return False
    if name in PICKING:  # with a third argument, `arg_max` gives a list
        return len(node.args) <= 2 and not node.distinct and node.filter is None
    if name not in functions.ORDER_BLIND:
        return False
    return node.filter is None or (name in functions.SKIPS_NULLS and len(node.args) <= 1)


def _modelled(name: str, node: Function, args: Sequence[Scalar], block: Block, bind: Bind) -> Call:
    """`sum(a) FILTER (b > 0)` becomes `sum(CASE WHEN b > 0 THEN a END)`, which any source runs."""
    if name == "count_if" and not node.distinct:
        name, args = "sum", [block.calls.cast(block.calls.condition(args[0]), types.INTEGER)]
    if node.filter is not None:
        value = with_fixed_type(args[0] if args else integer(1))
        condition = block.calls.condition(bind(node.filter, block))
        args = [block.calls.call("case", (condition, value, Literal(None, value.type)))]
    if name != "count":
        return block.calls.typed(AggregateCall(name, args, UNKNOWN, detail=node.distinct))
    if args and type(args[0]) is Literal and args[0].value is not None and not node.distinct:
        args = ()
    return AggregateCall(name, args, types.BIGINT, detail=node.distinct)


def _owner(call: Call, block: Block) -> Block:
    """An aggregate belongs to the innermost query whose columns it reads.

    In `SELECT (SELECT sum(t.a) FROM u) FROM t`, the sum is over `t`.
    """
    read = subqueries.reads(call.columns, block)
    owner: Block | None = block
    while owner and block.nested and read:
        if not call.columns.isdisjoint(owner.scope.columns()):
            for column in in_order(read & block.subqueries.keys()):
                owner.subqueries[column] = block.subqueries.pop(column)
            return owner
        owner = owner.parent
    return block


def _verbatim(
    name: str,
    node: Function,
    args: Sequence[Scalar],
    template: str | None,
    block: Block,
    bind: Bind,
) -> Verbatim:
    """The call written back as SQL, with a hole for each of its scalars."""
    holes = Holes()
    arguments = [holes.hole(arg) for arg in args]
    inside = ", ".join(arguments) if template is None else template.format(*arguments)
    if name == "count" and not inside:
        inside = "*"
    if node.distinct:
        inside = f"DISTINCT {inside}"
    if node.order:
        keys = [
            f"{holes.hole(with_fixed_type(bind(key, block)))} {Direction(descending, nulls_first)}"
            for key, descending, nulls_first in node.order
        ]
        inside += f" ORDER BY {', '.join(keys)}"
    is_plain = name.isidentifier() and not node.qualifier
    sql = f"{name if is_plain else node.quoted(name)}({inside})"
    if node.filter is not None:
        sql += f" FILTER (WHERE {holes.hole(bind(node.filter, block))})"
    if node.export_state:
        sql += " EXPORT_STATE"
    return Verbatim(Holes.template(sql), holes.args, UNKNOWN)
