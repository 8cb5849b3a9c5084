"""Whole queries, from a checked statement to its algebra."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import duckdb
from sqlglot import exp

from thalweg.algebra.relations import Project, Query, With
from thalweg.algebra.scalars import Column, in_order
from thalweg.algebra.spelling import quote, spell_string
from thalweg.binder import ctes, limits, modifiers, pivots, rowids, subqueries, tables
from thalweg.binder.calls import Calls
from thalweg.binder.catalog import SHAPES, Catalog, Resolution
from thalweg.binder.from_clause import bind_source
from thalweg.binder.opaque import Builder
from thalweg.binder.oracle import Heading, Oracle, nulls, refines
from thalweg.binder.parameters import Parameters, by_key
from thalweg.binder.parsing.statements import Statement
from thalweg.binder.scope import Block, Bound, Context, Scope, default_name
from thalweg.binder.selects import bind_select
from thalweg.binder.set_operations import bind_set_operation, conformed
from thalweg.binder.syntax import MODIFIERS, Edit, Name, Scoped, folded, node_of, spliced
from thalweg.cancellation import checkpoint
from thalweg.errors import QueryError


def bind(
    statement: Statement,
    parameters: Parameters,
    catalog: Catalog,
    connection: duckdb.DuckDBPyConnection,
) -> Query:
    """The algebra of a query, with the names and types that DuckDB gives its text."""
    if statement.kind != "query":
        raise QueryError("Only a query can read a database")
    with limits.deep_recursion():
        statement = pivots.with_values(statement, catalog)
        oracle, resolution = Oracle(connection, catalog.cursor), Resolution(statement, catalog)
        heading = _check(statement, parameters, resolution, oracle)
        context = Context(
            Calls(oracle),
            resolution,
            by_key(parameters),
            statement.names,
            statement.text,
            bind_query,
        )
        root = Block(context, None, Scope())
        assert statement.tree is not None
        return _finished(bind_query(statement.tree, root), heading, root)


def _check(
    statement: Statement, parameters: Parameters, resolution: Resolution, oracle: Oracle
) -> Heading:
    """DuckDB binds the text to the tables' shadows, so what follows may assume that it is valid."""
    describe = partial(oracle.describe, parameters=parameters, large=resolution.is_large)
    shapes = [
        (r.start, r.end, shape) for r in statement.references if (shape := resolution.shape(r))
    ]
    all_shaped = len(shapes) == len(statement.references)
    if all_shaped and (heading := _quick_check(statement, shapes, describe)):
        return heading
    databases = dict.fromkeys(meaning.database for meaning in resolution if meaning.database)
    if databases:
        home = "coalesce(nullif(current_setting('search_path'), ''), 'memory.main')"
        others = "".join(f",{quote(database)}.main" for database in databases)
        oracle.rows(f"SET search_path = {home} || {spell_string(others)}")
    spellings = resolution.spellings(statement)
    if statement.surplus and (heading := _quick_check(statement, spellings, describe)):
        return heading
    return describe(spliced(statement.text, spellings))


def _quick_check(
    statement: Statement, tables: Sequence[Edit], describe: Callable[[str], Heading]
) -> Heading | None:
    """Checks the text with its long lists cut short, and gives nothing if an edit might show.

    It would in an error, or in a column that is named after the text of its expression.
    """
    cuts = [(start, end, "") for start, end in statement.surplus]
    try:
        heading = describe(spliced(statement.text, [*tables, *cuts]))
    except QueryError:
        return None
    names_shape = any(SHAPES in name for name, _ in heading)
    names_list = bool(cuts) and any(" IN (" in name for name, _ in heading)
    return None if names_shape or names_list else heading


def _finished(bound: Bound, heading: Heading, root: Block) -> Query:
    if len(heading) != len(bound.columns):
        raise QueryError("Unsupported syntax: the select list cannot be expanded")
    kinds = [
        column.type if refines(column.type, kind) else kind
        for column, (_, kind) in zip(bound.columns, heading, strict=True)
    ]
    relation, columns = conformed(bound, kinds, root)
    for buffer, definition in reversed(root.context.shared):
        relation = With(definition, relation, buffer)
    if root.context.rowids:
        outputs = [*columns, *(key.column for key in bound.order)]
        relation = rowids.numbered(relation, outputs, root.context.rowids)
    if unresolved := in_order(relation.props.outer):
        raise QueryError(
            f"Unsupported syntax: {unresolved[0].name} cannot be read where it is used"
        )
    names = tuple(
        bound.true_names()[at] if SHAPES in name else name for at, (name, _) in enumerate(heading)
    )
    return Query(replace(bound, relation=relation).sorted(), columns, names)


