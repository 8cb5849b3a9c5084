"""`arg_max` and `arg_min` in two passes, so that a source sends only the rows that can win."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from thalweg.algebra.equality import interchangeable
from thalweg.algebra.relations import Aggregate, JoinKind, Relation
from thalweg.algebra.scalars import (
    AggregateCall,
    Assignments,
    Column,
    Scalar,
    columns_of,
    in_order,
    predicate,
)
from thalweg.algebra.types import Family
from thalweg.cascades import Pattern, rule
from thalweg.optimizer.context import Context
from thalweg.optimizer.join_graph.graph import INNER, JoinGraph, Link
from thalweg.optimizer.normalize.conditions import movable
from thalweg.optimizer.rules.aggregate_split import extreme_of, picks_a_row, picks_rows
from thalweg.optimizer.rules.aggregates import shrinks
from thalweg.optimizer.sites import StoredRows, stored_rows


def _can_read_twice(aggregate: Aggregate) -> bool:
    if not picks_rows(aggregate):
        return False
    is_plain = aggregate.sets is None and not (aggregate.combining or aggregate.props.outer)
    return is_plain and not aggregate.props.volatile and all(map(movable, aggregate.scalars()))


@rule(Pattern(Aggregate, when=_can_read_twice))
def look_up_extreme_rows(context: Context, aggregate: Aggregate) -> Iterator[Relation]:
    """Only a row that has its group's extreme can be picked.

        SELECT store_id, arg_max(total, placed) FROM shop.orders GROUP BY store_id

    The source finds each store's `max(placed)`, and then the orders placed at that time. DuckDB
    picks among those, so it settles ties.
    """
    table = next(stored_rows(aggregate.input), None)
    if table is None:
        return
    picks: dict[Scalar, list[tuple[Column, Scalar]]] = {}  # by the extreme that they need
    others = []
    for column, call in aggregate.aggregates:
        if isinstance(call, AggregateCall) and picks_a_row(call):
            extreme = extreme_of(call, aggregate.input.props.not_null)
            picks.setdefault(extreme, []).append((column, call))
        else:
            others.append((column, call))
    extremes = tuple([(Column("extreme", call.type), call) for call in picks])
    groups = Aggregate(aggregate.input, aggregate.keys, (*others, *extremes))
    exact = all(_is_found_again(scalar) for _, scalar in aggregate.keys + extremes)
    if not exact or not context.sites.locate(groups).homes or not shrinks(context, groups):
        return
    for (column, _), calls in zip(extremes, picks.values(), strict=True):
        groups = _with_picks(groups, aggregate.keys, column, calls, table)
    yield groups.replace(keep=aggregate.props.columns)


def _is_found_again(scalar: Scalar) -> bool:
    """Whether `=` matches the values that grouping and ordering take for equal."""
    is_float = scalar.type.family in (Family.FLOAT, Family.DOUBLE)
    return is_float or interchangeable(scalar.type, scalar.type)


def _with_picks(
    groups: Aggregate,
    keys: Assignments,
    extreme: Column,
    picks: Sequence[tuple[Column, Scalar]],
    table: StoredRows,
) -> Aggregate:
    """The groups, with some picks in place of their extreme. The table is read once more."""
    fresh = {c: Column(c.name, c.type, c.field) for c in table.scan.columns}

    def copied(scalar: Scalar) -> Scalar:
        return scalar.substitute(table.own_names).substitute(fresh)

    calls = [(column, copied(call)) for column, call in picks]
    conditions = [predicate("=", extreme, calls[0][1].args[1])]
    for column, key in keys:
        equals = "=" if column in groups.props.not_null else "is not distinct from"
        conditions.append(predicate(equals, column, copied(key)))
    rows = table.scan.replace(
        columns=(*fresh.values(),),
        predicates=tuple([condition.substitute(fresh) for condition in table.scan.predicates]),
        keep=columns_of([*conditions, *(call for _, call in calls)]) - groups.props.columns,
    )
    joined = JoinGraph((groups, rows), (INNER, Link(JoinKind.LEFT, tuple(conditions))), (), ())
    own_keys = tuple([(column, column) for column, _ in keys])
    carried = [
        (column, AggregateCall("first", (column,), column.type, detail=False))
        for column in in_order(groups.props.columns - {extreme, *dict(keys)})
    ]
    return Aggregate(joined, own_keys, (*carried, *calls), combining=True)
