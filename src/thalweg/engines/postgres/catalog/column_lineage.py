"""Where the columns of a view or a native query come from, as the server's plan shows it."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence

from thalweg.algebra.spelling import quote
from thalweg.engines.postgres.catalog.inexact_expressions import is_inexact
from thalweg.engines.postgres.catalog.tables import Json
from thalweg.engines.postgres.driver.questions import Inquiry, Question
from thalweg.engines.sql.driver.inquiries import asking

_EXPLAIN = "EXPLAIN (VERBOSE, FORMAT JSON)"
_ALIAS = "thalweg_query"  # tells our own subquery from those within it


def plan(reference: str, names: Iterable[str]) -> Inquiry[Json]:
    """The server's plan for reading these columns of a FROM item."""
    explain = f"{_EXPLAIN} SELECT {', '.join(map(quote, names))} FROM {reference} AS t"
    return _root((yield from asking(Question(explain, (reference,)))).value())


def reads_foreign_table(plan: Json) -> bool:
    return any(node["Node Type"] == "Foreign Scan" for node in _nodes(plan))


def inexact_columns(query: str, columns: Sequence[Json]) -> Inquiry[set[str]]:
    """The names of those columns of a FROM item that are certainly inexact numerics.

    SELECT n / 10, sum(x), avg(x) FROM t GROUP BY 1    -- only the third is
    """
    if not (numerics := [column for column in columns if column["declared"] == "numeric"]):
        return set()
    explain = Question(f"{_EXPLAIN} SELECT * FROM {query} AS {_ALIAS}", (query,))
    explained = (yield from asking(explain)).value_if_allowed()
    inexact = _inexact_positions(_root(explained)) if explained else set()
    return {column["name"] for column in numerics if column["number"] - 1 in inexact}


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
