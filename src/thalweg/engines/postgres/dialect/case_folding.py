"""`lower` and `upper`, which differ between DuckDB and every locale of PostgreSQL.

Beside a known text they can still be exact: only the characters that bear on that text need be
folded as DuckDB folds them, and those are few enough to list.
"""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from thalweg.algebra.types import VARCHAR
from thalweg.engines.postgres.catalog.fields import PostgresField
from thalweg.engines.postgres.driver.questions import Inquiry, Question
from thalweg.engines.postgres.literals import array, string
from thalweg.engines.sql.dialect.letter_case import FOLDS, changes, changes_about
from thalweg.engines.sql.driver.arrays import joined, texts

_MAX_SPELLINGS = 200_000
# Accents that combine fold by their context, and the letters of some scripts by Unicode's version.
_UNPREDICTABLE = r"[^\x{1}-\x{17f}\x{370}-\x{4ff}\x{3000}-\x{9fff}]"
_KEPT, _SWAPPED = "\ue000", "\ue001"  # marks, which that pattern keeps out of the keys


def folded(fold: str, sql: str, alphabet: set[str]) -> str:
    """Text that compares with any text over the alphabet as DuckDB's `fold(sql)` does."""
    ascii_folded = f'{fold}({sql} COLLATE "C")'
    relevant = {old: new for old, new in changes_about(fold, alphabet).items() if not old.isascii()}
    if not relevant:
        return ascii_folded
    before, after = "".join(relevant), "".join(relevant.values())
    return f"translate({ascii_folded}, {string(before)}, {string(after)})"


def alphabet_of(keys: pa.Array) -> set[str]:
    return set(joined(keys, ""))


class ServerFolding:
    """Where the server's own folding, which its indexes hold, departs from DuckDB's."""

    def __init__(self) -> None:
        self._departures: dict[tuple[str, str | None], Mapping[str, set[str]]] = {}

    def learn(self, fields: Sequence[PostgresField]) -> Inquiry[None]:
        indexed = {(fold, f.collation) for f in fields for fold in f.lookups.intersection(FOLDS)}
        questions = {key: _folding(*key) for key in indexed - self._departures.keys()}
        yield list(questions.values())
        for (fold, collation), question in questions.items():
            self._departures[fold, collation] = _departures(fold, json.loads(question.value()))

    def spellings(self, fold: str, field: PostgresField, keys: pa.Array) -> pa.Array | None:
        """All that the server may make of a text that DuckDB folds to a key, if that is known."""
        departures = self._departures.get((fold, field.collation))
        if departures is None or pc.any(pc.match_substring_regex(keys, _UNPREDICTABLE)).as_py():
            return None
        alphabet = alphabet_of(keys)
        choices = [(c, other) for c in sorted(alphabet) for other in sorted(departures.get(c, ()))]
        for character, other in choices:
            if (keys := _with_either(keys, character, other)) is None:
                return None
        return pc.unique(keys)


def _folding(fold: str, collation: str | None) -> Question:
    characters = [*changes(fold), *map(chr, range(0x80, 0x180)), *map(chr, range(0x370, 0x500))]
    listed = array(texts(characters), VARCHAR)
    collate = f" COLLATE {collation}" if collation else ""
    return Question(
        f"SELECT json_object_agg(c, {fold}(c{collate}))::text FROM unnest({listed}::text[]) AS c"
    )


def _departures(fold: str, theirs: Mapping[str, str]) -> Mapping[str, set[str]]:
    """For each character that DuckDB folds to, what else the server folds the same ones to."""
    ours_by_character = changes(fold)
    departures: dict[str, set[str]] = defaultdict(set)
    for character, result in theirs.items():
        if result != (ours := ours_by_character.get(character, character)):
            departures[ours].add(result)
    if fold == "lower":
        departures["σ"].add("ς")  # at the end of a word
    return departures


def _with_either(keys: pa.Array, character: str, other: str) -> pa.Array | None:
    """The keys with each occurrence of a character kept or swapped, in every combination."""
    finished, count = [], 0
    while len(keys):
        open = pc.match_substring(keys, character)
        finished.append(keys.filter(pc.invert(open)))
        count += len(finished[-1])
        keys = keys.filter(open)
        if count + 2 * len(keys) > _MAX_SPELLINGS:
            return None
        keys = pa.concat_arrays(
            [
                pc.replace_substring(keys, character, mark, max_replacements=1)
                for mark in (_KEPT, _SWAPPED)
            ]
        )
    marked = pa.concat_arrays(finished)
    return pc.replace_substring(pc.replace_substring(marked, _KEPT, character), _SWAPPED, other)
