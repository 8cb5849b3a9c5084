"""Tokenizers that stop when the statement is cancelled, however long its text."""

from __future__ import annotations

from collections.abc import Iterator

import duckdb
from sqlglot.dialects.dialect import Dialect
from sqlglot.tokenizer_core import Token

from thalweg.binder.limits import LONG_SQL
from thalweg.cancellation import checkpoint, current

_UNSURE = 4  # tokens at the end of a piece, which the text after it may change: `1e+` before `5`


def duckdb_tokens(
    data: bytes, piece_size: int = LONG_SQL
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


def sqlglot_tokens(sql: str, dialect: Dialect) -> list[Token]:
    tokenizer = dialect.tokenizer()

    def end_text() -> None:
        """sqlglot has no way to be stopped, but it compares its place with this at each step."""
        tokenizer._core.size = 0

    try:
        with current().on_cancel(end_text):
            return tokenizer.tokenize(sql)
    finally:
        checkpoint()
