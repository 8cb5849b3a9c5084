"""Key reduction in one pass over a graph's operands, for a rule that orders the joins itself."""

from __future__ import annotations

from thalweg.algebra.relations import JoinKind, Materialize, Relation
from thalweg.algebra.tables import LOCAL
from thalweg.optimizer.context import Context
from thalweg.optimizer.estimates.estimate import KeyTest
from thalweg.optimizer.join_graph.graph import JoinGraph
from thalweg.optimizer.join_graph.suppliers import key_suppliers
from thalweg.optimizer.key_sinking import KeyPairs, sink
from thalweg.optimizer.tuning import KEYED_COST_SHARE, MAX_KEY_COLUMNS, USEFUL_KEY_SHARE


def reduced_operands(context: Context, graph: JoinGraph) -> list[Relation]:
    """The smallest operand offers its keys to the others, then the smallest of those, and so on."""
    operands = {1 << position: operand for position, operand in enumerate(graph.operands)}
    if not (context.sends_keys and context.sites.pushes):
        return [*operands.values()]
    connections = context.estimate.join_sizes(graph).connections
    suppliers, waiting = key_suppliers(connections), [*operands]
    while waiting:
        smallest = min(waiting, key=lambda mask: context.estimate(operands[mask]).rows)
        waiting.remove(smallest)
        for receiver in waiting if connections.link(smallest).kind is not JoinKind.ANTI else ():
            pairs = [(own, key) for own, key, owner in suppliers[receiver] if owner == smallest]
            if pairs and context.sites.is_remote(operands[receiver]):
                operands[smallest], operands[receiver] = _with_keys(
                    context, operands[smallest], operands[receiver], pairs[:MAX_KEY_COLUMNS]
                )
    return [*operands.values()]


def _with_keys(
    context: Context, supplier: Relation, receiver: Relation, pairs: KeyPairs
) -> tuple[Relation, Relation]:
    """The two, with the first materialized and the second reduced if that pays."""
    estimate, subplans = context.estimate, context.subplans
    keys = estimate(supplier)
    test = KeyTest(tuple(pairs), keys, keys.combinations([key for _, key in pairs]))
    if estimate.key_share(estimate(receiver), test) > USEFUL_KEY_SHARE:
        return supplier, receiver
    stored = supplier if type(supplier) is Materialize else context.materialized(supplier)
    reduced = sink(receiver, pairs, stored.buffer, context.sites)
    storing = 0.0 if stored is supplier else subplans.operator(LOCAL, stored)
    cost = subplans.cost_in(reduced, LOCAL) + storing
    if cost < KEYED_COST_SHARE * subplans.cost_in(receiver, LOCAL):
        return stored, reduced
    return supplier, receiver
