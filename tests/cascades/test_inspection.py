"""Alternatives, and the memo and the jobs as text."""

import re
from itertools import permutations, product
from pathlib import Path

from tests.cascades.toy import (
    EAST,
    HOME,
    Pile,
    Polish,
    World,
    associate,
    commute,
    mixed,
    search,
    shape,
    traits,
)
from thalweg.cascades import state_diagrams

PAGE = Path(__file__).parents[2] / "docs" / "architecture.md"
WORLD = World({"a": {traits(EAST): 1}}, {HOME: 5, EAST: 1}, {(EAST, HOME): 2, (HOME, EAST): 7})


def every_plan(names, town):
    """(shape, cost) of each way to mix piles in this order and have the result in a town."""
    if len(names) == 1:
        made = [(names, EAST if names == "a" else HOME, 1)]
    else:
        made = [
            (f"mix({left}, {right})", place, cost + left_cost + right_cost)
            for cut, (place, cost) in product(range(1, len(names)), WORLD.workshops.items())
            for left, left_cost in every_plan(names[:cut], place)
            for right, right_cost in every_plan(names[cut:], place)
        ]
    return [
        (text, cost) if place is town else (f"to_{town}({text})", cost + WORLD.roads[place, town])
        for text, place, cost in made
    ]


def test_alternatives_are_the_cheapest_distinct_whole_plans():
    expected = [plan for names in permutations("abc") for plan in every_plan("".join(names), HOME)]
    best, planner = search(mixed("abc"), [commute, associate], WORLD)
    found = [(shape(plan), plan.cost) for plan in planner.alternatives(1000)]
    assert len(found) == 48
    assert sorted(found) == sorted(expected)
    assert [cost for _, cost in found] == sorted(cost for _, cost in expected)
    assert found[0] == (shape(best), best.cost)
    assert [(shape(plan), plan.cost) for plan in planner.alternatives(3)] == found[:3]


def test_the_memo_as_text_shows_traits_marks_and_winners():
    _, planner = search(Polish(Pile("a")), world=WORLD)
    assert planner.to_text().splitlines() == [
        "G0 implemented",
        "  Pile(name='a')",
        "  [east] required delivered cost=1",
        "    winner a",
        "  [home] required cost=3",
        "    winner to_home <- a",
        "G1 implemented",
        "  Polish(input=G0)",
        "  [home] delivered cost=4",
        "    member polish",
        "    winner to_home <- polish",
        "  [east] delivered",
        "    member polish",
    ]


def test_the_memo_as_graphviz_links_winners_to_inputs_and_keeps_labels_as_text():
    _, planner = search(Polish(Pile("a")), world=WORLD)
    lines = [line.strip() for line in planner.to_graphviz().splitlines()]
    assert r'G0_1 [label="[home] required cost=3\lwinner to_home <- a\l"]' in lines
    assert [line for line in lines if " -> " in line] == [
        "G0_1 -> G0_0 [style=dotted]",
        "G1 -> G0 [style=dashed]",
        "G1_0 -> G1_1 [style=dotted]",
        "G1_0 -> G0_0",
    ]
    assert r'label="say \"hi\" &amp; \\N\l"' in planner.to_graphviz(lambda _: r'say "hi" & \N')


def test_the_state_diagrams_in_the_docs_match_the_tables(rewrite):
    drawn = "".join(
        f"\n### {job}\n\n```mermaid\n{diagram}\n```\n" for job, diagram in state_diagrams().items()
    )
    page = PAGE.read_text()
    generated = re.search(r"<!-- diagrams -->\n(.*)<!-- end -->", page, re.DOTALL)
    if rewrite:
        PAGE.write_text(page[: generated.start(1)] + drawn + page[generated.end(1) :])
    else:
        assert generated[1] == drawn


def test_the_example_in_the_docs_runs():
    (code,) = re.findall(r"```python\n(.*?)```", PAGE.with_name("kernel.md").read_text(), re.DOTALL)
    names = {"__name__": "__main__"}
    exec(code, names)
    assert names["plan"].cost == 41
