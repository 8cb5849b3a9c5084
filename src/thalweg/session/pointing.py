"""Errors that show their place in the SQL as the user wrote it, and never a password."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise

import duckdb

from thalweg.algebra.spelling import quote, spell_string
from thalweg.binder import Parameters
from thalweg.errors import QueryError
from thalweg.session.catalog import Catalog
from thalweg.session.display import width_of
from thalweg.session.sources import redacted
from thalweg.session.statements.words import Words

_EXCERPT = re.compile(r"\n+(LINE (\d+): )([^\n]*)\n( *)(\^+)\s*$")
_NAMED = re.compile(
    r"(?:There is no \w+ named|The table name|Cannot write to) (.+?)(?:\. |: | is ambiguous|$)"
)
_CONTEXT = 50  # characters shown on each side


@contextmanager
def pointing(words: Words, catalog: Catalog, parameters: Parameters = None) -> Iterator[None]:
    try:
        yield
    except QueryError as error:
        message = _EXCERPT.sub("", str(error))
        excerpt = _EXCERPT.search(str(error)) or _EXCERPT.search(str(error.__context__))
        if excerpt is None and message.startswith(("Binder Error", "Catalog Error")):
            excerpt = _asked_again(message, words, catalog, parameters)
        span = _marked(excerpt, words) or _named(message, words)
        error.args = (redacted(message) + (_pointer(words.script, *span) if span else ""),)
        raise


def _asked_again(
    message: str, words: Words, catalog: Catalog, parameters: Parameters
) -> re.Match[str] | None:
    """DuckDB tells the place of a mistake only in a whole statement. EXPLAIN runs none of it."""
    statement = Words(words.script, words.tokens)
    statement.take("explain analyze", "explain")
    try:
        with catalog.local.cursor() as cursor:
            (home,) = cursor.execute("SELECT current_database()").fetchall()[0]
            path = ",".join(f"{quote(name)}.main" for name in (home, "memory", *catalog.engines))
            cursor.execute(f"SET search_path = {spell_string(path)}")
            cursor.execute(f"EXPLAIN {statement.rest()}", parameters)
    except duckdb.Error as error:
        if str(error).startswith(message.partition("\n")[0]):
            return _EXCERPT.search(str(error))
    return None


def _marked(found: re.Match[str] | None, words: Words) -> tuple[int, int] | None:
    """DuckDB marks a place in the SQL that it was given, which may be a rewriting of the user's."""
    if found is None:
        return None
    label, number, line, indent, marks = found.groups()
    first = _offset(line, len(indent) - len(label))
    last = first + _offset(line[first:], len(marks))
    before, after = line[:first].removeprefix("..."), line[last:].removesuffix("...")
    script, marked = words.script, line[first:last]
    wanted = script.count("\n", 0, words.tokens[0].start) + int(number) - 1
    starts = [token.start for token in words.tokens if script.startswith(marked, token.start)]

    def likeness(start: int) -> tuple[int, bool]:
        sides = script.endswith(before, 0, start) + script.startswith(after, start + len(marked))
        return sides, script.count("\n", 0, start) == wanted

    return (max(starts, key=likeness), len(marked)) if starts and marked else None


def _offset(text: str, column: int) -> int:
    """Of the character at a column on the screen. DuckDB gives a tab no width."""
    for offset, character in enumerate(text):
        if (column := column - (character != "\t" and width_of(character))) < 0:
            return offset
    return len(text)


def _named(message: str, words: Words) -> tuple[int, int] | None:
    if (found := _NAMED.match(message)) is None:
        return None
    parts = (f'"?{re.escape(part)}"?' for part in found[1].split("."))
    name = re.compile(r"\s*\.\s*".join(parts) + r"(?!\w)", re.IGNORECASE)
    places = [
        (before.text.lower() not in ("from", "join", "into"), token.start, len(match[0]))
        for before, token in pairwise(words.tokens)
        if (match := name.match(words.script, token.start))
    ]
    return min(places)[1:] if places else None


def _pointer(script: str, start: int, length: int) -> str:
    before = script[:start].rpartition("\n")[2].replace("\t", " ")
    after = script[start:].partition("\n")[0].rstrip().replace("\t", " ")
    if redacted(before + after) != before + after:
        return ""
    if len(before) > _CONTEXT:
        before = "..." + before[-_CONTEXT:]
    if len(after) > length + _CONTEXT:
        after = after[: length + _CONTEXT] + "..."
    before = f"LINE {script.count(chr(10), 0, start) + 1}: {before}"
    return f"\n\n{before}{after}\n{' ' * width_of(before)}{'^' * width_of(after[:length])}"
