"""Plans, read out of an optimized memo."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import count
from math import inf
from typing import Any, Generic

from thalweg.cascades.expression import Expression, P
from thalweg.cascades.groups import Choice, PhysicalMember, Subset
from thalweg.cascades.traits import TraitSet


class NoPlanError(Exception):
    """Nothing delivers the required traits. `subset` is where the search came to an end."""

    def __init__(self, message: str, subset: Subset[Any]) -> None:
        super().__init__(message)
        self.subset = subset


@dataclass(eq=False, repr=False, slots=True)
class Plan(Generic[P]):
    """A physical expression, with a plan for each of its inputs."""

    expression: Expression[P]
    inputs: tuple[Plan[P], ...]
    props: P
    traits: TraitSet
    own_cost: float
    cost: float

    def walk(self) -> Iterator[tuple[int, Plan[P]]]:
        """Each node with its depth, parents first and left to right."""
        pending = [(0, self)]
        while pending:
            depth, plan = pending.pop()
            yield depth, plan
            pending += [(depth + 1, input) for input in reversed(plan.inputs)]

    def __repr__(self) -> str:
        return "\n".join(
            f"{'  ' * depth}{plan.expression} {plan.traits} cost={plan.cost:g}"
            for depth, plan in self.walk()
        )


def best_plan(root: Subset[P]) -> Plan[P]:
    """The winner of the root, over the winners of its inputs."""
    choices = []
    pending = [root]
    while pending:
        choice = pending.pop().choice
        assert choice is not None, "a winner's inputs have winners"
        choices.append(choice)
        pending += choice[0].inputs
    return _assemble(choices)


def _assemble(choices: list[Choice[P]]) -> Plan[P]:
    """The plan whose choices are listed parents first and right to left."""
    built: list[Plan[P]] = []
    for member, chain, _ in reversed(choices):
        for step in (member, *chain):
            first = len(built) - len(step.inputs)
            built[first:] = [_node(step, tuple(built[first:]))]
    return built[0]


def _node(member: PhysicalMember[P], inputs: tuple[Plan[P], ...]) -> Plan[P]:
    total = member.cost
    for input in inputs:
        total += input.cost
    return Plan(member.expression, inputs, member.group.props, member.traits, member.cost, total)


def cheapest_plans(root: Subset[P]) -> Iterator[Plan[P]]:
    """Every plan of a memo that was optimized without pruning, cheapest first.

    A draft has choices made and subsets still open, and is ranked by how much dearer than the
    winners those choices are. The best draft is finished with winners, and each other choice on
    the way becomes a draft of its own. Drafts share their pasts, as linked lists.
    """
    serial = count()
    drafts: list[tuple[float, int, Any, Any]] = [(0.0, next(serial), None, (root, None))]
    while drafts:
        excess, _, made, open = heappop(drafts)
        while open is not None:
            subset, rest = open
            for choice in subset.choices():
                member, _, chain_cost = choice
                cost = sum([input.cost for input in member.inputs], member.cost) + chain_cost
                if choice != subset.choice and cost < inf:
                    rank = excess + cost - subset.cost
                    heappush(drafts, (rank, next(serial), *_choose(choice, made, rest)))
            made, open = _choose(subset.choice, made, rest)
        choices = []
        while made is not None:
            choice, made = made
            choices.append(choice)
        yield _assemble(choices[::-1])


def _choose(choice: Choice[Any], made: Any, open: Any) -> tuple[Any, Any]:
    for input in choice[0].inputs:
        open = (input, open)
    return (choice, made), open


def explain_failure(root: Subset[Any]) -> NoPlanError:
    """Follow inputs without a winner down to the subset that nothing can fill."""
    subset, seen = root, {root}
    while failed := [
        input
        for member, _, _ in subset.choices()
        for input in member.inputs
        if input.choice is None and input not in seen
    ]:
        seen.add(subset := failed[0])
    group = subset.group
    sources = [
        str(converter.input.traits) for converter in subset.converters if not converter.chain
    ]
    if sources:
        cause = f"no conversion from {' or '.join(sources)} to {subset.traits}"
        if not any(converter.expanded for converter in subset.converters):
            cause += " (expand_conversion is switched off)"
    else:
        cause = f"no converter rule implements it as {subset.traits}"
    operator = type(group.members[0].expression).__name__
    return NoPlanError(f"no plan for group {group} ({operator}): {cause}", subset)
