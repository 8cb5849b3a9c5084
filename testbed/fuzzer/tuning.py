"""Random settings for the optimizer, so that plans run which no honest cost would choose."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, fields, replace
from math import inf
from random import Random
from typing import Any
from unittest.mock import patch

from thalweg.cascades import RuleSet
from thalweg.engines.interface import CostProfile
from thalweg.execution import executor, overruns
from thalweg.optimizer import RULES, CostModel
from thalweg.optimizer.adapting.replanner import PlanAdapter
from thalweg.optimizer.estimates import expectations
from thalweg.optimizer.estimates.estimator import Estimator
from thalweg.optimizer.history.store import History
from thalweg.optimizer.rules import early_cuts, samples
from thalweg.session.planning.plan_cache import PlanCache
from thalweg.session.planning.reuse import SessionPlans

_NEEDED = ("order_joins", "run_in_duckdb", "run_in_source")
_PRICES = [f.name for f in fields(CostProfile) if f.type == "float" and f.name != "bandwidth"]
_ROWS_PER_ROW = 1e5  # a table of a few rows is priced as one of a million
_FORCED_REPLANS = 12  # a new plan may have fragments of its own, without end


@dataclass(frozen=True)
class Tuning:
    pushdown: str = "cost"
    disabled_rules: tuple[str, ...] = ()
    costs: int | None = None  # the seed of scrambled costs
    exhaustive: bool = False
    max_shipped_values: int | None = None  # which the cost model is not told of
    statistics: int | None = None  # the seed by which the size of each scan is scrambled
    replans: bool = False  # after every fragment
    overruns: bool = False  # every fetch that may be given up is
    remembers: bool = False  # the query runs twice, and the second plan has the first's lessons
    parameters: int | None = None  # the seed by which constants become parameters, to reuse plans

    @contextmanager
    def applied(
        self, session: Any, rules: RuleSet = RULES, plans: PlanCache | None = None
    ) -> Iterator[None]:
        """Retune an open session, since a new one would have to connect and read the catalog."""
        settings = replace(
            session._pipeline._settings,
            pushdown=self.pushdown,
            rules=rules,
            disabled_rules=self.disabled_rules,
            cost_model=CostModel if self.costs is None else _scrambled(self.costs),
            exhaustive=self.exhaustive,
        )
        with ExitStack() as patches:
            patches.enter_context(patch.object(session._pipeline, "_settings", settings))
            if self.costs is not None:  # or tables this small would never be worth an attempt
                patches.enter_context(
                    patch.multiple(early_cuts, ATTEMPT_MARGIN=0.5, ATTEMPT_SHARE=1)
                )
                patches.enter_context(
                    patch.multiple(samples, SAMPLE_MARGIN=1, SAMPLE_SPARE_ROWS=0, SAMPLE_SHARE=1)
                )
            for change in self._adaptations(session, plans):
                patches.enter_context(change)
            for engine in session.catalog.engines.values() if self.max_shipped_values else ():
                cramped = replace(engine.profile, max_shipped_values=self.max_shipped_values)
                profile = property(lambda _, cramped=cramped: cramped)
                patches.enter_context(patch.object(type(engine), "profile", profile))
            yield

    def _adaptations(self, session: Any, cache: PlanCache | None) -> Iterator[Any]:
        history = History()
        yield patch.object(session._pipeline, "_history", history if self.remembers else None)
        plans = cache and SessionPlans(cache, history, session.catalog, session.options)
        yield patch.object(session._pipeline, "_plans", plans)
        if cache:  # a plan then serves every value for which it is right, however slow
            yield patch.object(expectations, "REUSED_WITHIN", inf)
            yield patch.object(cache, "discard")
        if self.statistics is not None:
            yield patch.object(Estimator, "_scan", _scrambled_scans(self.statistics))
        if self.replans:
            yield patch.object(PlanAdapter, "is_worth_replanning", return_value=True)
            yield patch.object(executor, "MOST_REPLANS", _FORCED_REPLANS)
        if self.overruns:
            yield patch.object(executor, "WATCH_SECONDS", 0)
            yield patch.object(overruns, "GRACE_SECONDS", 0)
            yield patch.object(PlanAdapter, "patience", return_value=0.0)


def make_tuning(random: Random) -> Tuning:
    optional = [rule.name for rule in RULES if rule.name not in _NEEDED]
    [pushdown] = random.choices(("cost", "most", "none"), (72, 25, 3))
    return Tuning(
        pushdown,
        tuple(name for name in optional if random.random() < 0.12),
        random.getrandbits(32) if random.random() < 0.9 else None,
        exhaustive=random.random() < 0.15,
        max_shipped_values=random.randint(1, 4) if random.random() < 0.3 else None,
        statistics=random.getrandbits(32) if random.random() < 0.3 else None,
        replans=random.random() < 0.5,
        overruns=random.random() < 0.06,
        remembers=random.random() < 0.1,
    )


def _scrambled(seed: int) -> type[CostModel]:
    class ScrambledCosts(CostModel):
        def profile_of(self, engine: Any) -> CostProfile:
            random, usual = Random(f"{seed} {engine.name}"), CostProfile()
            prices = {
                name: getattr(usual, name) * _ROWS_PER_ROW * 10 ** random.uniform(-2, 1)
                for name in _PRICES
            }
            prices["statement"] = usual.statement
            prices["fetch_row"] *= 10 ** random.uniform(0, 4)
            return replace(usual, hash_joins=random.random() < 0.7, **prices)

    return ScrambledCosts


def _scrambled_scans(seed: int) -> Any:
    honest = Estimator._scan

    def scrambled(estimator: Estimator, scan: Any) -> Any:
        estimate = honest(estimator, scan)
        random = Random(f"{seed} {scan.table.name} {len(scan.predicates)}")
        return estimate.resized(max(1.0, estimate.rows * 10 ** random.uniform(-2, 4)))

    return scrambled
