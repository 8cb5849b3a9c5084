"""Where a fragment may be cut into statements whose results, put together, are its result."""

from __future__ import annotations

from collections.abc import Iterator

from thalweg.algebra.properties import Columns
from thalweg.algebra.relations import Aggregate, Filter, Join, JoinKind, Project, Relation, Scan
from thalweg.algebra.scalars import KeyFilter


def divisible_scans(
    relation: Relation, grouped: Columns | None = None
) -> Iterator[tuple[Scan, Columns | None]]:
    """Each scan whose rows may be dealt out, and the columns to deal them by (None: any way)."""
    match relation:
        case Scan():
            yield relation, grouped
        case Filter() | Project() | Aggregate(partial=True):
            yield from divisible_scans(relation.input, grouped)
        case Aggregate(sets=None):
            keys = frozenset(column for column, key in relation.keys if key is column)
            yield from divisible_scans(relation.input, keys if grouped is None else keys & grouped)
        case Join() if relation.kind is not JoinKind.FULL:
            yield from divisible_scans(relation.left, grouped)
            if relation.kind is JoinKind.INNER:
                yield from divisible_scans(relation.right, grouped)


def divisible_key_filters(relation: Relation) -> Iterator[tuple[Scan, KeyFilter]]:
    """The key filters whose keys may be sent in batches."""
    for scan, grouped in divisible_scans(relation):
        for predicate in scan.predicates:
            if isinstance(predicate, KeyFilter) and (
                grouped is None or predicate.columns <= grouped
            ):
                yield scan, predicate
