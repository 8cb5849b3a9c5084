"""Errors that show their place in the SQL as the user wrote it, and never a password."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import pairwise

import duckdb

from thalweg.algebra.spelling import quote, spell_string
from thalweg.binder import Parameters
from thalweg.binder.limits import LONG_SQL
from thalweg.binder.parsing.tokens import Words
from thalweg.errors import Cancelled, DataError, Error, QueryError
from thalweg.secrecy import HIDDEN, hiding, hiding_secrets
from thalweg.session.catalog.session_catalog import SessionCatalog
from thalweg.session.output.display import width_of
from thalweg.session.sql_text.extension_advice import with_our_advice
from thalweg.session.sql_text.internal_names import without_internal_names
from thalweg.session.sql_text.secret_spans import Span, masked_slice, secret_spans
from thalweg.terminal import LAYOUT, printable

_EXCERPT = re.compile(r"\n+(LINE (\d+): )([^\n]*)\n( *)(\^+)\s*$")
_NAMED = re.compile(
    r"(?:There is no \w+ named|The table name|Cannot write to) (.+?)(?:\. |: | is ambiguous|$)"
)
_NEAR = re.compile(r'(?<=at or near ")(.*)(?=")', re.DOTALL)
_NO_STATEMENT = (
    "Parser Error: syntax error: this does not begin as a statement does. A database or a file is"
    " added with ATTACH 'url or path' AS name, or on the command line with -s NAME=SOURCE"
)
_NOT_INHERITED = "\nA forked process has none of its parent's macros, types and sequences"
_CONTEXT = 50  # characters shown on each side


@contextmanager
def locating_errors(
    words: Words, catalog: SessionCatalog, parameters: Parameters = None
) -> Iterator[None]:
    try:
        yield
    except Cancelled:
        raise
    except Error as error:
        spans = secret_spans(words.script)
        place = _place(error, words, catalog, parameters) if isinstance(error, QueryError) else None
        _conceal(error, words.script, spans)
        if (advised := with_our_advice(_raw(error))) != _raw(error):
            error.args = (advised,)
        own_schema = catalog.local_session.temporary_schema
        if (plain := without_internal_names(_raw(error), words.script, own_schema)) != _raw(error):
            error.args = (plain,)
        if not isinstance(error, DataError):  # it is no value that failed, so perhaps a location
            _conceal_parameters(error, parameters)
        if isinstance(error, QueryError):
            message = _EXCERPT.sub("", _raw(error))
            if catalog.local.is_forked and message.startswith("Catalog Error"):
                message += _NOT_INHERITED
            if any(span.start == words.tokens[0].start for span in spans):
                message, place = _NO_STATEMENT, (words.tokens[0].start, 1)
            error.args = (message + (_pointer(words.script, spans, *place) if place else ""),)
        raise


@contextmanager
def concealing(sql: str) -> Iterator[None]:
    """For SQL that is not a part of the statement being run."""
    try:
        yield
    except Error as error:
        _conceal(error, sql, secret_spans(sql))
        raise


def _conceal(error: Error, script: str, spans: Sequence[Span]) -> None:
    """Take the secret parts of the SQL out of an error, and drop a cause that quotes any."""
    if any(printable(str(cause), LAYOUT) != str(cause) for cause in _causes(error)):
        error.__cause__ = None  # a traceback would print its control characters
    if not spans:
        return
    visible = masked_slice(script, spans, 0, len(script))
    quoted = [t.value for span in spans for t in span.tokens if t.value != t.text]

    def concealed(message: str) -> str:
        message = _EXCERPT.sub("", message)
        message = _NEAR.sub(lambda near: near[0] if near[0] in visible else HIDDEN, message)
        return hiding_secrets(hiding(message, quoted), quoted)

    error.args = (concealed(_raw(error)),)
    if any(concealed(str(cause)) != str(cause) for cause in _causes(error)):
        error.__cause__ = error.__context__ = None


def _conceal_parameters(error: Error, parameters: Parameters) -> None:
    values = parameters.values() if isinstance(parameters, Mapping) else parameters
    texts = [v for v in values if isinstance(v, str)] if isinstance(values, Collection) else []
    if (concealed := hiding(_raw(error), texts)) != _raw(error):
        error.args = (concealed,)
        error.__cause__ = error.__context__ = None


def _causes(error: BaseException) -> Iterator[BaseException]:
    while cause := error.__cause__ or error.__context__:
        yield cause
        error = cause


def _raw(error: BaseException | None) -> str:
    """The message with its control characters, as DuckDB counted them to place its marks."""
    return str(error.args[0]) if error and error.args else ""


def _place(
    error: QueryError, words: Words, catalog: SessionCatalog, parameters: Parameters
) -> tuple[int, int] | None:
    """Where the mistake starts in the script, and its length."""
    message = _EXCERPT.sub("", _raw(error))
    excerpt = _EXCERPT.search(_raw(error)) or _EXCERPT.search(_raw(error.__context__))
    if excerpt is None and message.startswith(("Binder Error", "Catalog Error")):
        excerpt = _asked_again(message, words, catalog, parameters)
    return _marked(excerpt, words) or _named(message, words)


def _asked_again(
    message: str, words: Words, catalog: SessionCatalog, parameters: Parameters
) -> re.Match[str] | None:
    """DuckDB tells the place of a mistake only in a whole statement. EXPLAIN runs none of it."""
    if len(words.script) > LONG_SQL:
        return None
    statement = Words(words.script, words.tokens)
    statement.take("explain analyze", "explain")
    try:
        with catalog.local_session.describing() as cursor:
            databases = "".join(f",{quote(name)}.main" for name in catalog.engines)
            own = catalog.local_session.search_path
            cursor.execute(f"SET search_path = {own} || {spell_string(databases)}")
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
    """Of the character at a column on the screen. DuckDB gives a control character no width."""
    for offset, character in enumerate(text):
        is_control = printable(character) != character
        if (column := column - (0 if is_control else width_of(character))) < 0:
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


def _pointer(script: str, spans: Sequence[Span], start: int, length: int) -> str:
    end = start + length
    for span in spans:  # a mask is marked whole
        if span.start < end and start < span.end:
            start, end = min(start, span.start), max(end, span.end)
    before = _on_one_line(masked_slice(script, spans, 0, start).rpartition("\n")[2])
    marked, line_break, _ = masked_slice(script, spans, start, end).partition("\n")
    following = "" if line_break else masked_slice(script, spans, end, len(script))
    marked, after = _on_one_line(marked), _on_one_line(following.partition("\n")[0].rstrip())
    if len(before) > _CONTEXT:
        before = "..." + before[-_CONTEXT:]
    if len(after) > _CONTEXT:
        after = after[:_CONTEXT] + "..."
    before = f"LINE {script.count(chr(10), 0, start) + 1}: {before}"
    return f"\n\n{before}{marked}{after}\n{' ' * width_of(before)}{'^' * width_of(marked)}"


def _on_one_line(text: str) -> str:
    """As it will be printed, so that the marks below it can be counted."""
    return printable(text.replace("\t", " "))
