"""Recognizes queries so simple that DuckDB need not check them.

    SELECT name, total FROM orders JOIN customers USING (customer_id) WHERE order_id = $1

Its check takes about as long as a server takes to answer that. Nothing here refuses a query or
gives it a meaning: on the least doubt DuckDB is asked, so every error is still its own.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import date, datetime
from decimal import Decimal
from enum import Enum, auto
from typing import Any, NamedTuple
from uuid import UUID

from thalweg.algebra.scalars import COMPARISONS, Literal
from thalweg.algebra.types import Family, SqlType
from thalweg.binder.catalog import Resolution
from thalweg.binder.parsing.statements import Statement
from thalweg.binder.scalars.parameters import Parameters, by_key
from thalweg.binder.syntax import (
    Cast,
    FromItem,
    Function,
    Joined,
    Modifiers,
    Name,
    NamedTable,
    Node,
    Operation,
    Parameter,
    Select,
    SelectItem,
    Star,
    folded,
)
from thalweg.recursion import recursive


class _Kind(Enum):
    """DuckDB can compare any two values of one kind."""

    BOOLEAN = auto()
    NUMBER = auto()
    TEXT = auto()
    MOMENT = auto()
    UUID = auto()
    STRING = auto()  # a constant, which takes the type of whatever it is compared with


_KINDS_OF_FAMILIES = {
    Family.BOOLEAN: _Kind.BOOLEAN,
    **dict.fromkeys((Family.INTEGER, Family.DECIMAL, Family.FLOAT, Family.DOUBLE), _Kind.NUMBER),
    Family.TEXT: _Kind.TEXT,
    **dict.fromkeys((Family.DATE, Family.TIMESTAMP, Family.TIMESTAMPTZ), _Kind.MOMENT),
    Family.UUID: _Kind.UUID,
}
_KINDS_OF_VALUES: dict[type, _Kind] = {
    bool: _Kind.BOOLEAN,
    **dict.fromkeys((int, float, Decimal), _Kind.NUMBER),
    str: _Kind.STRING,
    **dict.fromkeys((date, datetime), _Kind.MOMENT),
    UUID: _Kind.UUID,
}
_COMPARING = {*COMPARISONS, "in", "between"}
_ARITHMETIC = {"+", "-", "*", "/"}
_INEXACT = (Family.NULL, Family.OTHER)  # DuckDB may report such a type under another name
_LONGEST_TEXT = 2_000  # of a query. Beyond that, DuckDB's check is a small part of planning
_LARGEST_LIMIT = 2**62

_Tables = dict[str, dict[str, SqlType]]
"""The columns that a FROM clause offers, by their table's alias. All names are in lower case."""


class _Column(NamedTuple):
    table: str
    name: str
    type: SqlType

    @property
    def kind(self) -> _Kind | None:
        return _KINDS_OF_FAMILIES.get(self.type.family)


class _Doubt(Exception):
    """The query may well be valid, but only DuckDB can tell."""


def is_surely_valid(statement: Statement, parameters: Parameters, resolution: Resolution) -> bool:
    """If so, its result also has the names and types that the binder gives it."""
    if type(statement.tree) is not Select or len(statement.text) > _LONGEST_TEXT:
        return False
    check = _Check(by_key(parameters), resolution)
    try:
        check.select(statement.tree)
    except _Doubt:
        return False
    return len(check.used_parameters) == len(parameters or ())


def _require(certainty: object) -> None:
    if not certainty:
        raise _Doubt


