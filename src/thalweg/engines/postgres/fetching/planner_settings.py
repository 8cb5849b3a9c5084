"""Keep the server from plans that only its own poor estimates make attractive."""

from __future__ import annotations

from thalweg.algebra.relations import Relation, Scan
from thalweg.algebra.scalars import KeyFilter
from thalweg.engines.interface import Request


def join_settings(request: Request) -> dict[str, str]:
    """Keys that filter both sides of a join are counted twice, so it expects a single row.

    It would then compare every pair. Hashing is never bad where every input is already small.
    Here 100 keys leave 100 of a million rows on each side, and the server expects 0.01 pairs:

        FROM a JOIN b USING (id) WHERE a.id = ANY(keys) AND b.id = ANY(keys)
    """
    small = all(_narrowed(leaf, request) for leaf in request.leaves)
    return {"enable_nestloop": "off"} if small and len(request.leaves) > 1 else {}


def _narrowed(leaf: Relation, request: Request) -> bool:
    if not isinstance(leaf, Scan):
        return True
    return leaf not in request.probed and any(
        isinstance(predicate, KeyFilter) and predicate.key_set in request.keys
        for predicate in leaf.predicates
    )
