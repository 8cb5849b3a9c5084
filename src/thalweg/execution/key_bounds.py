"""Send the bounds of keys that prove too many, or that leave few gaps between them.

`id IN (<keys>)` becomes `id BETWEEN 7000 AND 9999`, which keeps every row that the keys would.
"""

from __future__ import annotations

from dataclasses import replace

import pyarrow as pa

from thalweg.algebra.relations import Relation, Scan
from thalweg.algebra.runtime_filters import is_bounds, key_set_filters, stand_in
from thalweg.algebra.scalars import KeyFilter, KeySet, Scalar
from thalweg.algebra.sharing import replaced
from thalweg.engines.interface import Engine, Request
from thalweg.execution.workspace import Workspace

_MANY_KEYS = 1_000
_DENSE = 0.8  # of the integers from the first key to the last


def with_bounds(request: Request, engine: Engine, workspace: Workspace) -> Request:
    """Bounds that would hardly filter are left out, as dropped keys are."""
    keys = dict(request.keys)

    def tested(predicate: Scalar) -> Scalar:
        if type(predicate) is not KeyFilter:
            return predicate
        own = request.keys.get(predicate.key_set)
        if own is not None and len(own) < _MANY_KEYS:
            return predicate
        bounds = stand_in(predicate)
        if bounds is None or not (own is None or _is_dense(own)) or not engine.evaluates(bounds):
            return predicate
        if (ranges := workspace.keys(bounds.key_set, _MANY_KEYS)) is not None:
            keys[bounds.key_set] = ranges
        return bounds

    scans: dict[Relation, Relation] = {}
    for scan in request.leaves:
        if (
            isinstance(scan, Scan)
            and (tests := (*map(tested, scan.predicates),)) != scan.predicates
        ):
            scans[scan] = scan.replace(predicates=tests)
    if not scans:
        return request
    probed = frozenset([scans.get(scan, scan) for scan in request.probed])
    changed = replace(request, relation=replaced(request.relation, scans), probed=probed)
    left = (p for leaf in changed.leaves if isinstance(leaf, Scan) for p in leaf.predicates)
    used = {filter.key_set for filter in key_set_filters(left)}
    return replace(changed, keys={k: rows for k, rows in keys.items() if k in used})


def sent_for(key_set: KeySet, request: Request) -> pa.Table | None:
    """Its keys, or else the bounds that stand in for them."""
    if key_set in request.keys:
        return request.keys[key_set]
    for (buffer, (key, *_)), ranges in request.keys.items():
        if buffer is key_set.buffer and is_bounds(key) and key.low in key_set.keys:
            return ranges
    return None


def _is_dense(keys: pa.Table) -> bool:
    if keys.num_columns > 1:
        return False
    first, last = keys[0][0].as_py(), keys[0][-1].as_py()
    return bool(len(keys) >= (last - first + 1) * _DENSE)
