"""The filters that a plan fills in as it runs, other than the plain `KeyFilter`, and their keys."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeGuard

from thalweg.algebra.scalars import (
    Buffer,
    Call,
    Column,
    KeyFilter,
    KeySet,
    KeySetFilter,
    RuntimeFilter,
    Scalar,
    all_of,
    conjuncts,
)
from thalweg.algebra.tables import Statistics
from thalweg.algebra.types import BOOLEAN, Family, SqlType

SOME_BUFFER = Buffer("keys")
"""Stands for the buffer that will supply a filter, until that is chosen."""

_RANGED = frozenset(
    {Family.INTEGER, Family.DECIMAL, Family.DOUBLE, Family.TEXT}
    | {Family.DATE, Family.TIMESTAMP, Family.TIMESTAMPTZ}
)


def has_ranges(type: SqlType) -> bool:
    """Whether a `Span` can be of this type."""
    return type.family in _RANGED and not (type.bounds and type.width > 8)


class Span(Call):
    """A key that stands for every value from `low` to `high`. A null bound leaves its end open.

    A row in which one of the `required` scalars is null gives no range. The `detail` is the
    statistics of the column that the ranges filter, once that is known.
    """

    __slots__ = ()

    @classmethod
    def of(
        cls,
        low: Scalar,
        high: Scalar,
        required: Iterable[Scalar],
        statistics: Statistics | None = None,
    ) -> Span:
        return cls("span", (low, high, *dict.fromkeys(required)), low.type, detail=statistics)

    @property
    def low(self) -> Scalar:
        return self.args[0]

    @property
    def high(self) -> Scalar:
        return self.args[1]

    @property
    def required(self) -> tuple[Scalar, ...]:
        return self.args[2:]


def bounds_for(column: Column, key: Scalar) -> Span:
    """A span for a few ranges around all the integer keys for a column."""
    statistics = column.field.statistics if column.field else None
    return Span("bounds", (key, key, key), column.type, detail=statistics)


def is_bounds(key: Scalar) -> TypeGuard[Span]:
    return type(key) is Span and key.name == "bounds"


class Elements(Call):
    """A key that stands for each element of a list."""

    __slots__ = ()


class RangeFilter(KeySetFilter):
    """True where its one argument lies in a range of its key set, whose one key is a `Span`.

    The ranges arrive as rows of a low and a high bound. They are sorted and do not overlap.
    """

    __slots__ = ()


class AnyFilter(RuntimeFilter):
    """An OR. Each branch is an AND of plain conditions and of filters by one key.

    `a = 1 OR b IN (SELECT ...)` gives the branches `a = 1` and `b IN keys`.
    """

    __slots__ = ()

    @classmethod
    def of(cls, branches: Sequence[Sequence[Scalar]]) -> AnyFilter | None:
        """None if some branch keeps every row, or no branch has keys."""
        has_keys = any(isinstance(term, KeySetFilter) for terms in branches for term in terms)
        if not has_keys or not all(branches):
            return None
        return cls("any filter", [all_of(terms) for terms in branches], BOOLEAN)

    @property
    def branches(self) -> list[Sequence[Scalar]]:
        return [conjuncts(branch) for branch in self.args]

    def rewritten(self, rewrite: Callable[[Scalar], Scalar | None]) -> AnyFilter | None:
        """With each term replaced by one that is no stricter, or left out for None."""
        return self.of([[*filter(None, map(rewrite, terms))] for terms in self.branches])

    def supplied_by(self, buffer: Buffer) -> AnyFilter:
        """With the buffer in the place of `SOME_BUFFER`."""

        def supplied(term: Scalar) -> Scalar:
            if isinstance(term, KeySetFilter) and term.key_set.buffer is SOME_BUFFER:
                return filter_by(pairs_of(term), buffer)
            return term

        return self.rewritten(supplied) or self


def holds_ranges(key_set: KeySet) -> bool:
    return type(key_set.keys[0]) is Span


def contents(key_set: KeySet) -> str:
    """What a plan calls them."""
    return "ranges" if holds_ranges(key_set) else "keys"


def filter_by(pairs: Sequence[tuple[Scalar, Scalar]], buffer: Buffer) -> KeySetFilter:
    """The filter that tests each scalar against its key. A `Span` must be the only key."""
    operands, keys = zip(*pairs, strict=True)
    key_set = KeySet(buffer, keys)
    if holds_ranges(key_set):
        return RangeFilter("in ranges", operands, BOOLEAN, detail=key_set)
    return KeyFilter("in keys", operands, BOOLEAN, detail=key_set)


def stand_in(filter: KeySetFilter) -> KeySetFilter | None:
    """The test of its keys' bounds, which a running plan may send in place of the keys."""
    if type(filter) is not KeyFilter:
        return None
    for operand, key in pairs_of(filter):
        if can_be_bounded((operand, key)) and type(operand) is Column:
            return filter_by([(operand, bounds_for(operand, key))], filter.key_set.buffer)
    return None


def can_be_bounded(pair: tuple[Scalar, Scalar]) -> bool:
    """Whether both are plain integers, of any two widths."""
    return type(pair[1]) not in (Span, Elements) and all(
        side.type.family is Family.INTEGER and has_ranges(side.type) for side in pair
    )


def pairs_of(filter: KeySetFilter) -> tuple[tuple[Scalar, Scalar], ...]:
    return tuple(zip(filter.args, filter.key_set.keys, strict=True))


def is_exact(pair: tuple[Scalar, Scalar]) -> bool:
    """Whether a scalar must equal its key, so that it can share a filter with others."""
    return type(pair[0]) is not AnyFilter and type(pair[1]) is not Span


def apart(pairs: Sequence[tuple[Scalar, Scalar]]) -> list[tuple[tuple[Scalar, Scalar], ...]]:
    """The pairs of each filter: the exact ones together, and then each other by itself."""
    exact = tuple(filter(is_exact, pairs))
    loose = [(pair,) for pair in pairs if not is_exact(pair)]
    return [exact, *loose] if exact else [*loose]


def key_set_filters(predicates: Iterable[Scalar]) -> Iterator[KeySetFilter]:
    """Those among the predicates, and within their branches."""
    for predicate in predicates:
        if isinstance(predicate, KeySetFilter):
            yield predicate
        elif type(predicate) is AnyFilter:
            yield from key_set_filters(term for terms in predicate.branches for term in terms)


def as_pair(filter: AnyFilter) -> tuple[Scalar, Scalar]:
    """An OR travels among the pairs, with all of its keys in the place of one."""
    keys = [key for term in key_set_filters([filter]) for key in term.key_set.keys]
    return filter, Call("alternatives", keys, BOOLEAN)
