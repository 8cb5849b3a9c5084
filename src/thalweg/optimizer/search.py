"""One run of the optimizer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

from thalweg.algebra.plan import PhysicalPlan, Step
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
from thalweg.cascades import Group, NoPlanError, Plan, Planner, RuleSet, Stage
from thalweg.engines.interface import Engine
from thalweg.errors import QueryError
from thalweg.optimizer.adapting.avoiding import restraints_against_overruns
from thalweg.optimizer.adapting.replanner import PlanAdapter, Problem
from thalweg.optimizer.context import Context
from thalweg.optimizer.costs import EagerCosts
from thalweg.optimizer.estimates.estimator import Estimator
from thalweg.optimizer.estimates.fetching import fetch_samples
from thalweg.optimizer.estimates.filters import Samples
from thalweg.optimizer.normalize import normalize
from thalweg.optimizer.physical import Enforcers, ordered_traits, to_step
from thalweg.optimizer.rules import FOR_OWN_RULES, RULES
from thalweg.optimizer.rules.clusters import CLUSTER_RULES
from thalweg.optimizer.rules.join_order import reduce_by_keys
from thalweg.optimizer.rules.sharing import with_shared_scans
from thalweg.optimizer.settings import Settings
from thalweg.optimizer.sites import Sites
from thalweg.optimizer.stages import stages_for
from thalweg.optimizer.tuning import (
    ALWAYS_FEW_KEYS,
    KEY_SURPRISE,
    MAX_RANGES,
    ROWS_PER_RANGE,
    USEFUL_KEY_SHARE,
)


class Optimization:
    """Plans a query over the engines that hold its tables, DuckDB among them."""

    def __init__(self, query: Query, engines: Mapping[str, Engine], settings: Settings) -> None:
        self._optimize(query, engines, settings)
        while restraints := restraints_against_overruns(self.plan, self.settings):
            self._optimize(query, engines, replace(settings, restraints=restraints))

    def _optimize(self, query: Query, engines: Mapping[str, Engine], settings: Settings) -> None:
        self.query, self.settings = query, settings
        sites = Sites(engines, settings.pushdown, settings.pin, settings.zone, settings.restraints)
        relation = normalize(query, sites, settings.zone)
        if settings.destination:
            relation = write = _written(relation, query, settings.destination)
            self.query = Query(write, (write.count,), ("Count",))
        for cluster in sites.clusters:  # now, so that the search waits for no network
            for scan in (node for node in walk(relation) if isinstance(node, Scan)):
                sites.mirrored(cluster, scan)
        estimate = _estimated(relation, sites.engines, settings, settings.samples)
        is_running = settings.samples is not None  # and so may hold a source's only connection
        if not is_running and fetch_samples(estimate, relation, sites.engines):
            estimate = _estimated(relation, sites.engines, settings, estimate.samples)
        while_running = replace(settings, samples=estimate.samples.settled())
        self.problem = Problem(query, engines, while_running, _solve)
        # As they are now, for a dump. A link's measure may improve later.
        self.profiles = {name: engine.profile for name, engine in sites.engines.items()}
        costs = (EagerCosts if sites.eager else settings.cost_model)(sites.engines, estimate)
        costs.fit(settings.lessons)
        self.context = Context(
            sites,
            costs,
            settings.attached,
            order=relation.order if isinstance(relation, Sort) else (),
            sends_keys=reduce_by_keys.name not in settings.disabled_rules,
            exhaustive=settings.exhaustive,
            filled=settings.buffers,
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
        self.planner, winner = self._search(stages_for(self._rules, relation, self.context))
        plan = self._finished(winner)
        self.plan = replace(plan, adapter=self._adapter(plan.root))

    def _adapter(self, root: Step) -> PlanAdapter | None:
        """A plan that the user has asked for, by a pin or by `pushdown`, runs as it is.

        So does one beside a cluster, whose times vary too much to be judged.
        """
        settings, context = self.settings, self.context
        if settings.pushdown != "cost" or settings.pin or context.sites.clusters:
            return None
        estimates = {step: context.estimate.of(step.props) for step in root.walk() if step.props}
        whole = replace(self.problem, engines=context.sites.engines)
        return PlanAdapter(whole, root, context.order, estimates, settings.buffers)

    def _search(self, stages: Sequence[Stage]) -> tuple[Planner[Properties], Plan[Properties]]:
        settings, context = self.settings, self.context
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
        operators = [step.operator for step in root.walk()]
        stored = [operator for operator in operators if isinstance(operator, Materialize)]
        minimums = {node.buffer: node.at_least for node in stored if node.at_least}
        # Under a LIMIT, DuckDB might have stopped before the round that failed.
        has_rounds = any(isinstance(operator, Recursion) for operator in operators)
        without_rounds = self.problem.without_rounds if has_rounds else None
        key_limits = self._key_limits([scan for scan in operators if isinstance(scan, Scan)])
        return PhysicalPlan(
            root,
            self.query.columns,
            self.query.names,
            key_limits,
            minimums,
            fallback=self.problem.without_attempts if minimums else None,
            without_rounds=without_rounds,
            key_counts={keys: self.context.estimate.key_count(keys) for keys in key_limits},
            after_failure=without_rounds or self.problem.with_local_joins,
        )

    def _key_limits(self, scans: Sequence[Scan]) -> dict[KeySet, int]:
        """How many keys each set may prove to have before sending them stops being worth it."""
        estimate, limits = self.context.estimate, {}
        for scan in scans:
            for filter in key_set_filters(scan.predicates):
                if type(filter) is RangeFilter:
                    limits[filter.key_set] = min(int(scan.table.rows / ROWS_PER_RANGE), MAX_RANGES)
                    continue
                values = estimate.whole_table(scan).combinations(filter.args)
                expected = estimate.key_count(filter.key_set)
                limit = max(KEY_SURPRISE * expected, USEFUL_KEY_SHARE * values)
                limits[filter.key_set] = max(int(limit), ALWAYS_FEW_KEYS)
        return limits


def _estimated(
    relation: Relation, engines: Mapping[str, Engine], settings: Settings, samples: Samples | None
) -> Estimator:
    estimate = Estimator(engines, relation, settings.lessons.sizes, samples)
    for buffer, contents in settings.buffers.items():
        estimate.declare(buffer, contents)
    estimate(relation)  # from the top, so that each buffer is sized before it is read
    return estimate


def _solve(query: Query, engines: Mapping[str, Engine], settings: Settings) -> PhysicalPlan:
    return Optimization(query, engines, settings).plan


@lru_cache(maxsize=8)
def _completed(rules: RuleSet, has_clusters: bool) -> RuleSet:
    """With the rules that only a cluster or a user's own rule can give work to."""
    if rules is not RULES:
        rules |= FOR_OWN_RULES
    return rules | CLUSTER_RULES if has_clusters else rules


def _written(relation: Relation, query: Query, destination: Destination) -> Write:
    rows, order = (relation.input, relation.order) if isinstance(relation, Sort) else (relation, ())
    return Write(rows, destination, query.columns, query.names, order, Column("count", BIGINT))
