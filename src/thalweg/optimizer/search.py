"""One run of the optimizer."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, tzinfo
from functools import lru_cache
from typing import Literal, NamedTuple

from thalweg.algebra.plan import PhysicalPlan, Step, Transfer
from thalweg.algebra.properties import Properties
from thalweg.algebra.relations import (
    Destination,
    Materialize,
    Query,
    Recursion,
    Relation,
    Scan,
    Sort,
    Write,
    walk,
)
from thalweg.algebra.runtime_filters import RangeFilter, key_set_filters
from thalweg.algebra.scalars import Column, KeySet
from thalweg.algebra.sharing import TableKey, read_apart, remote_scans
from thalweg.algebra.tables import LOCAL
from thalweg.algebra.types import BIGINT
from thalweg.cancellation import checkpoint
from thalweg.cascades import Group, NoPlanError, Plan, Planner, Rule, RuleSet, Stage
from thalweg.engines.interface import Engine
from thalweg.errors import QueryError
from thalweg.optimizer.context import Context
from thalweg.optimizer.costs import CostModel, EagerCosts
from thalweg.optimizer.estimates.estimator import Estimator
from thalweg.optimizer.normalize import normalize
from thalweg.optimizer.physical import Enforcers, ordered_traits, to_step
from thalweg.optimizer.pins import Pin
from thalweg.optimizer.rules import FOR_OWN_RULES, RULES
from thalweg.optimizer.rules.clusters import CLUSTER_RULES
from thalweg.optimizer.rules.early_cuts import attempt_first_rows
from thalweg.optimizer.rules.join_order import reduce_by_keys
from thalweg.optimizer.rules.or_reduction import reduce_alternatives
from thalweg.optimizer.rules.recursive_ctes import recurse_in_rounds
from thalweg.optimizer.rules.samples import attempt_sample
from thalweg.optimizer.rules.sharing import with_shared_scans
from thalweg.optimizer.rules.subquery_reduction import (
    reduce_membership,
    reduce_opaque_join,
    reduce_subquery,
)
from thalweg.optimizer.sites import Sites
from thalweg.optimizer.stages import stages_for
from thalweg.optimizer.tuning import (
    ALWAYS_FEW_KEYS,
    KEY_SURPRISE,
    MAX_RANGES,
    QUICKLY_FETCHED_ROWS,
    ROWS_PER_RANGE,
    USEFUL_KEY_SHARE,
)

_AHEAD_OF_JOINS = (
    attempt_first_rows,
    reduce_by_keys,
    reduce_alternatives,
    reduce_membership,
    reduce_opaque_join,
    reduce_subquery,
)


@dataclass(frozen=True)
class Settings:
    pushdown: Literal["cost", "most", "none"] = "cost"
    rules: RuleSet = RULES
    disabled_rules: Collection[str] = ()
    cost_model: type[CostModel] = CostModel
    pin: Pin = None
    exhaustive: bool = False
    trace: bool = False
    zone: tzinfo = UTC
    destination: Destination | None = None  # where the rows go, in place of the client
    attached: Mapping[str, Engine] = field(default_factory=dict)  # all that a rule may turn to


class _Problem(NamedTuple):
    """What was asked of the optimizer. A plan keeps only this, to be planned again, and no memo."""

    query: Query
    engines: Mapping[str, Engine]
    settings: Settings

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
        return Optimization(self.query, self.engines, settings).plan


class Optimization:
    """Plans a query over the engines that hold its tables, DuckDB among them."""

    def __init__(self, query: Query, engines: Mapping[str, Engine], settings: Settings) -> None:
        self.query = query
        self._problem = _Problem(query, engines, settings)
        sites = Sites(engines, settings.pushdown, settings.pin, settings.zone)
        relation = normalize(query, sites, settings.zone)
        if settings.destination:
            relation = write = _written(relation, query, settings.destination)
            self.query = Query(write, (write.count,), ("Count",))
        for cluster in sites.clusters:  # now, so that the search waits for no network
            for scan in (node for node in walk(relation) if isinstance(node, Scan)):
                sites.mirrored(cluster, scan)
        estimate = Estimator(sites.engines, relation)
        estimate(relation)  # from the top, so that each buffer is sized before it is read
        cost_model = EagerCosts if sites.eager else settings.cost_model
        self.context = Context(
            sites,
            cost_model(sites.engines, estimate),
            settings.attached,
            order=relation.order if isinstance(relation, Sort) else (),
            sends_keys=reduce_by_keys.name not in settings.disabled_rules,
            exhaustive=settings.exhaustive,
        )
        if isinstance(relation, Sort):  # which becomes a trait that the root requires
            relation = relation.input
        self._rules = _completed(settings.rules, bool(sites.clusters))
        self._with_all_rules: Planner[Properties] | None = None
        self._choose(relation)
        # A table without transactions must be read by one statement. Most plans do that anyway.
        fetched_once: set[TableKey] = set()
        while apart := read_apart(self.plan.root.tables_by_fragment()):
            if not fetched_once.isdisjoint(apart):  # only a user's rule could have brought it in
                raise QueryError("A rule made the plan read a table without transactions twice")
            fetched_once |= apart
            groups = [scans for key, scans in remote_scans(relation).items() if key in fetched_once]
            self._choose(with_shared_scans(self.context, relation, groups))

    def _choose(self, relation: Relation) -> None:
        self._relation = relation
        operators = sum([1 for _ in walk(relation)])
        exhaustive = self._problem.settings.exhaustive
        self.planner, winner = self._search(stages_for(self._rules, operators, exhaustive))
        self.plan = self._finished(winner)

    def _search(self, stages: Sequence[Stage]) -> tuple[Planner[Properties], Plan[Properties]]:
        settings, context = self._problem.settings, self.context
        context.begin_search(self._relation)
        try:
            planner = Planner(
                self._rules,
                Enforcers(context),
                context,
                stages=stages,
                disabled=settings.disabled_rules,
                prune=not settings.exhaustive,
                trace=settings.trace,
                checkpoint=checkpoint,
            )
        except ValueError as error:
            raise QueryError(str(error)) from None
        try:
            return planner, planner.optimize(self._relation, ordered_traits(LOCAL, context.order))
        except NoPlanError as error:
            if to := settings.destination:
                raise QueryError(
                    f"{to.engine} cannot write {to.path}: it cannot compute the result, which is"
                    " too large to ship to it or has a type that cannot be shipped"
                ) from None
            raise QueryError(str(error)) from None

    def alternatives(self, count: int) -> list[PhysicalPlan]:
        """The chosen plan, then the cheapest that any rule offers and that see no table change."""
        if self._with_all_rules is None:
            self._with_all_rules, _ = self._search([Stage()])
        plans = map(self._finished, self._with_all_rules.alternatives(count))
        return [self.plan, *(p for p in plans if not read_apart(p.root.tables_by_fragment()))]

    def costed_groups(self) -> dict[Properties, Group[Properties]]:
        """The groups behind every plan given out, with the members that were pruned costed too."""
        planners = [planner for planner in (self.planner, self._with_all_rules) if planner]
        for planner in planners:
            planner.cost_what_was_pruned()
        return {group.props: group for planner in planners for group in planner.memo.groups}

    def _finished(self, winner: Plan[Properties]) -> PhysicalPlan:
        checkpoint()
        root = to_step(winner, self.context, is_ordered=bool(self.context.order))
        stored = (step.operator for step in root.walk() if isinstance(step.operator, Materialize))
        minimums = {node.buffer: node.at_least for node in stored if node.at_least}
        # Under a LIMIT, DuckDB might have stopped before the round that failed.
        has_rounds = any(isinstance(step.operator, Recursion) for step in root.walk())
        without_rounds = self._problem.without_rounds if has_rounds else None
        return PhysicalPlan(
            root,
            self.query.columns,
            self.query.names,
            self._key_limits(root),
            minimums,
            fallback=self._problem.without_attempts if minimums else None,
            without_rounds=without_rounds,
            after_failure=without_rounds or self._problem.with_local_joins,
        )

    def _key_limits(self, root: Step) -> dict[KeySet, int]:
        """How many keys each set may prove to have before sending them stops being worth it."""
        estimate, limits = self.context.estimate, {}
        for scan in [step.operator for step in root.walk() if isinstance(step.operator, Scan)]:
            for filter in key_set_filters(scan.predicates):
                if type(filter) is RangeFilter:
                    limits[filter.key_set] = min(int(scan.table.rows / ROWS_PER_RANGE), MAX_RANGES)
                    continue
                values = estimate.whole_table(scan).combinations(filter.args)
                expected = estimate.key_count(filter.key_set)
                limit = max(KEY_SURPRISE * expected, USEFUL_KEY_SHARE * values)
                limits[filter.key_set] = max(int(limit), ALWAYS_FEW_KEYS)
        return limits


@lru_cache(maxsize=8)
def _completed(rules: RuleSet, has_clusters: bool) -> RuleSet:
    """With the rules that only a cluster or a user's own rule can give work to."""
    if rules is not RULES:
        rules |= FOR_OWN_RULES
    return rules | CLUSTER_RULES if has_clusters else rules


def _written(relation: Relation, query: Query, destination: Destination) -> Write:
    rows, order = (relation.input, relation.order) if isinstance(relation, Sort) else (relation, ())
    return Write(rows, destination, query.columns, query.names, order, Column("count", BIGINT))
