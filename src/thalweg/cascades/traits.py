"""Traits: the physical properties that an expression delivers or requires of an input."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from threading import Lock
from typing import ClassVar, Self, TypeVar, cast
from weakref import WeakValueDictionary

_interning = Lock()


class Trait:
    """A physical property, immutable and hashable.

    Each direct subclass is a kind of trait, and its own subclasses are of that kind.
    """

    __slots__ = ()
    kind: ClassVar[type[Trait]]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if Trait in cls.__bases__:
            cls.kind = cls

    def satisfies(self, required: Self) -> bool:
        """Whether this will do where `required`, a trait of the same kind, is asked for."""
        return self == required


T = TypeVar("T", bound=Trait)


class Convention(Trait):
    """The engine that runs an expression. There is one object per name."""

    __slots__ = ("__weakref__", "name")
    _interned: ClassVar[WeakValueDictionary[str, Convention]] = WeakValueDictionary()
    name: str

    def __new__(cls, name: str) -> Convention:
        convention = super().__new__(cls)
        convention.name = name
        with _interning:
            return cls._interned.setdefault(name, convention)

    def __repr__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Ordering(Trait):
    """Rows sorted by the keys, which may be any hashable values."""

    keys: tuple[Hashable, ...]

    def satisfies(self, required: Ordering) -> bool:
        return self.keys[: len(required.keys)] == required.keys

    def __bool__(self) -> bool:
        return bool(self.keys)

    def __str__(self) -> str:
        return f"order({', '.join(map(str, self.keys))})"


class TraitSet:
    """A convention and at most one trait of each other kind. Equal sets are the same object.

    A kind that is left out is neither promised nor asked for. So is one whose trait is false,
    such as an ordering by no keys.
    """

    __slots__ = ("__weakref__", "convention", "others")
    _interned: ClassVar[WeakValueDictionary[Hashable, TraitSet]] = WeakValueDictionary()
    convention: Convention
    others: dict[type[Trait], Trait]

    def __new__(cls, convention: Convention, *traits: Trait) -> TraitSet:
        others = {trait.kind: trait for trait in traits if trait} if traits else {}
        key = (convention, frozenset(others.values())) if others else convention
        known = cls._interned.get(key)
        if known is not None:
            return known
        made = super().__new__(cls)
        made.convention = convention
        made.others = dict(sorted(others.items(), key=lambda item: item[0].__qualname__))
        with _interning:
            return cls._interned.setdefault(key, made)

    def get(self, kind: type[T]) -> T | None:
        """The trait of a kind other than convention, if there is one."""
        return cast("T | None", self.others.get(kind))

    def replace(self, trait: Trait) -> TraitSet:
        """The same set, with `trait` in place of any other of its kind."""
        if isinstance(trait, Convention):
            return TraitSet(trait, *self.others.values())
        kept = [other for other in self.others.values() if other.kind is not trait.kind]
        return TraitSet(self.convention, *kept, trait)

    def satisfies(self, required: TraitSet) -> bool:
        if self.convention is not required.convention:
            return False
        return not required.others or not self.lacks(required)

    def lacks(self, required: TraitSet) -> list[Trait]:
        """The required traits, convention aside, that this set does not satisfy."""
        held = self.others
        return [
            trait
            for kind, trait in required.others.items()
            if kind not in held or not held[kind].satisfies(trait)
        ]

    def __repr__(self) -> str:
        return f"[{', '.join(map(str, (self.convention, *self.others.values())))}]"


NONE = Convention("NONE")
"""The convention of logical operators, which nothing can run."""

LOGICAL = TraitSet(NONE)
