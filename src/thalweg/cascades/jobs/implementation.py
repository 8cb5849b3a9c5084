"""Implementation adds physical expressions to explored groups, through converter rules."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from thalweg.cascades.groups import EXPLORED, IMPLEMENTED, IMPLEMENTING, LogicalMember
from thalweg.cascades.jobs.base import GroupExpressionJob, GroupJob
from thalweg.cascades.machine import Event, StateMachine

if TYPE_CHECKING:
    from thalweg.cascades.search import Search


class GroupImplementation(GroupJob):
    """Implements each logical expression of a group."""

    __slots__ = ()

    def implement_expressions(self, search: Search) -> Event:
        group = self.group
        if group.state is IMPLEMENTED:
            return "already implemented"
        if group.state is EXPLORED:
            group.state = IMPLEMENTING
            if search.implement_expressions(self, group):
                return "implementing expressions"
        group.state = IMPLEMENTED
        return "implemented"

    machine = StateMachine(
        {
            "initialized": (
                implement_expressions,
                {
                    "implementing expressions": "initialized",
                    "implemented": "completed",
                    "already implemented": "completed",
                },
            ),
        }
    )


class GroupExpressionImplementation(GroupExpressionJob[LogicalMember[Any]]):
    """Implements an expression's inputs, and then fires its converter rules."""

    __slots__ = ()

    def implement_children(self, search: Search) -> Event:
        if not self.children_scheduled:
            self.children_scheduled = True
            self.member.state = IMPLEMENTING
            if search.implement_groups(self, self.member.inputs):
                return "implementing children"
        return "children implemented"

    def implement_self(self, search: Search) -> Event:
        if not self.transformations_scheduled:
            self.transformations_scheduled = True
            if search.transform(self, self.member, search.implementation):
                return "implementing self"
        self.member.state = IMPLEMENTED
        return "self implemented"

    machine = StateMachine(
        {
            "initialized": (
                implement_children,
                {
                    "implementing children": "initialized",
                    "children implemented": "children implemented",
                },
            ),
            "children implemented": (
                implement_self,
                {"implementing self": "children implemented", "self implemented": "completed"},
            ),
        }
    )
