"""Which parts of SQL may hold a secret, decided from DuckDB's tokens by what the statement is.

| Statement                        | Hidden                                                       |
|----------------------------------|--------------------------------------------------------------|
| A query, or a change to a table  | Locations that are not harmless, and unknown options' values |
| ATTACH, and the end of COPY      | The same, and all that follows a word that is out of place   |
| SET of one of our settings       | As in a query                                                |
| PREPARE                          | As in the statement that it names                            |
| Anything else, as CREATE SECRET  | All but its verb                                             |

The SQL need not be valid: it is mistakes that get echoed.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from difflib import get_close_matches
from enum import Enum, auto
from functools import cache
from typing import NamedTuple

import duckdb

from thalweg.binder.parsing.tokens import Token, Words, statements_of, tokens
from thalweg.engines.duckdb.files.options import Options as ReaderOptions
from thalweg.engines.interface import SourceOptions
from thalweg.secrecy import HIDDEN, is_harmless, is_harmless_source, is_plain, shown, shown_source
from thalweg.session.config.settings import option_named

_BEFORE_TABLE = {"describe", "desc", "show", "summarize", "table", "pivot", "unpivot", "merge"}
_QUERIES = {"select", "from", "with", "values", "(", *_BEFORE_TABLE}
_CHANGES = {"insert", "update", "delete", "truncate"}
_DEFINITIONS = {"create", "alter", "drop"}
_VERBS = {*_QUERIES, *_CHANGES, *_DEFINITIONS, "attach", "detach", "copy", "set", "explain"}
_ONE_LETTER_IN_FOUR = 0.75  # how like a verb a misspelling is, as FORM is like FROM
_MODIFIERS = ("or replace", "temp", "temporary", "persistent", "unique", "recursive")
_DEFINED = ("table", "view", "macro", "function", "sequence", "type", "schema", "index")

_COPY_OPTIONS = {"partition_by", "row_group_size", "overwrite", "append", "array", "force_quote"}
_ATTACH_OPTIONS = {"type", "read_only"}
_CREDENTIAL_OPTIONS = {"storage_options", "filesystem", "settings", "encryption_config"}


class Span(NamedTuple):
    """A run of tokens, and what is shown in its place."""

    tokens: Sequence[Token]
    mask: str = HIDDEN

    @property
    def start(self) -> int:
        return self.tokens[0].start

    @property
    def end(self) -> int:
        return self.tokens[-1].end


def secret_spans(script: str) -> list[Span]:
    """In order. One may lie inside another."""
    every = list(tokens(script))
    spans = [span for words in statements_of(script, every) for span in _in_statement(words)]
    for token in every:
        if token.kind == "comment" and not is_plain(token.text):  # it may be a disabled ATTACH
            mask = f"-- {HIDDEN}" if token.text.startswith("--") else f"/* {HIDDEN} */"
            spans.append(Span([token], mask))
        elif token.kind == "string_const" and _has_login(token.value):
            spans += _location(token)
    return sorted(spans, key=lambda span: (span.start, -span.end))


def without_secrets(script: str) -> str:
    """
    >>> without_secrets("ATTACH 'mysql://me:secret@db/crm' AS crm; FROM crm.t WHERE a = 'b:c'")
    "ATTACH 'mysql://***' AS crm; FROM crm.t WHERE a = 'b:c'"
    """
    return masked_slice(script, secret_spans(script), 0, len(script))


def masked_slice(script: str, spans: Sequence[Span], start: int, end: int) -> str:
    pieces = []
    for span in spans:
        if span.end > start and span.start < end:
            pieces += [script[start : span.start], span.mask]
            start = span.end
    return "".join([*pieces, script[start:end]])


def _in_statement(words: Words) -> Iterator[Span]:
    words.take("explain ( analyze )", "explain analyze", "explain analyse", "explain")
    if words.at("prepare") and words.peek(2) == "as" and words.tokens[words.position + 1].name:
        words.position += 3
    verb = _intended_verb(words)
    if verb in _QUERIES or verb in _CHANGES:
        yield from _in_query(words.rest(), verb)
    elif verb in _DEFINITIONS:
        words.position += 1
        while words.take(*_MODIFIERS):
            pass
        if words.take(*_DEFINED):
            yield from _in_query(words.rest())
        _pass_name(words)
    elif words.take("attach"):
        while words.take("or replace", "database", "if not exists"):
            pass
        yield from _in_target(words)
    elif words.take("copy"):
        yield from _in_query(words.until("to", "from"))
        words.take("to", "from")
        yield from _in_target(words)
    elif words.take("detach"):
        while words.take("database", "if exists"):
            pass
        _pass_name(words)
    elif words.take("set"):
        words.take("global", "session")
        if option_named(words.take("time zone") or _pass_name(words)):
            yield from _in_query(words.rest())
    elif words and _at_verb(words):
        words.position += 1
    if words:
        yield Span(words.tokens[words.position :])


def _intended_verb(words: Words) -> str:
    """The first word, or the verb that it misspells: `selct name FROM t` is a query."""
    word = words.peek()
    if not words or words.tokens[words.position].kind == "keyword" or not _at_verb(words):
        return word
    return get_close_matches(word, _VERBS, cutoff=_ONE_LETTER_IN_FOUR)[0]


def _at_verb(words: Words) -> bool:
    """At a keyword or a misspelt verb, which is not the start of an address."""
    is_keyword = words.tokens[words.position].kind == "keyword"
    is_misspelt = bool(get_close_matches(words.peek(), _VERBS, cutoff=_ONE_LETTER_IN_FOUR))
    return (is_keyword or is_misspelt) and not words.peek(1).startswith(("=", ":", "@"))


def _pass_name(words: Words) -> str:
    """Read a plain name, if one comes next."""
    name = words.tokens[words.position].name if words else None
    return words.name() if name and is_plain(name) else ""


def _in_target(words: Words) -> Iterator[Span]:
    """Read `'location' AS name (option value, ...)`, as far as it is that."""
    if words and words.tokens[words.position].kind == "string_const":
        token = words.tokens[words.position]
        if not is_harmless_source(token.value):
            yield Span([token], f"'{shown_source(token.value)}'")
        words.position += 1
    elif not (words.take("$") and _pass_name(words)):
        return
    if words.take("as"):
        _pass_name(words)
    if not words.take("(", "with ("):
        return
    while _pass_name(words).lower() in _harmless_options():
        words.take("=")
        if words.take("(", "[", "{"):
            words.until(")", "]", "}")
            words.take(")", "]", "}")
        elif words and words.peek() not in (",", ")"):
            words.position += 1
        if not words.take(","):
            words.take(")")
            return


class _Place(Enum):
    """What the tokens at some point of a query stand for."""

    VALUES = auto()
    LOCATIONS = auto()  # tables, and the arguments of table functions
    CONDITION = auto()  # of a join, up to the next comma
    OPTION = auto()  # the value of a harmless one


_CLAUSES = {
    **dict.fromkeys(("from", "join"), _Place.LOCATIONS),
    "on": _Place.CONDITION,
    **dict.fromkeys(
        ("select", "values", "where", "by", "having", "qualify", "for", "then", "returning"),
        _Place.VALUES,
    ),
}
_VALUE_TABLE_FUNCTIONS = {"range", "generate_series", "unnest", "query"}
_FUNCTIONS_WITH_FROM = {"extract", "substring", "trim", "overlay"}


@dataclass
class _Bracket:
    place: _Place
    function: str = ""  # the word before it
    assignments: tuple[str, ...] = ()  # what follows the name of an option in it


def _in_query(words: Words, verb: str = "") -> Iterator[Span]:
    begins_with_table = (verb or words.peek()) in ("from", *_BEFORE_TABLE)
    brackets = [_Bracket(_Place.LOCATIONS if begins_with_table else _Place.VALUES)]
    may_assign = verb == "update"  # whether SET is a clause of this statement
    while words:
        token, word, bracket = words.tokens[words.position], words.peek(), brackets[-1]
        before = words.peek(-1) if words.position else ""
        if verb and words.position == 1:
            before = verb
        is_quoted_table = word.startswith('"') and before in ("from", "join", *_BEFORE_TABLE)
        takes_options = bracket.place in (_Place.LOCATIONS, _Place.OPTION)
        may_assign |= word == "update"
        if _ends_query(words, may_assign):
            yield Span(words.tokens[words.position :])
            return
        words.position += 1
        if word in ("(", "[", "{"):
            inherits = bracket.place is _Place.LOCATIONS and before not in _VALUE_TABLE_FUNCTIONS
            assignments = (":",) if word == "{" else ("=", ":=", "=>")
            brackets.append(
                _Bracket(_Place.LOCATIONS if inherits else _Place.VALUES, before, assignments)
            )
        elif word in (")", "]", "}") and len(brackets) > 1:
            brackets.pop()
        elif word == "," and bracket.function == "native":  # what follows is a query
            bracket.place = _Place.VALUES
        elif word == "," and bracket.place in (_Place.CONDITION, _Place.OPTION):
            bracket.place = _Place.LOCATIONS
        elif word in _CLAUSES:
            if before not in (".", "distinct") and bracket.function not in _FUNCTIONS_WITH_FROM:
                bracket.place = _CLAUSES[word]
        elif takes_options and words.take(*bracket.assignments):
            if word in _harmless_options():
                bracket.place = _Place.OPTION
            elif unknown := words.until(")", "]", "}"):
                yield Span(unknown.tokens)
        elif token.kind == "string_const":
            if bracket.place is _Place.LOCATIONS or not token.is_closed:
                yield from _location(token)
        elif is_quoted_table and bracket.place is _Place.LOCATIONS:
            yield from _location(token)


def _ends_query(words: Words, may_assign: bool) -> bool:
    """At a URL that lacks its quotes, or at a statement that lacks the semicolon before it."""
    word = words.peek()
    if word == ":":
        return words.peek(1).startswith("/")
    if word in ("set", "pragma"):
        return not may_assign and not {words.peek(2), words.peek(3)}.isdisjoint(("=", "to"))
    if word == "attach":
        return words.peek(1).startswith("'") or words.peek(1) in ("database", "or", "if")
    return word == "create"


def _location(token: Token) -> Iterator[Span]:
    if not is_harmless(token.value):
        quote = '"' if token.text.startswith('"') else "'"
        yield Span([token], f"{quote}{shown(token.value)}{quote}")


def _has_login(text: str) -> bool:
    """A URL with a user in it is a location wherever it stands."""
    return re.match(r"[\w+]+://", text) is not None and "@" in text


@cache
def _harmless_options() -> frozenset[str]:
    """The options of our sources and of DuckDB's readers, except those that take credentials."""
    with duckdb.connect() as connection:
        query = "SELECT unnest(parameters) FROM duckdb_functions() WHERE function_name ^@ 'read_'"
        of_readers = {name for (name,) in connection.execute(query).fetchall()}
    ours = {field.name for holder in (ReaderOptions, SourceOptions) for field in fields(holder)}
    return frozenset((of_readers | ours | _COPY_OPTIONS | _ATTACH_OPTIONS) - _CREDENTIAL_OPTIONS)
