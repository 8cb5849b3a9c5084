"""PIVOT and UNPIVOT. DuckDB will run their clauses, so these are kept as SQL.

DuckDB gives no tree for a PIVOT whose values come from the data. So each such column is found
among the tokens, and given a marker in place of its values:

    PIVOT sales ON year                    PIVOT sales ON (year) IN ('thalweg pivot 0')
    PIVOT sales ON year IN (FROM years)    PIVOT sales ON year IN ('thalweg pivot 0', (FROM years))
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from math import prod
from typing import NamedTuple

from thalweg.binder.parsing import unparsing
from thalweg.binder.parsing.serialization import Json, nodes_in, query_tree
from thalweg.binder.parsing.tokens import Words, code_tokens
from thalweg.binder.scalars.functions import ALIASES, ORDER_BLIND
from thalweg.binder.scalars.templates import escape
from thalweg.binder.syntax import (
    Edit,
    Form,
    FromItem,
    Node,
    Parameter,
    Pivot,
    PivotCells,
    Span,
    folded,
)
from thalweg.errors import QueryError

_MARKER = "thalweg pivot "
_PARAMETER = re.compile(r'"thalweg parameter (\w+)"')
_IN_CELLS = ORDER_BLIND - {"approx_count_distinct"}  # but for count, each is NULL over no rows
_NOT_IN_CELLS = ("STAR", "SUBQUERY", "WINDOW")
_QUERY_ENDS = (")", "order by", "limit", "offset", "fetch", "union", "except", "intersect")


def clause(tree: Json, source: FromItem, read: Callable[[Json], Node] | None) -> Pivot:
    """With a way to `read` its expressions, a PIVOT may also be given in two steps."""
    alone: Json = tree | {
        "source": unparsing.table("t"),
        "alias": "",
        "column_name_alias": [],
        "sample": None,
    }
    mentioned: set[str] = set()
    for node in nodes_in(alone):
        mentioned.update(map(folded, node.get("column_names", ())))
        mentioned.update(map(folded, node.get("qualified_name", {}).get("path", ())))
    has_star = any(node.get("class") == "STAR" for node in nodes_in(alone))
    pivot = Pivot(
        source,
        "unpivot" if tree["unpivot_names"] else "pivot",
        _form(alone),
        None if has_star else frozenset(mentioned),
        frozenset(map(folded, tree["groups"])),
    )
    if tree["unpivot_names"]:
        entries = [entry["star_expr"] or {} for entry in tree["pivots"][0]["entries"]]
        pivot.values = len(tree["unpivot_names"])
        pivot.moves_columns = all(entry.get("class") in ("COLUMN_REF", "STAR") for entry in entries)
        pivot.moves_columns &= not any(entry.get("replace_list") for entry in entries)
    elif read and not any(node.get("class") in _NOT_IN_CELLS for node in nodes_in(alone)):
        pivot.cells = _cells(alone, read)
    return pivot


def _form(pivot: Json) -> Form:
    query = unparsing.select([unparsing.STAR], unparsing.replaced(pivot, _named_parameter))
    sql = escape(unparsing.query_sql(query).removeprefix("SELECT * FROM t "))
    parameters = [Parameter(folded(key)) for key in _PARAMETER.findall(sql)]
    return Form(_PARAMETER.sub("{}", sql), parameters)


def _cells(pivot: Json, read: Callable[[Json], Node]) -> PivotCells | None:
    """`ON year(day) USING round(sum(x))` becomes `ON key USING round(any_value(cell))`."""
    keys: dict[str, Node] = {}
    aggregates: dict[str, Node] = {}
    count_rows, pick = _tree_of("SELECT count(*), any_value(cell)")["select_list"]

    def as_key(value: Json) -> Json:
        if value.get("function_name") == "row":
            parts = [
                part | {"expression": as_key(part["expression"])} for part in value["arguments"]
            ]
            return value | {"arguments": parts}
        keys[name := f"thalweg key {len(keys)}"] = read(value)
        return unparsing.column(name)

    def as_cell(node: Json, _depth: int) -> Json | None:
        if _aggregate_name(node) not in _IN_CELLS:
            return None
        aggregates[name := f"thalweg cell {len(aggregates)}"] = read(node)
        return {**pick, "arguments": [{"name": "", "expression": unparsing.column(name)}]}

    items = pivot["aggregates"] or [count_rows]
    for item in items:
        calls = [node for node in nodes_in(item) if _aggregate_name(node) in _IN_CELLS]
        # An empty cell's count is made 0 afterwards, which would be too late for `count(*) + 1`.
        if len(calls) != 1 or (_aggregate_name(calls[0]) == "count" and calls[0] is not item):
            return None
    if any(column["pivot_enum"] for column in pivot["pivots"]):
        return None
    laid_out = pivot | {
        "groups": [],
        "aggregates": [unparsing.replaced(item, as_cell) | {"alias": ""} for item in items],
        "pivots": [
            column | {"pivot_expressions": [*map(as_key, column["pivot_expressions"])]}
            for column in pivot["pivots"]
        ],
    }
    columns = len(items) * prod(len(column["entries"]) for column in pivot["pivots"])
    return PivotCells(keys, aggregates, _form(laid_out), columns)


def _aggregate_name(node: Json) -> str:
    name = folded(node.get("function_name", ""))
    return ALIASES.get(name, name)


def _named_parameter(node: Json, _depth: int) -> Json | None:
    """A name that can be found again in the SQL, unlike `$1`, which a string might hold."""
    if node.get("class") != "PARAMETER":
        return None
    return unparsing.column(f"thalweg parameter {node['identifier']}") | {"alias": node["alias"]}


# Values that come from the data


class OpenColumn(NamedTuple):
    """A column of a PIVOT whose values are not listed."""

    marker: str
    span: Span  # with its subquery, if it has one
    column: str
    pivot_span: Span
    insertions: Sequence[Edit]  # that put the marker in


def open_columns(sql: str) -> list[OpenColumn]:
    """Those of an inner PIVOT come before those of the one that reads it."""
    tokens = code_tokens(sql)
    found: list[OpenColumn] = []
    for position, token in enumerate(tokens):
        if token.text.lower() in ("pivot", "pivot_wider"):
            statement = Words(sql, tokens[position:]).until(*_QUERY_ENDS)
            for item in _on_list(statement):
                if not _lists_values(str(item)):
                    found.append(_open_column(item, statement, f"{_MARKER}{len(found)}"))
    return sorted(found, key=lambda column: column.pivot_span[1])


def _on_list(statement: Words) -> list[Words]:
    statement.position = 1
    if statement.take("(") and _has(statement.until(")"), "for"):
        return []  # `t PIVOT (sum(x) FOR ...)`, which always lists its values
    statement.position = last_on = 0
    while statement.until("on") and statement.take("on"):  # the earlier ones belong to joins
        last_on = statement.position
    statement.position = last_on
    return list(statement.until("using", "group by").items()) if last_on else []


def _has(words: Words, keyword: str) -> bool:
    words.until(keyword)
    return bool(words)


def _lists_values(item: str) -> bool:
    try:
        return query_tree(f"PIVOT t ON {item}") is not None
    except QueryError:
        return False


def _open_column(item: Words, statement: Words, marker: str) -> OpenColumn:
    start, end = item.span
    column = str(item.until("in ("))
    if item.take("in") and _lists_values(f"{column} IN (NULL)"):
        opening = item.tokens[item.position].start
        insertions = [(opening, opening, f"('{marker}', "), (end, end, ")")]
    else:
        column = str(item)
        insertions = [(start, start, "("), (end, end, f") IN ('{marker}')")]
    return OpenColumn(marker, item.span, column, statement.span, insertions)


def holds_marker(tree: Json) -> bool:
    return any(node.get("text", "").startswith(_MARKER) for node in nodes_in(tree))


def value_queries(pivot: Json, ctes: list[Json]) -> Iterator[tuple[str, Json, Json | None]]:
    """For each marked column: its marker, the query for its values, and its subquery, if any."""
    for column in pivot["pivots"]:
        entries = [entry["star_expr"] or {} for entry in column["entries"]]
        marker = entries[0].get("literal", {}).get("text", "") if entries else ""
        if not marker.startswith(_MARKER):
            continue
        if len(entries) > 1:
            query = _tree_of("SELECT CAST(#1 AS VARCHAR) FROM (SELECT 1)")
            subquery = entries[1]["subquery"]["node"]
            query["from_table"]["subquery"]["node"] = subquery
        else:
            query = _tree_of("SELECT DISTINCT CAST(v AS VARCHAR) WHERE v IS NOT NULL ORDER BY 1")
            (value,) = column["pivot_expressions"]
            query["select_list"][0]["child"] = value
            query["where_clause"]["children"] = [value]
            query["from_table"], subquery = pivot["source"], None
        innermost = {folded(cte["key"]): cte for cte in ctes}
        query["cte_map"]["map"] = list(innermost.values())
        yield marker, query, subquery


def _tree_of(sql: str) -> Json:
    tree = query_tree(sql)
    assert tree is not None
    return tree
