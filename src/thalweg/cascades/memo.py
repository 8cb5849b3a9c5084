"""The memo: it files expressions into groups, finds duplicates and merges groups found equal."""

from __future__ import annotations

from collections.abc import Iterable
from math import inf
from typing import Generic

from thalweg.cascades.expression import Expression, P
from thalweg.cascades.groups import (
    EXPLORING,
    UNEXPLORED,
    Group,
    LogicalMember,
    PhysicalMember,
    Subset,
    change_traits,
)
from thalweg.cascades.model import Model


class Memo(Generic[P]):
    def __init__(self, model: Model[P]) -> None:
        self.model = model
        self.version = 0  # grows with each logical expression and each merge
        self.merged: list[Group[P]] = []  # those that took in another and are yet to be reopened
        self._groups: list[Group[P]] = []
        self._logical: dict[object, LogicalMember[P]] = {}
        self._physical: set[object] = set()

    @property
    def groups(self) -> list[Group[P]]:
        """The groups that have not been merged away, oldest first."""
        return [group for group in self._groups if group.merged_into is None]

    def insert(self, tree: Expression[P], target: Group[P] | None = None) -> Group[P]:
        """File a tree of logical expressions, as equivalent to `target` if that is given."""
        filed: dict[Expression[P], Group[P]] = {}
        pending = [] if type(tree) is Group else [tree]
        while pending:
            expression = pending[-1]
            inputs = []
            for input in reversed(expression.inputs):  # so that the leftmost is filed first
                known = input.find() if type(input) is Group else filed.get(input)
                if known is None:
                    pending.append(input)
                else:
                    inputs.append(known)
            if pending[-1] is expression:
                pending.pop()
                home = target.find() if target is not None and not pending else None
                filed[expression] = self._file(expression, tuple(inputs[::-1]), home)
        group = tree if type(tree) is Group else filed[tree]
        if target is not None and group is not target:
            self._merge(group, target)
        return group.find()

    def _file(
        self, expression: Expression[P], inputs: tuple[Group[P], ...], group: Group[P] | None
    ) -> Group[P]:
        """The group of an operator over groups: that of its duplicate, `group`, or a new one."""
        key = (type(expression), expression.signature(), inputs)
        duplicate = self._logical.get(key)
        if duplicate is not None:
            return duplicate.group
        props = expression._props
        if inputs != expression.inputs:
            expression = expression.with_inputs(inputs)
        if group is None:
            group = Group(len(self._groups), expression.derive() if props is None else props)
            self._groups.append(group)
        expression._props = group.props if props is None else props
        member = self._logical[key] = LogicalMember(expression, group, inputs, key)
        group.members.append(member)
        for input in inputs:
            input.parents.append(member)
        self.version += 1
        return group

    def insert_physical(self, expression: Expression[P], group: Group[P]) -> None:
        """File a physical expression, which delivers its traits."""
        member = PhysicalMember(expression, group, self.model.cost(expression, group.props))
        known = len(self._physical)
        self._physical.add(
            (type(expression), expression.signature(), member.inputs, member.traits, group)
        )
        if len(self._physical) > known:
            group.physical.append(member)
            subset = group.subset(member.traits)
            subset.producers.append(member)
            if not subset.delivered:
                subset.deliver()

    def _merge(self, first: Group[P], second: Group[P]) -> None:
        """Merge two groups into the older, and then those that this shows to be equal."""
        pairs = [(first, second)]
        while pairs:
            kept, gone = sorted([group.find() for group in pairs.pop()], key=lambda g: g.id)
            if kept is gone:
                continue
            gone.merged_into = kept
            if gone.state is EXPLORING:  # its job carries on with the merged group
                kept.state = EXPLORING
            for member in gone.members:
                member.group = kept
            kept.members += gone.members
            for parent in gone.parents:
                if self._logical.get(parent.key) is parent:
                    pairs.append((self._refile(parent), parent.group))
                    kept.parents.append(parent)
            self.merged.append(kept)
            self.version += 1

    def _refile(self, member: LogicalMember[P]) -> Group[P]:
        """Point a member at merged inputs. If it is now a duplicate, drop it for the other."""
        del self._logical[member.key]
        before = member.expression
        member.inputs = tuple([input.find() for input in member.inputs])
        member.expression = before.with_inputs(member.inputs)
        member.expression._props = before._props
        member.key = (type(before), before.signature(), member.inputs)
        survivor = self._logical.setdefault(member.key, member)
        if survivor is not member:
            member.group.members.remove(member)
            member.tried = -1  # a job that is already scheduled for it fires no rule
        return survivor.group

    def refile_physical(self) -> None:
        """Carry the marks and physical members of earlier stages over to merged groups."""
        if not self._physical or all(g.merged_into is None or not g.subsets for g in self._groups):
            return
        members = [member for group in self._groups for member in group.physical]
        self._physical.clear()
        for group in self._groups:
            group.physical = []
            for subset in group.subsets.values():
                subset.producers = []
                if subset.required:
                    change_traits(group, subset.traits)
            if group.merged_into is not None:
                group.subsets = {}
        for member in members:
            inputs: list[Subset[P]] = [change_traits(i, i.traits) for i in member.inputs]
            self.insert_physical(member.expression.with_inputs(inputs), member.group.find())
        _forget_winners(self.groups)

    def reopen(self, groups: Iterable[Group[P]], settled_rules: int) -> None:
        """Have groups and all above them searched again, though not by the rules given."""
        affected = with_ancestors(groups)
        for group in affected:
            group.state = UNEXPLORED
            for member in group.members:
                member.state = UNEXPLORED
                member.tried &= settled_rules
        _forget_winners(affected)


def _forget_winners(groups: list[Group[P]]) -> None:
    reopen_goals(groups)
    for group in groups:
        for subset in group.subsets.values():
            subset.choice, subset.cost = None, inf


def reopen_goals(groups: Iterable[Group[P]]) -> None:
    """Have the subsets of some groups optimized again. Their winners stay until beaten."""
    for group in groups:
        for subset in group.subsets.values():
            subset.optimized = False
        for member in group.physical:
            member.total = None


def with_ancestors(groups: Iterable[Group[P]]) -> list[Group[P]]:
    """The groups, and every group that reads one of them however indirectly."""
    found: dict[Group[P], None] = {}
    pending = list(groups)
    while pending:
        group = pending.pop().find()
        if group not in found:
            found[group] = None
            pending += [parent.group for parent in group.parents]
    return list(found)
