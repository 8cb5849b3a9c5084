from dataclasses import dataclass, replace
from math import inf

import pytest

from tests.cascades.toy import (
    EAST,
    HOME,
    WEST,
    Pile,
    Polish,
    Work,
    World,
    mixed,
    search,
    shape,
    traits,
)
from thalweg.cascades import Convention, NoPlanError, Ordering, Trait, TraitSet, change_traits
from thalweg.cascades.conversion import add_root_converters
from thalweg.cascades.memo import Memo

IN_THE_EAST = World(piles={"a": {traits(EAST): 1}}, roads={(EAST, HOME): 1, (HOME, WEST): 1})


@dataclass(frozen=True)
class Wrapping(Trait):
    layers: int

    def satisfies(self, required):
        return self.layers >= required.layers


class GiftWrapping(Wrapping):
    pass


def group_delivering(*delivered):
    memo = Memo(World())
    group = memo.insert(Pile("a"))
    for trait_set in delivered:
        memo.insert_physical(Work((), str(trait_set), trait_set, 1), group)
    return memo, group


def sources(subset):
    return [converter.input.traits for converter in subset.converters]


def test_trait_sets_are_interned():
    order, paper = Ordering(("x",)), Wrapping(1)
    assert TraitSet(Convention("home"), order, paper) is TraitSet(HOME, Wrapping(1), order)
    assert TraitSet(HOME, Ordering(())) is TraitSet(HOME)
    assert traits(HOME, "x").replace(EAST) is traits(EAST, "x")
    assert traits(HOME, "x").replace(Ordering(())) is traits(HOME)


def test_traits_are_pluggable():
    held = TraitSet(HOME, Wrapping(2), Ordering(("x",)))
    assert held.satisfies(TraitSet(HOME, Wrapping(1)))
    assert not held.satisfies(TraitSet(HOME, Wrapping(3)))
    assert not held.satisfies(TraitSet(EAST))
    assert held.replace(GiftWrapping(3)).get(Wrapping) == GiftWrapping(3)
    plan, _ = search(Pile("a"), world=World(sorters={HOME: 1}), required=held)
    assert (shape(plan), plan.traits) == ("sort(sort(a))", held)


def test_a_subset_has_the_members_whose_traits_satisfy_it_and_holds_the_best():
    piles = {
        "a": {
            traits(HOME, order): cost for order, cost in [("", 1), ("x", 5), ("xy", 4), ("yx", 2)]
        }
    }
    plan, planner = search(Pile("a"), world=World(piles), required=traits(HOME, "x"))
    assert [member.traits for member in planner.root.members] == [
        traits(HOME, "x"),
        traits(HOME, "xy"),
    ]
    assert planner.root.winner is plan.expression
    assert (plan.traits, planner.root.cost) == (traits(HOME, "xy"), 4)


def test_change_traits_returns_a_subset_and_leaves_the_expression_as_it_was():
    _, group = group_delivering()
    (pile,) = group.logical
    before = dict(vars(pile))
    subset = change_traits(group, traits(HOME))
    assert (subset.group, subset.traits, subset.props) == (group, traits(HOME), "a")
    assert change_traits(change_traits(subset, traits(EAST)), traits(HOME)) is subset
    assert group.logical == [pile] and vars(pile) == before


def test_required_and_delivered_marks_only_accumulate():
    memo, group = group_delivering(traits(EAST))
    home, east = change_traits(group, traits(HOME)), group.subset(traits(EAST))
    assert [(s.required, s.delivered) for s in (home, east)] == [(True, False), (False, True)]
    change_traits(group, traits(EAST))
    memo.insert_physical(Work((), "a", traits(HOME), 1), group)
    assert [(s.required, s.delivered) for s in (home, east)] == [(True, True), (True, True)]


def test_either_mark_pairs_a_subset_with_the_others_through_abstract_converters():
    memo, group = group_delivering(traits(EAST), traits(HOME, "x"))
    home = change_traits(group, traits(HOME))
    assert sources(home) == [traits(EAST)]  # what satisfies it needs no converter
    memo.insert_physical(Work((), "a", traits(WEST), 1), group)
    assert sources(home) == [traits(EAST), traits(WEST)]
    for converter in home.converters:
        assert (converter.cost, converter.input.group, converter.traits) == (
            inf,
            group,
            home.traits,
        )


