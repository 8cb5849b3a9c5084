"""SQL as DuckDB's own tokens.

DuckDB gives a tree only for a query. Tokens serve to split a script, and to find the names and the
query inside any other statement, whose syntax DuckDB has checked.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, pairwise
from string import whitespace
from typing import NamedTuple

import duckdb

from thalweg.binder import limits
from thalweg.cancellation import checkpoint
from thalweg.errors import QueryError
from thalweg.lazy import lazy_property

_NAME = re.compile(r'[^\W\d][\w$]*|"(?:[^"]|"")+"')
_OPENING_QUOTE = re.compile(r"""[A-Za-z]?(['"])|\$\w*\$""")
_UNSURE = 4  # tokens at the end of a piece, which the text after it may change: `1e+` before `5`
_BETWEEN_STATEMENTS = " \t\r\n;"
# Those that plainly end: a block comment may hold another.
_LEADING_COMMENTS = re.compile(r"(?:[ \t\r\n]|--[^\r\n]*\r?\n|/\*[^*]*(?<!/)\*/)*+")
# DuckDB's parser takes these for spaces, but its tokenizer takes them for letters.
_WIDE_SPACES = "\u00a0\u202f\u205f\u2060\u3000\ufeff" + "".join(map(chr, range(0x2000, 0x2010)))
_AS_PLAIN_SPACES = {ord(space): " " * len(space.encode()) for space in _WIDE_SPACES}
_DEPTH = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}


class Token(NamedTuple):
    start: int
    text: str
    kind: str  # as DuckDB names it, such as "keyword" or "string_const"

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def name(self) -> str | None:
        """What it names, if it is an identifier."""
        if not _NAME.fullmatch(self.text):
            return None
        return self.text[1:-1].replace('""', '"') if self.text[0] == '"' else self.text

    @property
    def value(self) -> str:
        """What stands between the quotes of a string or a name, even if they are never closed."""
        opening, closing = self._quotes
        inside = self.text.removeprefix(opening).removesuffix(closing)
        return inside.replace(closing * 2, closing)

    @property
    def is_closed(self) -> bool:
        opening, closing = self._quotes
        return self.text.removeprefix(opening).endswith(closing)

    @property
    def _quotes(self) -> tuple[str, str]:
        found = _OPENING_QUOTE.match(self.text)
        return (found[0], found[1] or found[0]) if found else ("", "")


def duckdb_tokens(
    data: bytes, piece_size: int = limits.LONG_SQL
) -> Iterator[tuple[int, duckdb.token_type]]:
    """What `duckdb.tokenize` gives: the byte at which each token starts, and its kind.

    No other thread runs while DuckDB tokenizes, so it is given the UTF-8 text in pieces.
    """
    start, size = 0, piece_size
    while True:
        checkpoint()
        piece = data[start : start + size].decode(errors="ignore")  # it may end in half a character
        found = [(start + offset, kind) for offset, kind in duckdb.tokenize(piece)]
        if start + size >= len(data):
            yield from found
            return
        if len(found) > _UNSURE:
            yield from found[:-_UNSURE]
            start, size = found[-_UNSURE][0], piece_size
        else:
            size *= 2


def tokens(sql: str) -> Iterator[Token]:
    """Comments are among them. The SQL may be unfinished."""
    data, start = sql.encode(), 0
    plain = data if sql.isascii() else sql.translate(_AS_PLAIN_SPACES).encode()
    marks = chain([(0, None)], duckdb_tokens(plain), [(len(data), None)])
    for (first, kind), (last, _) in pairwise(marks):  # DuckDB counts bytes
        text = data[first:last].decode()
        if kind is not None:
            yield Token(start, text.rstrip(whitespace + _WIDE_SPACES), kind.name)
        start += len(text)


def code_tokens(sql: str) -> list[Token]:
    return [token for token in tokens(sql) if token.kind != "comment"]


def split(script: str) -> list[Words]:
    """Each statement, from its first token to its last."""
    script = _checked(script)
    text = _LEADING_COMMENTS.sub("", script, count=1).strip(_BETWEEN_STATEMENTS)
    is_trimmed = text[:1].isalpha() and "!" <= text[-1] <= "~"  # DuckDB knows other spaces too
    if is_trimmed and not any(mark in text for mark in (";", "--", "/*")):
        return [_OnlyStatement(script, text)]
    return statements_of(script, tokens(script))


def statements_of(script: str, every: Iterable[Token]) -> list[Words]:
    code = (token for token in every if token.kind != "comment")
    runs = groupby(code, lambda token: token.text == ";")
    return [Words(script, list(run)) for gap, run in runs if not gap]


def _checked(script: str) -> str:
    if not isinstance(script, str):
        raise QueryError(f"SQL must be a str, not {type(script).__name__}")
    limits.CHARACTERS.check(len(script))
    if found := re.search("[\0\ud800-\udfff]", script):
        what = "a NUL character" if found[0] == "\0" else "text that is not UTF-8"
        raise QueryError(f"The SQL holds {what} at offset {found.start()}")
    return script.removeprefix("\ufeff")


class Words:
    """A run of tokens, read from left to right."""

    def __init__(self, script: str, tokens: Sequence[Token]) -> None:
        self.script = script
        self.tokens = tokens
        self.position = 0

    def __bool__(self) -> bool:
        return self.position < len(self.tokens)

    def __str__(self) -> str:
        """All of its text, read or not."""
        return self.text(0)

    @property
    def span(self) -> tuple[int, int]:
        return self.tokens[0].start, self.tokens[-1].end

    def text(self, start: int, stop: int | None = None) -> str:
        run = self.tokens[start:stop]
        return self.script[run[0].start : run[-1].end] if run else ""

    def peek(self, ahead: int = 0) -> str:
        place = self.position + ahead
        return self.tokens[place].text.lower() if place < len(self.tokens) else ""

    def at(self, phrase: str) -> bool:
        return all(self.peek(ahead) == word for ahead, word in enumerate(phrase.split()))

    def take(self, *phrases: str) -> str:
        """Pass over the first of the phrases that comes next, and give it."""
        found = next(filter(self.at, phrases), "")
        self.position += len(found.split())
        return found

    def expect(self, phrase: str) -> None:
        if not self.take(phrase):
            raise self.expected(phrase.upper())

    def expect_end(self) -> None:
        if self:
            raise self.expected("the end of the statement")

    def expected(self, what: str) -> QueryError:
        before = self.tokens[self.position - 1]
        # Any word but a keyword may be a password that lacks its quotes.
        place = before.text if before.kind == "keyword" else "the last name or value"
        return QueryError(f"Expected {what} after {place}")

    def name(self) -> str:
        if not self or (name := self.tokens[self.position].name) is None:
            raise self.expected("a name")
        self.position += 1
        return name

    def path(self) -> tuple[str, ...]:
        parts = [self.name()]
        while self.take("."):
            parts.append(self.name())
        return tuple(parts)

    def string(self) -> str:
        if not re.fullmatch(r"'(?:[^']|'')*'", self.peek()):
            raise self.expected("a string in single quotes")
        self.position += 1
        return self.tokens[self.position - 1].text[1:-1].replace("''", "'")

    def until(self, *phrases: str) -> Words:
        """Read up to one of the phrases outside any brackets, or else to the end."""
        start, depth = self.position, 0
        firsts = {phrase.split()[0] for phrase in phrases}
        if not phrases:
            self.position = len(self.tokens)
        while word := self.peek():
            checkpoint()
            if not depth and word in firsts and any(map(self.at, phrases)) and self._is_clause():
                break
            depth += _DEPTH.get(word, 0)
            self.position += 1
        return Words(self.script, self.tokens[start : self.position])

    def rest(self) -> Words:
        return self.until()

    def bracketed(self) -> Words:
        self.expect("(")
        inside = self.until(")")
        self.expect(")")
        return inside

    def items(self) -> Iterator[Words]:
        """The rest, as a list with commas."""
        while self:
            yield self.until(",")
            self.take(",")

    def mentions(self, *words: str) -> bool:
        return any(token.text.lower() in words for token in self.tokens)

    def _is_clause(self) -> bool:
        """The word after a dot is a name, and the FROM after DISTINCT is part of an operator."""
        before = self.peek(-1) if self.position else ""
        return before != "." and (before, self.peek()) != ("distinct", "from")


class _OnlyStatement(Words):
    """A whole script. Most are queries, which are parsed with no need of their tokens."""

    def __init__(self, script: str, text: str) -> None:
        self.script = script
        self.position = 0
        self._text = text

    def __str__(self) -> str:
        return self._text

    @lazy_property
    def tokens(self) -> Sequence[Token]:
        return [token for token in code_tokens(self.script) if token.text != ";"]
