"""One scan of a table that keeps the rows and columns of several, and stands in for them all."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from thalweg.algebra.relations import Filter, Read, Relation, Scan, map_inputs, walk
from thalweg.algebra.scalars import Buffer, Column, Predicates, RuntimeFilter, all_of, any_of
from thalweg.algebra.tables import LOCAL, Table
from thalweg.recursion import recursive

TableKey = tuple[str, str]
"""The engine and the reference, which are the same however a query spells the table's name."""


def table_key(table: Table) -> TableKey:
    return table.engine, table.reference


def remote_scans(relation: Relation) -> dict[TableKey, list[Scan]]:
    scans: dict[TableKey, list[Scan]] = {}
    for node in walk(relation):
        if isinstance(node, Scan) and node.table.engine != LOCAL:
            scans.setdefault(table_key(node.table), []).append(node)
    return scans


def read_apart(statements: Iterable[Iterable[Table]]) -> set[TableKey]:
    """The tables without transactions that several statements read, and may see in two states."""
    seen: set[TableKey] = set()
    repeated: set[TableKey] = set()
    for tables in statements:
        read = {table_key(table) for table in tables if not table.transactional}
        repeated |= read & seen
        seen |= read
    return repeated


def merged(scans: Sequence[Scan]) -> Scan:
    """A scan of every row and column that one of these keeps."""
    columns: dict[str, Column] = {}
    for scan in scans:
        for column in scan.columns:
            columns.setdefault(_field_name(column), Column(column.name, column.type, column.field))
    wanted = [
        all_of(_conditions(scan)).substitute({c: columns[_field_name(c)] for c in scan.columns})
        for scan in scans
    ]
    needs_every_row = not all(map(_conditions, scans))
    predicates = () if needs_every_row else (any_of(wanted),)
    return Scan(scans[0].table, tuple(columns.values()), predicates)


def reader(scan: Scan, shared: Scan, buffer: Buffer) -> Relation:
    """The rows of a scan, from the buffer that holds those of the shared one."""
    stored = {_field_name(column): column for column in shared.columns}
    read = Read(buffer, scan.columns, tuple([stored[_field_name(c)] for c in scan.columns]))
    if conditions := _conditions(scan):
        return Filter(read, conditions, keep=scan.keep)
    return read.replace(keep=scan.keep)


@recursive
def replaced(relation: Relation, replacements: Mapping[Relation, Relation]) -> Relation:
    return replacements.get(relation) or map_inputs(relation, lambda i: replaced(i, replacements))


def _conditions(scan: Scan) -> Predicates:
    """Key filters are left out, since a join above applies their conditions again."""
    return tuple([p for p in scan.predicates if not isinstance(p, RuntimeFilter)])


def _field_name(column: Column) -> str:
    assert column.field is not None
    return column.field.name
