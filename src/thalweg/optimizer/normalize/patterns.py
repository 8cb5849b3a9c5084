"""Find the literal text in a pattern that a source cannot match, so that it can still filter.

    WHERE regexp_matches(sku, '^AB[0-9]+-red')

implies `starts_with(sku, 'AB') AND contains(sku, '-red')`. The source tests those, and DuckDB
tests the pattern on the rows that are left.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

from thalweg.algebra.scalars import Call, Column, Literal, Scalar, all_of, any_of, predicate
from thalweg.algebra.types import VARCHAR

Piece = str | None
"""A literal character of a pattern, or None for a wildcard, a class or an optional part."""

_CLASS = r"\[\^?+(?:[^\[\]\\]|\\[\Wdsw])+\]"
_REGEX_TOKEN = re.compile(
    rf"\\[\Wbdsw_BDSW]|{_CLASS}|\((?!\?)[^()\[\\]*\)|\{{\d+(?:,\d*)?\}}|[^\\\[(){{]", re.ASCII
)
_MATCHERS = ("regexp_matches", "regexp_full_match", "({} glob {})", "like_escape")
_SHORTEST = 2  # characters that are worth looking for


def implied_text(condition: Scalar) -> list[Scalar]:
    """Conditions that every match satisfies. The pattern itself must still be tested."""
    if not (isinstance(condition, Call) and condition.name in _MATCHERS):
        return []
    match condition:
        case Call(args=(Column() as text, Literal(value=str(pattern)), *rest)) if (
            text.type is VARCHAR
        ):
            branches = [
                [*_required(text, pieces)] for pieces in _branches(condition.name, pattern, rest)
            ]
            if branches and all(branches):
                return branches[0] if len(branches) == 1 else [any_of([*map(all_of, branches)])]
    return []


def _branches(name: str, pattern: str, options: Sequence[Scalar]) -> Iterator[list[Piece]]:
    """The pieces of each way to match, from the start of the text."""
    match name, options:
        case "regexp_matches" | "regexp_full_match", []:
            tokens = _REGEX_TOKEN.findall(pattern)
            if "".join(tokens) == pattern:
                bars = [-1, *(at for at, token in enumerate(tokens) if token == "|"), len(tokens)]
                for bar, end in pairwise(bars):
                    yield _regex_pieces(tokens[bar + 1 : end], name == "regexp_full_match")
        case "({} glob {})", [] if "[" not in pattern and "\\" not in pattern:
            yield [None if character in "*?" else character for character in pattern]
        case "like_escape", [Literal(value=str(escape))] if len(escape.encode()) == 1:
            tokens = re.findall(f"(?s){re.escape(escape)}?.", pattern)
            if escape not in tokens:  # DuckDB rejects one at the end
                yield [None if token in ("%", "_") else token[-1] for token in tokens]


def _regex_pieces(tokens: Sequence[str], anchored: bool) -> list[Piece]:
    pieces: list[Piece] = [] if anchored else [None]
    for position, token in enumerate(tokens):
        if token[0] in "*+?{":  # what it repeats may be absent
            pieces[-1:] = [None]
        elif token == "^" and position == 0:
            pieces = []
        else:
            plain = token not in ".^$" if len(token) == 1 else re.fullmatch(r"\\[\W_]", token)
            pieces.append(token[-1] if plain else None)
    return pieces


def _required(text: Column, pieces: Sequence[Piece]) -> Iterator[Scalar]:
    runs = ["".join(filter(None, run)) for _, run in groupby(pieces, bool)]
    start, *others = runs or [""]
    if start:
        yield predicate("starts_with", text, Literal(start, VARCHAR))
    if len(longest := max(others, key=len, default="")) >= _SHORTEST:
        yield predicate("contains", text, Literal(longest, VARCHAR))
