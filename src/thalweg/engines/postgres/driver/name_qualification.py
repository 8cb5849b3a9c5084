"""Our calls mean PostgreSQL's own functions, whatever its users have defined.

Given `length(name)` on a varchar, the server prefers a user's `public.length(varchar)` to its own
`length(text)`. The search path cannot be emptied, since views and native queries may rely on it. So
each call is given its schema just before it is sent.
"""

from __future__ import annotations

import re
from functools import lru_cache

_SYNTAX = ("coalesce", "nullif", "least", "greatest", "extract")  # these only look like functions
_QUOTED = r"'[^']*'|" + r'"[^"]*"'
_CALL = r"(?<![\w.:])(?P<function>[a-z_][a-z0-9_]*)\("  # a type follows ::, and keywords are upper
_MAY_CALL = re.compile(r"\((?<=[a-z0-9_]\()")  # ten times as quick, since it seeks one character


def qualified(sql: str, verbatim: tuple[str, ...] = ()) -> str:
    """The SQL with `pg_catalog.` before each function, except in the `verbatim` pieces."""
    return _pattern(verbatim).sub(_with_schema, sql) if _MAY_CALL.search(sql) else sql


@lru_cache(maxsize=8)
def _pattern(verbatim: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join([*map(re.escape, verbatim), _QUOTED, _CALL]))


def _with_schema(found: re.Match[str]) -> str:
    function = found["function"]
    return found[0] if function is None or function in _SYNTAX else f"pg_catalog.{found[0]}"
