"""The items of a select list, with their names."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sqlglot import exp

from thalweg.algebra.scalars import Scalar
from thalweg.binder import modifiers, stars
from thalweg.binder.expressions import bind, bind_unnest
from thalweg.binder.names import name_of, under
from thalweg.binder.opaque import UNNESTED
from thalweg.binder.scope import Block, Unnamed
from thalweg.binder.syntax import Function, Name, Node, Position, Star, folded, node_of


class Item(NamedTuple):
    name: str
    value: Scalar
    aliased: bool = False
    text: str = ""


def aliases(items: Sequence[exp.Expr]) -> Iterator[tuple[str, Node]]:
    for item in items:
        if type(item) is exp.Alias:
            yield item.alias, node_of(item.this)
        elif type(star := item.args.get("node")) is Star:
            yield from ((name, Name(path)) for path, name in star.rename.items())


def expanded(written: exp.Expr, block: Block) -> Iterator[Item]:
    alias, leaf = (written.alias, written.this) if type(written) is exp.Alias else ("", written)
    node = Star() if type(leaf) is exp.Star else node_of(leaf)
    if type(node) is Star or stars.is_pattern(node):
        entries = stars.expand(node, block) if type(node) is Star else stars.matching(node, block)
        yield from (Item(alias or entry.name, entry.value, bool(alias)) for entry in entries)
        return
    text = leaf.args["text"]
    if type(node) is Function and node.name in ("unnest", "unlist"):
        for _ in stars.repetitions(leaf, block):
            columns = bind_unnest(node, block)
            if columns[0].name == UNNESTED:
                yield Item(alias or Unnamed(text), columns[0], bool(alias), text)
            else:
                yield from (Item(column.name, column) for column in columns)
        return
    for entry in stars.repetitions(leaf, block):
        value = bind(node, block)
        if entry:
            name = stars.renamed(alias, entry, leaf, block)
            yield Item(name or entry.name, under(name or entry.name, node, value), bool(name))
        else:
            plain = type(node) is Name or type(node) is Position
            name = alias or (name_of(node, value, block) if plain else Unnamed(text))
            yield Item(name, under(alias, node, value) if alias else value, bool(alias), text)


def finder(items: Sequence[Item]) -> modifiers.Find:
    """What finds the item that a number or a name in ORDER BY means. Aliases come first."""
    positions = {folded(item.name): i for i, item in reversed(list(enumerate(items)))}
    positions |= {folded(item.name): i for i, item in enumerate(items) if item.aliased}
    return lambda leaf: modifiers.position_of(node_of(leaf), positions)
