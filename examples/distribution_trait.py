"""A new trait for the search kernel: how rows are spread over a cluster, as in ORCA.

Joins and aggregates say which distributions they need, and the kernel places the exchanges.
Run it to see a small table broadcast, and a large one shuffled.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from thalweg.cascades import (
    Binary,
    Convention,
    Expression,
    Model,
    Nary,
    Plan,
    Planner,
    RuleSet,
    Subset,
    Trait,
    TraitSet,
    Unary,
    change_traits,
    converter_rule,
)

CLUSTER = Convention("cluster")
NODES = 8
NETWORK = 10  # what sending a row costs, if processing it costs 1


class Distribution(Trait):
    """A kind of trait. By default, a trait satisfies only its equal."""


@dataclass(frozen=True)
class Hashed(Distribution):
    """Rows with the same value in the column are on the same node."""

    column: str


@dataclass(frozen=True)
class Replicated(Distribution):
    """Every node has every row."""


@dataclass(frozen=True)
class Single(Distribution):
    """One node has all the rows."""


# The only logical property here is the number of rows.
Relation = Expression[float]


@dataclass(eq=False)
class Table(Relation):
    name: str
    rows: float
    hashed_by: str

    def derive(self) -> float:
        return self.rows


@dataclass(eq=False)
class Join(Binary[float]):
    """Each left row matches one right row."""

    key: str

    def derive(self) -> float:
        return self.left.props


@dataclass(eq=False)
class Count(Unary[float]):
    key: str
    groups: float

    def derive(self) -> float:
        return self.groups


@dataclass(eq=False)
class Task(Nary[float]):
    """Any physical operator."""

    name: str
    traits: TraitSet
    work: float

    def __str__(self) -> str:
        return self.name


def spread(distribution: Distribution) -> TraitSet:
    return TraitSet(CLUSTER, distribution)


@converter_rule(Table)
def scan_table(_: None, table: Table) -> Iterator[Relation]:
    yield Task((), f"Scan {table.name}", spread(Hashed(table.hashed_by)), table.rows)


@converter_rule(Join)
def join_colocated(_: None, join: Join) -> Iterator[Relation]:
    """Rows that match are on one node if both sides are hashed by the key."""
    by_key = spread(Hashed(join.key))
    inputs = tuple(change_traits(input, by_key) for input in join.inputs)
    yield Task(inputs, "Join", by_key, join.left.props + join.right.props)


@converter_rule(Join)
def join_with_replica(columns: tuple[str, ...], join: Join) -> Iterator[Relation]:
    """With the right side on every node, the left rows stay wherever they are."""
    right = change_traits(join.right, spread(Replicated()))
    for column in columns:
        kept = spread(Hashed(column))
        left = change_traits(join.left, kept)
        yield Task((left, right), "Join", kept, left.props + NODES * right.props)


@converter_rule(Count)
def count_groups(_: None, count: Count) -> Iterator[Relation]:
    """All the rows of a group must meet on one node."""
    for traits in (spread(Hashed(count.key)), spread(Single())):
        yield Task((change_traits(count.input, traits),), "Count", traits, count.input.props)


class Cluster(Model[float]):
    def cost(self, expression: Relation, props: float) -> float:
        assert isinstance(expression, Task)
        return expression.work

    def enforce(self, input: Subset[float], trait: Trait) -> Relation:
        """An exchange. One that leads to a single node cannot receive in parallel."""
        name, slowdown = {
            Hashed: ("Shuffle", 1),
            Replicated: ("Broadcast", NODES),
            Single: ("Gather", NODES),
        }[type(trait)]
        return Task((input,), name, input.traits.replace(trait), NETWORK * slowdown * input.props)


RULES = RuleSet([scan_table, join_colocated, join_with_replica, count_groups])


def sales_per_store(products: float) -> Plan[float]:
    sales = Table("sales", 1_000_000, hashed_by="store")
    join = Join(sales, Table("products", products, hashed_by="product"), "product")
    planner = Planner(RULES, Cluster(), context=("store", "product"))
    return planner.optimize(Count(join, "store", groups=100), spread(Single()))


if __name__ == "__main__":
    print("1,000 products:", sales_per_store(1_000), sep="\n")
    print("\n500,000 products:", sales_per_store(500_000), sep="\n")
