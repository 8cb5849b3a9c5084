"""Whether a statement is too deep for SQLite, which depends on how the library was built."""

from __future__ import annotations

import re
import sqlite3
import string
from contextlib import closing

from thalweg.engines.interface import Unshippable

_MAX_EXPRESSION_DEPTH = 200  # of 1,000, since merging subqueries adds their depths up
_REFUSAL = re.compile("parser stack overflow|Expression tree is too large|Recursion limit")
_WITHOUT_DIGITS = str.maketrans("", "", string.digits)
_REMEMBERED_SHAPES = 256
_shallow_shapes: set[int] = set()


def check_depth(sql: str) -> None:
    """Constants add no depth, so a statement that comes again with others is not parsed again."""
    shape = hash("".join(sql.split("'")[::2]).translate(_WITHOUT_DIGITS))
    if shape not in _shallow_shapes:
        _parse(sql)
        if len(_shallow_shapes) >= _REMEMBERED_SHAPES:
            _shallow_shapes.clear()
        _shallow_shapes.add(shape)


def _parse(sql: str) -> None:
    """An empty database parses a statement before it misses the tables, and is never busy."""
    with closing(sqlite3.connect(":memory:")) as empty:
        empty.setlimit(sqlite3.SQLITE_LIMIT_EXPR_DEPTH, _MAX_EXPRESSION_DEPTH)
        try:
            empty.execute(f"EXPLAIN SELECT * FROM (SELECT * FROM ({sql}))")  # as it may be wrapped
        except sqlite3.Error as error:
            if _REFUSAL.match(str(error)):
                raise Unshippable("the statement is too deep") from None
