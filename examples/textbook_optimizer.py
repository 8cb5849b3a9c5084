"""A textbook join optimizer on the search kernel alone.

It orders joins, and picks hash or merge joins. Run it to see a required order change the winner:
with none, hashing is cheapest; with one, a merge join that delivers it saves sorting the result.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import log2, prod

from thalweg.cascades import (
    Binary,
    Convention,
    Expression,
    Model,
    Ordering,
    Pattern,
    Plan,
    Planner,
    RuleSet,
    Subset,
    Trait,
    TraitSet,
    Unary,
    change_traits,
    converter_rule,
    rule,
)

# The catalog. Tables join on the columns whose names they share.


@dataclass(frozen=True)
class Table:
    name: str
    rows: int
    columns: tuple[str, ...]
    stored_by: str | None = None


DISTINCT_VALUES = {"customer": 10_000, "order": 100_000}
CUSTOMERS = Table("customers", 10_000, ("customer",))
ORDERS = Table("orders", 100_000, ("order", "customer"))
ITEMS = Table("items", 1_000_000, ("order",), stored_by="order")


# Logical operators say what to compute. Their properties hold for a whole group.


@dataclass(frozen=True)
class Props:
    columns: frozenset[str]
    rows: float


Relation = Expression[Props]


@dataclass(eq=False)
class Get(Relation):
    table: Table

    def derive(self) -> Props:
        return Props(frozenset(self.table.columns), self.table.rows)


@dataclass(eq=False)
class Join(Binary[Props]):
    def derive(self) -> Props:
        left, right = self.left.props, self.right.props
        matches = prod(DISTINCT_VALUES[key] for key in join_keys(self.left, self.right))
        return Props(left.columns | right.columns, left.rows * right.rows / matches)


def join_keys(left: Relation, right: Relation) -> tuple[str, ...]:
    return tuple(sorted(left.props.columns & right.props.columns))


@rule(Join)
def commute_join(_: None, join: Join) -> Iterator[Relation]:
    yield Join(join.right, join.left)


@rule(Pattern(Join, Join))
def associate_joins(_: None, top: Join, below: Join) -> Iterator[Relation]:
    """(A ⋈ B) ⋈ C is A ⋈ (B ⋈ C). Cross products are left out."""
    if join_keys(below.right, top.right):
        yield Join(below.left, Join(below.right, top.right))


# Physical operators say how. Each delivers its `traits`, and requires those of its input subsets.

ITERATOR = Convention("iterator")
UNORDERED = TraitSet(ITERATOR)


def ordered_by(*columns: str) -> TraitSet:
    return TraitSet(ITERATOR, Ordering(columns))


@dataclass(eq=False)
class Scan(Relation):
    table: Table
    traits: TraitSet

    def __str__(self) -> str:
        return f"Scan {self.table.name}"


@dataclass(eq=False)
class HashJoin(Binary[Props]):
    """Builds a table from the right input."""

    traits: TraitSet

    def __str__(self) -> str:
        return "HashJoin"


@dataclass(eq=False)
class MergeJoin(Binary[Props]):
    traits: TraitSet

    def __str__(self) -> str:
        return "MergeJoin"


@dataclass(eq=False)
class Sort(Unary[Props]):
    traits: TraitSet

    def __str__(self) -> str:
        return "Sort"


@converter_rule(Get)
def scan_table(_: None, get: Get) -> Iterator[Relation]:
    table = get.table
    yield Scan(table, ordered_by(table.stored_by) if table.stored_by else UNORDERED)


@converter_rule(Join)
def join_by_hashing(_: None, join: Join) -> Iterator[Relation]:
    left, right = (change_traits(input, UNORDERED) for input in join.inputs)
    yield HashJoin(left, right, UNORDERED)


@converter_rule(Join)
def join_by_merging(_: None, join: Join) -> Iterator[Relation]:
    """The rule only asks for sorted inputs. The kernel finds them, or adds sorts."""
    by_keys = ordered_by(*join_keys(join.left, join.right))
    left, right = (change_traits(input, by_keys) for input in join.inputs)
    yield MergeJoin(left, right, by_keys)


class RowsTouched(Model[Props]):
    def cost(self, expression: Relation, props: Props) -> float:
        match expression:
            case HashJoin(left, right):
                return left.props.rows + 2 * right.props.rows + props.rows
            case MergeJoin(left, right):
                return left.props.rows + right.props.rows + props.rows
            case Sort():
                return props.rows * log2(props.rows + 1)
        return props.rows

    def enforce(self, input: Subset[Props], trait: Trait) -> Relation:
        return Sort(input, input.traits.replace(trait))


RULES = RuleSet([commute_join, associate_joins, scan_table, join_by_hashing, join_by_merging])
QUERY = Join(Join(Get(ITEMS), Get(ORDERS)), Get(CUSTOMERS))


def optimize(required: TraitSet) -> Plan[Props]:
    return Planner(RULES, RowsTouched()).optimize(QUERY, required)


if __name__ == "__main__":
    print("In any order:", optimize(UNORDERED), sep="\n")
    print("\nBy order number:", optimize(ordered_by("order")), sep="\n")
