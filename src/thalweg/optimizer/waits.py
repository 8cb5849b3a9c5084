"""What a statement loses by waiting for rows from another far source.

    FROM shop.orders JOIN crm.customers USING (customer_id) WHERE order_id = 7

Two sources that are asked at once answer in one round trip. If `crm` is sent the keys that `shop`
gives, that takes two. A plan's cost adds up every statement's round trip, and so is the same either
way. The search therefore charges the second plan for the overlap that it gives up.

Within one source nothing is given up: a second statement starts a round trip later in any case.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from thalweg.algebra.plan import Transfer
from thalweg.algebra.properties import Properties
from thalweg.algebra.relations import Relation, Scan
from thalweg.algebra.runtime_filters import key_set_filters
from thalweg.algebra.scalars import Buffer
from thalweg.cascades import Group
from thalweg.optimizer.costs import CostModel
from thalweg.optimizer.tuning import LOCAL_STEP_SECONDS
from thalweg.recursion import recursive

Sources = frozenset[str]
NO_SOURCES: Sources = frozenset()


class Waits:
    def __init__(self, costs: CostModel) -> None:
        far = {
            name: profile.latency
            for name, profile in costs.profiles.items()
            if profile.latency > LOCAL_STEP_SECONDS
        }
        self._latencies = far if len(far) > 1 else {}
        self._origins: dict[Properties, Sources] = {}
        self._buffers: dict[Buffer, Sources] = {}

    def for_sources(self, engine: str, origins: Sources) -> float:
        """The charge for a statement that needs an answer from each of these."""
        if not origins or engine in origins or engine not in self._latencies:
            return 0.0
        return min(self._latencies[engine], max([self._latencies[name] for name in origins]))

    def for_rows(self, engine: str, shipped: Relation) -> float:
        return self.for_sources(engine, self.origins(shipped))

    def for_keys(self, engine: str, scans: Iterable[Scan]) -> float:
        if engine not in self._latencies:
            return 0.0
        filters = [filter for scan in scans for filter in key_set_filters(scan.predicates)]
        suppliers = [self._buffers.get(filter.key_set.buffer, NO_SOURCES) for filter in filters]
        return self.for_sources(engine, NO_SOURCES.union(*suppliers))

    def for_placed(self, engine: str, operator: Relation) -> float:
        """The charge for one of the memo's physical operators."""
        if type(operator) is Transfer:
            return self.for_rows(engine, operator.inputs[0])
        return self.for_keys(engine, _own_scans(operator))

    def declare(self, buffer: Buffer, origins: Sources) -> None:
        self._buffers[buffer] = origins

    def origins(self, relation: Relation) -> Sources:
        """The far sources that it reads. None are given unless the query has two."""
        return self._sources_read(relation) if self._latencies else NO_SOURCES

    @recursive
    def _sources_read(self, relation: Relation) -> Sources:
        read = self._origins.get(relation.props)
        if read is None:
            operator = (
                relation.find().members[0].expression if type(relation) is Group else relation
            )
            if type(operator) is Scan:
                read = frozenset(self._latencies.keys() & {operator.table.engine})
            else:
                read = NO_SOURCES.union(*map(self._sources_read, operator.inputs))
            self._origins[relation.props] = read
        return read


def _own_scans(operator: Relation) -> Iterator[Scan]:
    """Itself, or those that it reads through an index. Other inputs are priced in their groups."""
    if type(operator) is Scan:
        yield operator
    for input in operator.inputs:
        if type(input) is not Group:
            yield from _own_scans(input)
