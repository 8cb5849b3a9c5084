"""One run of the optimizer."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, tzinfo
from functools import lru_cache
from typing import Literal

from thalweg.algebra.plan import PhysicalPlan, Step, Transfer
from thalweg.algebra.properties import Properties
from thalweg.algebra.relations import (
    Destination,
    Materialize,
    Query,
    Relation,
    Scan,
    Sort,
    Write,
    walk,
)
from thalweg.algebra.scalars import Column, KeyFilter, KeySet
from thalweg.algebra.sharing import TableKey, read_apart, remote_scans
from thalweg.algebra.tables import LOCAL
from thalweg.algebra.types import BIGINT
from thalweg.cancellation import checkpoint
from thalweg.cascades import NoPlanError, Ordering, Plan, Planner, Rule, RuleSet, TraitSet
from thalweg.engines.interface import Engine
from thalweg.errors import QueryError
from thalweg.optimizer.context import Context
from thalweg.optimizer.costs import CostModel, EagerCosts
from thalweg.optimizer.estimates.estimator import Estimator
from thalweg.optimizer.normalize import normalize
from thalweg.optimizer.physical import Enforcers, to_step, traits_of
from thalweg.optimizer.pins import Pin
from thalweg.optimizer.rules import RULES
from thalweg.optimizer.rules.clusters import CLUSTER_RULES
from thalweg.optimizer.rules.early_cuts import attempt_first_rows
from thalweg.optimizer.rules.key_reduction import reduce_by_keys
from thalweg.optimizer.rules.sharing import with_shared_scans
from thalweg.optimizer.rules.subquery_reduction import (
    reduce_membership,
    reduce_opaque_join,
    reduce_subquery,
)
from thalweg.optimizer.sites import Sites

_KEY_SURPRISE = 4  # times more keys than estimated
_USEFUL_KEY_SHARE = 0.3  # of a column's values
_ALWAYS_FEW_KEYS = 1000
_QUICKLY_FETCHED = 1_000_000  # rows
_AHEAD_OF_JOINS = (
    *(attempt_first_rows, reduce_by_keys),
    *(reduce_membership, reduce_opaque_join, reduce_subquery),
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


@lru_cache(maxsize=8)
def _with_cluster_rules(rules: RuleSet) -> RuleSet:
    return rules | CLUSTER_RULES


def _written(relation: Relation, query: Query, destination: Destination) -> Write:
    rows, order = (relation.input, relation.order) if isinstance(relation, Sort) else (relation, ())
    return Write(rows, destination, query.columns, query.names, order, Column("count", BIGINT))


class Optimization:
    """Plans a query over the engines that hold its tables, DuckDB among them."""

    def __init__(self, query: Query, engines: Mapping[str, Engine], settings: Settings) -> None:
        self.query = query
        self._given = query, engines, settings
        sites = Sites(engines, settings.pushdown)
        relation, required = normalize(query, sites, settings.zone), traits_of(LOCAL)
        if settings.destination:
            relation = write = _written(relation, query, settings.destination)
            self.query = Query(write, (write.count,), ("Count",))
        for cluster in sites.clusters:  # now, so that the search waits for no network
            for scan in (node for node in walk(relation) if isinstance(node, Scan)):
                sites.mirrored(cluster, scan)
        estimate = Estimator(engines, relation)
        cost_model = EagerCosts if sites.eager else settings.cost_model
        self.context = Context(sites, estimate, cost_model(engines, estimate), settings.exhaustive)
        estimate(relation)  # from the top, so that each buffer is sized before it is read
        if isinstance(relation, Sort):
            required = required.replace(Ordering(relation.order))
            relation = relation.input
        self.plan = self._search(relation, required)
        # A table without transactions must be read by one statement. Most plans do that anyway.
        fetched_once: set[TableKey] = set()
        while apart := read_apart(self.plan.root.tables_by_fragment()):
            assert fetched_once.isdisjoint(apart), "no rule copies a shared fetch"
            fetched_once |= apart
            groups = [scans for key, scans in remote_scans(relation).items() if key in fetched_once]
            self.plan = self._search(with_shared_scans(self.context, relation, groups), required)

    def _search(self, relation: Relation, required: TraitSet) -> PhysicalPlan:
        _, engines, settings = self._given
        sites = self.context.sites
        relation.props.is_query = True
        self.context.query = relation
        try:
            self.planner = Planner(
                _with_cluster_rules(settings.rules) if sites.clusters else settings.rules,
                Enforcers(self.context, [name for name in engines if name != LOCAL], settings.pin),
                self.context,
                disabled=settings.disabled_rules,
                prune=not settings.exhaustive,
                trace=settings.trace,
                checkpoint=checkpoint,
            )
        except ValueError as error:
            raise QueryError(str(error)) from None
        try:
            return self._finished(self.planner.optimize(relation, required))
        except NoPlanError as error:
            if to := settings.destination:
                raise QueryError(
                    f"{to.engine} cannot write {to.path}: it cannot compute the result, which is"
                    " too large to ship to it or has a type that cannot be shipped"
                ) from None
            raise QueryError(str(error)) from None

    def alternatives(self, count: int) -> list[PhysicalPlan]:
        """The cheapest few plans, the chosen one first, less any that could see a table change."""
        plans = map(self._finished, self.planner.alternatives(count))
        return [plan for plan in plans if not read_apart(plan.root.tables_by_fragment())]

    def _finished(self, winner: Plan[Properties]) -> PhysicalPlan:
        checkpoint()
        root = to_step(winner, self.context)
        stored = (step.operator for step in root.walk() if isinstance(step.operator, Materialize))
        minimums = {node.buffer: node.at_least for node in stored if node.at_least}
        _, columns, names = self.query
        fallback = self._without_attempts if minimums else None
        limits = self._key_limits(root)
        return PhysicalPlan(root, columns, names, limits, minimums, fallback, self._unhurried)

    def _without(self, rules: Iterable[Rule], pin: Pin) -> PhysicalPlan:
        query, engines, settings = self._given
        disabled = [*settings.disabled_rules, *(rule.name for rule in rules)]
        other = replace(settings, disabled_rules=disabled, pin=pin)
        return Optimization(query, engines, other).plan

    def _without_attempts(self) -> PhysicalPlan:
        return self._without([attempt_first_rows], self._given[2].pin)

    def _unhurried(self) -> PhysicalPlan | None:
        """A plan that computes no side of a join first, if it fetches little.

        DuckDB never looks at one side when the other, being small, is read first and proves empty.
        """
        plan = self._without(_AHEAD_OF_JOINS, {"join": LOCAL})
        fetched = sum([step.rows for step in plan.root.walk() if type(step.operator) is Transfer])
        return replace(plan, after_failure=lambda: None) if fetched <= _QUICKLY_FETCHED else None

    def _key_limits(self, root: Step) -> dict[KeySet, int]:
        """How many keys each set may prove to have before sending them stops being worth it."""
        estimate, limits = self.context.estimate, {}
        for step in root.walk():
            scan = step.operator
            for filter in scan.predicates if isinstance(scan, Scan) else ():
                if isinstance(filter, KeyFilter) and isinstance(scan, Scan):
                    values = estimate.whole_table(scan).combinations(filter.args)
                    expected = estimate.key_count(filter.key_set)
                    limit = max(_KEY_SURPRISE * expected, _USEFUL_KEY_SHARE * values)
                    limits[filter.key_set] = max(int(limit), _ALWAYS_FEW_KEYS)
        return limits
