"""The things that a FROM clause reads: tables, views, CTEs, VALUES and table functions."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import PurePath

from sqlglot import exp

from thalweg.algebra.relations import Join, JoinKind, Scan, Values
from thalweg.algebra.scalars import Column, in_order
from thalweg.algebra.spelling import quote
from thalweg.algebra.tables import Table
from thalweg.binder import limits, subqueries, table_functions
from thalweg.binder.catalog import View
from thalweg.binder.expressions import bind_all
from thalweg.binder.opaque import Builder
from thalweg.binder.rowids import ROWID
from thalweg.binder.scope import Block, Bound, Context, Scope, Tables, unique
from thalweg.binder.syntax import Reference, folded, node_of


def alias_of(node: exp.Expr) -> tuple[str, Sequence[str]]:
    """A table's alias, and the names that it gives the first columns."""
    alias = node.args.get("alias")
    return (alias.name, [column.name for column in alias.columns]) if alias else ("", ())


def derived(bound: Bound, alias: str, renames: Sequence[str] = ()) -> Tables:
    names = unique([*renames, *unique(bound.true_names())[len(renames) :]])
    scope = Scope.of(alias, names[: len(bound.columns)], bound.columns)
    return Tables(bound.relation, scope, bound.order)


def bind_table(node: exp.Table, outer: Block) -> Tables:
    context = outer.context
    context.references += 1
    limits.TABLE_REFERENCES.check(context.references)
    alias, renames = alias_of(node)
    if "cte" in node.args:
        cte, recurring = node.args["cte"]
        return derived(context.ctes[cte](recurring), alias or cte.name, renames)
    if "reference" not in node.args:
        return table_functions.call(node, alias, renames, outer)
    reference: Reference = node.args["reference"]
    target = context.resolution[reference].target
    with_rowid = context.resolution.table(reference) if reference.rowid else None
    target = with_rowid or target
    name = "native" if reference.native_sql else reference.parts[-1]
    if isinstance(target, Table):
        if context.resolution[reference].spelling and not reference.native_sql:
            name = _stem(target.name)
        found = _scan(target, alias or name, renames, context.names)
        if with_rowid and not found.scope.find("rowid"):
            found = _with_rowid(found, context)
    elif isinstance(target, View):
        found = derived(_expand(target, outer), alias or name, renames)
    else:
        source = ".".join(map(quote, reference.parts))
        found = table_functions.read(source, name, alias or _stem(name), renames, Builder(context))
    if not alias:
        home = context.resolution[reference].database or "memory"
        qualifiers = frozenset([home, "main", *map(folded, reference.parts[:-1])])
        found.scope.sources = [found.scope.sources[0]._replace(qualifiers=qualifiers)]
    return found


def _stem(path: str) -> str:
    """The alias that DuckDB gives a file."""
    return PurePath(path).name.partition(".")[0]


def _scan(table: Table, alias: str, renames: Sequence[str], used: frozenset[str]) -> Tables:
    """Only the columns that the statement names are made, so a wide table costs little."""
    fields = table.fields
    if not renames and "*" not in used and folded(alias) + "." not in used:
        fields = tuple([field for field in fields if folded(field.name) in used])
    columns = [Column(field.name, field.type, field) for field in fields]
    names = [field.name for field in fields]
    scope = Scope.of(
        alias, unique([*renames, *names[len(renames) :]]) if renames else names, columns
    )
    return Tables(Scan(table, tuple(columns)), scope)


def _with_rowid(source: Tables, context: Context) -> Tables:
    scan, rowid = source.relation, Column("rowid", ROWID.type, ROWID)
    assert isinstance(scan, Scan)
    source.scope.sources[0].values["rowid"] = rowid
    if not context.resolution.catalog.stores_rowid(scan.table):
        context.rowids.add(rowid)
    return source._replace(relation=scan.replace(columns=(*scan.columns, rowid)))


def _expand(view: View, outer: Block) -> Bound:
    context = outer.context
    assert view.query.tree is not None
    used, context.names = context.names, view.query.names
    bound = context.bind_query(view.query.tree, Block(context, None, Scope()))
    context.names = used
    bound.names = [*view.columns, *bound.names[len(view.columns) :]]
    return bound


def bind_values(node: exp.Values, outer: Block) -> Bound:
    block = outer.child(Scope())
    rows = [
        bind_all([node_of(leaf) for leaf in row.expressions], block) for row in node.expressions
    ]
    kinds = [block.calls.oracle.values_type(values) for values in zip(*rows, strict=True)]
    columns = tuple(Column(f"col{index}", kind) for index, kind in enumerate(kinds))
    cast = tuple(tuple(map(block.calls.cast, row, kinds)) for row in rows)
    bound = Bound(Values(columns, cast), columns, [column.name for column in columns])
    if block.subqueries:
        inputs = subqueries.attach(subqueries.one_row(), list(block.subqueries), block)
        bound.relation = Join(inputs, bound.relation, JoinKind.INNER)
    return bound


def sampled(source: Tables, sample: exp.Expr, outer: Block) -> Tables:
    builder = Builder(outer.context, volatile=True)
    columns = in_order(source.scope.columns())
    sql = f"SELECT * FROM {builder.numbered(source.relation, columns)}"
    copies = builder.copies(columns)
    builder.carry(copies)
    relation = builder.build(
        "sample", f"{sql} USING SAMPLE {sample.args['text']}", list(copies.values())
    )
    return Tables(relation, source.scope.mapped(copies))
