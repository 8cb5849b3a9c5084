"""The physical side of the search: an operator in an engine, and the enforcers between them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import inf
from typing import cast

from thalweg.algebra.plan import Step, Transfer
from thalweg.algebra.properties import Properties
from thalweg.algebra.relations import Filter, Project, Relation, Sort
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
from thalweg.recursion import recursive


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


def ordered_traits(engine: str, order: tuple[SortKey, ...]) -> TraitSet:
    return traits_of(engine).replace(Ordering(order)) if order else traits_of(engine)


def placed(
    operator: Relation, engine: str, cost: float, note: str = "", order: tuple[SortKey, ...] = ()
) -> Placed:
    """An operator that needs no order of its inputs. It may deliver one."""
    traits = traits_of(engine)
    inputs = [change_traits(input, traits) for input in operator.inputs if type(input) is Group]
    return Placed(tuple(inputs), operator, ordered_traits(engine, order), cost, note)


class Enforcers(Model[Properties]):
    """Rows move only to and from DuckDB. A fetch keeps their order, and a shipment does not."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def next_conventions(self, origin: Convention, goal: Convention) -> Sequence[Convention]:
        return (goal,) if origin.name == LOCAL else (traits_of(LOCAL).convention,)

    def cost(self, expression: Relation, props: Properties) -> float:
        node = cast("Placed", expression)
        engine = node.traits.convention.name
        penalty = self._context.sites.pin_penalty(type(node.operator), engine)
        return node.cost + penalty + self._context.subplans.waits.for_placed(engine, node.operator)

    def transfer(self, input: Subset[Properties], target: Convention) -> Placed | None:
        origin, props, costs = input.traits.convention.name, input.props, self._context.costs
        if props.outer or LOCAL not in (origin, target.name):
            return None
        if origin == LOCAL:
            cost = self._context.subplans.shipping(input.group, target.name)
        else:
            cost = costs.fetch(origin, self._context.estimate(input.group).rows, props.columns)
        if cost == inf:
            return None
        traits = traits_of(target.name) if origin == LOCAL else input.traits.replace(target)
        return Placed((input,), Transfer(input.group), traits, cost)

    def enforce(self, input: Subset[Properties], trait: Trait) -> Placed | None:
        if not isinstance(trait, Ordering) or input.traits.convention.name != LOCAL:
            return None
        sort = Sort(input.group, cast("tuple[SortKey, ...]", trait.keys))
        costs, rows = self._context.costs, self._context.estimate(input.group).rows
        cost = costs.operator(LOCAL, sort, rows) + costs.holding(rows, input.props.columns)
        return Placed((input,), sort, input.traits.replace(trait), cost)


@recursive
def to_step(plan: Plan[Properties], context: Context, is_ordered: bool = False) -> Step:
    """A winner of the search as a plan that knows nothing of the memo."""
    node = cast("Placed", plan.expression)
    engine, chosen = plan.traits.convention.name, iter(plan.inputs)
    passes_order_on = is_ordered and type(node.operator) in (Filter, Project)
    inputs = [
        to_step(next(chosen), context, passes_order_on)
        if type(input) is Group
        else _subsumed(input, engine, context)
        for input in node.operator.inputs
    ]
    if is_ordered and type(node.operator) is Transfer:
        inputs = [_in_source_order(inputs[0], context.order)]
    operator = node.operator.with_inputs([step.operator for step in inputs])
    rows, cost = context.estimate.of(plan.props).rows, sum([i.cost for i in inputs], node.cost)
    return Step(operator, engine, tuple(inputs), rows, cost, node.note, props=plan.props)


def _in_source_order(step: Step, order: tuple[SortKey, ...]) -> Step:
    """The source has the rows in order already, but SQL promises that only under ORDER BY."""
    sort = Sort(step.operator, order)
    return Step(sort, step.engine, (step,), step.rows, step.cost, "already in order")


def _subsumed(relation: Relation, engine: str, context: Context) -> Step:
    inputs = tuple([_subsumed(input, engine, context) for input in relation.inputs])
    operator = relation.with_inputs([step.operator for step in inputs])
    return Step(operator, engine, inputs, context.estimate(relation).rows, 0.0, subsumed=True)
