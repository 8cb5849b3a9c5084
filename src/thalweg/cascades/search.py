"""One search: the state that its jobs share, and the one place where jobs are made.

Each method that takes a parent job schedules the jobs that have something to do, and says whether
there were any.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from math import inf
from typing import Any

from thalweg.cascades.conversion import EXPAND_CONVERSION, add_root_converters
from thalweg.cascades.groups import EXPLORED, EXPLORING, UNEXPLORED, Group, LogicalMember, Subset
from thalweg.cascades.jobs import (
    GroupExploration,
    GroupExpressionExploration,
    GroupExpressionImplementation,
    GroupExpressionOptimization,
    GroupImplementation,
    GroupOptimization,
    Transformation,
)
from thalweg.cascades.memo import Memo, reopen_goals, with_ancestors
from thalweg.cascades.patterns import Binding
from thalweg.cascades.rules import Rule, RuleSet
from thalweg.cascades.scheduler import Job, Scheduler
from thalweg.cascades.traits import TraitSet


class Search:
    def __init__(
        self,
        memo: Memo[Any],
        rules: RuleSet,
        context: object,
        scheduler: Scheduler,
        prune: bool,
        checkpoint: Callable[[], object],
    ) -> None:
        self.memo = memo
        self.rules = rules
        self.context = context
        self.scheduler = scheduler
        self.prune = prune
        self.checkpoint = checkpoint
        self.exploration = self.implementation = 0  # each phase's rules & the stage's
        self.expands = False
        self.budget = inf
        self.firings = self.results = 0
        self.fired: set[tuple[Rule, Binding]] = set()  # bindings of more than one expression
        # Depth first, a goal that is met while it runs lies on a cycle, and waiting for it would
        # deadlock. Its reader takes what is there, and is reopened if more came of it.
        self._groups_read_early: list[tuple[Group[Any], int]] = []
        self._goals_read_early: list[tuple[Subset[Any], float]] = []

    def run_stage(
        self, root: Group[Any], traits: TraitSet, stage: int, budget: float
    ) -> Subset[Any]:
        """Search with the rules in the bitset `stage`, and return the root's subset."""
        self.exploration = self.rules.exploration & stage
        self.implementation = self.rules.implementation & stage
        self.expands = bool(EXPAND_CONVERSION.bit & stage)
        self.budget = budget
        if root.find().state is not UNEXPLORED:
            self.memo.reopen(self._groups_with_untried_rules(stage), self.rules.shallow)
        self._explore(root)
        self.memo.refile_physical()
        self.implement_groups(None, [root.find()])
        self.scheduler.run(self)
        goal = root.find().subset(traits)
        add_root_converters(goal)
        self.optimize(goal)
        return goal

    def _groups_with_untried_rules(self, stage: int) -> list[Group[Any]]:
        """Those where such a rule matches. One that comes to match later is found from below."""
        return [
            group
            for group in self.memo.groups
            for member in group.members
            for rule in self.rules.select(self._untried(member, stage))
            if rule.pattern.bind(member)
        ]

    def _untried(self, member: LogicalMember[Any], active: int) -> int:
        """The operator's candidates & the active rules, less those that have had their turn."""
        return self.rules.candidates(type(member.expression)) & active & ~member.tried

    def _explore(self, root: Group[Any]) -> None:
        """Explore to a fixpoint: again wherever a merge or a cycle hid a binding."""
        memo = self.memo
        while self.explore_groups(None, [root.find()]):
            self.scheduler.run(self)
            stale = [group for group, seen in self._groups_read_early if seen < memo.version]
            memo.reopen(memo.merged + stale, self.rules.shallow)
            memo.merged.clear()
            self._groups_read_early.clear()

    def optimize(self, goal: Subset[Any]) -> None:
        """Find a goal's winner: again wherever a cycle hid a cheaper input."""
        while not goal.optimized:
            self.optimize_group(None, goal)
            self.scheduler.run(self)
            stale = [subset.group for subset, seen in self._goals_read_early if subset.cost < seen]
            reopen_goals(with_ancestors(stale))
            self._goals_read_early.clear()

    def abandon_jobs(self) -> None:
        """Forget the optimization jobs that were under way when a checkpoint raised."""
        self.scheduler.waiting.clear()
        for group in self.memo.groups:
            for subset in group.subsets.values():
                subset.optimizing = False

    def call(self, rule: Rule, *arguments: object) -> list[Any]:
        """All that a rule yields. It sees the memo at rest, since nothing is filed meanwhile."""
        self.checkpoint()
        results = list(rule.function(*arguments))
        self.firings += 1
        self.results += len(results)
        return results

    def explore_groups(self, parent: Job | None, groups: Iterable[Group[Any]]) -> bool:
        jobs = []
        for group in groups:
            if group.state is UNEXPLORED:
                jobs.append(GroupExploration(group))
            elif group.state is EXPLORING:
                self._groups_read_early.append((group, self.memo.version))
        return self.scheduler.schedule(parent, jobs)

    def explore_expressions(self, parent: Job, group: Group[Any]) -> bool:
        jobs = []
        for member in group.members:
            if member.state is not UNEXPLORED:
                continue
            if self._untried(member, self.exploration) or _reads_unexplored(member):
                jobs.append(GroupExpressionExploration(member))
            else:
                member.state = EXPLORED
        return self.scheduler.schedule(parent, jobs)

    def implement_groups(self, parent: Job | None, groups: Iterable[Group[Any]]) -> bool:
        jobs = []
        for group in groups:
            if group.state is EXPLORED:
                jobs.append(GroupImplementation(group))
        return self.scheduler.schedule(parent, jobs)

    def implement_expressions(self, parent: Job, group: Group[Any]) -> bool:
        jobs = list(map(GroupExpressionImplementation, group.members))
        return self.scheduler.schedule(parent, jobs)

    def transform(self, parent: Job, member: LogicalMember[Any], active: int) -> bool:
        """A rule gets a job only if its pattern has a binding on which it has not yet fired."""
        bits = self._untried(member, active)
        if not bits:
            return False
        member.tried |= bits
        jobs = []
        for rule in self.rules.select(bits):
            bindings = rule.pattern.bind(member)
            if bindings and rule.pattern.inputs:
                bindings = [binding for binding in bindings if (rule, binding) not in self.fired]
            if bindings:
                jobs.append(Transformation(rule, member, bindings))
        return self.scheduler.schedule(parent, jobs)

    def optimize_group(self, parent: Job | None, goal: Subset[Any]) -> bool:
        self.checkpoint()
        if goal.optimizing:
            self._goals_read_early.append((goal, goal.cost))
            return False
        return self.scheduler.schedule(parent, [GroupOptimization(goal)])

    def expand_converters(self, parent: Job, goal: Subset[Any]) -> bool:
        jobs = []
        for converter in goal.converters:
            if self.expands and not converter.expanded:
                jobs.append(Transformation(EXPAND_CONVERSION, converter, []))
        return self.scheduler.schedule(parent, jobs)

    def optimize_expressions(self, parent: Job, goal: Subset[Any]) -> bool:
        """An expression that was costed for another goal, or has no inputs, needs no job."""
        jobs = []
        for choice in goal.choices():
            member = choice[0]
            total = member.total if member.inputs else member.cost
            if total is None:
                jobs.append(GroupExpressionOptimization(goal, choice))
            else:
                goal.offer(choice, total)
        return self.scheduler.schedule(parent, jobs)


def _reads_unexplored(member: LogicalMember[Any]) -> bool:
    return any(input.state is UNEXPLORED or input.state is EXPLORING for input in member.inputs)
