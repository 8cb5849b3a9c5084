"""PIVOT and UNPIVOT. DuckDB runs the clause as it was written, over a bound input."""

from __future__ import annotations

from dataclasses import replace

from sqlglot import exp

from thalweg.algebra.equality import interchangeable
from thalweg.algebra.spelling import quote, spell_string
from thalweg.binder import tables
from thalweg.binder.catalog import Catalog
from thalweg.binder.expressions import bind
from thalweg.binder.modifiers import Projection
from thalweg.binder.opaque import Builder
from thalweg.binder.parsing.statements import Statement, parse
from thalweg.binder.scope import Block, Bound, Tables, unique
from thalweg.binder.syntax import folded, spliced

_NO_VALUE = "thalweg_no_value"


def applied(source: Tables, node: exp.Expr, outer: Block) -> Tables:
    """A table under the PIVOT and UNPIVOT clauses that follow it."""
    for clause in node.args.get("pivots") or ():
        alias, renames = tables.alias_of(clause)
        bound = pivoted(source, "SELECT * FROM", clause, outer)
        source = tables.derived(bound, alias or "unnamed_pivot", renames)
    return source


def pivoted(source: Tables, opening: str, clause: exp.Expr, outer: Block) -> Bound:
    words: list[str] = clause.args["words"]
    split = words.index("group by") if "group by" in words else len(words)
    mentioned, grouped = set(words[:split]), set(words[split:])
    wildcard = "columns" in words or (clause.args["text"] == "unpivot" and "*" in words)
    star = source.scope.star
    projection = Projection(source.relation, correlated=False)
    inputs = {
        name: projection.column(entry.value, name)
        for name, entry in zip(unique(entry.name for entry in star), star, strict=True)
        if wildcard or not grouped or folded(name) in words
    }
    builder, form = Builder(outer.context), clause.args["node"]
    operand = builder.operand(projection.relation(), inputs.items())
    text = form.template.format(*[builder.scalar(bind(arg, outer)) for arg in form.args])
    alias = quote(source.scope.sources[0].alias)
    sql = f"{opening} {operand} AS {alias} {text}"
    bound = builder.bound(clause.args["text"], sql)
    unmentioned = {name for name in inputs if not wildcard and folded(name) not in mentioned}
    keys = [(column, inputs[column.name]) for column in bound.columns if column.name in unmentioned]
    groups = clause.args["text"] != "unpivot"
    builder.passed += [k for k in keys if not groups or interchangeable(k[0].type, k[1].type)]
    read = [column for name, column in inputs.items() if groups or name not in unmentioned]
    builder.carried += [(column, source) for column, source in keys if source not in read]
    return replace(bound, relation=builder.build(clause.args["text"], sql, bound.columns))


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
