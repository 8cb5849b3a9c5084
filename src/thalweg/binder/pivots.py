"""PIVOT and UNPIVOT. DuckDB runs the clause as it was written, over a bound input."""

from __future__ import annotations

from collections.abc import Sequence

from sqlglot import exp

from thalweg.algebra.spelling import quote, spell_string
from thalweg.binder import tables
from thalweg.binder.catalog import Catalog, spliced
from thalweg.binder.expressions import bind
from thalweg.binder.modifiers import Projection
from thalweg.binder.opaque import Builder
from thalweg.binder.parser import Statement, parse
from thalweg.binder.scope import Block, Bound, Tables, unique
from thalweg.binder.syntax import Form
from thalweg.errors import QueryError


def applied(source: Tables, node: exp.Expr, outer: Block) -> Tables:
    """A table under the PIVOT and UNPIVOT clauses that follow it."""
    for clause in node.args.get("pivots") or ():
        alias, renames = tables.alias_of(clause)
        bound = pivoted(source, "SELECT * FROM", clause, outer)
        source = tables.derived(bound, alias or "unnamed_pivot", renames)
    return source


def pivoted(source: Tables, opening: str, clause: exp.Expr, outer: Block) -> Bound:
    builder, star = Builder(outer.context), source.scope.star
    projection = Projection(source.relation, correlated=False)
    names = unique(entry.name for entry in star)
    columns = [projection.column(entry.value, entry.name) for entry in star]
    operand = builder.operand(projection.relation(), zip(names, columns, strict=True))
    if "(select" in clause.args["mentions"]:
        raise QueryError("A subquery inside PIVOT or UNPIVOT is not supported")
    form: Form = clause.args["node"]
    text = form.template.format(*[builder.scalar(bind(arg, outer)) for arg in form.args])
    alias = quote(source.scope.sources[0].alias)
    bound = builder.bound(clause.args["text"], f"{opening} {operand} AS {alias} {text}")
    # A column that the clause never mentions is passed on as it is.
    inputs = dict(zip(names, columns, strict=True))
    for column in bound.columns:
        if column.name in inputs and column.name.lower() not in clause.args["mentions"]:
            outer.context.passed[column] = 0, inputs[column.name]
    return bound


def with_values(statement: Statement, catalog: Catalog) -> Statement:
    """The statement with the values of each PIVOT's columns looked up and written out."""
    while statement.open_pivots:
        start, end, query = statement.open_pivots[0]
        listed = _listed([value for (value,) in catalog.rows(query)])
        (statement,) = parse(spliced(statement.text, [(start, end, listed)]))
    return statement


def _listed(values: Sequence[str]) -> str:
    return f" IN ({', '.join(map(spell_string, values)) or 'NULL'})"
