"""Keep the order of a sorted fetch through the projections and filters that DuckDB runs on it.

DuckDB keeps the order of its input, unless its own plan has a join. It makes one out of a long IN
list, or out of a macro with a subquery, as here:

    SELECT id FROM fetched WHERE hash(id) % 10 IN (1, 2, 3, 5, 7, 8)

Only then are the rows numbered as they are read, and put back in that order at the end.
"""

from __future__ import annotations

import json

import duckdb

from thalweg.algebra.relations import Filter, Project, Read, Relation, Sort
from thalweg.algebra.scalars import Column, SortKey
from thalweg.algebra.types import BIGINT
from thalweg.engines.sql.writing.writer import FromItem
from thalweg.recursion import recursive


def plans_a_join(cursor: duckdb.DuckDBPyConnection, sql: str) -> bool:
    [(_, plan)] = cursor.execute(f"EXPLAIN (FORMAT json) {sql}").fetchall()
    operators = json.loads(plan)
    while len(operators) == 1:
        operators = operators[0]["children"]
    return len(operators) > 1


def in_order_of_arrival(relation: Relation, rows: FromItem) -> tuple[Sort, FromItem]:
    """The relation sorted by each row's position in its buffer, and the buffer with positions."""
    position = Column("position", BIGINT)

    @recursive
    def with_position(node: Relation) -> Relation:
        assert isinstance(node, Filter | Project | Read)
        keep = None if node.keep is None else node.keep | {position}
        if isinstance(node, Read):
            columns, stored = (*node.columns, position), (*node.stored, position)
            return node.replace(columns=columns, stored=stored, keep=keep)
        return node.replace(input=with_position(node.input), keep=keep)

    source = f"(SELECT *, row_number() OVER () AS arrival FROM {rows.aliased('fetched')})"
    numbered = FromItem(
        lambda alias: f"{source} AS {alias}", {**rows.columns, position: "{0}.arrival"}
    )
    return Sort(with_position(relation), (SortKey(position),)), numbered
