"""DuckDB's `lower` and `upper`, which go letter by letter and differ from every server's."""

from __future__ import annotations

from functools import cache
from itertools import product
from math import prod

from thalweg.algebra.scalars import Call, Column, Literal, Scalar, predicate
from thalweg.algebra.types import VARCHAR
from thalweg.scratch import scratch_cursor

FOLDS = ("lower", "upper")
_CASED = ((0x41, 0x3000), (0xA000, 0xAC00), (0xF900, 0x1F000))  # the scripts between have no case
_MAX_SPELLINGS = 128


@cache
def changes(fold: str) -> dict[str, str]:
    """Each character that DuckDB's `lower` or `upper` changes, and what it becomes."""
    before = "".join(["".join(map(chr, range(*points))) for points in _CASED])
    with scratch_cursor() as cursor:
        [(after,)] = cursor.execute(f"SELECT {fold}('{before}')").fetchall()
    return {old: new for old, new in zip(before, after, strict=True) if old != new}


def lowered(text: str) -> str:
    return text.lower() if text.isascii() else "".join(changes("lower").get(c, c) for c in text)


def changes_about(fold: str, alphabet: set[str]) -> dict[str, str]:
    """The only changes that bear on a comparison with a text over this alphabet."""
    return {old: new for old, new in changes(fold).items() if old in alphabet or new in alphabet}


def ignoring_case(test: Scalar) -> Call | None:
    """For `lower(name) = 'ann'`: a test that its rows pass in a collation that ignores case.

    That is `name IN ('ann')`. A letter that folds to ASCII, like the Kelvin sign, adds spellings.
    """
    match test:
        case Call(name="=" | "in", args=(Call(name=fold, args=(Column() as column,)), *values)):
            texts = [value.value for value in values if isinstance(value, Literal)]
        case _:
            return None
    are_ascii = all(isinstance(text, str) and text.isascii() for text in texts)
    if fold not in FOLDS or len(texts) < len(values) or not are_ascii:
        return None
    others = {new: old for old, new in changes(fold).items() if new.isascii() > old.isascii()}
    choices = [[letter + others.get(letter, "") for letter in text] for text in texts]
    if sum(prod(map(len, letters)) - 1 for letters in choices) > _MAX_SPELLINGS:
        return None
    spellings = ("".join(spelling) for letters in choices for spelling in product(*letters))
    return predicate("in", column, *[Literal(text, VARCHAR) for text in spellings])
