"""What the memo holds: groups, their members, their subsets and the converters between those."""

from __future__ import annotations

from enum import Enum
from math import inf
from typing import Any, Generic

from thalweg.cascades.expression import Expression, P
from thalweg.cascades.traits import LOGICAL, NONE, Trait, TraitSet


class Progress(Enum):
    """How far the search has come with a group or a logical expression."""

    UNEXPLORED = "unexplored"
    EXPLORING = "exploring"
    EXPLORED = "explored"
    IMPLEMENTING = "implementing"
    IMPLEMENTED = "implemented"


# A module's names are read several times faster than an enum's.
UNEXPLORED, EXPLORING, EXPLORED, IMPLEMENTING, IMPLEMENTED = Progress


class LogicalMember(Generic[P]):
    """A logical group expression: an operator whose inputs are groups."""

    __slots__ = ("expression", "group", "inputs", "key", "state", "tried")
    traits = LOGICAL
    cost = inf

    def __init__(
        self,
        expression: Expression[P],
        group: Group[P],
        inputs: tuple[Group[P], ...],
        key: object,
    ) -> None:
        self.expression = expression
        self.group = group
        self.inputs = inputs
        self.key = key  # what its duplicates share
        self.state = UNEXPLORED
        self.tried = 0  # the bitset of rules that have nothing more to say of it

    def __repr__(self) -> str:
        return f"{self.expression} in {self.group}"


class PhysicalMember(Generic[P]):
    """A physical group expression: an operator whose inputs are subsets."""

    __slots__ = ("cost", "expression", "group", "inputs", "total", "traits")

    def __init__(self, expression: Any, group: Group[P], cost: float) -> None:
        self.expression: Expression[P] = expression
        self.group = group
        self.inputs: tuple[Subset[P], ...] = expression.inputs
        self.traits: TraitSet = getattr(expression, "traits", LOGICAL)
        self.cost = cost
        self.total: float | None = None  # with the winners of its inputs, once they are known
        if self.traits.convention is NONE:
            raise TypeError(f"{expression} is not physical: it needs traits with a convention")
        if not 0 <= cost < inf:
            raise ValueError(f"{expression} costs {cost}; a cost is finite and not negative")
        for input in self.inputs:
            if type(input) is not Subset:
                raise TypeError(f"the inputs of {expression} must come from change_traits")

    def __repr__(self) -> str:
        return f"{self.expression} in {self.group}"


Chain = tuple[PhysicalMember[P], ...]
"""Enforcers, in the order in which rows pass through them."""

Choice = tuple[PhysicalMember[P], Chain[P], float]
"""A way to fill a subset: a member that is no enforcer, a chain above it, and the chain's cost."""


class Group(Expression[P]):
    """Equivalent expressions. As an input, it stands for any of them."""

    __slots__ = ("id", "members", "merged_into", "parents", "physical", "props", "state", "subsets")
    props: P

    def __init__(self, id: int, props: P) -> None:
        self.id = id
        self.props = props
        self.state = UNEXPLORED
        self.members: list[LogicalMember[P]] = []
        self.physical: list[PhysicalMember[P]] = []  # enforcers are not among them
        self.subsets: dict[TraitSet, Subset[P]] = {}
        self.parents: list[LogicalMember[P]] = []
        self.merged_into: Group[P] | None = None

    @property
    def logical(self) -> list[Expression[P]]:
        """The logical expressions, in the order of their insertion."""
        return [member.expression for member in self.find().members]

    def find(self) -> Group[P]:
        """This group, or the one that it has become part of."""
        while self.merged_into is not None:
            self = self.merged_into
        return self

    def subset(self, traits: TraitSet) -> Subset[P]:
        """The subset for some traits. A new one has no marks."""
        subset = self.subsets.get(traits)
        if subset is None:
            subset = self.subsets[traits] = Subset(self, traits)
        return subset

    def __repr__(self) -> str:
        return f"G{self.id}"


