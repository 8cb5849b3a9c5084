"""Transformation fires one rule on one expression."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from thalweg.cascades.conversion import attach_chain
from thalweg.cascades.machine import Event, StateMachine
from thalweg.cascades.rules import Phase, Rule
from thalweg.cascades.scheduler import Job

if TYPE_CHECKING:
    from thalweg.cascades.search import Search

_EXPLORATION, _IMPLEMENTATION, _ = Phase


class Transformation(Job):
    """Calls a rule for each of its bindings, and files what it yields."""

    __slots__ = ("bindings", "member", "rule")

    def __init__(self, rule: Rule, member: Any, bindings: list[Any]) -> None:
        self.rule = rule
        self.member = member  # a logical member, or an abstract converter
        self.bindings = bindings

    @property
    def subject(self) -> str:
        return f"{self.rule} on {self.member}"

    def transform(self, search: Search) -> Event:
        rule, member, memo = self.rule, self.member, search.memo
        if rule.phase is _EXPLORATION:
            file = memo.insert
        elif rule.phase is _IMPLEMENTATION:
            file = memo.insert_physical
        else:
            search.firings += 1
            for route in rule.function(memo.model, member):
                search.results += 1
                attach_chain(route, member)
            return "transformed"
        for binding in self.bindings:
            if rule.phase is _EXPLORATION:
                if search.budget <= 0:
                    member.tried &= ~rule.bit
                    return "out of budget"
                search.budget -= 1
            search.firings += 1
            if len(binding) == 1:
                results = rule.function(search.context, member.expression)
            else:
                search.fired.add((rule, binding))
                results = rule.function(search.context, *[bound.expression for bound in binding])
            for result in results:
                search.results += 1
                file(result, member.group)
        return "transformed"

    machine = StateMachine(
        {"initialized": (transform, {"transformed": "completed", "out of budget": "completed"})}
    )
