"""Patterns, and their binding against the memo."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from thalweg.cascades.expression import Expression
from thalweg.cascades.groups import LogicalMember

Operators = type[Expression[Any]] | tuple[type[Expression[Any]], ...]
Binding = tuple[LogicalMember[Any], ...]

ANY = None
"""In place of an input's pattern: whatever the input is, it is not bound."""


class Pattern:
    """Matches an instance of the operators that passes `when`, and whose inputs match in turn.

    A bare class will do for a pattern. Inputs beyond those listed match anything.
    """

    __slots__ = ("inputs", "operators", "when")

    def __init__(
        self,
        operators: Operators,
        *inputs: Pattern | Operators | None,
        when: Callable[[Any], object] | None = None,
    ) -> None:
        self.operators = operators
        self.when = when
        self.inputs: list[tuple[int, Pattern]] = [
            (position, as_pattern(input))
            for position, input in enumerate(inputs)
            if input is not ANY
        ]

    def bind(self, member: LogicalMember[Any]) -> list[Binding]:
        """Every match at an instance of the operators: parents first, left to right."""
        if self.when is not None and not self.when(member.expression):
            return []
        bindings: list[Binding] = [(member,)]
        for position, pattern in self.inputs:
            if position >= len(member.inputs):
                return []
            below: list[Binding] = []
            for candidate in member.inputs[position].members:
                if isinstance(candidate.expression, pattern.operators):
                    below += pattern.bind(candidate)
            if not below:
                return []
            bindings = [above + rest for above in bindings for rest in below]
        return bindings


def as_pattern(pattern: Pattern | Operators) -> Pattern:
    return pattern if isinstance(pattern, Pattern) else Pattern(pattern)
