"""The values that a PIVOT turns into columns, as the query's own snapshot has them."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from thalweg.algebra.relations import Opaque, walk
from thalweg.execution.fragments import Fragment
from thalweg.execution.workspace import Workspace

VALUES_OF = "SELECT DISTINCT CAST(c0 AS VARCHAR) FROM ({}) WHERE c0 IS NOT NULL ORDER BY 1"


def pivot_values(last: Fragment, workspace: Workspace) -> list[list[tuple[Any, ...]]]:
    """For each key of the last fragment's only PIVOT, its texts in order. No source is asked."""
    pivots = [node for node in walk(last.relation) if isinstance(node, Opaque) and node.pivot_keys]
    if len(pivots) != 1:
        return []
    (cells,) = pivots[0].operands
    keys = [
        workspace.sql(replace(last, relation=cells, columns=(k,))) for k in pivots[0].pivot_keys
    ]
    return [workspace.cursor.execute(VALUES_OF.format(sql)).fetchall() for sql in keys]
