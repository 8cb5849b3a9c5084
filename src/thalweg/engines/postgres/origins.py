"""Where the columns of a view or a native query come from, as the server's plan shows it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from thalweg.engines.postgres.connection import Connection
from thalweg.engines.postgres.literals import identifier
from thalweg.engines.postgres.tables import Json

_QUOTED = re.compile(r"'[^']*'|" + r'"[^"]*"')
# What has no exact result in decimals, so that the server itself picks where to round it.
_INEXACT = re.compile(r" [/^] |\b(avg|stddev\w*|var_\w+|variance|sqrt|exp|ln|log\w*|pow(er)?)\(")


def traced(connection: Connection, reference: str, columns: Sequence[Json]) -> list[Json]:
    """The columns, each marked with whether it may be `foreign` and whether it is `inexact`."""
    nodes = _plan(connection, reference, columns)
    foreign = any(node["Node Type"] == "Foreign Scan" for node in nodes)
    suspect = _is_inexact(nodes)

    def inexact(column: Json) -> bool:
        # A plan for one column leaves out what only the others need.
        unsized = column["declared"] == "numeric"
        return suspect and unsized and _is_inexact(_plan(connection, reference, [column]))

    return [{**column, "foreign": foreign, "inexact": inexact(column)} for column in columns]


def _plan(connection: Connection, reference: str, columns: Sequence[Json]) -> list[Json]:
    listed = ", ".join(identifier(column["name"]) for column in columns)
    explain = f"EXPLAIN (VERBOSE, FORMAT JSON) SELECT {listed} FROM {reference} AS t"
    return [*_nodes(json.loads(connection.value(explain, (reference,)))[0]["Plan"])]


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
