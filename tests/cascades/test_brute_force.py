"""The search against an oracle that shares no code with it, on seeded random problems."""

from dataclasses import dataclass
from functools import cache
from itertools import combinations, product
from math import inf
from random import Random

import pytest

from tests.cascades.toy import Mix, Pile, Polish, Work, associate, commute, skip_polish, traits
from thalweg.cascades import (
    Convention,
    Model,
    NoPlanError,
    Pattern,
    Planner,
    RuleSet,
    Stage,
    Unary,
    change_traits,
    converter_rule,
    rule,
)

ORDERS = ["", "x", "xy", "y"]


@dataclass(eq=False)
class Flip(Unary):
    """Turns the cards over, which writes their names in the other case."""

    def derive(self):
        return self.input.props.swapcase()


@rule(Pattern(Flip, Flip))
def cancel_flips(_, outer, inner):
    """This makes a cycle through two groups."""
    yield inner.input


class Problem(Model):
    """Every price and every gap is drawn from the seed and from what is priced."""

    def __init__(self, seed):
        self.seed = seed
        random = Random(seed)
        self.engines = "ABCD"[: random.randint(1, 4)]
        self.conventions = [Convention(name) for name in self.engines]
        self.names = "abcde"[: random.choice([1, 2, 3, 3, 4, 4, 5])]
        self.polished, self.flipped = set(), set()
        self.tree = self._grow(random, random.sample(self.names, len(self.names)))
        self.goal = (random.choice(self.engines), random.choice(ORDERS))
        self.price = cache(self._price)
        self.ways = cache(self._ways)

    def _grow(self, random, names):
        if len(names) == 1:
            tree = Pile(names[0])
        else:
            cut = random.randrange(1, len(names))
            tree = Mix(self._grow(random, names[:cut]), self._grow(random, names[cut:]))
        if random.random() < 0.3:
            self.polished.add(tree.props)
            tree = Polish(tree)
        if random.random() < 0.4:
            self.flipped.add(tree.props)
            tree = Flip(Flip(tree))
        return tree

    def _price(self, *what):
        random = Random(repr((self.seed, what)))
        return None if random.random() < 0.35 else random.choice([0, 1, 2, 5, 20, 50, 200])

    def _ways(self, operator, cards, arity):
        """(cost, what is delivered, what each input must deliver), as engines and orders."""
        random = Random(repr((self.seed, operator, cards)))
        ways = []
        for engine in self.engines * 2:
            if (cost := self.price(operator, cards, engine, len(ways))) is not None:
                # Reading straight from another engine is what makes going round a cycle pay.
                source = random.choice(self.engines) if arity == 1 else engine
                needs = [(source, random.choice(["", *ORDERS])) for _ in range(arity)]
                ways.append((cost, (engine, random.choice(["", *ORDERS])), needs))
        return ways

    def road(self, cards, source, target):
        """The cost of a transfer and whether it keeps order. Some roads are closed to all."""
        cost = self.price("road", cards, source, target)
        if cost is None or source == target or self.price(source, target) == 200:
            return None
        return cost, self.price("keeps", source, target) is not None

    def cost(self, expression, props):
        return expression.cost

    def transfer(self, input, target):
        road = self.road(input.props, input.traits.convention.name, target.name)
        if road is None:
            return None
        moved = input.traits.replace(target) if road[1] else traits(target)
        return Work((input,), "move", moved, road[0])

    def enforce(self, input, trait):
        cost = self.price("sort", input.props, input.traits.convention.name)
        return None if cost is None else Work((input,), "sort", input.traits.replace(trait), cost)


def trait_set(engine, order):
    return traits(Convention(engine), order)


@converter_rule((Pile, Mix, Polish, Flip))
def implement(problem, operator):
    name = type(operator).__name__
    cards = tuple(input.props for input in operator.inputs) or operator.props
    for cost, delivers, needs in problem.ways(name, cards, len(operator.inputs)):
        pairs = zip(operator.inputs, needs, strict=True)
        inputs = tuple(change_traits(input, trait_set(*need)) for input, need in pairs)
        yield Work(inputs, name, trait_set(*delivers), cost)


