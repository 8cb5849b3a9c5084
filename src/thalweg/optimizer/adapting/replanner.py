"""The plans that a running query may turn to. They are made only if it does."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from thalweg.algebra.plan import Computed, PhysicalPlan, Step, Timing, Transfer
from thalweg.algebra.relations import Operator, Query, Relation, Scan, walk
from thalweg.algebra.scalars import Buffer, Recheck, SortKey
from thalweg.algebra.tables import LOCAL
from thalweg.cascades import Rule
from thalweg.engines.interface import Engine
from thalweg.optimizer.adapting import patience
from thalweg.optimizer.adapting.learning import Learner
from thalweg.optimizer.adapting.remainder import remainder
from thalweg.optimizer.estimates.estimate import Estimate, error_of
from thalweg.optimizer.history.fingerprints import Fingerprints
from thalweg.optimizer.history.lessons import Overrun, fragment_digest
from thalweg.optimizer.pins import Pin
from thalweg.optimizer.plain_fetch import plain_seconds
from thalweg.optimizer.rules import RULES
from thalweg.optimizer.rules.early_cuts import attempt_first_rows
from thalweg.optimizer.rules.join_order import reduce_by_keys
from thalweg.optimizer.rules.or_reduction import reduce_alternatives
from thalweg.optimizer.rules.recursive_ctes import recurse_in_rounds
from thalweg.optimizer.rules.samples import attempt_sample
from thalweg.optimizer.rules.subquery_reduction import (
    reduce_membership,
    reduce_opaque_join,
    reduce_subquery,
)
from thalweg.optimizer.settings import Settings
from thalweg.optimizer.sites import Restraint
from thalweg.optimizer.tuning import FEW_ROWS, QUICKLY_FETCHED_ROWS, SURPRISE, WORTH_REPLANNING

_AHEAD_OF_JOINS = (
    attempt_first_rows,
    reduce_by_keys,
    reduce_alternatives,
    reduce_membership,
    reduce_opaque_join,
    reduce_subquery,
)


@dataclass(frozen=True)
class Problem:
    """What was asked of the optimizer. A plan keeps only this, to be planned again, and no memo."""

    query: Query
    engines: Mapping[str, Engine]
    settings: Settings
    solve: Callable[[Query, Mapping[str, Engine], Settings], PhysicalPlan]

    def without_attempts(self) -> PhysicalPlan:
        return self._without([attempt_first_rows, attempt_sample], self.settings.pin)

    def without_rounds(self) -> PhysicalPlan:
        return self._without([recurse_in_rounds], self.settings.pin)

    def with_local_joins(self) -> PhysicalPlan | None:
        """A plan that computes no side of a join first, if it fetches little.

        DuckDB never looks at one side when the other, being small, is read first and proves empty.
        """
        plan = self._without(_AHEAD_OF_JOINS, {"join": LOCAL})
        fetched = sum([step.rows for step in plan.root.walk() if type(step.operator) is Transfer])
        if fetched > QUICKLY_FETCHED_ROWS:
            return None
        return replace(plan, after_failure=lambda: None)

    def _without(self, rules: Iterable[Rule], pin: Pin) -> PhysicalPlan:
        disabled = [*self.settings.disabled_rules, *(rule.name for rule in rules)]
        settings = replace(self.settings, disabled_rules=disabled, pin=pin)
        return self.solve(self.query, self.engines, settings)


@dataclass(frozen=True)
class PlanAdapter:
    """The `Adapter` of one plan."""

    whole: Problem  # the user's query, even if the plan is for the rest of it
    root: Step
    order: tuple[SortKey, ...]
    estimates: Mapping[Step, Estimate]
    buffers: Mapping[Buffer, Estimate]  # that earlier plans have filled
    buffered: Mapping[Buffer, Relation] = field(default_factory=dict)  # and with what

    # Fragments that overrun

    def is_speculative(self, top: Step, fragment: Relation) -> bool:
        if top.engine == LOCAL:
            return patience.has_join(fragment)
        return patience.is_speculative(fragment, self.whole.engines[top.engine])

    def patience(self, top: Step, estimated: float, scans: Sequence[Scan]) -> float:
        lessons = self.whole.settings.lessons
        plain = plain_seconds(scans, self.whole.engines, lessons)
        if top.engine == LOCAL:  # whose work the other plan would have to do too
            plain += estimated
        if lessons.overruns:
            earlier = lessons.overruns.get(fragment_digest(top, Fingerprints(self.buffered)))
            plain = max(plain, earlier.plain_seconds if earlier else 0.0)
        return patience.patience(estimated, plain, patience.has_join(top.operator))

    def plain_plan(self, scans: Sequence[Scan]) -> PhysicalPlan:
        whole = self.whole
        restraints = dict(whole.settings.restraints)
        for scan in scans:
            source = scan.table.engine
            if patience.has_risky_filter(scan):
                restraints[source] = Restraint.WHOLE_TABLES
            elif restraints.get(source) is not Restraint.WHOLE_TABLES:
                restraints[source] = Restraint.ONLY_SCANS
        settings = replace(whole.settings, restraints=restraints)
        return whole.solve(whole.query, whole.engines, settings)

    # Fragments that surprise

    def is_worth_replanning(
        self, top: Step, rows: int, dependent: float, independent: float
    ) -> bool:
        if error_of(top.rows, rows) < SURPRISE:
            return False
        if rows < top.rows:  # what waits for these rows gets cheaper with no new plan
            return independent >= WORTH_REPLANNING
        return dependent * (rows + FEW_ROWS) / (top.rows + FEW_ROWS) >= WORTH_REPLANNING

    def rest(self, done: Mapping[Step, Computed]) -> PhysicalPlan | None:
        relation = remainder(self.root, self.order, done)
        if relation.props.volatile or _has_recheck(relation):
            return None
        whole, buffers, buffered = self.whole, dict(self.buffers), dict(self.buffered)
        for step, (buffer, rows) in done.items():
            estimated = self.estimates.get(step) or self.buffers[buffer]
            buffers[buffer], buffered[buffer] = estimated.resized(rows), step.operator
        # A user's rules have had their say, and might now name a table that is in no snapshot.
        built_in = {rule.name for rule in RULES}
        disabled = [name for name in whole.settings.disabled_rules if name in built_in]
        settings = replace(
            whole.settings, rules=RULES, disabled_rules=disabled, attached={}, buffers=buffers
        )
        plan = whole.solve(whole.query._replace(relation=relation), whole.engines, settings)
        assert isinstance(plan.adapter, PlanAdapter)
        return replace(
            plan,
            fallback=whole.without_attempts,
            without_rounds=plan.without_rounds and whole.without_rounds,
            after_failure=whole.without_rounds if plan.without_rounds else whole.with_local_joins,
            adapter=replace(plan.adapter, whole=whole, buffered=buffered),
        )

    # Lessons for later runs

    def note_finished(self, top: Step, rows: int, timing: Timing | None) -> None:
        if learner := self._learner():
            learner.finished(top, rows, timing, self.whole.engines[top.engine])

    def note_overrun(self, top: Step, seconds: float, plain_seconds: float) -> None:
        if learner := self._learner():
            learner.overran(top, Overrun(seconds, plain_seconds))

    def _learner(self) -> Learner | None:
        settings = self.whole.settings
        if settings.history is None:
            return None
        return Learner(settings.history, settings.lessons, self.buffered)


def _has_recheck(relation: Relation) -> bool:
    """Its place among the joins was chosen once, by what the whole query would show it."""
    operators = (node for node in walk(relation) if isinstance(node, Operator))
    return any(type(scalar) is Recheck for operator in operators for scalar in operator.scalars())