def bind_query(node: exp.Expr, outer: Block) -> Bound:
    context = outer.context
    if (binder := _BINDERS.get(type(node))) is None:
        raise QueryError(f"Unsupported syntax: {node.key.upper()} in place of a query")
    checkpoint()
    context.depth += 1
    limits.CHAIN.check(context.depth)
    bound = binder(node, outer)
    context.depth -= 1
    if isinstance(node, exp.Select | exp.Subquery | Scoped):
        return _told_apart(bound) if context.depth else bound
    return _modified(bound, node, outer)


def _modified(bound: Bound, node: exp.Expr, outer: Block) -> Bound:
    return modifiers.limited(_ordered(bound, node, outer), node, outer)


def _wrapped(node: exp.Expr, outer: Block) -> Bound:
    """A query in parentheses or under WITH, and the ORDER BY and LIMIT that follow each."""
    around: list[exp.Expr] = []
    while isinstance(node, exp.Subquery | Scoped):
        ctes.define(node.args.get("ctes", ()), outer)
        if any(map(node.args.get, MODIFIERS)):
            around.insert(0, node)
        node = node.this
    if type(node) is exp.Select:
        return bind_select(node, outer, around)
    bound = bind_query(node, outer)
    for parentheses in around:
        bound = _modified(bound, parentheses, outer)
    return bound


def _told_apart(bound: Bound) -> Bound:
    """A column that is selected twice makes two, since grouping sets may null only one."""
    if len(set(bound.columns)) == len(bound.columns):
        return bound
    columns: dict[Column, Column] = {}
    for column in bound.columns:
        columns[Column(column.name, column.type) if column in columns else column] = column
    copies = tuple((copy, column) for copy, column in columns.items() if copy is not column)
    return replace(bound, relation=Project(bound.relation, copies), columns=list(columns))


def _ordered(bound: Bound, node: exp.Expr, outer: Block) -> Bound:
    """ORDER BY after a set operation may repeat a select item of any branch."""
    if not (order := node.args.get("order")):
        return bound
    names = bound.true_names()
    spellings = [*((name, i) for i, name in enumerate(names)), *bound.spellings]
    positions = {folded(text): position for text, position in reversed(spellings)}

    def find(leaf: exp.Expr) -> int | None:
        key = node_of(leaf)
        position = modifiers.position_of(key, positions)
        if position is None:
            position = positions.get(folded(leaf.args["text"]))
        if position is None and type(key) is Name:
            return positions.get(folded(key.parts[-1]))
        if position is None:  # it may differ in its spaces and parentheses
            wanted = folded(default_name(leaf.args["text"]))
            return next((i for t, i in spellings if folded(default_name(t)) == wanted), None)
        return position

    block = outer.child(Scope.of("", names, bound.columns))
    keys = modifiers.order_keys(order, bound.columns, find, block)
    scalars = [key for key, _, _ in keys if not isinstance(key, int)]
    relation = subqueries.attach(bound.relation, scalars, block)
    projection = modifiers.Projection(relation, correlated=True)
    sort = modifiers.sort_order(keys, bound.columns, projection)
    return replace(bound, order=sort, relation=projection.relation())


def _pivot(node: exp.Pivot, outer: Block) -> Bound:
    clause = node.args["clause"]
    return pivots.pivoted(bind_source(node.this, outer), clause.args["text"].upper(), clause, outer)


def _summary(node: exp.Summarize, outer: Block) -> Bound:
    """DESCRIBE needs only the columns of its subject, and SUMMARIZE the rows too."""
    builder, keyword = Builder(outer.context), node.args["table"]
    if type(node.this) is exp.Table:
        relation, scope, _ = bind_source(node.this, outer)
        named = [(e.name, e.value) for e in scope.star if isinstance(e.value, Column)]
    else:
        bound = bind_query(node.this, outer)
        relation, named = bound.relation, [*zip(bound.true_names(), bound.columns, strict=True)]
    if keyword == "SUMMARIZE":
        source = builder.numbered(relation, dict.fromkeys(column for _, column in named))
        items = ", ".join(f"{builder.names[column]} AS {quote(name)}" for name, column in named)
        subject = f"SELECT {items} FROM {source}"
    else:
        subject = nulls((name, column.type) for name, column in named)
    return builder.bound(folded(keyword), f"SELECT * FROM ({keyword} {subject})")


_BINDERS: dict[type, Callable[[Any, Block], Bound]] = {
    exp.Select: bind_select,
    exp.Values: tables.bind_values,
    exp.Pivot: _pivot,
    exp.Summarize: _summary,
    **dict.fromkeys((exp.Subquery, Scoped), _wrapped),
    **dict.fromkeys((exp.Union, exp.Intersect, exp.Except), bind_set_operation),
}
