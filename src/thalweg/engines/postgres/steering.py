"""Keep the server to the kind of join that was costed, where its own estimates mislead it."""

from __future__ import annotations

from thalweg.algebra.relations import Relation, Scan
from thalweg.algebra.scalars import KeyFilter
from thalweg.engines.interface import Request

_WORTH_STEERING = 0.015  # estimated seconds


def join_settings(request: Request) -> list[str]:
    if len(request.leaves) == 1:
        return []
    if request.driver is not None:
        # It would hash a whole table, and do so again for each share of the request.
        costly = request.cost > _WORTH_STEERING
        return ["enable_hashjoin = off", "enable_mergejoin = off"] if costly else []
    if not request.probed and all(_narrowed(leaf, request) for leaf in request.leaves):
        # It counts keys that filter both sides of a join twice, and then expects a single row.
        return ["enable_nestloop = off"]
    return []


def _narrowed(leaf: Relation, request: Request) -> bool:
    return not isinstance(leaf, Scan) or any(
        isinstance(predicate, KeyFilter) and predicate.key_set in request.keys
        for predicate in leaf.predicates
    )
