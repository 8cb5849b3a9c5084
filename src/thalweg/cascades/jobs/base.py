"""What the jobs on a group, and those on a group expression, have in common."""

from __future__ import annotations

from typing import Any, Generic, TypeVar

from thalweg.cascades.groups import Group
from thalweg.cascades.scheduler import Job

M = TypeVar("M")


class GroupJob(Job):
    __slots__ = ("group",)

    def __init__(self, group: Group[Any]) -> None:
        self.group = group

    @property
    def subject(self) -> str:
        return repr(self.group)


class GroupExpressionJob(Job, Generic[M]):
    __slots__ = ("children_scheduled", "member", "transformations_scheduled")

    def __init__(self, member: M) -> None:
        self.member = member
        self.children_scheduled = self.transformations_scheduled = False

    @property
    def subject(self) -> str:
        return repr(self.member)