class _Check:
    def __init__(self, values: Mapping[str, Any], resolution: Resolution) -> None:
        self._values = values
        self._resolution = resolution
        self.used_parameters: set[str] = set()

    def select(self, query: Select) -> None:
        _require(not (query.ctes or query.sample or query.qualify or query.distinct_on))
        _require(not (query.having or query.groups_by_all) and len(query.modifiers) <= 1)
        tables = self._tables(query.source)
        if query.where:
            self._condition(query.where.node, tables)
        aliases = [folded(item.alias) for item in query.items if item.alias]
        has_totals = any(type(item.expression.node) is Function for item in query.items)
        keys = _group_keys(query, aliases, tables) if has_totals or query.group_sets else None
        for item in query.items:
            if keys is None:
                self._item(item, tables)
            elif type(item.expression.node) is Function:
                self._total(item, tables)
            else:
                _require(_column(item.expression.node, tables) in keys)
        for modifiers in query.modifiers:
            for key in modifiers.order:
                if not _is_one_alias(key.key.node, aliases):
                    column = _column(key.key.node, tables)
                    _require(column.kind and (keys is None or column in keys))
            self._limit(modifiers)

    # FROM

    @recursive
    def _tables(self, item: FromItem | None) -> _Tables:
        if item is None or item.renames or item.sample:
            raise _Doubt
        if type(item) is Joined:
            return self._joined(item)
        if type(item) is not NamedTable or not (table := self._resolution.table(item.reference)):
            raise _Doubt
        columns = {folded(field.name): field.type for field in table.fields}
        _require(0 < len(columns) == len(table.fields))
        return {folded(item.alias or item.reference.parts[-1]): columns}

    def _joined(self, join: Joined) -> _Tables:
        _require(join.method == "REGULAR" and join.side in ("", "LEFT"))
        _require(not (join.kind or join.alias))
        left, right = self._tables(join.left), self._tables(join.right)
        _require(left.keys().isdisjoint(right))
        if join.on:
            self._condition(join.on, left | right)
        _require(join.on or len(set(join.using)) == len(join.using) > 0)
        for name in join.using:
            first, second = _column(Name((name,)), left), _column(Name((name,)), right)
            _require(first.kind and first.type is second.type)
        return left | right

    # The select list

    def _item(self, item: SelectItem, tables: _Tables) -> None:
        node = item.expression.node
        if type(node) is Star:
            _require(not (item.alias or node.exclude or node.replace or node.rename))
            aliases = [*map(folded, node.qualifier)] or tables.keys()
            _require(tables.keys() >= set(aliases))
            types = [type for alias in aliases for type in tables[alias].values()]
            _require(all(type.family not in _INEXACT for type in types))
        elif type(node) is Name:
            _require(_column(node, tables).type.family not in _INEXACT)
        else:
            _require(item.alias)  # or DuckDB would have to name it
            self._arithmetic(node, tables)

    def _total(self, item: SelectItem, tables: _Tables) -> None:
        call = item.expression.node
        if type(call) is not Function or call != Function(call.name, call.args) or not item.alias:
            raise _Doubt
        match call.name, call.args:
            case "count_star", []:
                pass
            case "count" | "min" | "max", [Name() as column]:
                self._kind(column, tables)
            case "sum" | "avg", [operand]:
                self._arithmetic(operand, tables)
            case _:
                raise _Doubt

    @recursive
    def _arithmetic(self, node: Node, tables: _Tables) -> None:
        """On columns and written numbers. Its type is DuckDB's, since the oracle gives that."""
        if type(node) is Name:
            _require(self._kind(node, tables) is _Kind.NUMBER)
        elif type(node) is Operation and node.name in _ARITHMETIC:
            varying = [arg for arg in node.args if not _is_number(arg)]
            _require(varying)
            for arg in varying:
                self._arithmetic(arg, tables)
        else:
            raise _Doubt

    # Conditions

    @recursive
    def _condition(self, node: Node, tables: _Tables) -> None:
        if type(node) is not Operation:
            _require(type(node) is Name and self._kind(node, tables) is _Kind.BOOLEAN)
        elif node.name in ("and", "or", "not"):
            for arg in node.args:
                self._condition(arg, tables)
        elif node.name in ("is null", "is not null"):
            _require(type(node.args[0]) is Name)
            self._kind(node.args[0], tables)
        else:
            kinds = {self._kind(arg, tables) for arg in node.args} - {_Kind.STRING}
            _require(len(kinds) == 1)
            _require(node.name in _COMPARING or (node.name == "like" and _Kind.TEXT in kinds))

    def _kind(self, node: Node, tables: _Tables) -> _Kind:
        if type(node) is Name:
            kind = _column(node, tables).kind
        elif type(node) is Cast and type(node.operand) is Literal:  # as in DATE '2025-01-31'
            is_moment = node.type.strip('"').lower() in ("date", "timestamp", "timestamptz")
            kind = _Kind.MOMENT if is_moment and type(node.operand.value) is str else None
        else:
            kind = _KINDS_OF_VALUES.get(type(self._constant(node)))
        if kind is None:
            raise _Doubt
        return kind

    def _constant(self, node: Node) -> Any:
        if type(node) is Literal:
            return node.value
        if type(node) is not Parameter or node.key not in self._values:
            raise _Doubt
        self.used_parameters.add(node.key)
        value = self._values[node.key]
        _require(_has_usual_type(value))
        return value

    def _limit(self, modifiers: Modifiers) -> None:
        _require(not modifiers.percent)
        for amount in filter(None, (modifiers.limit, modifiers.offset)):
            rows = self._constant(amount)
            _require(type(rows) is int and 0 <= rows < _LARGEST_LIMIT)


def _column(node: Node, tables: _Tables) -> _Column:
    """The one column that `name` or `alias.name` can mean."""
    if type(node) is not Name or len(node.parts) > 2:
        raise _Doubt
    *qualifier, name = map(folded, node.parts)
    owners = [alias for alias in qualifier or tables if name in tables.get(alias, ())]
    _require(len(owners) == 1)
    return _Column(owners[0], name, tables[owners[0]][name])


def _group_keys(query: Select, aliases: Sequence[str], tables: _Tables) -> set[_Column]:
    keys = [_column(key, tables) for key in query.group_keys]
    _require(len(query.group_sets) <= 1 and all(len(s) == len(keys) for s in query.group_sets))
    _require(all(key.kind and key.name not in aliases for key in keys))
    return set(keys)


def _is_one_alias(node: Node, aliases: Sequence[str]) -> bool:
    """In ORDER BY, an alias comes before a column or a table of that name."""
    if type(node) is not Name or (first := folded(node.parts[0])) not in aliases:
        return False
    _require(len(node.parts) == 1 and aliases.count(first) == 1)
    return True


def _is_number(node: Node) -> bool:
    return type(node) is Literal and _KINDS_OF_VALUES.get(type(node.value)) is _Kind.NUMBER


def _has_usual_type(value: Any) -> bool:
    """DuckDB gives a huge number another type, and refuses text that is not UTF-8."""
    if type(value) is int:
        return abs(value) < 2**63
    if type(value) is Decimal:
        return value.is_finite() and len(f"{value:f}") <= 38
    return type(value) is not str or value.isascii() or value.isprintable()
