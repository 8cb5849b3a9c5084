"""From abstract converters to real enforcers."""

from __future__ import annotations

from collections.abc import Iterator
from heapq import heappop, heappush
from typing import Any

from thalweg.cascades.expression import P
from thalweg.cascades.groups import AbstractConverter, Chain, PhysicalMember, Subset
from thalweg.cascades.model import Model
from thalweg.cascades.patterns import Pattern
from thalweg.cascades.rules import Rule
from thalweg.cascades.traits import Convention, Trait, TraitSet


def _cheapest_chain(
    model: Model[P], converter: AbstractConverter[P]
) -> Iterator[tuple[Chain[P], float]]:
    """Enforcers change no result, so any chain that ends in the traits will do.

    Dijkstra's search finds the cheapest. Its nodes are trait sets, and its edges are the transfers
    to other conventions and the enforcers of the traits still lacking. So a sort lands wherever
    along the route it costs least and survives.
    """
    group, required = converter.input.group, converter.traits
    frontier: list[tuple[float, int, TraitSet, Chain[P]]] = [(0.0, 0, converter.input.traits, ())]
    settled = set()
    serial = 0  # breaks ties by the order of discovery
    while frontier:
        cost, _, traits, chain = heappop(frontier)
        if chain and (traits is required or traits.satisfies(required)):
            yield chain, cost
            return
        if traits in settled:
            continue
        settled.add(traits)
        input = group.subset(traits)
        lacking = traits.lacks(required) if required.others else ()
        for trait in (*lacking, *model.next_conventions(traits.convention, required.convention)):
            if trait is not traits.convention and (step := _enforcer(model, input, trait)):
                serial += 1
                heappush(frontier, (cost + step.cost, serial, step.traits, (*chain, step)))


def _enforcer(model: Model[P], input: Subset[P], trait: Trait) -> PhysicalMember[P] | None:
    """The enforcer of a trait over a subset. The model is asked once."""
    if trait in input.enforcers:
        return input.enforcers[trait]
    if isinstance(trait, Convention):
        expression = model.transfer(input, trait)
    else:
        expression = model.enforce(input, trait)
    member = None
    if expression is not None:
        member = PhysicalMember(expression, input.group, model.cost(expression, input.props))
    input.enforcers[trait] = member
    return member


EXPAND_CONVERSION = Rule(
    "expand_conversion", "optimization", Pattern(AbstractConverter), _cheapest_chain
)


def add_root_converters(root: Subset[Any]) -> None:
    """Give the root, which no parent requires, a converter from each subset one trait away.

    If a delivered subset is further away, the root is required like any input and pairs with it.
    """
    for source in root.group.subsets.values():
        if source.delivered:
            moved = source.traits.convention is not root.traits.convention
            distance = moved + len(source.traits.lacks(root.traits))
            if distance == 1:
                root.convert_from(source)
            elif distance > 1:
                root.require()
