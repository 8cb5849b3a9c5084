"""Table functions and table macros, and the files that DuckDB reads unaided."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from thalweg.algebra.relations import Join, JoinKind
from thalweg.algebra.spelling import quote
from thalweg.binder.expressions import names, naming_macros
from thalweg.binder.expressions.expression import bind
from thalweg.binder.operators import subqueries
from thalweg.binder.operators.opaque import SERIES, OpaqueBuilder
from thalweg.binder.scope import Block, BoundFrom, BoundQuery, Scope, unique
from thalweg.binder.syntax import Name, Named, Nested, Node, Operation, TableFunction
from thalweg.errors import QueryError

_VIRTUAL = ("filename", "file_index", "file_row_number", "rowid")


def call(node: TableFunction, outer: Block) -> BoundFrom:
    function, alias, renames = node.call, node.alias, node.renames
    block, builder = outer.child(Scope()), OpaqueBuilder(outer.context)
    ctes = [
        f"{quote(cte.name)} AS {_operand(outer.context.ctes[cte](False), builder)}"
        for cte, arg in node.ctes.items()
        if not (type(arg) is Name and names.find(arg.parts, block))
    ]
    naming_macros.check_table_call(function, block)
    source = _call_sql(node, builder, block)
    if node.ordinality:
        source += " WITH ORDINALITY"
    if alias:
        source += f" AS {quote(alias)}"
    if renames:
        source += f"({', '.join(map(quote, renames))})"
    if ctes:
        source = f"(WITH {', '.join(ctes)} FROM {source})"
    if function.name in SERIES and not builder.operands:
        builder.count(f"FROM {source}")
    found = read(source, function.name, alias or function.name, (), builder)
    if block.subqueries:
        inputs = subqueries.attach(subqueries.one_row(), builder.holes.args, block)
        found = found._replace(relation=Join(inputs, found.relation, JoinKind.INNER))
    if len(found.scope.star) == 1 and not renames:  # the function's own name for it still works
        found.scope.sources[0].values.setdefault(function.name, found.scope.star[0].value)
    return found


def read(
    source: str, label: str, alias: str, renames: Sequence[str], builder: OpaqueBuilder
) -> BoundFrom:
    """A FROM item's columns, and those of its virtual ones that the query may name."""
    virtual = []
    for name in filter(builder.context.names.__contains__, _VIRTUAL):
        with suppress(QueryError):
            builder.describe(f"SELECT {name} FROM {source}")
            virtual.append(name)
    bound = builder.bound(label, f"SELECT {', '.join(['*', *virtual])} FROM {source}")
    width = len(bound.columns) - len(virtual)
    shown = unique([*renames, *bound.names[len(renames) :]])
    scope = Scope.of(alias, shown[:width], bound.columns[:width])
    for name, column in zip(virtual, bound.columns[width:], strict=True):
        scope.sources[0].values.setdefault(name, column)
    return BoundFrom(bound.relation, scope)


def _operand(bound: BoundQuery, builder: OpaqueBuilder) -> str:
    named = zip(unique(bound.true_names()), bound.columns, strict=True)
    return builder.operand(bound.sorted(), named)


def _call_sql(node: TableFunction, builder: OpaqueBuilder, block: Block) -> str:
    """Names that are no columns here mean something to the function alone, so stay as written."""
    function = node.call
    name = function.quoted(function.name)
    if function.name == "summary" and type(table := function.args[0]) is Nested:
        return f"{name}({_operand(block.context.bind_query(table.query, block), builder)})"
    try:
        return f"{name}({', '.join(_argument(arg, builder, block) for arg in function.args)})"
    except names.UnknownColumn:
        return node.sql()


def _argument(node: Node, builder: OpaqueBuilder, block: Block) -> str:
    if type(node) is Operation and node.name == "=" and type(node.args[0]) is Name:
        node = Named(node.args[0].parts[-1], node.args[1])
    if type(node) is Named:
        return f"{quote(node.name)} := {builder.scalar(bind(node.value, block))}"
    return builder.scalar(bind(node, block))
