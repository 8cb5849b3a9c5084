"""Aggregate and window calls. Each becomes a column, which an operator below computes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from thalweg.algebra import types
from thalweg.algebra.scalars import (
    FALSE,
    TRUE,
    AggregateCall,
    Call,
    Column,
    Literal,
    Scalar,
    Verbatim,
    WindowCall,
    in_order,
)
from thalweg.binder import functions, subqueries
from thalweg.binder.calls import UNKNOWN
from thalweg.binder.literals import BARE_NULL, hardened, integer
from thalweg.binder.scope import Block
from thalweg.binder.syntax import Function, Name, Node, Operation, Ordering, Over, Star, folded
from thalweg.binder.templates import Holes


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
        call = AggregateCall(name, [*map(hardened, args or block.keys)], types.BIGINT, detail=False)
    elif _is_modelled(name, node, template):
        call = _modelled(name, node, args, block, bind)
    else:
        writer = _Writer(block, bind)
        sql = writer.call(name, node, args, template)
        call = block.calls.typed(Verbatim(Holes.template(sql), writer.args, UNKNOWN))
    block.clause, block.constant_keys = clause, constant_keys
    return _column_for(call, name, _owner(call, block).aggregates)


def counted(star: Star, block: Block) -> list[Node]:
    """`count(t.*)` skips rows of nothing but nulls, if an outer join may have made them."""
    alias = folded("".join(star.qualifier))
    if alias not in block.scope.padded:
        return []
    columns = [Name((alias, entry.name)) for entry in block.scope.named([alias])[0].entries]
    present = Operation("or", [FALSE, *(Operation("is not null", (name,)) for name in columns)])
    return [Operation("case", (present, TRUE, BARE_NULL))]


def _is_modelled(name: str, node: Function, template: str | None) -> bool:
    if name not in functions.ORDER_BLIND or node.decorated or template is not None:
        return False
    return node.filter is None or (name in functions.SKIPS_NULLS and len(node.args) <= 1)


def _modelled(name: str, node: Function, args: Sequence[Scalar], block: Block, bind: Bind) -> Call:
    if name == "count_if" and not node.distinct:
        name, args = "sum", [block.calls.cast(block.calls.condition(args[0]), types.INTEGER)]
    if node.filter is not None:
        value = hardened(args[0] if args else integer(1))
        condition = block.calls.condition(bind(node.filter, block))
        args = [block.calls.call("case", (condition, value, Literal(None, value.type)))]
    if name != "count":
        return block.calls.typed(AggregateCall(name, args, UNKNOWN, detail=node.distinct))
    if args and type(args[0]) is Literal and args[0].value is not None and not node.distinct:
        args = ()
    return AggregateCall(name, args, types.BIGINT, detail=node.distinct)


def _owner(call: Call, block: Block) -> Block:
    """An aggregate belongs to the innermost query whose columns it reads."""
    read = subqueries.reads(call.columns, block)
    owner: Block | None = block
    while owner and block.nested and read:
        if not call.columns.isdisjoint(owner.scope.columns()):
            for column in in_order(read & block.subqueries.keys()):
                owner.subqueries[column] = block.subqueries.pop(column)
            return owner
        owner = owner.parent
    return block


def _column_for(call: Call, name: str, known: dict[Scalar, Column]) -> Column:
    if call not in known:
        known[call] = Column(name, call.type)
    return known[call]


def window(
    name: str, node: Function, block: Block, bind: Bind, bind_arguments: BindArguments
) -> Scalar:
    assert node.over is not None
    over, writer = _extended(node.over, block), _Writer(block, bind)
    clauses = [writer.clause("PARTITION BY", [writer.hole_for(key) for key in over.partition])]
    call = writer.call(name, node, *bind_arguments(node.args, block)[:2])
    clauses.append(writer.order(over.order))
    if over.frame:
        clauses.append(over.frame.template.format(*map(writer.hole_for, over.frame.args)))
    template = Holes.template(f"{call} OVER ({' '.join(filter(None, clauses))})")
    typed = block.calls.typed(
        WindowCall(template, writer.args, UNKNOWN, detail=len(over.partition))
    )
    return _column_for(block.apart(typed, node), name, block.windows)


def _extended(over: Over, block: Block) -> Over:
    if over.base is None:
        return over
    base = _extended(block.named_windows[over.base], block)
    return Over(
        None, over.partition or base.partition, over.order or base.order, over.frame or base.frame
    )


class _Writer(Holes):
    """Writes a call back as SQL, with a hole for each of its scalars."""

    def __init__(self, block: Block, bind: Bind) -> None:
        super().__init__()
        self._block = block
        self._bind = bind

    def hole_for(self, node: Node) -> str:
        return self.hole(self._bind(node, self._block))

    @staticmethod
    def clause(keyword: str, items: Sequence[str]) -> str:
        return f"{keyword} {', '.join(items)}" if items else ""

    def order(self, order: Sequence[Ordering]) -> str:
        keys = [
            f"{self.hole(hardened(self._bind(key, self._block)))} {subqueries.direction(*way)}"
            for key, *way in order
        ]
        return self.clause("ORDER BY", keys)

    def call(self, name: str, node: Function, args: Sequence[Scalar], template: str | None) -> str:
        holes = [self.hole(arg) for arg in args]
        inside = ", ".join(holes) if template is None else template.format(*holes)
        inside = f"{'DISTINCT ' * node.distinct}{inside or '*' * (name == 'count')}"
        if node.order:
            inside += " " + self.order(node.order)
        plain = name.isidentifier() and not node.qualifier
        sql = f"{name if plain else node.quoted(name)}({inside}{node.nulls})"
        if node.within_group:
            sql += f" WITHIN GROUP ({self.order(node.within_group)})"
        if node.filter is not None:
            sql += f" FILTER (WHERE {self.hole_for(node.filter)})"
        return sql + " EXPORT_STATE" * node.export_state
