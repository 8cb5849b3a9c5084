"""Keep the server from plans that only its own poor estimates make attractive."""

from __future__ import annotations

from thalweg.algebra.relations import Aggregate, Filter, Project, Relation, Scan, walk
from thalweg.algebra.scalars import AggregateCall, KeyFilter, Scalar, is_call
from thalweg.engines.interface import Engine, Request
from thalweg.engines.sql.writing.index_ranges import narrowest_range

STRETCH_SHARE = 0.4
"""Of a table, past which one stretch of it takes longer to find by an index than all to read."""
_SCATTERED_SHARE = 0.1  # the same, for rows that lie anywhere
_BITMAP_ROWS = 20_000  # for fewer it makes little difference


def join_settings(request: Request) -> dict[str, str]:
    """Keys that filter both sides of a join are counted twice, so it expects a single row.

    It would then compare every pair. Hashing is never bad where every input is already small.
    Here 100 keys leave 100 of a million rows on each side, and the server expects 0.01 pairs:

        FROM a JOIN b USING (id) WHERE a.id = ANY(keys) AND b.id = ANY(keys)
    """
    small = all(_narrowed(leaf, request) for leaf in request.leaves)
    return {"enable_nestloop": "off"} if small and len(request.leaves) > 1 else {}


def scan_settings(request: Request, engine: Engine) -> dict[str, str]:
    """Have a long range of an index read through a bitmap, which visits each page once.

    Rows that arrive roughly in order of time have a correlation of nearly 1, so the server expects
    an index scan to go from page to page. It goes back and forth, and takes up to three times as
    long. The server also prices a bitmap as if its rows lay anywhere, and would read the table.
    """
    scan, *others = request.leaves
    if others or not isinstance(scan, Scan) or all(map(_is_equality, scan.predicates)):
        return {}
    if not all(_needs_no_order(node) for node in walk(request.relation) if node.inputs):
        return {}
    sought = narrowest_range(request, engine, scan)
    suitable = (
        sought is not None
        and sought.share * scan.table.rows >= _BITMAP_ROWS
        and sought.share < (STRETCH_SHARE if sought.is_stretch else _SCATTERED_SHARE)
        and bool(sought.quantiles)
        and any(column is not sought.column for column in scan.columns)  # or the index has it all
    )
    return {"enable_indexscan": "off", "enable_seqscan": "off"} if suitable else {}


def _is_equality(test: Scalar) -> bool:
    return is_call(test, "=") or is_call(test, "in")


def _needs_no_order(node: Relation) -> bool:
    if isinstance(node, Aggregate):  # an index gives a `min` or a `max` at once
        names = {call.name for _, call in node.aggregates if isinstance(call, AggregateCall)}
        return bool(node.keys) or not names <= {"min", "max"}
    return isinstance(node, Filter | Project)


def _narrowed(leaf: Relation, request: Request) -> bool:
    if not isinstance(leaf, Scan):
        return True
    return leaf not in request.probed and any(
        isinstance(predicate, KeyFilter) and predicate.key_set in request.keys
        for predicate in leaf.predicates
    )
