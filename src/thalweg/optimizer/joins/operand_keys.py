"""The keys of every kind that each operand of a join graph could be filtered by."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from thalweg.algebra.equality import join_keys
from thalweg.algebra.properties import null_rejected
from thalweg.algebra.relations import Filter, JoinKind, Limit, Project, Relation, Scan
from thalweg.algebra.runtime_filters import Span, has_ranges, is_exact
from thalweg.algebra.scalars import FALSE, Column, Literal, Scalar, columns_of, in_order, only_if
from thalweg.algebra.tables import LOCAL
from thalweg.optimizer.join_graph.connections import Connections
from thalweg.optimizer.join_graph.graph import is_single, operands_in, positions
from thalweg.optimizer.join_graph.suppliers import key_suppliers
from thalweg.optimizer.joins.trees import Access
from thalweg.optimizer.loose_keys import KeyPair, combined, loose_keys
from thalweg.optimizer.scan_keys import forms
from thalweg.optimizer.sites import Sites, expressions
from thalweg.optimizer.tuning import MAX_KEY_COLUMNS

_BINDING = (JoinKind.INNER, JoinKind.SEMI)  # a row that has no match in one of these is dropped


class _Key(NamedTuple):
    own: Scalar
    key: Scalar
    owners: int  # the operands that the key reads


class OperandKeys:
    def __init__(self, connections: Connections, sites: Sites) -> None:
        self._connections = connections
        self._sites = sites
        self._equal = key_suppliers(connections)
        self._usable: dict[Access, list[_Key]] = {}
        graph = connections.graph
        binding = [position for position, link in enumerate(graph.links) if link.kind in _BINDING]
        self._binding = sum([1 << position for position in binding])
        self._empty = sum([1 << p for p in binding if _seems_empty(graph.operands[p])])
        semi = [c for link in graph.links if link.kind is JoinKind.SEMI for c in link.conditions]
        self._restrictions = [*graph.predicates, *semi]

    def supplied(self, access: Access, supplier: int) -> list[KeyPair]:
        """Those that a set of other operands can supply."""
        if (usable := self._usable.get(access)) is None:
            usable = self._usable[access] = self._find(access)
        available = self._connections.needed(supplier)
        exact: dict[Scalar, Scalar] = {}
        loose = []
        for own, key, owners in usable:
            if owners & supplier and key.columns <= available:
                if not is_exact((own, key)):
                    loose.append((own, key))
                elif len(exact) < MAX_KEY_COLUMNS:
                    exact[own] = key
        return combined([*exact.items(), *loose]) if loose else [*exact.items()]

    def _find(self, access: Access) -> list[_Key]:
        keys = [*map(_Key._make, self._equal[access.operand]), *self._loose(access)]
        keys += self._of_empty_operands(access)
        if type(scan := access.expression) is not Scan:
            return keys
        if access.engine == LOCAL:
            return []
        suppliers = [key.owners for key in keys]
        return [
            _Key(*form, owners)
            for own, key, owners in keys
            for form in forms(self._sites, scan, (own, key), is_alone=suppliers.count(owners) == 1)
        ]

    def _loose(self, access: Access) -> list[_Key]:
        """An operand that is left or anti joined is restricted only by its own conditions."""
        connections, operand = self._connections, access.operand
        own, is_binding = connections.needed(operand), operand & self._binding
        conditions = [
            condition
            for condition in (
                self._restrictions if is_binding else connections.link(operand).conditions
            )
            if not condition.columns.isdisjoint(own) and not self._is_shipped(access, condition)
        ]
        if not conditions:
            return []
        read = columns_of(conditions) - own
        others = frozenset([c for c in read if connections.owners.get(c, 0) & self._binding])
        pairs = loose_keys(conditions, own, others, partial(self._through_join, operand))
        return [_Key(mine, key, connections.mask_of(key.columns)) for mine, key in pairs]

    def _through_join(self, operand: int, conditions: Sequence[Scalar]) -> KeyPair | None:
        """An operand's join key, and its values in the rows of others that pass the conditions."""
        connections = self._connections
        pairs: list[KeyPair]
        for condition in conditions:
            read = connections.mask_of(condition.columns)
            if not condition.columns <= connections.owners.keys():
                continue
            if not read & ~self._binding:
                near = [key for key in self._equal[operand] if key[2] & self._binding]
                keys = [key for key in near if key[2] & read]
                keys = keys or [key for key in near if key[2] & connections.around(read)]
                pairs = [(own, key) for own, key, _ in keys if type(key) is Column]
            elif operand & self._binding and is_single(read) and null_rejected([condition]):
                # It fails on the nulls with which a left join pads, so it needs a match.
                link, sides = connections.link(read), map(connections.needed, (operand, read))
                pairs = [*join_keys(link.conditions, *sides)] if link.kind is JoinKind.LEFT else []
            else:
                continue
            for own, key in pairs[:1]:
                beside = [c for c in conditions if _is_within(connections, c, read)]
                return own, only_if(beside, key)
        return None

    def _is_shipped(self, access: Access, condition: Scalar) -> bool:
        """Whether it compares a table with a single row, which its source can be sent instead.

        The source then uses its index just as well, and can go on with the work above the join.
        """
        connections, sites = self._connections, self._sites
        if type(access.expression) is not Scan or access.operand in connections.requires:
            return False
        others = positions(connections.mask_of(condition.columns) & ~access.operand)
        accepts = sites.engines[access.engine].accepts
        return all(
            row.max_rows <= 1 and all(accepts(column.type) for column in row.columns)
            for row in [connections.graph.operands[position].props for position in others]
        ) and sites.evaluates(access.engine, condition)

    def _of_empty_operands(self, access: Access) -> list[_Key]:
        """An operand that seems empty gives an endless range for each row, however it is joined.

        So nothing is fetched if it proves empty, and otherwise the filter is dropped.
        """
        if not (empty := self._empty & ~access.operand):
            return []
        rows = access.expression
        columns = rows.columns if type(rows) is Scan else in_order(rows.props.columns)
        if (column := next((c for c in columns if has_ranges(c.type)), None)) is None:
            return []
        endless = Span.of(Literal(None, column.type), Literal(None, column.type), ())
        return [_Key(column, endless, operand) for operand in operands_in(empty)]


def _is_within(connections: Connections, scalar: Scalar, operands: int) -> bool:
    return all(connections.owners.get(column, 0) & operands for column in scalar.columns)


def _seems_empty(relation: Relation) -> bool:
    while isinstance(operator := expressions(relation)[0], Filter | Project | Limit):
        relation = operator.input
    return type(operator) is Scan and (operator.table.rows == 0 or FALSE in operator.predicates)
