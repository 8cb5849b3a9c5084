"""A short run of the fuzzer, and proof that it finds and shrinks a fault. `make fuzz` runs more."""

from random import Random

import pytest

from testbed.fuzzer.queries import make_query
from testbed.fuzzer.runner import LONG_RUN, Tally, run_seeds
from testbed.fuzzer.shrinking import shrink
from testbed.fuzzer.trials import FAULTS, REUSED, Outcome, Verdict
from testbed.fuzzer.worlds import make_world
from thalweg.algebra.relations import JoinKind
from thalweg.optimizer import RULES
from thalweg.optimizer.normalize import pushdown


@pytest.fixture
def databases(postgres, mysql, sqlite):
    return {"postgres": postgres, "mysql": mysql, "sqlite": sqlite}


def test_short_run(databases):
    tally, faults = Tally(), []
    for seed, case, outcome in run_seeds(range(400), databases):
        tally.add(outcome)
        if outcome.verdict in FAULTS:
            faults.append(f"seed {seed}: {outcome.detail}\n{case.query.text}")
    assert faults == []
    assert list(tally.complaints()) == []
    assert tally.verdicts[Verdict.RIGHT] > 360


def test_reused_plans(databases):
    outcomes = {seed: outcome for seed, _, outcome in run_seeds(range(40), databases, reuse=True)}
    assert {seed: o.detail for seed, o in outcomes.items() if o.verdict in FAULTS} == {}
    assert sum(REUSED in outcome.features for outcome in outcomes.values()) > 25


def test_a_planted_fault_is_found_and_shrunk(sqlite, monkeypatch):
    def never_pads(join, conditions):
        return join.replace(kind=JoinKind.INNER) if join.kind is JoinKind.LEFT else join

    monkeypatch.setattr(pushdown, "narrowed", never_pads)
    databases = {"sqlite": sqlite}
    run = run_seeds(range(100), databases)
    case = next(case for _, case, outcome in run if outcome.verdict is Verdict.WRONG)
    run.close()
    small = shrink(case, Verdict.WRONG, databases, reloads=10)
    assert len(small.query.text) < min(250, len(case.query.text))
    assert sum(len(table.rows) for table in small.world.tables) < 30


def test_a_seed_decides_its_case():
    def text(seed):
        return make_query(Random(seed), make_world(Random(seed), ["postgres", "sqlite"])).text

    assert text(1) == text(1) != text(2)


def test_a_long_run_needs_every_rule_and_pushdown():
    idle, *others = (rule.name for rule in RULES)
    tally = Tally()
    for _ in range(LONG_RUN):
        tally.add(Outcome(Verdict.RIGHT, rules=set(others)))
    assert list(tally.complaints()) == [
        "fewer than half the queries push a join, an aggregate or a key set",
        f"{idle} reached no plan",
    ]
