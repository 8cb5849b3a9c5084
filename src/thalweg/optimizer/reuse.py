"""A plan that is kept for other values of its statement's parameters."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from thalweg.algebra.parameters import (
    Trace,
    Values,
    fields_with_parameters,
    substituted,
    substituted_relation,
)
from thalweg.algebra.plan import PhysicalPlan, Step, Transfer
from thalweg.algebra.relations import Query
from thalweg.algebra.tables import LOCAL
from thalweg.engines.interface import Engine
from thalweg.lazy import lazy_property
from thalweg.optimizer.adapting.avoiding import restraints_against_overruns
from thalweg.optimizer.adapting.replanner import PlanAdapter, Problem
from thalweg.optimizer.history.fingerprints import Fingerprints
from thalweg.optimizer.history.lessons import Lessons
from thalweg.optimizer.search import Optimization
from thalweg.optimizer.settings import Settings
from thalweg.optimizer.tuning import NOTICED_SLOWNESS, REUSED_WITHIN


class _OpenStep(NamedTuple):
    """A step that has parameters, itself or below it."""

    step: Step
    fields: Mapping[str, Any]  # those of its operator's own that have any


class PlanTemplate:
    """It holds no memo and never changes, so any number of threads may fill it in at once."""

    def __init__(self, optimization: Optimization, trace: Trace) -> None:
        self.plan = optimization.plan
        self.engines = optimization.context.sites.engines
        self.given = dict(trace.given)
        self.derivations = [*trace.derivations.values()]
        self.values = dict(trace.values)
        self._problem = optimization.problem
        self._requirements = [
            requirement
            for requirement in trace.requirements.values()
            if requirement.least_cost <= self.plan.root.cost
        ]
        # A source is held back for what it did with these very values.
        is_restrained = bool(optimization.settings.restraints)
        self._pinned = [p for p in self.values if p.is_pinned or is_restrained]

    def filled(self, values: Values, lessons: Lessons) -> PhysicalPlan | None:
        """The plan with these values in place, unless they or the lessons call for another."""
        if any(values[parameter] != self.values[parameter] for parameter in self._pinned):
            return None
        for test, arguments, _ in self._requirements:
            if not test(*substituted(arguments, values)):
                return None
        plan = self._with_values(values) if values else self.plan
        return plan if plan is not None and self._heeds(plan, lessons) else None

    @lazy_property
    def _open_steps(self) -> list[_OpenStep]:
        """Inputs come first."""
        found: dict[Step, _OpenStep] = {}
        for step in reversed([*self.plan.root.walk()]):
            fields = fields_with_parameters(step.operator)
            if fields or any(input in found for input in step.inputs):
                found[step] = _OpenStep(step, fields)
        return [*found.values()]

    def _with_values(self, values: Values) -> PhysicalPlan | None:
        """None if a source cannot be trusted with one of them, as PostgreSQL cannot with a NUL."""
        steps: dict[Step, Step] = {}
        for step, fields in self._open_steps:
            inputs = tuple([steps.get(input, input) for input in step.inputs])
            changes = {name: substituted(field, values) for name, field in fields.items()}
            operator = step.operator.alike([input.operator for input in inputs], changes)
            is_sent = step.engine != LOCAL and type(operator) is not Transfer
            if changes and is_sent and not self.engines[step.engine].runs(operator):  # type: ignore[arg-type]
                return None
            steps[step] = Step(
                operator,
                step.engine,
                inputs,
                step.rows,
                step.cost,
                step.note,
                step.subsumed,
                step.props,
            )
        return self._around(steps, values)

    def _around(self, steps: Mapping[Step, Step], values: Values) -> PhysicalPlan:
        """Every plan that this one may turn to while it runs is made for the new values too."""
        plan, old = self.plan, self._problem
        root = steps.get(plan.root, plan.root)
        problem = Problem(old.query, old.engines, old.settings, partial(_solve_with, values))
        without_rounds = problem.without_rounds if plan.without_rounds else None
        adapter = plan.adapter
        if isinstance(adapter, PlanAdapter):
            estimates = {steps.get(step, step): rows for step, rows in adapter.estimates.items()}
            adapter = PlanAdapter(problem, root, adapter.order, estimates, adapter.buffers)
        return PhysicalPlan(
            root,
            plan.columns,
            plan.names,
            {substituted(keys, values): limit for keys, limit in plan.key_limits.items()},
            plan.minimums,
            fallback=problem.without_attempts if plan.fallback else None,
            without_rounds=without_rounds,
            after_failure=without_rounds or problem.with_local_joins,
            key_counts={substituted(keys, values): n for keys, n in plan.key_counts.items()},
            adapter=adapter,
        )

    # Lessons

    def _heeds(self, plan: PhysicalPlan, lessons: Lessons) -> bool:
        """Whether it was chosen with all that is now known of its steps and of its sources."""
        settings = self._problem.settings
        known = settings.lessons
        if lessons is known:
            return True
        if lessons.overruns != known.overruns or not _are_as_slow(lessons, known):
            return False
        if lessons.overruns and restraints_against_overruns(
            plan, replace(settings, lessons=lessons)
        ):
            return False
        if not (lessons.sizes or known.sizes):
            return True
        return all(map(_are_near, _known_sizes(plan, lessons), self._sizes_when_chosen))

    @lazy_property
    def _sizes_when_chosen(self) -> list[float | None]:
        return _known_sizes(self.plan, self._problem.settings.lessons)


def _solve_with(
    values: Values, query: Query, engines: Mapping[str, Engine], settings: Settings
) -> PhysicalPlan:
    query = query._replace(relation=substituted_relation(query.relation, values))
    return Optimization(query, engines, settings).plan


def _known_sizes(plan: PhysicalPlan, lessons: Lessons) -> list[float | None]:
    """The rows that each step gave in an earlier run, where its estimate was then far off."""
    fingerprints = Fingerprints(keys=False)
    sizes = [lessons.sizes.get(fingerprints.of(step.operator).digest) for step in plan.root.walk()]
    return [size.rows if size else None for size in sizes]


def _are_near(now: float | None, then: float | None) -> bool:
    if now is None or then is None:
        return now is then
    return max(now, then, 1) <= REUSED_WITHIN * max(min(now, then), 1)


def _are_as_slow(now: Lessons, then: Lessons) -> bool:
    for source in now.slowness.keys() | then.slowness.keys():
        new, old = now.slowness.get(source, {}), then.slowness.get(source, {})
        ratios = [new.get(work, 1.0) / old.get(work, 1.0) for work in new.keys() | old.keys()]
        if any(max(ratio, 1 / ratio) >= NOTICED_SLOWNESS for ratio in ratios):
            return False
    return True
