"""Tables' names, written as a query must write them."""

from __future__ import annotations

import re
from functools import cache

import duckdb

from thalweg.algebra.spelling import quote


def written(*parts: str | None) -> str:
    """
    >>> written("shop", None, "Order Details")
    'shop."Order Details"'
    """
    return ".".join(part if _is_bare(part) else quote(part) for part in parts if part)


def _is_bare(name: str) -> bool:
    return bool(re.fullmatch(r"[^\W\d]\w*", name)) and name.lower() not in _keywords()


@cache
def _keywords() -> frozenset[str]:
    """Those that cannot name a table."""
    query = "FROM duckdb_keywords() WHERE keyword_category NOT IN ('unreserved', 'column_name')"
    with duckdb.connect() as connection:
        return frozenset(name for name, *_ in connection.execute(query).fetchall())
