"""Names, text and queries, written into SQL as data. `algebra.spelling` has DuckDB's own forms."""

from __future__ import annotations


def backquoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def standard_string(text: str) -> str:
    """Right for text with no NUL, on an engine that gives a backslash no meaning."""
    return "'" + text.replace("'", "''") + "'"


def as_subquery(sql: str) -> str:
    """A user's query in parentheses. The line breaks end a comment that it may finish with."""
    return f"(\n{sql.strip().rstrip(';')}\n)"


def as_template(sql: str) -> str:
    """SQL that `str.format` gives back unchanged."""
    return sql.replace("{", "{{").replace("}", "}}")
