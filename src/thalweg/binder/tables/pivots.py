"""PIVOT and UNPIVOT. DuckDB runs the clause, over a bound input."""

from __future__ import annotations

from dataclasses import replace

from thalweg.algebra.equality import interchangeable
from thalweg.algebra.spelling import quote, spell_string
from thalweg.binder.catalog import Catalog
from thalweg.binder.expressions.expression import bind
from thalweg.binder.operators.opaque import OpaqueBuilder
from thalweg.binder.operators.projection import Projection
from thalweg.binder.parsing.statements import Statement, parse
from thalweg.binder.scope import Block, BoundFrom, BoundQuery, unique
from thalweg.binder.syntax import Pivot, folded, spliced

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
    builder = OpaqueBuilder(outer.context)
    operand = builder.operand(projection.relation(), inputs.items())
    parameters = [builder.scalar(bind(arg, outer)) for arg in pivot.clause.args]
    alias = quote(source.scope.sources[0].alias)
    sql = f"SELECT * FROM {operand} AS {alias} {pivot.clause.template.format(*parameters)}"
    bound = builder.bound(pivot.keyword, sql)
    for output in bound.columns:
        if output.name not in inputs or is_mentioned(output.name):
            continue
        pair = output, inputs[output.name]
        if pivot.keyword == "unpivot":  # it groups by nothing, so unused columns can be pruned
            builder.passed.append(pair)
            if list(inputs.values()).count(inputs[output.name]) == 1:
                builder.carried.append(pair)
        elif interchangeable(output.type, inputs[output.name].type):
            builder.passed.append(pair)
    return replace(bound, relation=builder.build(pivot.keyword, sql, bound.columns))


def with_values(statement: Statement, catalog: Catalog) -> Statement:
    """The statement with the values of each PIVOT's columns looked up and written out."""
    while statement.open_pivots:
        pivot = statement.open_pivots[0]
        found = catalog.rows(pivot.query)
        values = ", ".join(spell_string(value) for (value,) in found if value is not None)
        edits = [(*pivot.span, f"({pivot.column}) IN ({values or f'NULL AS {_NO_VALUE}'})")]
        if not values:  # a list cannot be empty, so a column is made and then left out
            start, end = pivot.pivot_span
            edits += [(start, start, f"SELECT * NOT GLOB '*{_NO_VALUE}*' FROM ("), (end, end, ")")]
        (statement,) = parse(spliced(statement.text, edits))
    return statement
