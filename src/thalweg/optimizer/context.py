"""What rules may consult while one query is planned."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import count
from math import inf

from thalweg.algebra.relations import Relation, Scan
from thalweg.algebra.scalars import Buffer
from thalweg.algebra.tables import LOCAL
from thalweg.engines.interface import WORTH_SHARING
from thalweg.optimizer.costs import CostModel
from thalweg.optimizer.estimates.estimator import Estimator
from thalweg.optimizer.joins.graph import JoinGraph
from thalweg.optimizer.sites import Sites, original


@dataclass
class Context:
    sites: Sites
    estimate: Estimator
    costs: CostModel
    exhaustive: bool = False  # try every join order and every reduction, however long it takes
    query: Relation | None = None  # the normalized tree, for a rule that rewrites it as a whole
    _buffers: count[int] = field(default_factory=lambda: count(1))
    _rough: dict[object, float] = field(default_factory=dict)

    def new_buffer(self) -> Buffer:
        return Buffer(f"k{next(self._buffers)}")

    def shipping(self, relation: Relation, engine: str) -> float:
        """What it costs to ship a relation. One whose keys are sent is not sent as well."""
        if relation.props.supplies_keys:
            return inf
        return self.costs.ship(engine, self.estimate(relation).rows, relation.props.columns)

    def worth_sharing(self, relation: Relation, engine: str) -> bool:
        """Whether a source would compute it over several connections."""
        by_itself = self.sites.engines[engine].parallelizes_statements
        several = self.costs.profiles[engine].workers > 1 and not by_itself
        return several and self.rough_cost(relation) > WORTH_SHARING

    def cluster_cost(self, relation: Relation, cluster: str) -> float:
        """Roughly what it costs to have a relation in a cluster: computed there, or shipped."""
        cost = self._rough.get((relation.props, cluster))
        if cost is None:
            operator, there = original(relation), inf
            if self.sites.home(relation) == cluster:
                there = self.native_cost(relation)
            elif isinstance(operator, Scan):
                mirrored = self.sites.mirrored(cluster, operator)
                there = inf if mirrored is None else self.costs.scan(mirrored)
            elif self.sites.runs(cluster, operator):
                there = sum([self.cluster_cost(input, cluster) for input in operator.inputs])
                if not isinstance(operator, JoinGraph):
                    there += self.costs.operator(cluster, operator, self.estimate(relation).rows)
            cost = min(there, self.rough_cost(relation) + self.shipping(relation, cluster))
            self._rough[relation.props, cluster] = cost
        return cost

    def rough_cost(self, relation: Relation) -> float:
        """What it costs to bring a relation to DuckDB, doing at its sources all that they can.

        Rules use it to choose what is worth proposing. The search then makes the real choice.
        """
        return self._cost_at(relation, LOCAL)

    def native_cost(self, relation: Relation) -> float:
        """Likewise, but leaving the rows where they are computed."""
        cost = self._rough.get(relation.props)
        if cost is None:
            home, operator = self.sites.home(relation), original(relation)
            cost = sum([self._cost_at(input, home) for input in operator.inputs])
            if not isinstance(operator, JoinGraph):
                cost += self.costs.operator(home, operator, self.estimate(relation).rows)
            self._rough[relation.props] = cost
        return cost

    def _cost_at(self, relation: Relation, engine: str) -> float:
        home, cost = self.sites.home(relation), self.native_cost(relation)
        if home in (engine, LOCAL):
            return cost
        return cost + self.costs.fetch(home, self.estimate(relation).rows, relation.props.columns)