def test_an_enforcers_output_never_counts_as_delivered():
    world = replace(IN_THE_EAST, workshops={WEST: 1})
    plan, _ = search(Polish(Pile("a")), world=world, required=traits(WEST))
    subsets = plan.expression.inputs[0].group.subsets.values()
    marks = {subset.traits.convention: (subset.required, subset.delivered) for subset in subsets}
    assert marks == {EAST: (False, True), HOME: (False, False), WEST: (True, False)}


@pytest.mark.parametrize(("direct", "best"), [(3, "to_west(to_home(a))"), (1, "to_west(a)")])
def test_expand_conversion_takes_the_cheapest_route(direct, best):
    world = replace(IN_THE_EAST, roads={**IN_THE_EAST.roads, (EAST, WEST): direct})
    assert shape(search(Pile("a"), world=world, required=traits(WEST))[0]) == best


@pytest.mark.parametrize(
    ("sorters", "keeps_order", "best"),
    [
        ({EAST: 1, WEST: 2}, True, "to_west(to_home(sort(a)))"),
        ({EAST: 2, WEST: 1}, True, "sort(to_west(to_home(a)))"),
        ({EAST: 1, WEST: 2}, False, "sort(to_west(to_home(a)))"),
        ({HOME: 1}, True, "to_west(sort(to_home(a)))"),
    ],
)
def test_expand_conversion_sorts_at_either_end(sorters, keeps_order, best):
    world = replace(IN_THE_EAST, sorters=sorters, roads_keep_order=keeps_order)
    assert shape(search(Pile("a"), world=world, required=traits(WEST, "x"))[0]) == best


def test_transfers_are_costed_in_both_directions():
    piles = {"a": {traits(EAST): 1}, "b": {traits(HOME): 1}}
    world = World(piles, {HOME: 10, EAST: 1}, {(EAST, HOME): 2, (HOME, EAST): 3})
    assert shape(search(mixed("ab"), world=world)[0]) == "to_home(mix(a, to_east(b)))"
    world.roads[HOME, EAST] = 30
    assert shape(search(mixed("ab"), world=world)[0]) == "mix(to_home(a), b)"


def test_group_optimization_schedules_the_rule_once_for_each_new_converter():
    world = replace(
        IN_THE_EAST, workshops={HOME: 1, WEST: 1}, roads={**IN_THE_EAST.roads, (WEST, HOME): 1}
    )
    _, planner = search(mixed("ab"), world=world, trace=True, prune=False)
    steps = planner.trace.steps
    kinds = {step.job: step.kind for step in steps}
    parents = [kinds[step.parent] for step in steps if step.state == "expanding"]
    assert parents == ["GroupOptimization"] * planner.counts.converters
    assert len(parents) == 4


def test_root_converters_come_from_subsets_that_differ_in_one_trait_and_only_once():
    _, group = group_delivering(traits(EAST, "x"), traits(HOME), traits(HOME, "xy"))
    root = group.subset(traits(HOME, "x"))
    for _ in range(2):
        add_root_converters(root)
        assert sources(root) == [traits(EAST, "x"), traits(HOME)]
    assert not root.required


def test_a_root_two_traits_away_from_a_subset_is_required_like_an_input():
    world = replace(IN_THE_EAST, sorters={HOME: 1})
    plan, planner = search(Pile("a"), world=world, required=traits(HOME, "x"))
    assert shape(plan) == "sort(to_home(a))"
    assert planner.root.required


def test_with_no_plan_the_error_names_the_group_and_the_missing_conversion():
    with pytest.raises(NoPlanError) as raised:
        search(Polish(mixed("ba")), world=replace(IN_THE_EAST, roads={}))
    assert str(raised.value) == "no plan for group G1 (Pile): no conversion from [east] to [home]"
    assert raised.value.subset.props == "a"
    with pytest.raises(NoPlanError, match=r"G1 \(Polish\): no converter rule implements it"):
        search(Polish(Pile("a")), disabled=["work"])


def test_with_expand_conversion_switched_off_two_engines_have_no_plan():
    assert (
        shape(search(mixed("bc"), world=IN_THE_EAST, disabled=["expand_conversion"])[0])
        == "mix(b, c)"
    )
    assert shape(search(mixed("ab"), world=IN_THE_EAST)[0]) == "mix(to_home(a), b)"
    with pytest.raises(
        NoPlanError, match=r"\[east\] to \[home\] \(expand_conversion is switched off"
    ):
        search(mixed("ab"), world=IN_THE_EAST, disabled=["expand_conversion"])
