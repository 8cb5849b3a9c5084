"""The orders in which a source can read a table through its indexes, with no sort."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import NamedTuple


class IndexKey(NamedTuple):
    """How an index orders one of its columns."""

    column: str
    descending: bool
    nulls_first: bool

    def backwards(self) -> IndexKey:
        return IndexKey(self.column, not self.descending, not self.nulls_first)


IndexOrder = tuple[IndexKey, ...]


def usable_orders(indexes: Iterable[Iterable[IndexKey | None]]) -> tuple[IndexOrder, ...]:
    """The keys of each index up to its first None, which marks a key that we cannot sort by."""
    orders = (tuple(filter(None, takewhile(bool, keys))) for keys in indexes)
    return tuple(dict.fromkeys(filter(None, orders)))


def gives_order(index: IndexOrder, wanted: Sequence[IndexKey]) -> bool:
    """Whether the index, read forwards or backwards, starts with the wanted keys.

    An index on (a, b) gives `ORDER BY a` and `ORDER BY a DESC, b DESC`. It gives neither
    `ORDER BY b` nor `ORDER BY a, b DESC`.
    """
    forwards = list(index[: len(wanted)])
    backwards = [key.backwards() for key in forwards]
    return list(wanted) in (forwards, backwards)
