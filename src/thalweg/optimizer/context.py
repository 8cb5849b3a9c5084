"""What rules may consult while one query is planned."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from itertools import count

from thalweg.algebra.relations import Materialize, Relation, Sort
from thalweg.algebra.scalars import Buffer, Column, SortKey
from thalweg.algebra.tables import Field, Table
from thalweg.engines.interface import Engine
from thalweg.errors import QueryError
from thalweg.optimizer.costs import CostModel
from thalweg.optimizer.estimates.estimator import Estimator
from thalweg.optimizer.join_graph.graph import JoinGraph
from thalweg.optimizer.joins.enumeration import fill
from thalweg.optimizer.joins.reductions import Allowance
from thalweg.optimizer.joins.table import JoinTable
from thalweg.optimizer.sites import Sites
from thalweg.optimizer.subplans import Subplans
from thalweg.optimizer.tuning import QUICK_JOINS, REDUCED_SUBQUERIES


class Context:
    estimate: Estimator

    def __init__(
        self,
        sites: Sites,
        costs: CostModel,
        attached: Mapping[str, Engine],
        *,
        order: tuple[SortKey, ...],
        sends_keys: bool,
        exhaustive: bool,
        filled: Collection[Buffer] = (),
    ) -> None:
        self.sites = sites
        self.costs = costs
        self.estimate = costs.estimate
        self.subplans = Subplans(sites, costs, lambda graph: self.join_table(graph).costs())
        self.order = order  # of the query's result
        self.order_columns = frozenset([key.column for key in order])
        self.other_tables: dict[tuple[str, str | None, str], Table] = {}  # as rules asked for them
        self.replaced_fields: dict[Column, tuple[Field | None, ...]] = {}
        """For a column of a copy: a field of each table that the copy is read in place of."""
        self.sends_keys = sends_keys
        self.exhaustive = exhaustive  # try every join order, however long it takes
        self.query: Relation | None = None  # normalized, for a rule that rewrites it as a whole
        self._attached = {name.lower(): engine for name, engine in attached.items()}
        taken = {buffer.name for buffer in filled}  # by an earlier plan of the same run
        self._buffer_names = (name for n in count(1) if (name := f"k{n}") not in taken)
        self._allowance = Allowance(REDUCED_SUBQUERIES)
        self._join_tables: dict[object, JoinTable] = {}

    def begin_search(self, query: Relation) -> None:
        """Each search has a memo of its own, and a join table refers to the groups of one."""
        query.props.is_query = True
        self.query = query
        self._join_tables.clear()

    def table(self, source: str, name: str, schema: str | None = None) -> Table:
        """A table of any attached database, or of `LOCAL`, to be read in another's place."""
        engine = self.sites.engines.get(source) or self._attached.get(source.lower())
        table = engine.table(name, schema) if engine else None
        if engine is None or table is None:
            raise QueryError(f"A rule asked for {source}.{name}, which does not exist")
        self.sites.engines.setdefault(engine.name, engine)
        self.costs.add_engine(engine)
        self.other_tables[engine.name, schema, name] = table
        return table

    def can_deliver_order(self, relation: Relation, source: str) -> bool:
        """Whether a source could send a relation's rows in the order of the query's result."""
        if not self.order or not self.order_columns <= relation.props.columns:
            return False
        engine = self.sites.engines[source]
        return self.sites.pushes and engine.keeps_order and engine.runs(Sort(relation, self.order))

    def buffer_name(self) -> str:
        return next(self._buffer_names)

    def materialized(self, relation: Relation, at_least: int = 0) -> Materialize:
        stored = Materialize(relation, Buffer(self.buffer_name()), at_least)
        self.estimate(stored)  # so that its buffer is sized before its keys are read
        waits = self.subplans.waits
        waits.declare(stored.buffer, waits.origins(relation))
        return stored

    def join_table(self, graph: JoinGraph) -> JoinTable:
        """The quick search of a graph. It is made once, however many rules ask.

        A graph that was priced before it reached the memo keeps that search, unless a user's rule
        may since have given one of its operands another table.
        """
        identity = graph if self._attached else self.estimate.join_sizes(graph)
        table = self._join_tables.get(identity)
        if table is None:
            table = self._join_tables[identity] = self.new_join_table(graph, self.sends_keys)
            fill(table, QUICK_JOINS)
        return table

    def new_join_table(self, graph: JoinGraph, sends_keys: bool) -> JoinTable:
        return JoinTable(graph, self.subplans, self._allowance if sends_keys else None)
