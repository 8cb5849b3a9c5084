"""The estimated cost and rows moved of every workload's plans. `--rewrite` records them anew.

A plan that becomes dearer fails, and so does one that becomes much cheaper, so that the record
keeps guarding it. Read the diff of `quality/` before you commit it.
"""

from heapq import nlargest
from math import isclose
from pathlib import Path

import pytest

from testbed.declared import SUITES
from thalweg.algebra.plan import Transfer
from thalweg.optimizer.joins import beam

FOLDER = Path(__file__).with_name("quality")
HEADING = f"{'query':<24}{'milliseconds':>14}{'rows moved':>14}\n"
TOLERANCE = 0.02


def planned(suite):
    queries = SUITES[suite].queries()
    if not queries:
        pytest.skip("the queries are in ../shared, which is absent")
    figures = {}
    with SUITES[suite].session() as db:
        for name, sql in queries.items():
            root = db.explain(sql).physical.root
            moved = sum(step.rows for step in root.walk() if isinstance(step.operator, Transfer))
            figures[name] = round(root.cost * 1000, 1), round(moved)
    return figures


def changes(suite, figures):
    lines = (FOLDER / f"{suite}.txt").read_text().splitlines()[1:]
    recorded = {name: (float(cost), int(rows)) for name, cost, rows in map(str.split, lines)}
    assert recorded.keys() == figures.keys()
    return {
        name: (recorded[name], now)
        for name, now in figures.items()
        if not all(
            isclose(old, new, rel_tol=TOLERANCE, abs_tol=0.1)
            for old, new in zip(recorded[name], now, strict=True)
        )
    }


@pytest.mark.parametrize("suite", SUITES)
def test_plans_cost_what_is_recorded(suite, rewrite):
    figures = planned(suite)
    if rewrite:
        lines = [f"{name:<24}{cost:>14.1f}{rows:>14}\n" for name, (cost, rows) in figures.items()]
        (FOLDER / f"{suite}.txt").write_text(HEADING + "".join(lines))
    assert changes(suite, figures) == {}


def test_a_sabotaged_join_search_is_noticed(monkeypatch):
    """The search of large graphs is made to keep its worst candidates at each step."""
    monkeypatch.setattr(beam, "nsmallest", nlargest)
    dearer = [name for name, (old, new) in changes("job", planned("job")).items() if new > old]
    assert len(dearer) > 10
