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
from typing import Any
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

_Columns = dict[str, SqlType]
_Tables = dict[str, _Columns]
"""What a FROM clause offers, by alias. All names are in lower case."""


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
        groups = query.group_sets or query.groups_by_all or query.having or query.distinct
        _require(not (groups or query.ctes or query.qualify or query.sample))
        _require(len(query.modifiers) <= 1)
        tables = self._tables(query.source)
        if query.where:
            self._condition(query.where.node, tables)
        if type(query.items[0].expression.node) is Function:
            _require(not query.modifiers)
            for item in query.items:
                self._total(item, tables)
            return
        for item in query.items:
            self._item(item, tables)
        for modifiers in query.modifiers:
            self._order_and_limit(modifiers, query.items, tables)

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
            first, second = _type_of((name,), left), _type_of((name,), right)
            _require(first is second and first.family in _KINDS_OF_FAMILIES)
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
            _require(_type_of(node.parts, tables).family not in _INEXACT)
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
            kind = _KINDS_OF_FAMILIES.get(_type_of(node.parts, tables).family)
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

    # ORDER BY and LIMIT

    def _order_and_limit(
        self, modifiers: Modifiers, items: Sequence[SelectItem], tables: _Tables
    ) -> None:
        aliases = [folded(item.alias) for item in items if item.alias]
        for key in modifiers.order:
            name = key.key.node
            if type(name) is not Name:
                raise _Doubt
            if len(name.parts) == 1 and folded(name.parts[0]) in aliases:
                _require(aliases.count(folded(name.parts[0])) == 1)
            else:
                self._kind(name, tables)
        _require(not modifiers.percent)
        for amount in filter(None, (modifiers.limit, modifiers.offset)):
            rows = self._constant(amount)
            _require(type(rows) is int and 0 <= rows < _LARGEST_LIMIT)


def _type_of(parts: Sequence[str], tables: _Tables) -> SqlType:
    """That of the one column which `name` or `alias.name` can mean."""
    name = folded(parts[-1])
    if len(parts) == 1:
        found = [columns[name] for columns in tables.values() if name in columns]
        _require(len(found) == 1)
        return found[0]
    columns = tables.get(folded(parts[0]), {})
    _require(len(parts) == 2 and name in columns)
    return columns[name]


def _is_number(node: Node) -> bool:
    return type(node) is Literal and _KINDS_OF_VALUES.get(type(node.value)) is _Kind.NUMBER


def _has_usual_type(value: Any) -> bool:
    """DuckDB gives a huge number another type, and refuses text that is not UTF-8."""
    if type(value) is int:
        return abs(value) < 2**63
    if type(value) is Decimal:
        return value.is_finite() and len(f"{value:f}") <= 38
    return type(value) is not str or value.isascii() or value.isprintable()
