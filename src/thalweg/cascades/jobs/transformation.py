"""Transformation fires one rule on one expression."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from thalweg.cascades.machine import Event, StateMachine
from thalweg.cascades.patterns import Binding
from thalweg.cascades.rules import Rule
from thalweg.cascades.scheduler import Job

if TYPE_CHECKING:
    from thalweg.cascades.search import Search


class Transformation(Job):
    """Calls a rule for each of its bindings, and files what it yields as its phase demands."""

    __slots__ = ("bindings", "member", "rule")

    def __init__(self, rule: Rule, member: Any, bindings: list[Binding]) -> None:
        self.rule = rule
        self.member = member  # a logical member, or an abstract converter
        self.bindings = bindings

    @property
    def subject(self) -> str:
        return f"{self.rule} on {self.member}"

    def name_phase(self, search: Search) -> Event:
        return self.rule.phase

    def rewrite(self, search: Search) -> Event:
        for binding in self.bindings:
            if search.budget <= 0:
                self.member.tried &= ~self.rule.bit  # a later stage may finish the work
                search.exploration = 0  # and this one makes no more such jobs
                return "out of budget"
            search.budget -= 1
            for tree in self._fire(search, binding):
                search.memo.insert(tree, self.member.group)
        return "fired"

    def convert(self, search: Search) -> Event:
        for binding in self.bindings:
            for expression in self._fire(search, binding):
                search.memo.insert_physical(expression, self.member.group)
        return "fired"

    def expand(self, search: Search) -> Event:
        converter = self.member
        for route in search.call(self.rule, search.memo.model, converter):
            converter.chain, converter.chain_cost = route
        converter.expanded = True
        return "fired"

    def _fire(self, search: Search, binding: Binding) -> list[Any]:
        if len(binding) > 1:
            search.fired.add((self.rule, binding))
        return search.call(self.rule, search.context, *[bound.expression for bound in binding])

    machine = StateMachine(
        {
            "initialized": (
                name_phase,
                {
                    "exploration": "rewriting",
                    "implementation": "converting",
                    "optimization": "expanding",
                },
            ),
            "rewriting": (rewrite, {"fired": "completed", "out of budget": "completed"}),
            "converting": (convert, {"fired": "completed"}),
            "expanding": (expand, {"fired": "completed"}),
        }
    )
