"""How many tables lie beneath a parent, a view or a native query, and which columns prune them."""

from __future__ import annotations

import json
from typing import NamedTuple

from thalweg.engines.postgres.catalog.tables import Json
from thalweg.engines.postgres.driver.questions import Inquiry, Question

# The column that divides each level of the tree, and into how many parts on average.
_KEYS = """
WITH RECURSIVE tree (oid, depth) AS (
  SELECT {oid}::oid, 0
  UNION ALL
  SELECT inhrelid, depth + 1 FROM tree JOIN pg_inherits ON inhparent = tree.oid
    JOIN pg_partitioned_table ON partrelid = inhrelid)
SELECT json_agg(json_build_array(number, parts / peers) ORDER BY number, depth)::text
FROM (
  SELECT root.attnum AS number, depth, max(peers) AS peers,
    sum((SELECT count(*) FROM pg_inherits WHERE inhparent = level.oid)) AS parts
  FROM (SELECT *, count(*) OVER (PARTITION BY depth) AS peers FROM tree) level
    JOIN pg_partitioned_table p ON p.partrelid = level.oid
    JOIN pg_attribute own ON own.attrelid = level.oid AND own.attnum = p.partattrs[0]
    JOIN pg_attribute root ON root.attrelid = {oid} AND root.attname = own.attname
  WHERE p.partnatts = 1 OR p.partstrat = 'r'
  GROUP BY root.attnum, depth) levels"""

_HASHED = (
    "SELECT partattrs[0] FROM pg_partitioned_table WHERE partrelid = {oid} AND partstrat = 'h'"
)


class Partitioning(NamedTuple):
    keys: tuple[tuple[str, int], ...] = ()  # each column that picks a partition, and among how many
    hashed_by: str | None = None


def count(plan: Json) -> int:
    """The most branches that a plan appends to each other, through any number of levels."""
    counts = [count(child) for child in plan.get("Plans", ())]
    is_append = plan["Node Type"] in ("Append", "Merge Append")
    return max(sum(counts) if is_append else max(counts, default=1), 1)


def described(found: Json) -> Inquiry[Partitioning]:
    if found["kind"] != "p":
        return Partitioning()
    levels, hashed = (Question(sql.format(oid=found["oid"])) for sql in (_KEYS, _HASHED))
    yield [levels, hashed]
    names = {column["number"]: column["name"] for column in found["columns"]}
    ways: dict[str, int] = {}
    for number, parts in json.loads(levels.rows()[0][0] or "[]"):
        if number in names:
            ways[names[number]] = ways.get(names[number], 1) * max(round(parts), 1)
    hashed_by = next((names.get(int(number)) for (number,) in hashed.rows()), None)
    return Partitioning(tuple(ways.items()), hashed_by)
