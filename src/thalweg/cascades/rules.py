"""Rules, the registry that numbers them, and sets of them as bitsets."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import count
from threading import Lock
from typing import Any, Literal
from weakref import WeakValueDictionary

from thalweg.cascades.patterns import Operators, Pattern, as_pattern

RuleFunction = Callable[..., Iterable[Any]]
Phase = Literal["exploration", "implementation", "optimization"]


class Registry:
    """Gives each rule the lowest free id. A rule that is collected frees its id."""

    def __init__(self) -> None:
        self._rules: WeakValueDictionary[int, Rule] = WeakValueDictionary()
        self._lock = Lock()

    def register(self, rule: Rule) -> int:
        with self._lock:
            id = next(id for id in count() if id not in self._rules)
            self._rules[id] = rule
            return id


_registry = Registry()


class Rule:
    """Calls `function(context, *bound expressions)` once for each match of its pattern."""

    def __init__(self, name: str, phase: Phase, pattern: Pattern, function: RuleFunction) -> None:
        self.name = name
        self.phase = phase
        self.pattern = pattern
        self.function = function
        self.__doc__ = function.__doc__
        self.id = _registry.register(self)
        self.bit = 1 << self.id

    def __repr__(self) -> str:
        return self.name


def rule(pattern: Pattern | Operators, name: str = "") -> Callable[[RuleFunction], Rule]:
    """Declare a rule that yields logical trees equal to the match. Their leaves may be groups."""
    return _declare("exploration", pattern, name)


def converter_rule(pattern: Pattern | Operators, name: str = "") -> Callable[[RuleFunction], Rule]:
    """Declare a rule that yields physical expressions, with subsets for inputs."""
    return _declare("implementation", pattern, name)


def _declare(
    phase: Phase, pattern: Pattern | Operators, name: str
) -> Callable[[RuleFunction], Rule]:
    return lambda function: Rule(name or function.__name__, phase, as_pattern(pattern), function)


class RuleSet:
    """A set of rules, as a bitset of their ids. They fire in the order given.

    It remembers which rules suit each operator class, so keep one for many planners.
    """

    def __init__(self, rules: Iterable[Rule] = ()) -> None:
        self._rules = tuple(dict.fromkeys(rules))
        self.bits = self._where(lambda _: True)
        self.exploration = self._where(lambda rule: rule.phase == "exploration")
        self.implementation = self._where(lambda rule: rule.phase == "implementation")
        self.shallow = self._where(lambda rule: not rule.pattern.inputs)  # they bind no input
        self.candidates: Callable[[type], int] = cache(self._candidates)
        self.select: Callable[[int], tuple[Rule, ...]] = cache(self._select)

    def _where(self, test: Callable[[Rule], bool]) -> int:
        return sum(rule.bit for rule in self._rules if test(rule))

    def _candidates(self, operator: type) -> int:
        return self._where(lambda rule: issubclass(operator, rule.pattern.operators))

    def _select(self, bits: int) -> tuple[Rule, ...]:
        return tuple(rule for rule in self._rules if rule.bit & bits)

    def __or__(self, other: Iterable[Rule]) -> RuleSet:
        return RuleSet((*self, *other))

    def __and__(self, other: RuleSet) -> RuleSet:
        return RuleSet(self._select(other.bits))

    def __sub__(self, other: RuleSet) -> RuleSet:
        return RuleSet(self._select(~other.bits))

    def __contains__(self, rule: Rule) -> bool:
        return bool(self.bits & rule.bit)

    def __iter__(self) -> Iterator[Rule]:
        return iter(self._rules)

    def __len__(self) -> int:
        return len(self._rules)

    def __repr__(self) -> str:
        return f"RuleSet({list(self)})"
