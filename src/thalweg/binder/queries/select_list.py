"""The items of a select list, with their names."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from thalweg.algebra.scalars import Scalar
from thalweg.binder.expressions import stars
from thalweg.binder.expressions.expression import bind, bind_unnest
from thalweg.binder.expressions.names import name_of, under
from thalweg.binder.operators.opaque import UNNESTED
from thalweg.binder.queries import modifiers
from thalweg.binder.scope import Block, Unnamed
from thalweg.binder.syntax import (
    Expression,
    Function,
    Name,
    Node,
    Position,
    SelectItem,
    Star,
    folded,
)


class Item(NamedTuple):
    name: str
    value: Scalar
    aliased: bool = False
    expression: Expression | None = None  # unless it is one of several that a star stands for


def aliases(items: Sequence[SelectItem]) -> Iterator[tuple[str, Node]]:
    for expression, alias in items:
        if alias:
            yield alias, expression.node
        elif type(star := expression.node) is Star:
            yield from ((name, Name(path)) for path, name in star.rename.items())


def is_single(item: SelectItem) -> bool:
    """Whether it is sure to give one column."""
    node = item.expression.node
    return not (item.expression.columns or type(node) is Star or stars.is_pattern(node))


def expanded(written: SelectItem, block: Block) -> Iterator[Item]:
    expression, alias = written
    node = expression.node
    if type(node) is Star or stars.is_pattern(node):
        entries = stars.expand(node, block) if type(node) is Star else stars.matching(node, block)
        yield from (Item(alias or entry.name, entry.value, bool(alias)) for entry in entries)
        return
    if type(node) is Function and node.name in ("unnest", "unlist"):
        for _ in stars.repetitions(expression, block):
            columns = bind_unnest(node, block)
            if columns[0].name == UNNESTED:
                yield Item(alias or Unnamed.of(expression), columns[0], bool(alias), expression)
            else:
                yield from (Item(column.name, column) for column in columns)
        return
    for entry in stars.repetitions(expression, block):
        value = bind(node, block)
        if entry:
            name = stars.renamed(alias, entry, expression)
            yield Item(name or entry.name, under(name or entry.name, node, value), bool(name))
        else:
            plain = type(node) is Name or type(node) is Position
            name = alias or (name_of(node, value, block) if plain else Unnamed.of(expression))
            yield Item(name, under(alias, node, value) if alias else value, bool(alias), expression)


def finder(items: Sequence[Item]) -> modifiers.Find:
    """What finds the item that a number or a name in ORDER BY means. Aliases come first."""
    positions = {folded(item.name): i for i, item in reversed(list(enumerate(items)))}
    positions |= {folded(item.name): i for i, item in enumerate(items) if item.aliased}
    return lambda key: modifiers.position_of(key.node, positions)
