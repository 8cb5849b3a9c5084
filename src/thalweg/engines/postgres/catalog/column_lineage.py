"""Where the columns of a view or a native query come from, as the server's plan shows it."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from thalweg.engines.postgres.catalog import catalog_sql
from thalweg.engines.postgres.catalog.tables import Json
from thalweg.engines.postgres.driver.connection import Connection
from thalweg.engines.postgres.literals import identifier

_QUOTED = re.compile(r"'[^']*'|" + r'"[^"]*"')
# What has no exact result in decimals, so that the server itself picks where to round it.
_INEXACT = re.compile(r" [/^] |\b(avg|stddev\w*|var_\w+|variance|sqrt|exp|ln|log\w*|pow(er)?)\(")


def traced(connection: Connection, reference: str, columns: Sequence[Json]) -> list[Json]:
    """The columns, each marked with whether it may be `foreign` and whether it is `inexact`."""
    explain = _explain(reference, [column["name"] for column in columns])
    nodes = _plan(connection.value(explain, (reference,)))
    foreign = any(node["Node Type"] == "Foreign Scan" for node in nodes)
    unsized = [column["name"] for column in columns if column["declared"] == "numeric"]
    suspect = unsized and _computes_quotients(connection, nodes)
    inexact = (suspect and _quotients(connection, reference, unsized)) or ()
    return [{**c, "foreign": foreign, "inexact": c["name"] in inexact} for c in columns]


def materialized(
    connection: Connection, path: tuple[str, str], columns: Sequence[Json]
) -> list[Json]:
    """A materialized view's columns, marked `inexact` as those of a view of its query would be."""
    if not any(column["declared"] == "numeric" for column in columns):
        return list(columns)
    [(_, _, query, unsized)] = connection.rows(catalog_sql.materialized_views([path]))
    # A name that was changed to tell it from another is not one of the query's.
    names = [column["name"] for column in columns if column["name"] in json.loads(unsized)]
    inexact = _quotients(connection, f"({query})", names)
    if inexact is None:  # the role may not plan the query, which leaves its text and its values
        divides = _INEXACT.search(_QUOTED.sub("", query))
        inexact = {column["name"] for column in columns if divides and column.get("sampled")}
    return [{**column, "inexact": column["name"] in inexact} for column in columns]


def _quotients(connection: Connection, reference: str, names: Sequence[str]) -> set[str] | None:
    """Those of the columns that are inexact, or None if the role may not plan the query."""
    found = set()
    for name in names:  # a plan for one column leaves out what only the others need
        plan = connection.value_if_allowed(_explain(reference, [name]), (reference,))
        if plan is None:
            return None
        if _computes_quotients(connection, _plan(plan)):
            found.add(name)
    return found


def _computes_quotients(connection: Connection, nodes: Sequence[Json]) -> bool:
    """Whether the plan does, or reads a column in which a materialized view did."""
    if _is_inexact(nodes):
        return True
    read: dict[tuple[str, str], str] = defaultdict(str)
    for node in nodes:
        if "Relation Name" in node:
            read[node["Schema"], node["Relation Name"]] += " ".join(["", *node.get("Output", ())])
    views = connection.rows(catalog_sql.materialized_views(read)) if read else []
    for schema, view, query, unsized in views:
        words = re.findall(rf"{_QUOTED.pattern}|[\w$]+", read[schema, view])
        names = [name for name in json.loads(unsized) if {name, identifier(name)} & {*words}]
        if _quotients(connection, f"({query})", names):
            return True
    return False


def _explain(reference: str, names: Sequence[str]) -> str:
    listed = ", ".join(map(identifier, names))
    return f"EXPLAIN (VERBOSE, FORMAT JSON) SELECT {listed} FROM {reference} AS t"


def _plan(explained: str) -> list[Json]:
    return [*_nodes(json.loads(explained)[0]["Plan"])]


def _nodes(node: Any) -> Iterator[Json]:
    yield node
    for child in node.get("Plans", ()):
        yield from _nodes(child)


def _is_inexact(nodes: Sequence[Json]) -> bool:
    outputs = (output for node in nodes for output in node.get("Output", ()))
    return any(_INEXACT.search(_QUOTED.sub("", output)) or _is_long(output) for output in outputs)


def _is_long(output: str) -> bool:
    """The planner works out a quotient of constants, and shows only its 16 or more digits."""
    return re.search(r"\d\.\d{16}", output) is not None
