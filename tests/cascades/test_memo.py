from dataclasses import dataclass
from math import inf

from tests.cascades.toy import (
    HOME,
    Mix,
    Pile,
    Polish,
    World,
    associate,
    commute,
    fetch,
    mixed,
    search,
    shape,
    skip_polish,
    traits,
)
from thalweg.cascades import Group, Pattern, Planner, Unary, converter_rule, rule
from thalweg.cascades.groups import Progress
from thalweg.cascades.memo import Memo


def test_inputs_of_a_group_expression_are_groups():
    group = Memo(World()).insert(mixed("ab"))
    (mix,) = group.logical
    assert [type(input) for input in mix.inputs] == [Group, Group]
    assert [mix.left.props, mix.right.props, group.props] == ["a", "b", "ab"]


def test_duplicates_are_found_on_insertion():
    memo = Memo(World())
    (twice,) = memo.insert(Mix(mixed("ab"), mixed("ab"))).logical
    assert twice.left is twice.right is memo.insert(mixed("ab"))
    assert len(memo.groups) == 4


def test_groups_found_equal_are_merged_and_so_are_their_parents():
    memo = Memo(World())
    ab, ba = memo.insert(mixed("ab")), memo.insert(mixed("ba"))
    above = [memo.insert(Polish(Polish(group))) for group in (ab, ba)]
    assert above[0] is not above[1]
    memo.insert(mixed("ba"), ab)
    assert ba.find() is ab
    assert [mix.left.props for mix in ba.logical] == ["a", "b"]
    assert above[1].find() is above[0]
    assert len(above[0].logical) == 1


def test_yielding_a_bare_group_merges_the_two():
    plan, planner = search(Polish(Polish(Pile("a"))), [skip_polish])
    assert shape(plan) == "a"
    assert planner.counts.groups == 1


def test_groups_and_expressions_pass_through_their_states():
    seen = []

    def watch(_, pile):
        (group,) = planner.memo.groups
        seen.append((group.state.value, group.members[0].state.value))
        return ()

    world = World()
    assert Memo(world).insert(Pile("a")).state is Progress.UNEXPLORED
    planner = Planner([rule(Pile)(watch), converter_rule(Pile)(watch), fetch], world, world)
    planner.optimize(Pile("a"), traits(HOME))
    watch(world, None)
    assert seen == [(state, state) for state in ("exploring", "implementing", "implemented")]


def test_logical_operators_have_convention_none_and_infinite_cost():
    (member,) = Memo(World()).insert(Pile("a")).members
    assert member.traits.convention.name == "NONE"
    assert member.cost == inf


@dataclass(eq=False)
class Stamp(Unary):
    """Its props are a new object each time that they are derived."""

    ink: str

    def derive(self):
        return [self.ink]


def test_an_inserted_expression_keeps_the_props_that_it_has_derived():
    memo = Memo(World())
    founder, joiner = Stamp(Pile("a"), "red"), Stamp(Pile("a"), "blue")
    derived = [founder.props, joiner.props]
    group = memo.insert(founder)
    memo.insert(joiner, group)
    assert group.props is derived[0]
    assert all(e.props is props for e, props in zip(group.logical, derived, strict=True))


def test_an_expression_that_joins_a_group_derives_no_props():
    memo = Memo(World())
    group = memo.insert(Stamp(Pile("a"), "red"))
    memo.insert(Stamp(Pile("a"), "blue"), group)
    assert group.logical[1].props is group.props


def test_exploration_reaches_a_fixpoint_with_no_budget():
    _, planner = search(mixed("abcde"), [commute, associate])
    assert planner.counts.groups == 2**5 - 1
    assert planner.counts.logical == 3**5 - 2**6 + 1 + 5


def test_a_merge_reopens_the_groups_that_it_affects_and_their_parents():
    """The polishes are explored before anything shows that their pile is also d."""
    found = []

    @rule(Pattern(Pile, when=lambda pile: pile.name == "d"))
    def d_is_c(_, pile):
        yield Pile("c")

    @rule(Pattern(Polish, Pattern(Polish, Pile)))
    def notice(_, outer, inner, pile):
        found.append(pile.name)
        return ()

    search(Mix(Polish(Polish(Pile("c"))), Pile("d")), [d_is_c, notice])
    assert found == ["c", "d"]


def test_a_cycle_hides_no_binding():
    """Stamping the pile reads the pile's group while that is still being explored."""
    found = []

    @rule(Pattern(Pile, when=lambda pile: pile.name == "a"))
    def stamp_and_polish(_, pile):
        yield Polish(Stamp(pile, "red"))

    @rule(Polish)
    def polished_is_b(_, polish):
        yield Pile("b")

    @rule(Pattern(Stamp, Pile))
    def notice(_, stamp, pile):
        found.append(pile.name)
        return ()

    search(Pile("a"), [stamp_and_polish, polished_is_b, notice])
    assert found == ["a", "b"]


def test_a_tree_2000_deep_needs_no_recursion():
    tree = Pile("a")
    for _ in range(2000):
        tree = Polish(tree)
    plan, planner = search(tree, trace=True)
    assert plan.cost == 2001
    assert len(repr(plan).splitlines()) == 2001
    assert [plan.cost for plan in planner.alternatives(2)] == [2001]
    assert planner.to_text().count("winner") == planner.to_graphviz().count("winner") == 2001
    assert shape(search(tree, [skip_polish])[0]) == "a"