class Subset(Expression[P]):
    """The expressions of a group that satisfy some traits. It is the goal of an optimization."""

    __slots__ = (
        "choice",
        "converters",
        "cost",
        "delivered",
        "enforcers",
        "group",
        "optimized",
        "optimizing",
        "producers",
        "props",
        "required",
        "traits",
    )
    props: P

    def __init__(self, group: Group[P], traits: TraitSet) -> None:
        self.group = group
        self.traits = traits
        self.props = group.props
        self.required = self.delivered = self.optimizing = self.optimized = False
        self.producers: list[PhysicalMember[P]] = []  # those with exactly these traits
        self.converters: list[AbstractConverter[P]] = []  # those that lead here
        self.enforcers: dict[Trait, PhysicalMember[P] | None] = {}  # those that read from here
        self.choice: Choice[P] | None = None
        self.cost = inf

    @property
    def members(self) -> list[Expression[P]]:
        """The physical expressions that satisfy the traits, enforcers included."""
        return [(chain or (member,))[-1].expression for member, chain, _ in self.choices()]

    @property
    def winner(self) -> Expression[P] | None:
        """The cheapest member. With all below it, it costs `cost`."""
        if self.choice is None:
            return None
        member, chain, _ = self.choice
        return (chain[-1] if chain else member).expression

    def choices(self) -> list[Choice[P]]:
        """Every known way to fill the subset.

        A chain starts from a member that is no enforcer, so chains cannot feed each other.
        """
        traits = self.traits
        choices: list[Choice[P]] = []
        for member in self.group.physical:
            if member.traits is traits or member.traits.satisfies(traits):
                choices.append((member, (), 0.0))
        for converter in self.converters:
            if converter.chain:
                for member in converter.input.producers:
                    choices.append((member, converter.chain, converter.chain_cost))
        return choices

    def offer(self, choice: Choice[P], total: float) -> None:
        """Make a choice the winner if it is cheaper. Its member costs `total` with its inputs."""
        cost = total + choice[2]
        if cost < self.cost:
            self.choice = choice
            self.cost = cost

    def require(self) -> None:
        """Mark the subset as asked for, and pair it with those that are delivered."""
        self.required = True
        for other in self.group.subsets.values():
            if other.delivered and other is not self:
                self.convert_from(other)

    def deliver(self) -> None:
        """Mark the subset as produced by a member, and pair it with those that are required."""
        self.delivered = True
        for other in self.group.subsets.values():
            if other.required and other is not self:
                other.convert_from(self)

    def convert_from(self, source: Subset[P]) -> None:
        """Add a converter from another subset of the group, unless it would add nothing."""
        for converter in self.converters:
            if converter.input is source:
                return
        if not source.traits.satisfies(self.traits):
            self.converters.append(AbstractConverter(source, self.traits))

    def __repr__(self) -> str:
        return f"{self.group}{self.traits}"


class AbstractConverter(Expression[P]):
    """A placeholder for whatever turns one subset of a group into another."""

    __slots__ = ("chain", "chain_cost", "expanded", "input", "traits")
    cost = inf

    def __init__(self, input: Subset[P], traits: TraitSet) -> None:
        self.input = input
        self.traits = traits
        self.expanded = False
        self.chain: Chain[P] = ()  # stays empty if there is no route
        self.chain_cost = inf

    @property
    def inputs(self) -> tuple[Expression[P], ...]:
        return (self.input,)

    def __repr__(self) -> str:
        return f"AbstractConverter({self.input} to {self.traits})"


def change_traits(input: Expression[P], traits: TraitSet) -> Subset[P]:
    """Require traits of a group, or of a subset's group. The input stays as it is."""
    group = input.group if type(input) is Subset else input
    if type(group) is not Group:
        raise TypeError(f"change_traits takes a group or a subset, not {type(input).__name__}")
    subset = (group if group.merged_into is None else group.find()).subset(traits)
    if not subset.required and traits.convention is not NONE:
        subset.require()
    return subset
