"""`rowid` of tables that store none: a row's place in one plain read, shared by the whole query."""

from __future__ import annotations

from collections.abc import Iterable

from thalweg.algebra.relations import (
    Operator,
    Project,
    Read,
    Relation,
    Scan,
    Window,
    With,
    map_inputs,
    walk,
)
from thalweg.algebra.scalars import Buffer, Call, Column, Literal, columns_of
from thalweg.algebra.tables import ROWID, Field, Table
from thalweg.algebra.windows import row_number
from thalweg.recursion import recursive


def numbered(relation: Relation, outputs: Iterable[Column], made: set[Column]) -> Relation:
    """A scan whose rowid is read now reads a numbered copy. The others stay open to pushdown."""
    needed = set(outputs)
    for operator in walk(relation):
        assert isinstance(operator, Operator)
        needed.update(operator.stored if type(operator) is Read else columns_of(operator.scalars()))
    copies: dict[Table, tuple[Buffer, Relation, dict[Field | None, Column]]] = {}

    @recursive
    def rewrite(node: Relation) -> Relation:
        if not isinstance(node, Scan) or made.isdisjoint(node.columns):
            return map_inputs(node, rewrite)
        if node.columns[-1] not in needed:
            return node.replace(columns=node.columns[:-1])
        if node.table not in copies:
            copies[node.table] = Buffer(node.table.name), *_copy(node.table)
        buffer, _, stored = copies[node.table]
        return Read(buffer, node.columns, tuple(stored[column.field] for column in node.columns))

    relation = rewrite(relation)
    for buffer, copy, _ in copies.values():
        relation = With(copy, relation, buffer)
    return relation


def _copy(table: Table) -> tuple[Relation, dict[Field | None, Column]]:
    scan = Scan(table, tuple(Column(field.name, field.type, field) for field in table.fields))
    # Asked for fewer columns, a source might take them from an index, in that index's order.
    forced = scan.columns if table.indexes or table.keys else ()
    number, rowid = Column("row_number", ROWID.type), Column("rowid", ROWID.type)
    counted = Window(scan, ((number, row_number(also_read=forced)),))
    from_zero = Call("-", (number, Literal(1, ROWID.type)), ROWID.type)
    stored = {column.field: column for column in scan.columns} | {ROWID: rowid}
    return Project(counted, ((rowid, from_zero),)), stored
