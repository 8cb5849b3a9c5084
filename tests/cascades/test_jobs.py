from collections import Counter

from tests.cascades.toy import (
    EAST,
    HOME,
    Mix,
    Pile,
    Polish,
    World,
    associate,
    commute,
    mixed,
    search,
    skip_polish,
    traits,
)
from thalweg.cascades import Pattern, jobs, rule, state_diagrams
from thalweg.cascades.jobs.base import GroupExpressionJob

TWO_TOWNS = World(
    piles={"a": {traits(EAST): 1}},
    workshops={HOME: 3, EAST: 1},
    roads={(EAST, HOME): 1, (HOME, EAST): 1},
)


def steps_of(tree, rules=(), world=None):
    return search(tree, rules, world, trace=True)[1].trace.steps


def started(steps, kind):
    """The subjects of the jobs of one kind."""
    return list({step.job: step.subject for step in steps if step.kind == kind}.values())


def test_seven_jobs_run_as_state_machines_by_their_declared_tables():
    steps = steps_of(Polish(mixed("abc")), [commute, associate, skip_polish], TWO_TOWNS)
    assert {step.kind for step in steps} == set(state_diagrams())
    assert len(state_diagrams()) == 7
    states = {}
    for step in steps:
        assert step.state == states.get(step.job, "initialized")
        _, transitions = getattr(jobs, step.kind).machine.table[step.state]
        assert transitions[step.event] == step.next_state
        states[step.job] = step.next_state
    assert set(states.values()) == {"completed"}


def test_group_expression_exploration_passes_through_its_states_in_order():
    steps = steps_of(mixed("ab"), [commute])
    job = next(step.job for step in steps if step.kind == "GroupExpressionExploration")
    story = [
        (step.state, step.event) if step.job == job else f"{step.kind} {step.subject.split()[0]}"
        for step in steps
        if step.job == job or (step.parent == job and step.next_state == "completed")
    ]
    assert story == [
        ("initialized", "exploring children"),
        "GroupExploration G0",
        "GroupExploration G1",
        ("initialized", "children explored"),
        ("children explored", "exploring self"),
        "Transformation commute",
        ("children explored", "self explored"),
        ("self explored", "finalized"),
    ]


def test_an_event_that_keeps_the_state_suspends_a_job_until_its_children_finish():
    steps = steps_of(mixed("abc"), [commute, associate], TWO_TOWNS)
    suspended = []  # the scheduler's parent links make this a stack
    for step in steps:
        if suspended and suspended[-1] == step.job:
            suspended.pop()
        assert step.parent == (suspended[-1] if suspended else None)
        if step.next_state == step.state:
            suspended.append(step.job)
    assert not suspended


def test_jobs_on_a_group_expression_share_a_base_whose_flags_start_false():
    kinds = {kind.__name__ for kind in GroupExpressionJob.__subclasses__()}
    assert kinds == {name for name in jobs.__all__ if name.startswith("GroupExpression")}
    job = jobs.GroupExpressionExploration(None)
    assert (job.children_scheduled, job.transformations_scheduled) == (False, False)


def test_group_exploration_repeats_until_no_new_expression_appears():
    @rule(Pattern(Pile, when=lambda pile: pile.name < "c"))
    def next_letter(_, pile):
        yield Pile(chr(ord(pile.name) + 1))

    steps = steps_of(Pile("a"), [next_letter])
    events = [step.event for step in steps if step.kind == "GroupExploration"]
    assert events == ["started", *["new expressions"] * 3, "explored"]


def test_a_goal_asked_for_twice_is_worked_once():
    steps = steps_of(mixed("abcd"), [commute, associate], TWO_TOWNS)
    goals = Counter(started(steps, "GroupOptimization"))
    assert len(goals) > 20
    assert set(goals.values()) == {1}
    shared = steps_of(Mix(Polish(Pile("a")), Pile("a")), [commute])
    assert [step.subject for step in shared if step.event == "started"].count("G0") == 1
    assert len(started(shared, "GroupExpressionImplementation")) == 4


def test_no_job_is_made_with_nothing_to_do():
    steps = steps_of(mixed("ab"), [associate, skip_polish])
    assert started(steps, "GroupExpressionExploration") == ["Mix(left=G0, right=G1) in G2"]
    fired = [subject.split()[0] for subject in started(steps, "Transformation")]
    assert fired == ["fetch", "fetch", "work"]
    assert started(steps, "GroupExpressionOptimization") == ["mix in G2"]


def test_a_trace_counts_and_times_each_rule_and_changes_nothing():
    _, traced = search(mixed("abc"), [commute], TWO_TOWNS, trace=True)
    _, plain = search(mixed("abc"), [commute], TWO_TOWNS)
    assert plain.trace is None
    assert (traced.counts, traced.to_text()) == (plain.counts, plain.to_text())
    rules = traced.trace.rules
    assert (rules["work"].firings, rules["work"].results) == (4, 8)
    assert rules["work"].seconds > 0
    assert sum(rule.firings for rule in rules.values()) == traced.counts.firings
    assert len({step.job for step in traced.trace.steps}) == traced.counts.jobs
    text = str(traced.trace)
    assert text.startswith("#1 GroupExploration G4: initialized --started--> exploring\n")
    assert ["commute", "4", "4"] in [line.split()[:3] for line in text.splitlines()]
