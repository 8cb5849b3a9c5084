"""Where the columns of a view or a native query come from, as the server's plan shows it."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence

from thalweg.algebra.spelling import quote
from thalweg.engines.postgres.catalog import catalog_sql
from thalweg.engines.postgres.catalog.inexact_expressions import is_inexact
from thalweg.engines.postgres.catalog.tables import Json
from thalweg.engines.postgres.driver.connection import PostgresConnection

_EXPLAIN = "EXPLAIN (VERBOSE, FORMAT JSON)"
_ALIAS = "thalweg_query"  # tells our own subquery from those within it


def mark_foreign(
    connection: PostgresConnection, reference: str, columns: Sequence[Json]
) -> list[Json]:
    """The columns, each marked with whether it may be `foreign`."""
    listed = ", ".join(quote(column["name"]) for column in columns)
    explained = connection.value(f"{_EXPLAIN} SELECT {listed} FROM {reference} AS t", (reference,))
    foreign = any(node["Node Type"] == "Foreign Scan" for node in _nodes(_root(explained)))
    return [{**column, "foreign": foreign} for column in columns]


def mark_inexact(connection: PostgresConnection, query: str, columns: Sequence[Json]) -> list[Json]:
    """The columns of a FROM item, each marked with whether it is certainly an `inexact` numeric.

    SELECT n / 10, sum(x), avg(x) FROM t GROUP BY 1    -- only the third is
    """
    if not _has_numeric(columns):
        return list(columns)
    explain = f"{_EXPLAIN} SELECT * FROM {query} AS {_ALIAS}"
    explained = connection.value_if_allowed(explain, (query,))
    inexact = _inexact_positions(_root(explained)) if explained else set()
    return [
        {**column, "inexact": column["declared"] == "numeric" and column["number"] - 1 in inexact}
        for column in columns
    ]


def mark_materialized(
    connection: PostgresConnection, oid: int, columns: Sequence[Json]
) -> list[Json]:
    """A materialized view's columns, marked `inexact` as those of its query are."""
    if not _has_numeric(columns):
        return list(columns)
    return mark_inexact(connection, f"({connection.value(catalog_sql.view_query(oid))})", columns)


def _has_numeric(columns: Sequence[Json]) -> bool:
    return any(column["declared"] == "numeric" for column in columns)


def _inexact_positions(root: Json) -> set[int]:
    # Above a UNION, the plan shows only its first branch's expressions.
    if any(_branches_differ(node) for node in _nodes(root)):
        return set()
    if root["Node Type"] == "Subquery Scan" and root["Alias"] == _ALIAS:
        [root] = _children(root, "Subquery")
    return _inexact_outputs(root)


def _branches_differ(node: Json) -> bool:
    branches = [_inexact_outputs(branch) for branch in _children(node, "Member")]
    return any(branch != branches[0] for branch in branches)


def _inexact_outputs(node: Json) -> set[int]:
    if branches := _children(node, "Member"):
        return _inexact_outputs(branches[0])
    return {at for at, output in enumerate(node.get("Output", ())) if is_inexact(output)}


def _root(explained: str) -> Json:
    root: Json = json.loads(explained)[0]["Plan"]
    return root


def _children(node: Json, relationship: str) -> list[Json]:
    return [c for c in node.get("Plans", ()) if c["Parent Relationship"] == relationship]


def _nodes(node: Json) -> Iterator[Json]:
    yield node
    for child in node.get("Plans", ()):
        yield from _nodes(child)
