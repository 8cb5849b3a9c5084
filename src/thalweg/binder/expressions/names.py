"""Column references."""

from __future__ import annotations

from collections.abc import Sequence

from thalweg.algebra import types
from thalweg.algebra.scalars import Column, Literal, Scalar
from thalweg.algebra.spelling import quote
from thalweg.binder.scalars.oracle import nulls
from thalweg.binder.scalars.templates import escape
from thalweg.binder.scope import Block, NamedValue
from thalweg.binder.syntax import Columns, Function, Name, Node, Position, folded
from thalweg.errors import QueryError

_CLOCK = {
    **dict.fromkeys(("now", "current_timestamp", "get_current_timestamp"), types.TIMESTAMPTZ),
    **dict.fromkeys(("today", "current_date"), types.DATE),
    **dict.fromkeys(("localtimestamp", "current_localtimestamp"), types.TIMESTAMP),
    "transaction_timestamp": types.TIMESTAMPTZ,
}
_KEYWORD_FUNCTIONS = frozenset(
    {"current_time", "localtime", "current_catalog", "current_schema"}
    | {"current_user", "current_role", "session_user", "user"}
)


class UnknownColumn(QueryError):
    pass


def read_clock(name: str, block: Block) -> Scalar | None:
    """Every way to ask for the date or time gets the same instant."""
    if name not in _CLOCK:
        return None
    return block.calls.cast(block.calls.call("now", ()), _CLOCK[name])


def resolve(parts: Sequence[str], block: Block) -> Scalar:
    if found := find(parts, block):
        return found
    name = folded(parts[0])
    if name in _KEYWORD_FUNCTIONS:
        return block.calls.verbatim(name, ())
    if found := read_clock(name, block):
        return found
    raise UnknownColumn(f"Cannot resolve the column {'.'.join(parts)} here")


def find(parts: Sequence[str], block: Block) -> Scalar | None:
    path = [folded(part) for part in parts]
    level: Block | None = block
    while level:
        if found := _find_in(path, level):
            value, used = found
            try:
                for name in parts[used:]:
                    value = member(value, name, block)
                return value
            except QueryError:
                pass  # it has no such field, so the first part is a table further out
        level = level.parent
    return None


def name_of(node: Node, value: Scalar, block: Block) -> str:
    """The name of a reference. A column keeps the case that its table gives it."""
    if type(node) is Position:
        return at_position(node, block).name
    written = node.parts[-1] if type(node) is Name else ""
    key = folded(written)
    level: Block | None = block
    while level:
        for source in level.scope.sources:
            if not key or source.values.get(key) is value:
                for entry in source.entries:
                    if entry.value is value and key in ("", folded(entry.name)):
                        return entry.name
        level = level.parent
    return written or getattr(value, "name", "")


def own_name(node: Node, value: Scalar, block: Block) -> str:
    """The name that a function sees. An alias in the select list does not rename a column."""
    name, own = name_of(node, value, block), column_names(value, block)
    return own[0] if own and name not in own else name


def column_names(value: Scalar, block: Block | None) -> list[str]:
    """Those that tables give it. A field or an expression has none."""
    if block is None or type(value) is not Column:
        return []
    entries = (entry for source in block.scope.sources for entry in source.entries)
    own = [entry.name for entry in entries if entry.value is value]
    return own or column_names(value, block.parent)


def described(nodes: Sequence[Node], values: Sequence[Scalar], block: Block) -> str:
    """What `alias()` gives: a column's name, or DuckDB's own form of the text that follows it."""
    if type(values[0]) is Column and type(nodes[0]) in (Name, Position, Columns):
        return own_name(nodes[0], values[0], block)
    if block.expansion or type(text := nodes[-1]) is not Literal:
        raise QueryError("Here, alias() takes only a column")
    tables = [
        f"{nulls((entry.name, entry.value.type) for entry in source.entries)} AS {quote(alias)}"
        for source in block.scope.sources
        if (alias := source.alias)
    ]
    sql = f"SELECT alias({text.value}) FROM {', '.join(tables) or nulls(())}"
    return str(block.calls.oracle.rows(sql)[0][0])


def under(name: str, node: Node, value: Scalar) -> Scalar:
    """The value of an expression that is given a name. That name is what `alias()` then gives."""
    return (
        Literal(name, types.VARCHAR) if type(node) is Function and node.name == "alias" else value
    )


def at_position(node: Position, block: Block) -> NamedValue:
    return [entry for source in block.scope.sources for entry in source.entries][node.number - 1]


def member(value: Scalar, name: str, block: Block) -> Scalar:
    """Case matters to the keys of maps, JSON and variants."""
    name = folded(name) if value.type.name.startswith(("STRUCT", "UNION")) else name
    return block.calls.verbatim(f"(({{}}).{escape(quote(name))})", (value,))


def _find_in(path: list[str], block: Block) -> tuple[Scalar, int] | None:
    """The value that the path starts with, and how many of its parts name it."""
    first, scope = path[0], block.scope
    if first in block.lambdas:
        return block.lambdas[first], 1
    for length in range(min(len(path) - 1, 3), 0, -1):
        for source in scope.named(path[:length]):
            if path[length] in source.values:
                return source.values[path[length]], length + 1
    column = scope.find(first)
    if column is not None and not (first in block.aliases and _yields_to_alias(column, block)):
        return column, 1
    if column is None and len(path) == 1 and (row := _whole_row(path, block)):
        return row, 1
    if first == "alias" and len(path) > 1 and path[1] in block.aliases:
        first, path = path[1], path[1:]
        return _alias(first, block), 2
    if first in block.aliases:
        return _alias(first, block), 1
    return (row, len(path)) if (row := _whole_row(path, block)) else None


def _yields_to_alias(column: Scalar, block: Block) -> bool:
    """In `SELECT sum(a) AS a ... GROUP BY b HAVING a > 1`, the last `a` is the sum."""
    return block.clause == "having" and column not in block.keys


def _alias(name: str, block: Block) -> Scalar:
    """An alias is hidden from its own definition, and columns come first there."""
    definition, clause = block.aliases.pop(name), block.clause
    block.clause = "select" if clause == "having" else clause
    value = definition()
    block.aliases[name], block.clause = definition, clause
    return value


def _whole_row(path: list[str], block: Block) -> Scalar | None:
    for source in block.scope.named(path):
        fields = ", ".join(f"{escape(quote(entry.name))} := {{}}" for entry in source.entries)
        return block.calls.verbatim(f"struct_pack({fields})", [e.value for e in source.entries])
    return None
