"""SQL text as a tree that knows which of its parts can be dropped or replaced."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

QUERY = "query"
FINAL_ORDER = "final order"


@dataclass(frozen=True, eq=False)
class Sql:
    """A template over its parts. With a `separator`, its one field takes all of them."""

    template: str
    parts: tuple[Sql, ...] = ()
    kind: str | None = None  # of its value, or QUERY, or FINAL_ORDER
    separator: str | None = None
    tag: object = None  # the items of lists that share one are dropped together
    is_constant: bool = False  # any value of its kind could take its place

    @cached_property
    def text(self) -> str:
        texts = [part.text for part in self.parts]
        if self.separator is None:
            return self.template.format(*texts)
        return self.template.format(self.separator.join(texts)) if texts else ""

    def walk(self) -> Iterator[Sql]:
        yield self
        for part in self.parts:
            yield from part.walk()

    def without(self, tag: object) -> Sql:
        return replace(self, parts=tuple(p.without(tag) for p in self.parts if p.tag != tag))

    def replacing(self, old: Sql, new: Sql) -> Sql:
        if self is old:
            return new
        if not self.parts:
            return self
        return replace(self, parts=tuple(part.replacing(old, new) for part in self.parts))


def sql(template: str, *parts: Sql, kind: str | None = None) -> Sql:
    return Sql(template, parts, kind)


def optional(template: str, *parts: Sql, tag: object = None) -> Sql:
    """An item of a list that may be left out."""
    return Sql(template, parts, tag=tag or object())


def listed(template: str, parts: Iterable[Sql], separator: str = ", ") -> Sql:
    """A list, which leaves no text at all when it is empty."""
    return Sql(template, tuple(parts), separator=separator)


def each(template: str, parts: Iterable[Sql], separator: str = ", ") -> Sql:
    """A list from which any item may be left out."""
    return listed(template, [optional("{}", part) for part in parts], separator)
