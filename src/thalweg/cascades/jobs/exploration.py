"""Exploration adds the logical expressions that equal those already in a group."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from thalweg.cascades.groups import EXPLORED, EXPLORING, UNEXPLORED, LogicalMember
from thalweg.cascades.jobs.base import GroupExpressionJob, GroupJob
from thalweg.cascades.machine import Event, StateMachine

if TYPE_CHECKING:
    from thalweg.cascades.search import Search


class GroupExploration(GroupJob):
    """Explores a group's expressions, and those that they add, until no new one appears."""

    __slots__ = ()

    def start(self, search: Search) -> Event:
        group = self.group
        if group.state is not UNEXPLORED or group.merged_into is not None:
            return "already explored"
        group.state = EXPLORING
        return "started"

    def explore_expressions(self, search: Search) -> Event:
        group = self.group.find()
        if search.explore_expressions(self, group):
            return "new expressions"
        group.state = EXPLORED
        return "explored"

    machine = StateMachine(
        {
            "initialized": (start, {"started": "exploring", "already explored": "completed"}),
            "exploring": (
                explore_expressions,
                {"new expressions": "exploring", "explored": "completed"},
            ),
        }
    )


class GroupExpressionExploration(GroupExpressionJob[LogicalMember[Any]]):
    """Explores an expression's inputs, so that patterns see all of them, and then fires rules."""

    __slots__ = ()

    def explore_children(self, search: Search) -> Event:
        if not self.children_scheduled:
            self.children_scheduled = True
            self.member.state = EXPLORING
            if search.explore_groups(self, self.member.inputs):
                return "exploring children"
        return "children explored"

    def explore_self(self, search: Search) -> Event:
        if not self.transformations_scheduled:
            self.transformations_scheduled = True
            if search.transform(self, self.member, search.exploration):
                return "exploring self"
        return "self explored"

    def finalize(self, search: Search) -> Event:
        self.member.state = EXPLORED
        return "finalized"

    machine = StateMachine(
        {
            "initialized": (
                explore_children,
                {"exploring children": "initialized", "children explored": "children explored"},
            ),
            "children explored": (
                explore_self,
                {"exploring self": "children explored", "self explored": "self explored"},
            ),
            "self explored": (finalize, {"finalized": "completed"}),
        }
    )
