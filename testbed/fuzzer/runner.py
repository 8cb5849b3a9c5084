"""Run consecutive seeds, and keep the tally. A seed alone decides its case."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import groupby
from random import Random

from testbed.databases import Database
from testbed.fuzzer.coverage import PUSHES
from testbed.fuzzer.loading import loaded
from testbed.fuzzer.queries import make_query
from testbed.fuzzer.trials import FAULTS, Case, Outcome, Verdict, judge
from testbed.fuzzer.tuning import make_tuning
from testbed.fuzzer.worlds import make_world
from thalweg.optimizer import RULES

QUERIES_PER_WORLD = 100
LONG_RUN = 10_000  # queries, in which every rule must reach a plan


def run_seeds(
    seeds: Iterable[int], databases: Mapping[str, Database], reuse: bool = False
) -> Iterator[tuple[int, Case, Outcome]]:
    """To `reuse` plans, each query has parameters and runs with several values."""
    for number, sharing in groupby(seeds, lambda seed: seed // QUERIES_PER_WORLD):
        world = make_world(Random(f"world {number}"), sorted(databases))
        with loaded(world, databases) as ready:
            for seed in sharing:
                tuning = replace(make_tuning(Random(-seed)), parameters=seed if reuse else None)
                case = Case(world, make_query(Random(seed), world), tuning)
                yield seed, case, judge(case, ready)


@dataclass
class Tally:
    verdicts: Counter[Verdict] = field(default_factory=Counter)
    features: Counter[str] = field(default_factory=Counter)
    rules: Counter[str] = field(default_factory=Counter)
    pushing: int = 0

    def add(self, outcome: Outcome) -> None:
        self.verdicts[outcome.verdict] += 1
        self.features.update(outcome.features)
        self.rules.update(outcome.rules)
        self.pushing += not outcome.features.isdisjoint(PUSHES)

    @property
    def compared(self) -> int:
        return self.verdicts.total() - self.verdicts[Verdict.SKIPPED]

    @property
    def pushing_share(self) -> float:
        return self.pushing / max(self.compared, 1)

    def complaints(self) -> Iterator[str]:
        yield from (f"{self.verdicts[v]} {v}" for v in FAULTS if self.verdicts[v])
        if self.compared >= QUERIES_PER_WORLD * 3 and self.pushing_share < 0.5:
            yield "fewer than half the queries push a join, an aggregate or a key set"
        if self.compared >= LONG_RUN:
            yield from (f"{r.name} reached no plan" for r in RULES if not self.rules[r.name])

    def __str__(self) -> str:
        return "\n".join(
            [
                ", ".join(f"{self.verdicts[verdict]} {verdict}" for verdict in Verdict),
                f"{self.pushing_share:.1%} push a join, an aggregate or a key set",
                "With: " + ", ".join(f"{name} {n}" for name, n in self.features.most_common()),
                "Rules: " + ", ".join(f"{rule.name} {self.rules[rule.name]}" for rule in RULES),
            ]
        )
