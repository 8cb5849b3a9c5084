"""The planner: it takes a logical tree through the stages of a search."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from math import inf
from typing import Generic, NamedTuple

from thalweg.cascades.conversion import EXPAND_CONVERSION
from thalweg.cascades.display import Label, memo_to_graphviz, memo_to_text
from thalweg.cascades.expression import Expression, P
from thalweg.cascades.groups import Group, Subset
from thalweg.cascades.memo import Memo, reopen_goals
from thalweg.cascades.model import Model
from thalweg.cascades.plans import Plan, best_plan, cheapest_plans, explain_failure
from thalweg.cascades.rules import Rule, RuleSet
from thalweg.cascades.scheduler import Scheduler
from thalweg.cascades.search import Search
from thalweg.cascades.trace import Trace, TracingScheduler
from thalweg.cascades.traits import TraitSet


@dataclass(frozen=True)
class Stage:
    """One round of search, which builds on the memo of those before it."""

    rules: RuleSet | None = None
    """Which of the planner's rules may fire, converter rules included. None is all."""

    budget: float = inf
    """How many times exploration rules may fire. What they found is always costed."""

    good_enough: float = 0.0
    """No later stage runs if this one ends with a plan that costs no more."""


class Counts(NamedTuple):
    stages: int
    jobs: int
    firings: int
    groups: int
    logical: int
    physical: int
    subsets: int
    converters: int


class Planner(Generic[P]):
    """Finds the cheapest plan. Its memo, counts and trace are those of the latest search.

    Rules receive `context` as their first argument. `disabled` names rules that must not fire.
    `checkpoint` is called before each rule firing and each goal, and may raise to end the search.
    """

    memo: Memo[P]
    root: Subset[P]
    trace: Trace | None

    def __init__(
        self,
        rules: Iterable[Rule],
        model: Model[P],
        context: object = None,
        *,
        stages: Sequence[Stage] = (Stage(),),
        disabled: Collection[str] = (),
        prune: bool = True,
        trace: bool = False,
        checkpoint: Callable[[], object] = lambda: None,
    ) -> None:
        if not stages:
            raise ValueError("a search needs at least one stage")
        self._rules = rules if isinstance(rules, RuleSet) else RuleSet(rules)
        self._model = model
        self._context = context
        self._stages = stages
        self._disabled = self._bits_named(disabled) if disabled else 0
        self._prune = prune
        self._tracing = trace
        self._checkpoint = checkpoint

    def _bits_named(self, names: Collection[str]) -> int:
        rules = {*self._rules, EXPAND_CONVERSION}
        known = {rule.name for rule in rules}
        if unknown := ", ".join(sorted(set(names) - known)):
            raise ValueError(f"no rule is named {unknown}; there are {', '.join(sorted(known))}")
        return sum(rule.bit for rule in rules if rule.name in names)

    def optimize(self, tree: Expression[P], required: TraitSet) -> Plan[P]:
        """The cheapest plan for a logical tree that satisfies the traits, or a `NoPlanError`."""
        self.memo = Memo(self._model)
        self.trace = Trace() if self._tracing else None
        scheduler = Scheduler() if self.trace is None else TracingScheduler(self.trace)
        self._search = Search(
            self.memo, self._rules, self._context, scheduler, self._prune, self._checkpoint
        )
        self._stages_run = 0
        self._all_costed = not self._prune
        group = self.memo.insert(tree)
        for stage in self._stages:
            self._run(stage, group, required)
            if self.root.choice is not None and self.root.cost <= stage.good_enough:
                break
        if self.root.choice is None:
            raise explain_failure(self.root)
        return best_plan(self.root)

    def _run(self, stage: Stage, group: Group[P], required: TraitSet) -> None:
        """Run a stage. Its budget is doubled for as long as it is all that prevents a plan."""
        rules = self._rules if stage.rules is None else stage.rules
        bits = (rules.bits | EXPAND_CONVERSION.bit) & ~self._disabled
        self._stages_run += 1
        budget = stage.budget
        while True:
            self.root = self._search.run_stage(group, required, bits, budget)
            if self.root.choice is not None or self._search.budget > 0:
                return
            budget = max(2 * budget, 1)

    def alternatives(self, count: int) -> list[Plan[P]]:
        """Up to `count` distinct plans from the memo, cheapest first, starting with the best."""
        if self.root.choice is None:
            return []
        self.cost_what_was_pruned()
        plans = []
        for plan in islice(cheapest_plans(self.root), count):
            self._checkpoint()
            plans.append(plan)
        return plans

    def cost_what_was_pruned(self) -> None:
        """It cannot win, but may come second."""
        if not self._all_costed:
            self._search.prune = False
            self._search.abandon_jobs()
            reopen_goals(self.memo.groups)
            self._search.optimize(self.root)
            self._all_costed = True

    @property
    def counts(self) -> Counts:
        groups = self.memo.groups
        subsets = [subset for group in groups for subset in group.subsets.values()]
        return Counts(
            stages=self._stages_run,
            jobs=self._search.scheduler.scheduled,
            firings=self._search.firings,
            groups=len(groups),
            logical=sum(len(group.members) for group in groups),
            physical=sum(len(group.physical) for group in groups),
            subsets=len(subsets),
            converters=sum(len(subset.converters) for subset in subsets),
        )

    def to_text(self, label: Label = str) -> str:
        """The memo, with each subset's traits, marks and winner."""
        return memo_to_text(self.memo, label)

    def to_graphviz(self, label: Label = str) -> str:
        """The memo, in the DOT language."""
        return memo_to_graphviz(self.memo, label)
