"""PIVOT and UNPIVOT. DuckDB runs the clause, over a bound input."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import cycle
from typing import Any, cast

from thalweg.algebra.equality import interchangeable
from thalweg.algebra.relations import Aggregate, Opaque, Relation, projected
from thalweg.algebra.scalars import AggregateCall, Column, Literal, Scalar
from thalweg.algebra.spelling import quote, spell_string
from thalweg.binder.catalog import Catalog
from thalweg.binder.expressions.expression import bind
from thalweg.binder.operators.opaque import OpaqueBuilder
from thalweg.binder.operators.projection import Projection
from thalweg.binder.parsing.statements import Statement, parse
from thalweg.binder.scalars.literals import with_fixed_type
from thalweg.binder.scope import Block, BoundFrom, BoundQuery, Scope, unique
from thalweg.binder.syntax import Form, Pivot, PivotCells, folded, spliced

_NO_VALUE = "thalweg_no_value"


def pivoted(source: BoundFrom, pivot: Pivot, outer: Block) -> BoundQuery:
    """A column that the clause does not mention passes through, so a filter on it can sink.

    In `PIVOT sales ON year USING sum(amount)`, that is every column but `year` and `amount`.
    """

    def is_mentioned(name: str) -> bool:
        return pivot.mentioned is None or folded(name) in pivot.mentioned

    star = source.scope.star
    projection = Projection(source.relation, correlated=False)
    inputs = {
        name: projection.column(entry.value, name)
        for name, entry in zip(unique(entry.name for entry in star), star, strict=True)
        if not pivot.groups or folded(name) in pivot.groups or is_mentioned(name)
    }
    rows = BoundFrom(
        projection.relation(), Scope.of(source.scope.sources[0].alias, inputs, inputs.values())
    )
    builder = OpaqueBuilder(outer.context)
    sql = _applied(pivot.clause, rows, builder, outer)
    bound = builder.bound(pivot.keyword, sql)
    if pivot.keyword == "unpivot":
        return replace(bound, relation=_unpivoted(pivot, inputs, bound, builder, sql))
    if pivot.cells and (relation := _in_two_steps(pivot.cells, rows, bound.columns, outer)):
        return replace(bound, relation=relation)
    for output in bound.columns:
        is_group = output.name in inputs and not is_mentioned(output.name)
        if is_group and interchangeable(output.type, inputs[output.name].type):
            builder.passed.append((output, inputs[output.name]))
    return replace(bound, relation=builder.build(pivot.keyword, sql, bound.columns))


def _applied(clause: Form, rows: BoundFrom, builder: OpaqueBuilder, outer: Block) -> str:
    named = [(entry.name, cast("Column", entry.value)) for entry in rows.scope.star]
    operand = builder.operand(rows.relation, named)
    parameters = [builder.scalar(bind(arg, outer)) for arg in clause.args]
    alias = quote(rows.scope.sources[0].alias)
    return f"SELECT * FROM {operand} AS {alias} {clause.template.format(*parameters)}"


def _unpivoted(
    pivot: Pivot, inputs: Mapping[str, Column], bound: BoundQuery, builder: OpaqueBuilder, sql: str
) -> Opaque:
    """Its last columns are the name and the values. Those before them only pass through."""
    kept = {output.name: output for output in bound.columns[: -1 - pivot.values]}
    for name, column in inputs.items():
        if name in kept:
            builder.passed.append((kept[name], column))
            if list(inputs.values()).count(column) == 1:
                builder.carried.append((kept[name], column))
    relation = builder.build(pivot.keyword, sql, bound.columns)
    if pivot.values > 1 or not pivot.moves_columns:
        return relation
    value, calls = bound.columns[-1], builder.context.calls
    origins = [calls.cast(c, value.type) for name, c in inputs.items() if name not in kept]
    return relation.replace(drawn=((value, tuple(origins)),))


def _in_two_steps(
    cells: PivotCells, rows: BoundFrom, outputs: Sequence[Column], outer: Block
) -> Relation | None:
    """A plain aggregate, which a source can run, and a PIVOT that has one row for each cell."""
    block = outer.child(rows.scope)
    block.clause = "select"
    inputs = {entry.name: entry.value for entry in rows.scope.star}
    grouped, made = outputs[: -cells.columns], outputs[-cells.columns :]
    groups = {output.name: inputs[output.name] for output in grouped if output.name in inputs}
    keys = {name: with_fixed_type(bind(node, block)) for name, node in cells.keys.items()}
    values = {name: bind(node, block) for name, node in cells.aggregates.items()}
    calls: dict[Scalar, Scalar] = {column: call for call, column in block.aggregates.items()}
    aggregates = [call for call in map(calls.get, values.values()) if type(call) is AggregateCall]
    is_understood = len(groups) == len(grouped) and len(aggregates) == len(values)
    if not (is_understood and _can_aggregate_first(rows.relation, [*keys.values()], aggregates)):
        return None
    key_columns = {
        key: key if type(key) is Column else Column("key", key.type)
        for key in (*groups.values(), *keys.values())
    }
    aggregate = Aggregate(
        rows.relation,
        tuple([(column, key) for key, column in key_columns.items()]),
        tuple([(column, call) for call, column in block.aggregates.items()]),
    )
    columns = {name: key_columns[key] for name, key in (groups | keys).items()}
    named = {**columns, **values}
    builder = OpaqueBuilder(outer.context)
    source = BoundFrom(aggregate, Scope.of("cells", named, named.values()))
    sql = _applied(cells.clause, source, builder, outer)
    builder.passed += [(c, columns[c.name]) for c in grouped if interchangeable(c.type, c.type)]
    counts = {  # which are NULL for an empty cell, until they are made 0
        output: Column(output.name, output.type)
        for output, call in zip(made, cycle(aggregates))
        if call.name == "count"
    }
    laid_out = builder.build("pivot", sql, [counts.get(output, output) for output in outputs])
    zeros = [
        (output, outer.calls.call("coalesce", (count, Literal(0, count.type))))
        for output, count in counts.items()
    ]
    return projected(laid_out.replace(pivot_keys=tuple([columns[name] for name in keys])), zeros)


def _can_aggregate_first(rows: Relation, keys: Sequence[Scalar], calls: Sequence[Scalar]) -> bool:
    own = rows.props.columns
    if rows.props.outer or any(s.volatile or not s.columns <= own for s in (*keys, *calls)):
        return False
    # PIVOT compares the keys' texts, which differ for equal values such as 0.0 and -0.0.
    return all(key.columns and interchangeable(key.type, key.type) for key in keys)


def with_values(statement: Statement, catalog: Catalog) -> Statement:
    """The statement with the values of each PIVOT's columns looked up and written out."""
    while statement.open_pivots:
        statement = with_first_values(statement, catalog.rows(statement.open_pivots[0].query))
    return statement


def with_first_values(statement: Statement, found: Sequence[tuple[Any, ...]]) -> Statement:
    """The statement with these rows as the values of its first open column."""
    pivot = statement.open_pivots[0]
    values = ", ".join(spell_string(value) for (value,) in found if value is not None)
    edits = [(*pivot.span, f"({pivot.column}) IN ({values or f'NULL AS {_NO_VALUE}'})")]
    if not values:  # a list cannot be empty, so a column is made and then left out
        start, end = pivot.pivot_span
        edits += [(start, start, f"SELECT * NOT GLOB '*{_NO_VALUE}*' FROM ("), (end, end, ")")]
    (statement,) = parse(spliced(statement.text, edits))
    return statement
