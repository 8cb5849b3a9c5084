"""The things that a FROM clause reads: tables, views, CTEs, VALUES and table functions."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import PurePath

from thalweg.algebra.relations import Join, JoinKind, Scan, Values
from thalweg.algebra.samples import SampleClause
from thalweg.algebra.scalars import Column, in_order
from thalweg.algebra.spelling import quote
from thalweg.algebra.tables import ROWID, Table
from thalweg.binder.catalog import View
from thalweg.binder.expressions.expression import bind_all
from thalweg.binder.operators import subqueries
from thalweg.binder.operators.opaque import OpaqueBuilder
from thalweg.binder.scalars.oracle import nulls
from thalweg.binder.scope import Block, BoundFrom, BoundQuery, Context, Scope, unique
from thalweg.binder.syntax import NamedTable, Summary, ValuesList, folded
from thalweg.binder.tables import table_functions


def derived(bound: BoundQuery, alias: str, renames: Sequence[str] = ()) -> BoundFrom:
    names = unique([*renames, *unique(bound.true_names())[len(renames) :]])
    scope = Scope.of(alias, names[: len(bound.columns)], bound.columns)
    return BoundFrom(bound.relation, scope, bound.order)


def bind_table(node: NamedTable, outer: Block) -> BoundFrom:
    context = outer.context
    reference, alias, renames = node.reference, node.alias, node.renames
    table = context.resolution.table(reference)  # a view that only renames one is not expanded
    target = table or context.resolution[reference].target
    name = "native" if reference.native_sql else reference.parts[-1]
    if isinstance(target, Table):
        if context.resolution[reference].spelling and not reference.native_sql:
            name = _stem(target.name)
        found = _scan(target, alias or name, renames, context.names)
        if table and reference.rowid and not found.scope.find("rowid"):
            found = _with_rowid(found, context)
    elif isinstance(target, View):
        found = derived(_expand(target, outer), alias or name, renames)
    else:
        source = ".".join(map(quote, reference.parts))
        found = table_functions.read(
            source, name, alias or _stem(name), renames, OpaqueBuilder(context)
        )
    if not alias:
        home = context.resolution[reference].database or "memory"
        qualifiers = frozenset([home, "main", *map(folded, reference.parts[:-1])])
        found.scope.sources = [found.scope.sources[0]._replace(qualifiers=qualifiers)]
    return found


def _stem(path: str) -> str:
    """The alias that DuckDB gives a file."""
    return PurePath(path).name.partition(".")[0]


def _scan(table: Table, alias: str, renames: Sequence[str], used: frozenset[str]) -> BoundFrom:
    """Only the columns that the statement names are made, so a wide table costs little."""
    fields = table.fields
    if not renames and "*" not in used and folded(alias) + "." not in used:
        fields = tuple([field for field in fields if folded(field.name) in used])
    columns = [Column(field.name, field.type, field) for field in fields]
    names = [field.name for field in fields]
    scope = Scope.of(
        alias, unique([*renames, *names[len(renames) :]]) if renames else names, columns
    )
    return BoundFrom(Scan(table, tuple(columns)), scope)


def _with_rowid(source: BoundFrom, context: Context) -> BoundFrom:
    scan, rowid = source.relation, Column("rowid", ROWID.type, ROWID)
    assert isinstance(scan, Scan)
    source.scope.sources[0].values["rowid"] = rowid
    if not context.resolution.catalog.stores_rowid(scan.table):
        context.rowids.add(rowid)
    return source._replace(relation=scan.replace(columns=(*scan.columns, rowid)))


def _expand(view: View, outer: Block) -> BoundQuery:
    context = outer.context
    assert view.query.tree is not None
    used, context.names = context.names, view.query.names
    bound = context.bind_query(view.query.tree, Block(context, None, Scope()))
    context.names = used
    bound.names = [*view.columns, *bound.names[len(view.columns) :]]
    return bound


def bind_values(node: ValuesList, outer: Block) -> BoundQuery:
    block = outer.child(Scope())
    rows = [bind_all(row, block) for row in node.rows]
    kinds = [block.calls.oracle.values_type(values) for values in zip(*rows, strict=True)]
    columns = tuple(Column(f"col{index}", kind) for index, kind in enumerate(kinds))
    cast = tuple(tuple(map(block.calls.cast, row, kinds)) for row in rows)
    bound = BoundQuery(Values(columns, cast), columns, [column.name for column in columns])
    if block.subqueries:
        inputs = subqueries.attach(subqueries.one_row(), list(block.subqueries), block)
        bound.relation = Join(inputs, bound.relation, JoinKind.INNER)
    return bound


def bind_summary(node: Summary, outer: Block) -> BoundQuery:
    """DESCRIBE needs only the columns of its subject, and SUMMARIZE the rows too."""
    builder = OpaqueBuilder(outer.context)
    bound = outer.context.bind_query(node.query, outer)
    named = list(zip(bound.true_names(), bound.columns, strict=True))
    if node.keyword == "SUMMARIZE":
        source = builder.numbered(bound.relation, dict.fromkeys(bound.columns))
        items = ", ".join(f"{builder.names[column]} AS {quote(name)}" for name, column in named)
        subject = f"SELECT {items} FROM {source}"
    else:
        subject = nulls((name, column.type) for name, column in named)
    return builder.bound(node.keyword.lower(), f"SELECT * FROM ({node.keyword} {subject})")


def sampled(source: BoundFrom, sample: SampleClause, outer: Block) -> BoundFrom:
    builder = OpaqueBuilder(outer.context, volatile=True)
    columns = in_order(source.scope.columns())
    sql = f"SELECT * FROM {builder.numbered(source.relation, columns)}"
    copies = builder.copies(columns)
    builder.carry(copies)
    relation = builder.build("sample", f"{sql} USING SAMPLE {sample}", list(copies.values()))
    return BoundFrom(relation.replace(sample=sample), source.scope.mapped(copies))
