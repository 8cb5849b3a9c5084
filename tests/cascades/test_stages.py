import pytest

from tests.cascades.toy import (
    EAST,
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
    work,
)
from thalweg.cascades import Planner, RuleSet, Stage

PLAIN = RuleSet([fetch, work])


@pytest.mark.parametrize(("good_enough", "stages", "best"), [(2, 1, "polish(a)"), (1.9, 2, "a")])
def test_a_cost_that_is_good_enough_stops_the_stages(good_enough, stages, best):
    both = [Stage(PLAIN, good_enough=good_enough), Stage()]
    plan, planner = search(Polish(Pile("a")), [skip_polish], stages=both)
    assert (planner.counts.stages, shape(plan)) == (stages, best)


@pytest.mark.parametrize("budget", [0, 1, 7])
def test_a_budget_bounds_exploration_and_the_first_stage_still_ends_with_a_plan(budget):
    plan, planner = search(
        mixed("abcde"), [commute, associate], stages=[Stage(budget=budget)], trace=True
    )
    rules = planner.trace.rules
    assert rules["commute"].firings + rules["associate"].firings == budget
    assert plan.cost == 9


def test_the_first_stage_outruns_its_budget_if_a_plan_needs_a_rewrite():
    world = World()
    planner = Planner([skip_polish, fetch], world, world, stages=[Stage(budget=0)])
    assert shape(planner.optimize(Polish(Polish(Polish(Pile("a")))), traits(HOME))) == "a"


def test_a_new_stage_reopens_the_groups_that_it_affects_and_their_parents():
    tree = Mix(Polish(mixed("ab")), Polish(Pile("c")))
    _, first = search(tree, [commute], stages=[Stage(PLAIN)], trace=True)
    _, both = search(tree, [commute], stages=[Stage(PLAIN), Stage()], trace=True)
    groups = {repr(group): group.props for group in both.memo.groups}
    later = both.trace.steps[len(first.trace.steps) :]
    for kind in ("GroupExploration", "GroupImplementation", "GroupOptimization"):
        subjects = {step.subject.split("[")[0] for step in later if step.kind == kind}
        assert sorted(groups[subject] for subject in subjects) == ["ab", "ab", "abc"]
    assert both.trace.rules["work"].firings == first.trace.rules["work"].firings + 2


def test_cost_bounds_prune_and_never_change_the_best_cost():
    world = World(workshops={HOME: 1, EAST: 50}, roads={(EAST, HOME): 1, (HOME, EAST): 1})
    pruned, quick = search(mixed("abcd"), [commute, associate], world)
    full, slow = search(mixed("abcd"), [commute, associate], world, prune=False)
    assert repr(pruned) == repr(full)
    assert quick.counts.jobs < slow.counts.jobs


def test_a_search_needs_a_stage():
    with pytest.raises(ValueError, match="at least one stage"):
        search(Pile("a"), stages=[])
