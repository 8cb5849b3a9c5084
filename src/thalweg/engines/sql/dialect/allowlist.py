"""Allow-lists: the functions that an engine computes exactly as DuckDB does, and their spelling."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from thalweg.algebra.scalars import Call
from thalweg.algebra.types import Family

Families = frozenset[Family]
Spelling = str | Callable[[Call, Sequence[str]], str]


@dataclass(frozen=True, eq=False)
class AllowedCall:
    """One function over some families of types.

    It must never fail where DuckDB succeeds, on whatever rows the engine evaluates it. Collation
    is settled around it: `Field.read` makes text equal only when its bytes are, and an entry that
    orders text spells out the byte order.
    """

    name: str
    arguments: tuple[Families, ...]
    spelling: Spelling  # a `str.format` template over the arguments, or a function of them
    repeats: int = 0  # this many of the last arguments may repeat
    result: Families | None = None  # for casts
    when: Callable[[Call], bool] | None = None  # a further condition, such as a constant argument
    note: str = ""  # that condition, in words

    def matches(self, call: Call) -> bool:
        fixed, given = len(self.arguments), len(call.args)
        if given < fixed or (given > fixed and not self.repeats):
            return False
        for position, arg in enumerate(call.args):
            if position >= fixed:
                position = fixed - self.repeats + (position - fixed) % self.repeats
            if arg.type.family not in self.arguments[position]:
                return False
        if self.result is not None and call.type.family not in self.result:
            return False
        return self.when is None or self.when(call)

    def spell(self, call: Call, args: Sequence[str]) -> str:
        return spelled(self.spelling, call, args)


def spelled(spelling: Spelling, call: Call, args: Sequence[str]) -> str:
    return spelling.format(*args) if isinstance(spelling, str) else spelling(call, args)


class AllowList:
    """Entries by name. Of those that match a call, the first is used."""

    def __init__(self, entries: Iterable[AllowedCall]) -> None:
        self._by_name: dict[str, list[AllowedCall]] = {}
        for entry in entries:
            self._by_name.setdefault(entry.name, []).append(entry)

    def find(self, call: Call) -> AllowedCall | None:
        for entry in self._by_name.get(call.name, ()):
            if entry.matches(call):
                return entry
        return None

    def __iter__(self) -> Iterator[AllowedCall]:
        return (entry for entries in self._by_name.values() for entry in entries)
