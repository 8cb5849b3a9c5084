"""What it costs to have a relation in an engine, for a rule that must know before the memo does.

The prices are the cost model's, and the converter rules take theirs from here too.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from math import inf
from typing import NamedTuple

from thalweg.algebra.equality import can_hash
from thalweg.algebra.properties import Properties
from thalweg.algebra.relations import Aggregate, Join, Relation, Scan
from thalweg.algebra.scalars import Column, Literal, is_call
from thalweg.algebra.tables import LOCAL
from thalweg.cascades import Group
from thalweg.optimizer.costs import CostModel, JoinInput
from thalweg.optimizer.estimates.estimator import Estimator
from thalweg.optimizer.fan_out import FanOut
from thalweg.optimizer.join_graph.graph import JoinGraph
from thalweg.optimizer.sites import Sites, expressions, is_any
from thalweg.optimizer.tuning import FAN_OUT_ALLOWANCE, FEARED_ROW_SECONDS
from thalweg.optimizer.waits import Waits
from thalweg.recursion import recursive


class Subplan(NamedTuple):
    cost: float  # inputs included
    expression: Relation  # its top operator


class Subplans:
    def __init__(
        self,
        sites: Sites,
        costs: CostModel,
        price_graph: Callable[[JoinGraph], Mapping[str, float]],
    ) -> None:
        self.sites = sites
        self.costs = costs
        self.estimate: Estimator = costs.estimate
        self.waits = Waits(costs)
        self._price_graph = price_graph
        self._operators: dict[tuple[str, Relation], float] = {}
        self._computed: dict[Relation, dict[str, Subplan]] = {}
        self._fan_outs: dict[object, FanOut] = {}
        self._most_rows: dict[Properties, float] = {}

    def operator(self, engine: str, operator: Relation) -> float:
        """The cost of one operator, without its inputs."""
        cost = self._operators.get((engine, operator))
        if cost is None:
            rows = self.estimate(operator).rows
            cost = self.costs.operator(engine, operator, rows)
            if type(operator) is Join and engine != LOCAL:
                left, right = (self._join_input(input, engine) for input in operator.inputs)
                sides = operator.left.props.columns, operator.right.props.columns
                keyed = can_hash(operator.conditions, *sides)
                cost += self.costs.source_join_overhead(engine, left, right, keyed)
            elif type(operator) is Aggregate:
                cost += self._risk_of_fan_out(operator.input)
            self._operators[engine, operator] = cost
        return cost

    def fan_out(self, graph: JoinGraph) -> FanOut:
        identity = self.estimate.join_sizes(graph)
        if identity not in self._fan_outs:
            self._fan_outs[identity] = FanOut(graph, self.estimate)
        return self._fan_outs[identity]

    def _risk_of_fan_out(self, input: Relation) -> float:
        """What an aggregate pays for reading many-to-many joins, whose size is a guess.

        A plan that groups first has no such risk. The cap keeps a far dearer one from winning.
        """
        graph = expressions(input)[0]
        if type(graph) is not JoinGraph or not (fan_out := self.fan_out(graph)).many_to_many:
            return 0.0
        cap = min(self._price_graph(graph).values()) + FAN_OUT_ALLOWANCE
        return min(fan_out.feared_rows(self.estimate(input).rows) * FEARED_ROW_SECONDS, cap)

    def _join_input(self, input: Relation, engine: str) -> JoinInput:
        rows = self.estimate(input).rows
        if engine not in self.sites.locate(input).candidates:
            return JoinInput(rows, is_shipped=True)
        if is_any(input, (Join, JoinGraph)) or engine not in (computed := self.computed(input)):
            return JoinInput(rows, most_rows=self.most_rows(input))
        return JoinInput(rows, computed[engine].cost, most_rows=self.most_rows(input))

    @recursive
    def most_rows(self, relation: Relation) -> float:
        """The rows of the largest source's table in it, unless it is certain to have fewer.

        Rows from DuckDB do not count, since they are counted before they are sent.
        """
        most = self._most_rows.get(relation.props)
        if most is None:
            operator = (
                relation.find().members[0].expression if type(relation) is Group else relation
            )
            if type(operator) is Scan:
                most = _most_rows_of(operator)
            else:
                most = max(map(self.most_rows, operator.inputs), default=0.0)
            most = self._most_rows[relation.props] = min(most, relation.props.max_rows)
        return most

    def shipping(self, relation: Relation, engine: str) -> float:
        """The cost of moving a relation from DuckDB to a source. Infinite if it may not go."""
        if relation.props.outer:
            return inf
        return self.costs.ship(engine, self.estimate(relation).rows, relation.props.columns)

    def cost_in(self, relation: Relation, engine: str) -> float:
        """The least cost of having a relation in an engine, wherever it is computed."""
        computed = self.computed(relation)
        there = computed[engine].cost if engine in computed else inf
        if engine != LOCAL:
            sending = self.shipping(relation, engine) + self.waits.for_rows(engine, relation)
            return min(there, self.cost_in(relation, LOCAL) + sending)
        rows, columns = self.estimate(relation).rows, relation.props.columns
        for source, subplan in computed.items():
            if source != LOCAL and subplan.cost < there:
                there = min(there, subplan.cost + self.costs.fetch(source, rows, columns))
        return there

    @recursive
    def computed(self, relation: Relation) -> dict[str, Subplan]:
        """For each engine that can run a top operator of the relation, the cheapest subplan."""
        best = self._computed.get(relation)
        if best is not None:
            return best
        if type(relation) is not Group:
            costs = self._costs_of(relation).items()
            best = {engine: Subplan(cost, relation) for engine, cost in costs if cost < inf}
            self._computed[relation] = best
            return best
        best = self._computed[relation] = {}  # filled in place, for a group that reads itself
        graphs = [expression for expression in relation.logical if type(expression) is JoinGraph]
        for expression in relation.logical:
            if graphs and type(expression) is Join:
                continue  # the graph's search has priced it
            for engine, subplan in self.computed(expression).items():
                if engine not in best or subplan.cost < best[engine].cost:
                    best[engine] = subplan
        return best

    def _costs_of(self, operator: Relation) -> Mapping[str, float]:
        if type(operator) is JoinGraph:
            return self._price_graph(operator)
        sites = self.sites
        engines = [LOCAL] if sites.runs(LOCAL, operator) else []
        if not operator.props.outer:
            engines += [*sites.locate(operator).candidates, *sites.clusters_for(operator)]
        costs = {
            engine: self.operator(engine, operator)
            + sum([self.cost_in(input, engine) for input in operator.inputs])
            for engine in engines
        }
        if type(operator) is Scan and (source := operator.table.engine) in costs:
            costs[source] += self.waits.for_keys(source, [operator])
        for cluster in sites.clusters:
            if type(operator) is Scan and (mirrored := sites.mirrored(cluster, operator)):
                costs[cluster] = self.costs.scan(mirrored)
        return costs


def _most_rows_of(scan: Scan) -> float:
    if scan.table.engine == LOCAL:
        return 0.0
    equalities = (condition.args for condition in scan.predicates if is_call(condition, "="))
    fixed = {
        column.field.name
        for column, value in equalities
        if type(column) is Column and column.field and type(value) is Literal
    }
    return 1.0 if any(fixed.issuperset(key) for key in scan.table.keys) else scan.table.rows
