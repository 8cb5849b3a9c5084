"""Tokens as DuckDB sees them: keywords, names and the names of types."""

from __future__ import annotations

from sqlglot.parsers.duckdb import DuckDBParser
from sqlglot.tokenizer_core import Token
from sqlglot.tokenizer_core import TokenType as T

from thalweg.binder import limits

UNITS = frozenset(
    unit + plural
    for unit in (
        *("year", "month", "day", "hour", "minute", "second", "millisecond", "microsecond"),
        *("week", "quarter", "decade", "century", "millennium"),
    )
    for plural in ("", "s")
) | {"centuries", "millennia"}
_QUOTED = frozenset({T.STRING, T.IDENTIFIER, T.BYTE_STRING, T.HEREDOC_STRING, T.NATIONAL_STRING})
_NOT_RESERVED = frozenset(
    {T.ALTER, T.DROP, T.FORCE, T.GRANT, T.INSERT, T.INSTALL, T.LOCK, T.REVOKE}
    | {T.RLIKE, T.ROLLBACK, T.STRAIGHT_JOIN, T.UNCACHE, T.VALUES, T.XOR}
)
_MAY_VARY = ("char", "character", "nchar", "bit")


class WordParser(DuckDBParser):
    kinds: list[T]  # of the tokens
    closers: dict[int, int]  # the position of the parenthesis that closes each

    def prepare(self, tokens: list[Token]) -> None:
        """Gives DuckDB's meaning to the words that sqlglot takes otherwise."""
        for at, token in enumerate(tokens):
            kind = token.token_type
            if kind is T.VAR and token.text.lower() == "pivot_longer":
                token.token_type = T.UNPIVOT
            elif kind in _NOT_RESERVED and at:
                rows = kind is T.VALUES and [t.text for t in tokens[at + 1 : at + 2]] == ["("]
                token.token_type = kind if rows else T.VAR
        self.kinds = [token.token_type for token in tokens]
        self.closers = _closers(self.kinds)
        self.kinds += [T.R_PAREN] * 4  # so that looking ahead never passes the end

    def word(self) -> str:
        """The current keyword or symbol in lower case. Quoted text is neither."""
        token = self._curr
        return "" if token.token_type in _QUOTED else token.text.lower()

    def take(self, word: str) -> bool:
        if found := self.word() == word:
            self._advance()
        return found

    def expect(self, word: str) -> None:
        if not self.take(word):
            self.raise_error(f"Expected {word.upper()}")

    def skip(self) -> None:
        """Pass a token, or all up to the parenthesis that closes it."""
        if not self._curr:
            self.raise_error("Expected )")
        self._advance(self.closers.get(self._index, self._index) + 1 - self._index)

    def text_from(self, start: int) -> str:
        return self.sql[start : self._prev.end + 1]

    def identifier(self) -> str:
        token, first = self._curr, self.word()[:1]
        if not token or not (first in "_" or first.isalpha() or not first.isascii()):
            self.raise_error("Expected a name")
        self._advance()
        return token.text

    def identifiers(self, separator: str = ",") -> list[str]:
        names = [self.identifier()]
        while self.take(separator) and (separator == "." or self.word() not in (")", ":", "in")):
            names.append(self.identifier())
        return names

    def column_names(self) -> list[str]:
        if not self.take("("):
            return []
        names = self.identifiers()
        self.expect(")")
        return names

    def units(self) -> list[str]:
        """What follows INTERVAL: nothing, `DAY`, or `DAY TO SECOND`."""
        words: list[str] = []
        while self.word() in UNITS or (words and self.word() == "to"):
            words.append(self.word())
            self._advance()
            if "to" not in (words[-1], self.word()):
                break
        return words

    def type_name(self) -> str:
        """Only where a type ends matters here. DuckDB says what it is."""
        start = self._curr.start
        self.take("setof")
        self.take("national")
        name = self.identifiers(".")[-1].lower()
        if name in _MAY_VARY:
            self.take("varying")
        elif name == "interval":
            self.units()
        if self.word() == "(":
            self.skip()
        if self.word() in ("with", "without") and self._next.text.lower() == "time":
            self._advance(2)
            self.expect("zone")
        while self.word() in ("array", "["):
            if not self.take("array"):
                while not self.take("]"):
                    self.skip()
        return self.text_from(start)


def _closers(kinds: list[T]) -> dict[int, int]:
    """The position of the parenthesis that closes each, or of the last token if none does."""
    closers, opened = {}, []
    for index, kind in enumerate(kinds):
        if kind is T.L_PAREN:
            opened.append(index)
            limits.NESTING.check(len(opened))
        elif kind is T.R_PAREN and opened:
            closers[opened.pop()] = index
    return closers | dict.fromkeys(opened, len(kinds) - 1)
