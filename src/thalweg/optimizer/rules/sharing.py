"""Fetch once a table that a query reads several times."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from thalweg.algebra.relations import (
    Filter,
    Operator,
    Read,
    Relation,
    Scan,
    With,
    map_inputs,
    walk,
)
from thalweg.algebra.scalars import Buffer, Column, all_of, any_of
from thalweg.algebra.tables import LOCAL, Field, Table
from thalweg.cascades import Pattern, rule
from thalweg.optimizer.context import Context
from thalweg.optimizer.normalize.conditions import simplified


@rule(Pattern(Operator, when=lambda operator: operator.props.is_query))
def share_scans(context: Context, _: Operator) -> Iterator[Relation]:
    """One scan that keeps the rows and columns of several can stand in for them all.

    Each then applies its own conditions to the copy. Nothing can be pushed into a shared scan, so
    this is offered beside the query as written, and only where the scans alone would cost more.
    """
    query, context.query = context.query, None
    if query is None:
        return
    scans: dict[Table, list[Scan]] = {}
    for node in walk(query):
        if isinstance(node, Scan) and node.table.engine != LOCAL:
            scans.setdefault(node.table, []).append(node)
    shared: dict[Buffer, Scan] = {}
    readers: dict[Relation, Relation] = {}
    for table, several in scans.items():
        if len(several) > 1:
            merged = _merged(several)
            if context.rough_cost(merged) < sum(map(context.native_cost, several)):
                shared[buffer := Buffer(table.name)] = merged
                readers |= {scan: _reader(scan, merged, buffer) for scan in several}
    for scan, reader in readers.items():  # its conditions have thinned the shared rows already
        context.estimate.remember(reader, context.estimate(scan))
    if shared:
        query = _replaced(query, readers)
        for buffer, merged in shared.items():
            query = With(merged, query, buffer)
            context.estimate.declare(buffer, context.estimate(merged))
        yield query


def _merged(scans: Sequence[Scan]) -> Scan:
    columns: dict[Field | None, Column] = {}
    for scan in scans:
        for column in scan.columns:
            columns.setdefault(column.field, Column(column.name, column.type, column.field))
    wanted = [
        all_of(scan.predicates).substitute({c: columns[c.field] for c in scan.columns})
        for scan in scans
    ]
    return Scan(scans[0].table, tuple(columns.values()), tuple(simplified([any_of(wanted)])))


def _reader(scan: Scan, merged: Scan, buffer: Buffer) -> Relation:
    stored = {column.field: column for column in merged.columns}
    read = Read(buffer, scan.columns, tuple([stored[column.field] for column in scan.columns]))
    if not scan.predicates:
        return read.replace(keep=scan.keep)
    return Filter(read, scan.predicates, keep=scan.keep)


def _replaced(relation: Relation, replacements: Mapping[Relation, Relation]) -> Relation:
    return replacements.get(relation) or map_inputs(relation, lambda i: _replaced(i, replacements))
