import gc

import pytest

from tests.cascades.toy import (
    HOME,
    Mix,
    Pile,
    Polish,
    Work,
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
from thalweg.cascades import (
    ANY,
    NONE,
    Expression,
    Pattern,
    RuleSet,
    Stage,
    change_traits,
    converter_rule,
    rule,
)


def bindings(pattern, tree, *rules):
    """The props of what the pattern binds, for each firing."""
    seen = []

    @rule(pattern)
    def watch(context, *bound):
        assert isinstance(context, World)
        seen.append(" ".join(expression.props for expression in bound))
        return ()

    search(tree, [*rules, watch])
    return seen


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        (Polish, ["c"]),
        ((Polish, Mix), ["ab", "c", "abc"]),
        (Expression, ["a", "b", "ab", "c", "c", "abc"]),
        (Pattern(Mix, ANY, Polish), ["abc c"]),
        (Pattern(Mix, Pattern(Mix, Pile, Pile), Pattern(Polish, Pile)), ["abc ab a b c c"]),
        (Pattern(Mix, Pattern(Pile, when=lambda pile: pile.name == "b")), []),
        (Pattern(Mix, when=lambda mix: mix.right.props == "b"), ["ab"]),
        (Pattern(Expression, ANY, Pile), ["ab b"]),
    ],
)
def test_a_pattern_is_bound_against_the_memo(pattern, expected):
    assert bindings(pattern, Mix(mixed("ab"), Polish(Pile("c")))) == expected


def test_a_pattern_binds_each_expression_of_an_input_group_once():
    pattern = Pattern(Polish, Pattern(Mix, Pile))
    assert bindings(pattern, Polish(mixed("ab")), commute) == ["ab ab a", "ab ab b"]


def test_rule_sets_are_bitsets():
    rules, others = RuleSet([commute, fetch, skip_polish]), RuleSet([skip_polish, work])
    assert rules.bits == 1 << commute.id | 1 << fetch.id | 1 << skip_polish.id
    assert list(rules & others) == [skip_polish]
    assert list(rules - others) == [commute, fetch]
    assert list(rules | others) == [commute, fetch, skip_polish, work]
    assert commute in rules and work not in rules
    assert rules.candidates(Mix) == commute.bit
    assert (rules.exploration, rules.implementation) == (commute.bit | skip_polish.bit, fetch.bit)


def test_rules_to_fire_are_the_candidates_of_operator_and_phase_and_stage():
    stage = Stage(RuleSet([commute, skip_polish, fetch, work]))
    _, planner = search(mixed("abc"), [commute, associate, skip_polish], stages=[stage], trace=True)
    steps = planner.trace.steps
    kinds = {step.job: step.kind for step in steps}
    fired = {(kinds[s.parent], s.subject.split()[0]) for s in steps if s.kind == "Transformation"}
    assert fired == {
        ("GroupExpressionExploration", "commute"),
        ("GroupExpressionImplementation", "fetch"),
        ("GroupExpressionImplementation", "work"),
    }


def test_the_registry_gives_distinct_ids_and_reuses_those_of_collected_rules():
    def session():
        gc.collect()
        rules = RuleSet(rule(Pile, f"rule {n}")(lambda *_: ()) for n in range(50))
        search(Pile("a"), rules)
        return {made.id for made in rules}

    first = session()
    assert len(first) == 50 and commute.id not in first
    assert session() == first


def test_a_rule_can_be_switched_off_by_name():
    plan, _ = search(Polish(Pile("a")), [skip_polish], disabled=["skip_polish"])
    assert shape(plan) == "polish(a)"
    with pytest.raises(ValueError, match="no rule is named skip_polsh"):
        search(Pile("a"), [skip_polish], disabled=["skip_polsh"])


def test_converter_rules_turn_logical_operators_into_physical_ones_with_other_inputs():
    @converter_rule(Pattern(Mix, ANY, Pile))
    def slip_in(_, mix, pile):
        yield Work((change_traits(mix.left, traits(HOME)),), f"slip_{pile.name}", traits(HOME), 1)

    plan, _ = search(mixed("abc"), [slip_in])
    assert shape(plan) == "slip_c(slip_b(a))"
    assert [(node.props, node.own_cost, node.cost) for _, node in plan.walk()] == [
        ("abc", 1, 3),
        ("ab", 1, 2),
        ("a", 1, 1),
    ]


def test_physical_duplicates_are_found_on_insertion():
    again = converter_rule(Pile, "again")(fetch.function)
    assert search(Pile("a"), [again])[1].counts.physical == 1


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda polish: Work((), "w", traits(NONE), 1), TypeError, "w is not physical"),
        (lambda polish: Work((), "w", traits(HOME), float("inf")), ValueError, "w costs inf"),
        (lambda polish: Work((), "w", traits(HOME), float("nan")), ValueError, "w costs nan"),
        (lambda polish: Work((), "w", traits(HOME), -1), ValueError, "w costs -1"),
        (lambda polish: Work(polish.inputs, "w", traits(HOME), 1), TypeError, "change_traits"),
        (lambda polish: change_traits(polish, traits(HOME)), TypeError, "not Polish"),
    ],
)
def test_physical_operators_have_a_convention_a_finite_cost_and_subsets(make, error, message):
    with pytest.raises(error, match=message):
        search(Polish(Pile("a")), [converter_rule(Polish)(lambda _, polish: [make(polish)])])
