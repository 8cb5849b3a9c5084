"""Cut a request into statements whose results, put together, are its result.

`SELECT customer, sum(total) FROM orders WHERE customer IN <keys> GROUP BY customer` can be sent
with half of the keys in each statement, since no group is then split. Grouped by anything else,
it can be cut only if it is a partial aggregate, whose groups are combined again in DuckDB.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from math import ceil
from typing import TYPE_CHECKING

from thalweg.algebra.properties import Columns
from thalweg.algebra.relations import (
    Aggregate,
    Filter,
    Join,
    JoinKind,
    Project,
    Read,
    Relation,
    Sample,
    Scan,
    Window,
)
from thalweg.algebra.runtime_filters import RangeFilter, is_bounds
from thalweg.algebra.scalars import Column, KeySetFilter
from thalweg.algebra.tables import Table
from thalweg.algebra.windows import WindowCall
from thalweg.engines.interface import TINY_ROWS, Engine, Request
from thalweg.engines.sql.dialect.range_sets import divided
from thalweg.engines.sql.writing.index_ranges import narrowest_range
from thalweg.engines.sql.writing.requests import Share

if TYPE_CHECKING:
    import pyarrow as pa

_RANGES_IN_A_BATCH = 2_000
_SHARED_RANGE_ROWS = 20_000  # an index finds fewer before another connection has begun
_WIDE, _WIDE_IN_ORDER = 0.2, 0.7  # shares of a table, from which an index saves nothing
Ranges = Callable[[Table, int], Sequence[str]]


def shares(request: Request, engine: Engine, ways: int, ranges: Ranges, limit: int) -> list[Share]:
    """Batches of a key set of more than `limit` values, or else `ways` shares to run at once.

    Only the leaf that drives the work is worth sharing out: each statement repeats the rest.
    A table without transactions could change between two statements, so it allows no shares.
    """
    if ways == 1 and not request.keys:
        return []
    if any(isinstance(leaf, Scan) and not leaf.table.transactional for leaf in request.leaves):
        return []
    driver = _driving_leaf(request)
    best: list[Share] = []
    for leaf, grouped in _divisible_leaves(request.relation, None):
        wanted = ways if leaf is driver else 1
        found = _key_batches(request, engine, leaf, grouped, wanted, limit)
        if len(found) < 2 and grouped is None and wanted > 1:
            if isinstance(leaf, Read):
                found = [Share(leaf, rows=r) for r in _slices(request.shipped[leaf.buffer], ways)]
            elif isinstance(leaf, Scan):
                found = _parts_of_scan(request, engine, leaf, ranges(leaf.table, ways))
        best = max(best, found, key=len)
    return best if len(best) > 1 else []


def _parts_of_scan(
    request: Request, engine: Engine, scan: Scan, ranges: Sequence[str]
) -> list[Share]:
    """Ranges of its storage, or of the index that it would walk. Each should read only its part."""
    if not ranges:
        return []
    if sought := narrowest_range(request, engine, scan):
        if sought.share * scan.table.rows < _SHARED_RANGE_ROWS:
            return []
        if sought.share < (_WIDE_IN_ORDER if sought.is_stretch else _WIDE):
            return [Share(scan, bounds=bounds) for bounds in sought.pieces(len(ranges))]
    return [Share(scan, range) for range in ranges]


def _driving_leaf(request: Request) -> Relation | None:
    """The first leaf of any size, if all that come after it are only probed.

    A few shipped rows can drive lookups. Beside a table that is read anyway, they do not count.
    """
    sizable = [leaf for leaf in _in_probe_order(request.relation, request) if not _is_tiny(leaf)]
    for leaves in sizable, [leaf for leaf in sizable if not _is_few_shipped(leaf, request)]:
        if leaves and request.probed.issuperset(leaves[1:]):
            return leaves[0] if leaves is sizable or leaves[0] not in request.probed else None
    return None


def _is_few_shipped(leaf: Relation, request: Request) -> bool:
    return isinstance(leaf, Read) and len(request.shipped[leaf.buffer]) < TINY_ROWS


def _in_probe_order(relation: Relation, request: Request) -> list[Relation]:
    """The leaves as nested loops would visit them: the larger side first, and probed ones last."""
    sides = [_in_probe_order(input, request) for input in relation.inputs]
    sides.sort(key=lambda leaves: (-len(leaves), leaves[0] in request.probed))
    return [leaf for leaves in sides for leaf in leaves] or [relation]


def _is_tiny(leaf: Relation) -> bool:
    return isinstance(leaf, Scan) and leaf.table.rows < TINY_ROWS


def source_of_rows(relation: Relation) -> Relation:
    """What a relation only filters and projects."""
    while isinstance(relation, Filter | Project):
        relation = relation.input
    return relation


def seeks(engine: Engine, scan: Scan) -> bool:
    """Whether the source may prefer an index to reading the table."""
    operands = (arg for predicate in scan.predicates for arg in predicate.args)
    return any(isinstance(arg, Column) and engine.indexed(scan.table, arg) for arg in operands)


def _divisible_leaves(
    relation: Relation, grouped: Columns | None
) -> Iterator[tuple[Relation, Columns | None]]:
    """Each leaf whose rows may be dealt out, and the columns to deal them by (None: any way).

    There is none below a `Sort` or a `Limit`, which must see all their rows in one statement.
    """
    match relation:
        case Scan() | Read():
            yield relation, grouped
        case Filter() | Project() | Aggregate(partial=True):
            yield from _divisible_leaves(relation.input, grouped)
        case Sample() if relation.clause.is_by_chance:
            yield from _divisible_leaves(relation.input, grouped)
        case Aggregate(sets=None):
            keys = frozenset(column for column, key in relation.keys if key is column)
            yield from _divisible_leaves(
                relation.input, keys if grouped is None else keys & grouped
            )
        case Window():  # a partition must stay whole, as a group must
            keys = relation.input.props.columns if grouped is None else grouped
            for call in relation.scalars():
                keys = keys.intersection(call.partition if isinstance(call, WindowCall) else ())
            yield from _divisible_leaves(relation.input, keys)
        case Join() if relation.kind is not JoinKind.FULL:
            yield from _divisible_leaves(relation.left, grouped)
            if relation.kind is JoinKind.INNER:
                yield from _divisible_leaves(relation.right, grouped)


def _key_batches(
    request: Request, engine: Engine, leaf: Relation, grouped: Columns | None, ways: int, limit: int
) -> list[Share]:
    best: list[Share] = []
    if not isinstance(leaf, Scan):
        return best
    for filter in leaf.predicates:
        if not isinstance(filter, KeySetFilter) or not (keys := request.keys.get(filter.key_set)):
            continue
        # Groups stay whole only if they are dealt out by their own keys.
        if grouped is None or filter.columns <= grouped:
            needed = ceil(len(keys) * len(filter.args) / limit)
            indexed = any(engine.indexed(leaf.table, arg) for arg in filter.args)
            if indexed and type(filter) is RangeFilter:
                needed = max(needed, ceil(len(keys) / _RANGES_IN_A_BATCH))
            count = max(needed, ways if indexed else 1)
            if indexed and is_bounds(filter.key_set.keys[0]):
                keys = divided(keys, count)
            if count > max(len(best), 1):
                best = [Share(leaf, None, filter, batch) for batch in _slices(keys, count)]
    return best


def _slices(rows: pa.Table, count: int) -> list[pa.Table]:
    size = ceil(len(rows) / count) or 1
    return [rows.slice(start, size) for start in range(0, len(rows), size)]
