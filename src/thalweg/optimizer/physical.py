"""The physical side of the search: an operator in an engine, and the enforcers between them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import inf
from typing import cast

from thalweg.algebra.plan import Step, Transfer
from thalweg.algebra.properties import Properties
from thalweg.algebra.relations import Relation, Sort
from thalweg.algebra.scalars import SortKey
from thalweg.algebra.tables import LOCAL
from thalweg.cascades import (
    Convention,
    Group,
    Model,
    Nary,
    Ordering,
    Plan,
    Subset,
    Trait,
    TraitSet,
    change_traits,
)
from thalweg.optimizer.context import Context
from thalweg.optimizer.pins import PENALTY, Pin, pins_among


@dataclass(eq=False)
class Placed(Nary[Properties]):
    """A logical operator in an engine. An input that it subsumes stays in it, as a scan."""

    operator: Relation
    traits: TraitSet
    cost: float
    note: str = ""

    def __str__(self) -> str:
        return f"{type(self.operator).__name__} in {self.traits.convention} {self.note}".strip()


@lru_cache(maxsize=256)
def traits_of(engine: str) -> TraitSet:
    return TraitSet(Convention(engine))


def placed(operator: Relation, engine: str, cost: float, note: str = "") -> Placed:
    traits = traits_of(engine)
    inputs = [change_traits(input, traits) for input in operator.inputs if type(input) is Group]
    return Placed(tuple(inputs), operator, traits, cost, note)


class Enforcers(Model[Properties]):
    """Rows move only to and from DuckDB, and lose their order on the way."""

    def __init__(self, context: Context, sources: Sequence[str], pin: Pin) -> None:
        self.conventions = [traits_of(engine).convention for engine in (LOCAL, *sources)]
        self._context = context
        self._pins = pins_among(pin, (LOCAL, *sources))

    def cost(self, expression: Relation, props: Properties) -> float:
        node = cast("Placed", expression)
        if self._pins and (pinned := self._pins.get(type(node.operator))):
            return node.cost + PENALTY * (pinned != node.traits.convention.name)
        return node.cost

    def transfer(self, input: Subset[Properties], target: Convention) -> Placed | None:
        origin, props, costs = input.traits.convention.name, input.props, self._context.costs
        if props.outer or LOCAL not in (origin, target.name):
            return None
        if origin == LOCAL:
            cost = self._context.shipping(input.group, target.name)
        else:
            cost = costs.fetch(origin, self._context.estimate(input.group).rows, props.columns)
        if cost == inf:
            return None
        return Placed((input,), Transfer(input.group), traits_of(target.name), cost)

    def enforce(self, input: Subset[Properties], trait: Trait) -> Placed | None:
        if not isinstance(trait, Ordering) or input.traits.convention.name != LOCAL:
            return None
        sort = Sort(input.group, cast("tuple[SortKey, ...]", trait.keys))
        cost = self._context.costs.operator(LOCAL, sort, self._context.estimate(input.group).rows)
        return Placed((input,), sort, input.traits.replace(trait), cost)


def to_step(plan: Plan[Properties], context: Context) -> Step:
    """A winner of the search as a plan that knows nothing of the memo."""
    node = cast("Placed", plan.expression)
    engine, chosen = plan.traits.convention.name, iter(plan.inputs)
    inputs = tuple(
        [
            to_step(next(chosen), context)
            if type(input) is Group
            else Step(input, engine, (), context.estimate(input).rows, 0.0, subsumed=True)
            for input in node.operator.inputs
        ]
    )
    operator = node.operator.with_inputs([step.operator for step in inputs])
    rows, cost = context.estimate.of(plan.props).rows, sum([i.cost for i in inputs], node.cost)
    return Step(operator, engine, inputs, rows, cost, node.note, props=plan.props)