def every_operator(problem):
    """(result, operator, inputs) for all that the rules can reach, from what the rules mean."""
    for size in range(1, len(problem.names) + 1):
        for cards in map("".join, combinations(problem.names, size)):
            if size == 1:
                yield cards, "Pile", ()
            for left in (part for n in range(1, size) for part in combinations(cards, n)):
                yield cards, "Mix", ("".join(left), "".join(c for c in cards if c not in left))
            if cards in problem.polished:
                yield cards, "Polish", (cards,)
            if cards in problem.flipped:
                yield cards, "Flip", (cards.upper(),)
                yield cards.upper(), "Flip", (cards,)


def brute_force(problem):
    """Try every operator, transfer and sort on every result, until nothing gets cheaper."""
    operators = list(every_operator(problem))
    places = list(product(problem.engines, ORDERS))
    best = {(cards, *place): inf for cards, _, _ in operators for place in places}

    def need(cards, engine, order):
        return min(best[cards, engine, held] for held in ORDERS if held.startswith(order))

    def offers():
        for cards, operator, inputs in operators:
            for cost, delivers, needs in problem.ways(operator, inputs or cards, len(inputs)):
                below = sum(need(input, *n) for input, n in zip(inputs, needs, strict=True))
                yield (cards, *delivers), cost + below
        for (cards, engine, order), cost in best.items():
            if (sort := problem.price("sort", cards, engine)) is not None:
                yield from (((cards, engine, to), cost + sort) for to in ORDERS[1:])
            for target in problem.engines:
                if road := problem.road(cards, engine, target):
                    yield (cards, target, order if road[1] else ""), cost + road[0]

    while cheaper := [(key, cost) for key, cost in offers() if cost < best[key]]:
        for key, cost in cheaper:
            best[key] = min(best[key], cost)
    return need(problem.names, *problem.goal)


RULES = RuleSet([commute, associate, skip_polish, cancel_flips, implement])
SEARCHES = {
    "pruned": {},
    "unpruned": {"prune": False},
    "merges after plans": {
        "stages": [
            Stage(RuleSet([implement]), good_enough=-1),
            Stage(RuleSet([commute, associate, implement]), good_enough=-1),
            Stage(),
        ]
    },
    "budgets": {"stages": [*(Stage(budget=n, good_enough=-1) for n in (1, 3, 10)), Stage()]},
}


def check_inputs_satisfy(plan):
    for _, node in plan.walk():
        for wanted, input in zip(node.expression.inputs, node.inputs, strict=True):
            assert input.traits.satisfies(wanted.traits)
            assert input.props == wanted.props


@pytest.mark.parametrize("seeds", [range(n, n + 50) for n in range(0, 200, 50)], ids=str)
def test_best_cost_equals_brute_force_with_pruning_on_and_off(seeds):
    solved = 0
    for seed in seeds:
        problem = Problem(seed)
        expected = brute_force(problem)
        solved += expected < inf
        for name, options in SEARCHES.items():
            planner = Planner(RULES, problem, problem, **options)
            goal = trait_set(*problem.goal)
            if expected == inf:
                with pytest.raises(NoPlanError):
                    planner.optimize(problem.tree, goal)
                continue
            plan = planner.optimize(problem.tree, goal)
            assert plan.cost == planner.root.cost == expected, (seed, name)
            assert plan.traits.satisfies(goal)
            check_inputs_satisfy(plan)
            assert planner.counts.logical == len(list(every_operator(problem))), (seed, name)
    assert len(seeds) / 2 < solved < len(seeds)


def test_alternatives_are_valid_distinct_and_the_same_with_pruning_on_and_off():
    compared = 0
    for seed in range(40):
        problem = Problem(seed)
        if brute_force(problem) == inf:
            continue
        costs = []
        for prune in (True, False):
            planner = Planner(RULES, problem, problem, prune=prune)
            best = planner.optimize(problem.tree, trait_set(*problem.goal))
            plans = planner.alternatives(8)
            nodes = [tuple(node.expression for _, node in plan.walk()) for plan in [best, *plans]]
            assert nodes[0] == nodes[1]
            assert len(set(nodes)) == len(plans)
            for plan in plans:
                check_inputs_satisfy(plan)
            costs.append([plan.cost for plan in plans])
        assert costs[0] == costs[1] == sorted(costs[0])
        compared += len(costs[0]) > 1
    assert compared > 15
