"""Binds a whole statement: DuckDB checks it, and its algebra gets DuckDB's names and types."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import duckdb

from thalweg.algebra.relations import Query, With
from thalweg.algebra.scalars import in_order
from thalweg.algebra.spelling import quote, spell_string
from thalweg.binder.catalog import SHAPES, Catalog, Resolution
from thalweg.binder.parsing.statements import Statement
from thalweg.binder.queries.query import bind_query
from thalweg.binder.queries.set_operations import cast_columns
from thalweg.binder.scalars.calls import Calls
from thalweg.binder.scalars.oracle import Heading, Oracle, refines
from thalweg.binder.scalars.parameters import Parameters, by_key
from thalweg.binder.scope import Block, BoundQuery, Context, Scope
from thalweg.binder.simple_queries import is_surely_valid
from thalweg.binder.syntax import (
    Edit,
    spliced,
)
from thalweg.binder.tables import pivots, rowids
from thalweg.errors import QueryError
from thalweg.recursion import refusing_deep_queries


def bind(
    statement: Statement,
    parameters: Parameters,
    catalog: Catalog,
    connection: duckdb.DuckDBPyConnection,
) -> Query:
    """The algebra of a query, with the names and types that DuckDB gives its text."""
    return bind_resolved(statement, parameters, Resolution(statement, catalog), lambda: connection)


def bind_resolved(
    statement: Statement,
    parameters: Parameters,
    resolution: Resolution,
    connect: Callable[[], duckdb.DuckDBPyConnection],
) -> Query:
    """Likewise, with the tables looked up. It calls `connect` only if it has a question."""
    if statement.kind != "query":
        raise QueryError("Only a query can read a database")
    with refusing_deep_queries():
        catalog = resolution.catalog
        statement = pivots.with_values(statement, catalog)
        if statement is not resolution.statement:  # a PIVOT has been rewritten
            resolution = Resolution(statement, catalog)
        oracle = Oracle(connect, catalog.cursor)
        check = partial(_check, statement, parameters, resolution, oracle)
        heading = None if is_surely_valid(statement, parameters, resolution) else check()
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
        try:
            bound = bind_query(statement.tree, root)
        except QueryError:
            if heading is None:
                check()  # for DuckDB's own words, as on a product of decimals that is too wide
            raise
        return _finished(bound, heading, root) if heading else _as_bound(bound)


def _as_bound(bound: BoundQuery) -> Query:
    return Query(bound.sorted(), tuple(bound.columns), tuple(bound.names))


def check_without_values(
    statement: Statement, resolution: Resolution, connection: duckdb.DuckDBPyConnection
) -> None:
    """As PREPARE checks it. One that DuckDB could not be stopped in is checked when it runs."""
    if not (statement.open_pivots or resolution.is_large):
        oracle = Oracle(lambda: connection, resolution.catalog.cursor)
        _put_databases_on_path(resolution, oracle)
        oracle.rows(f"PREPARE checked AS {resolution.spelled(statement)}")
        oracle.rows("DEALLOCATE checked")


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
    _put_databases_on_path(resolution, oracle)
    spellings = resolution.spellings(statement)
    if statement.surplus and (heading := _quick_check(statement, spellings, describe)):
        return heading
    return describe(spliced(statement.text, spellings))


def _put_databases_on_path(resolution: Resolution, oracle: Oracle) -> None:
    """So that DuckDB finds the shadows of the tables that have bare names."""
    databases = dict.fromkeys(meaning.database for meaning in resolution if meaning.database)
    if databases:
        home = "coalesce(nullif(current_setting('search_path'), ''), 'memory.main')"
        others = "".join(f",{quote(database)}.main" for database in databases)
        oracle.rows(f"SET search_path = {home} || {spell_string(others)}")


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


def _finished(bound: BoundQuery, heading: Heading, root: Block) -> Query:
    if len(heading) != len(bound.columns):
        raise QueryError("Unsupported syntax: the select list cannot be expanded")
    kinds = [
        column.type if refines(column.type, kind) else kind
        for column, (_, kind) in zip(bound.columns, heading, strict=True)
    ]
    relation, columns = cast_columns(bound, kinds, root)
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
