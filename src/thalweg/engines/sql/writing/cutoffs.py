"""Let an index find the first rows, where it cannot give their exact order.

No index serves `ORDER BY placed DESC LIMIT 20` if it has its nulls at the wrong end, if `placed`
is read through an expression, or if a second key breaks ties. So a first statement takes 20 rows
from the end of the index, and finds the earliest `placed` among them: the *cutoff*. The query is
then sent with `placed >= cutoff`, which the index does serve.

Any 20 rows that pass the filter give a valid cutoff, since the latest 20 are no earlier than
they are. So the answer does not depend on how well the index is ordered.

A source that can fetch the rows that tie with the 20th needs no first statement: see
`RequestWriter.candidates`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import cast

from thalweg.algebra.relations import (
    Aggregate,
    Limit,
    Relation,
    Scan,
    SetKind,
    SetOperation,
    map_inputs,
)
from thalweg.algebra.scalars import (
    FALSE,
    Column,
    Literal,
    Scalar,
    SortKey,
    in_order,
    is_call,
    predicate,
)
from thalweg.engines.interface import Request
from thalweg.engines.sql.catalog.tables import stored_field
from thalweg.engines.sql.dialect.dialect import Dialect
from thalweg.engines.sql.dialect.index_walks import index_walk
from thalweg.recursion import recursive

LookUp = Callable[[Request], object]
"""Runs a request for one value. It gives None if there is no row, or Python cannot hold it."""


def with_cutoffs(
    request: Request, dialect: Dialect, look_up_all: Callable[[Sequence[Request]], Sequence[object]]
) -> Request:
    """The same request, in which each scan that was costed as stopping early can do so.

    A first pass only notes the cutoffs that it needs, so that they can share a round trip.
    """
    if not request.probed or (dialect.fetches_ties and dialect.finds_extremes):
        return request
    cutoffs: list[Request] = []
    uncut = _rewritten(request, dialect, cutoffs.append)
    if not cutoffs:
        return uncut
    values = iter(look_up_all(cutoffs))
    return _rewritten(request, dialect, lambda _: next(values))


def _rewritten(request: Request, dialect: Dialect, look_up: LookUp) -> Request:
    @recursive
    def rewrite(relation: Relation) -> Relation:
        match relation:
            case Limit(input=Scan() as scan) if scan in request.probed:
                return _cut_off(relation, scan, dialect, look_up)
            case Aggregate(input=Scan() as scan) if scan in request.probed:
                if dialect.finds_extremes:
                    return relation
                return relation.with_inputs([_ends(relation, scan, dialect, look_up)])
        return map_inputs(relation, rewrite)

    relation = rewrite(request.relation)
    return request if relation is request.relation else replace(request, relation=relation)


def _ends(aggregate: Aggregate, scan: Scan, dialect: Dialect, look_up: LookUp) -> Relation:
    """For each `min` and `max`, one row that holds it."""
    ends = [
        _cut_off(end, cast("Scan", end.input), dialect, look_up)
        for end in aggregate.extreme_rows(scan)
    ]
    if len(ends) <= 1:
        return ends[0] if ends else scan
    columns = in_order(scan.props.columns)
    return SetOperation(tuple(ends), SetKind.UNION_ALL, columns, (columns,) * len(ends))


def _cut_off(limit: Limit, scan: Scan, dialect: Dialect, look_up: LookUp) -> Limit:
    walk = index_walk(dialect, scan, limit.order) if limit.order and limit.count else None
    if walk is None or walk.tied_by is None:
        return limit
    column, descending, _ = limit.order[0]
    value = look_up(_cutoff_request(scan, column, descending, int(limit.rows_read)))
    test = predicate(">=" if descending else "<=", column, Literal(value, column.type))
    if value is None or not dialect.evaluates(test):
        return limit
    others = [
        other if dialect.estimates_ranges or other in walk.sought else _unless_a_key(other)
        for other in scan.predicates
    ]
    narrowed = scan.replace(predicates=(*others, test))
    return limit.with_inputs([narrowed]) if dialect.runs(narrowed) else limit


def _unless_a_key(test: Scalar) -> Scalar:
    """Hide a range from the indexes, or it might be searched in place of the cutoff's."""
    is_key = is_call(test, "=") or is_call(test, "in")
    return test if is_key else predicate("coalesce", test, FALSE)


def _cutoff_request(scan: Scan, column: Column, descending: bool, count: int) -> Request:
    """The last value of the column among the first rows of its index, if there are so many."""
    stored, only_key = _as_stored(column), frozenset({column})
    both = dict.fromkeys((stored, column))
    known = Scan(
        scan.table,
        tuple(dict.fromkeys((*scan.columns, stored))),
        (*scan.predicates, *[predicate("is not null", each) for each in both]),
        keep=frozenset(both),
    )
    # No null is left. This is where an index has them if it needs to be told.
    key = SortKey(column, descending, nulls_first=not descending)
    first = Limit(known, (key._replace(column=stored),), count, keep=only_key)
    last = first if count == 1 else Limit(first, (key,), 1, offset=count - 1)
    return Request(last, (column,), rows=1)


def _as_stored(column: Column) -> Column:
    """The column as its index holds it."""
    field = stored_field(column)
    if field is None or field.probe is None:
        return column
    return Column(column.name, column.type, replace(field, read=field.probe.column, probe=None))
