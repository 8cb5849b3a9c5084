"""An algebra that is not SQL: piles of cards, which are mixed and polished in workshops."""

from dataclasses import dataclass, field

from thalweg.cascades import (
    Binary,
    Convention,
    Expression,
    Model,
    Nary,
    Ordering,
    Pattern,
    Planner,
    TraitSet,
    Unary,
    change_traits,
    converter_rule,
    rule,
)

HOME, EAST, WEST = Convention("home"), Convention("east"), Convention("west")


def traits(convention, order=""):
    return TraitSet(convention, Ordering(tuple(order)))


@dataclass(eq=False)
class Pile(Expression):
    """An expression's props are the sorted names of the piles in it."""

    name: str

    def derive(self):
        return self.name


@dataclass(eq=False)
class Mix(Binary):
    def derive(self):
        return "".join(sorted(self.left.props + self.right.props))


@dataclass(eq=False)
class Polish(Unary):
    def derive(self):
        return self.input.props


@dataclass(eq=False)
class Work(Nary):
    """The one physical operator."""

    name: str
    traits: TraitSet
    cost: float

    def __str__(self):
        return self.name


@rule(Mix)
def commute(_, mix):
    yield Mix(mix.right, mix.left)


@rule(Pattern(Mix, Mix))
def associate(_, top, left):
    yield Mix(left.left, Mix(left.right, top.right))


@rule(Polish)
def skip_polish(_, polish):
    yield polish.input


@converter_rule(Pile)
def fetch(world, pile):
    for delivered, cost in world.piles.get(pile.name, {traits(HOME): 1}).items():
        yield Work((), pile.name, delivered, cost)


@converter_rule((Mix, Polish))
def work(world, operator):
    for convention, cost in world.workshops.items():
        inputs = tuple(change_traits(input, traits(convention)) for input in operator.inputs)
        yield Work(inputs, type(operator).__name__.lower(), traits(convention), cost)


@dataclass
class World(Model):
    """The model, and also the rules' context."""

    piles: dict = field(default_factory=dict)  # name: {traits: cost}
    workshops: dict = field(default_factory=lambda: {HOME: 1})  # convention: cost of any work
    roads: dict = field(default_factory=dict)  # (from, to): cost
    sorters: dict = field(default_factory=dict)  # convention: cost
    roads_keep_order: bool = True
    conventions = (HOME, EAST, WEST)

    def cost(self, expression, props):
        return expression.cost

    def transfer(self, input, target):
        cost = self.roads.get((input.traits.convention, target))
        if cost is None:
            return None
        moved = input.traits.replace(target) if self.roads_keep_order else traits(target)
        return Work((input,), f"to_{target}", moved, cost)

    def enforce(self, input, trait):
        cost = self.sorters.get(input.traits.convention)
        return None if cost is None else Work((input,), "sort", input.traits.replace(trait), cost)


def search(tree, rules=(), world=None, required=None, **options):
    """The best plan, and the planner that found it."""
    world = world or World()
    planner = Planner([*rules, fetch, work], world, world, **options)
    return planner.optimize(tree, required or traits(HOME)), planner


def shape(plan):
    inputs = ", ".join(map(shape, plan.inputs))
    return f"{plan.expression}({inputs})" if inputs else str(plan.expression)


def mixed(names):
    """A left-deep mix of piles."""
    tree = Pile(names[0])
    for name in names[1:]:
        tree = Mix(tree, Pile(name))
    return tree
