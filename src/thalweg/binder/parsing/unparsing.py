"""Nodes of DuckDB's tree written back as SQL, by DuckDB. Equal trees give equal text.

DuckDB reads JSON only to a depth of 256, which a sum of 90 columns passes. So a deeper part is
written by itself, and a name holds its place in the rest.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from thalweg.binder.parsing.serialization import Json, deserialized
from thalweg.recursion import recursive

STAR: Json = {"class": "STAR", "type": "STAR"}

_DEEPEST = 100  # levels of JSON, after which the next part that can stand alone is cut off
_SELF_CONTAINED = {"BETWEEN", "CASE", "CAST", "COMPARISON", "CONJUNCTION", "FUNCTION", "OPERATOR"}


@recursive
def query_sql(query: Json) -> str:
    parts: dict[str, str] = {}  # the SQL of each, by that of its placeholder

    def cut_off(node: Json, depth: int) -> Json | None:
        if depth <= _DEEPEST:
            return None
        name = f"thalweg part {len(parts)}"
        if node.get("class") in _SELF_CONTAINED and node.get("function_name") != "row":
            parts[f'"{name}"'] = expression_sql(node)
            return column(name) | {"alias": node["alias"]}
        if node.get("type") in ("SELECT_NODE", "SET_OPERATION_NODE"):
            parts[f'SELECT "{name}"'] = query_sql(node)
            return select([column(name)])
        if node.get("type") == "JOIN":
            parts[f'"{name}"'] = query_sql(select([STAR], node)).removeprefix("SELECT * FROM ")
            return table(name)
        return None

    sql = deserialized(replaced(query, cut_off))
    for placeholder, part in parts.items():
        sql = sql.replace(placeholder, part)
    return sql


def expression_sql(expression: Json) -> str:
    """Without its alias. It is also the name that DuckDB gives a column that has no alias."""
    return query_sql(select([expression | {"alias": ""}])).removeprefix("SELECT ")


@recursive
def replaced(tree: Any, replacement: Callable[[Json, int], Json | None], depth: int = 0) -> Any:
    """A copy of the tree. `replacement` is given each node and its depth, and may give another."""
    if isinstance(tree, list):
        return [replaced(item, replacement, depth + 1) for item in tree]
    if not isinstance(tree, dict):
        return tree
    return replacement(tree, depth) or {
        key: replaced(value, replacement, depth + 1) if isinstance(value, dict | list) else value
        for key, value in tree.items()
    }


def select(items: list[Json], source: Json | None = None) -> Json:
    return {
        "type": "SELECT_NODE",
        "cte_map": {"map": []},
        "select_list": items,
        "from_table": source or {"type": "EMPTY"},
        "group_expressions": [],
        "group_sets": [],
        "aggregate_handling": "STANDARD_HANDLING",
    }


def column(name: str) -> Json:
    return {"class": "COLUMN_REF", "type": "COLUMN_REF", "column_names": [name]}


def table(name: str) -> Json:
    return {"type": "BASE_TABLE", "table_name": name}
