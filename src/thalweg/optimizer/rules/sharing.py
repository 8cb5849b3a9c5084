"""Fetch once a table that a query reads several times."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from thalweg.algebra.relations import Operator, Relation, Scan, With
from thalweg.algebra.scalars import Buffer
from thalweg.algebra.sharing import merged, reader, remote_scans, replaced
from thalweg.algebra.tables import LOCAL
from thalweg.cascades import Pattern, rule
from thalweg.optimizer.context import Context
from thalweg.optimizer.normalize.conditions import simplified


@rule(Pattern(Operator, when=lambda operator: operator.props.is_query))
def share_scans(context: Context, _: Operator) -> Iterator[Relation]:
    """One scan that keeps the rows and columns of several can stand in for them all.

    Each then applies its own conditions to the copy. Nothing can be pushed into a shared scan, so
    this is offered beside the query as written, and only where the scans alone would cost more.
    """
    query, context.query = context.query, None
    if query is None:
        return
    cost_in = context.subplans.cost_in
    cheaper_shared = [
        scans
        for scans in remote_scans(query).values()
        if len(scans) > 1
        and cost_in(_shared(context, scans), LOCAL)
        < sum([cost_in(scan, scan.table.engine) for scan in scans])
    ]
    if cheaper_shared:
        yield with_shared_scans(context, query, cheaper_shared)


def with_shared_scans(
    context: Context, query: Relation, groups: Iterable[Sequence[Scan]]
) -> Relation:
    """The query with one fetch for each group of scans of a table."""
    fetched: dict[Buffer, Scan] = {}
    readers: dict[Relation, Relation] = {}
    for scans in groups:
        buffer = Buffer(scans[0].table.name)
        shared = fetched[buffer] = _shared(context, scans)
        for scan in scans:
            readers[scan] = reader(scan, shared, buffer)
            # Its conditions have thinned the shared rows already.
            context.estimate.remember(readers[scan], context.estimate(scan))
    query = replaced(query, readers)
    for buffer, shared in fetched.items():
        query = With(shared, query, buffer)
        context.estimate.declare(buffer, context.estimate(shared))
    return query


def _shared(context: Context, scans: Sequence[Scan]) -> Scan:
    scan = merged(scans)
    conditions = simplified(scan.predicates)
    pushed = [c for c in conditions if context.sites.evaluates(scan.table.engine, c)]
    return scan.replace(predicates=tuple(pushed))
