"""Optimization finds the winner of a subset."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from thalweg.cascades.groups import Choice, PhysicalMember, Subset
from thalweg.cascades.jobs.base import GroupExpressionJob
from thalweg.cascades.machine import Event, StateMachine
from thalweg.cascades.scheduler import Job

if TYPE_CHECKING:
    from thalweg.cascades.search import Search


class GroupOptimization(Job):
    """Expands a subset's new converters, and then costs each way to fill it."""

    __slots__ = ("expressions_scheduled", "goal")

    def __init__(self, goal: Subset[Any]) -> None:
        self.goal = goal
        self.expressions_scheduled = False

    @property
    def subject(self) -> str:
        return repr(self.goal)

    def expand_converters(self, search: Search) -> Event:
        goal = self.goal
        if not goal.optimizing:
            goal.optimizing = True
            if goal.converters and search.expand_converters(self, goal):
                return "expanding converters"
        return "converters expanded"

    def optimize_expressions(self, search: Search) -> Event:
        goal = self.goal
        if not self.expressions_scheduled:
            self.expressions_scheduled = True
            if search.optimize_expressions(self, goal):
                return "optimizing expressions"
        goal.optimizing = False
        goal.optimized = True
        return "optimized"

    machine = StateMachine(
        {
            "initialized": (
                expand_converters,
                {
                    "expanding converters": "initialized",
                    "converters expanded": "converters expanded",
                },
            ),
            "converters expanded": (
                optimize_expressions,
                {"optimizing expressions": "converters expanded", "optimized": "completed"},
            ),
        }
    )


class GroupExpressionOptimization(GroupExpressionJob[PhysicalMember[Any]]):
    """Optimizes a physical expression's inputs one by one, while it can still win its goal.

    The bound is the goal's own winner, never a limit handed down from above. So a goal's result
    holds for every parent, and no goal is worked twice.
    """

    __slots__ = ("choice", "costed", "goal", "total")

    def __init__(self, goal: Subset[Any], choice: Choice[Any]) -> None:
        super().__init__(choice[0])
        self.goal = goal
        self.choice = choice
        self.total = self.member.cost
        self.costed = 0  # how many inputs are in the total

    def optimize_children(self, search: Search) -> Event:
        inputs = self.member.inputs
        while self.costed < len(inputs):
            input = inputs[self.costed]
            if not input.optimized:
                if search.prune and self.total + self.choice[2] >= self.goal.cost:
                    return "pruned"
                if search.optimize_group(self, input):
                    return "optimizing child"
            self.total += input.cost
            self.costed += 1
        return "children optimized"

    def optimize_self(self, search: Search) -> Event:
        self.member.total = self.total
        self.goal.offer(self.choice, self.total)
        return "costed"

    machine = StateMachine(
        {
            "initialized": (
                optimize_children,
                {
                    "optimizing child": "initialized",
                    "children optimized": "children optimized",
                    "pruned": "completed",
                },
            ),
            "children optimized": (optimize_self, {"costed": "completed"}),
        }
    )
