"""Conditions that can fail on some rows, and so must not move onto more of them.

Left where they were written, they would reduce nothing and hide join keys. So each is split into a
loose copy that cannot fail, which moves like any other condition, and a `Recheck` that stays.

    FROM orders JOIN vips USING (customer_id) WHERE code::INT > 5

Before the join, `orders` keeps the rows where `coalesce(try_cast(code AS INT) > 5, code IS NOT
NULL)`: those that pass, and those that would fail. After it, `code::INT > 5` is tested again. So
the code 'n/a' is an error only in the order of a VIP.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from thalweg.algebra.equality import join_keys
from thalweg.algebra.properties import Columns
from thalweg.algebra.relations import Filter, Join, Relation, Scan, projected, walk
from thalweg.algebra.scalars import (
    COMPARISONS,
    TRUE,
    Attempt,
    Call,
    Column,
    Scalar,
    any_of,
    is_call,
    only_if,
    predicate,
)
from thalweg.algebra.tables import LOCAL
from thalweg.algebra.types import Family
from thalweg.optimizer.normalize.conditions import movable, simplified
from thalweg.optimizer.sites import Sites
from thalweg.recursion import recursive

_MATCHING = frozenset({*COMPARISONS, "is not distinct from"}) - {"<>"}
# Each reads all of its arguments, and gives null for a null that could have changed its value.
_STRICT = {*COMPARISONS, "in", "not", "cast", "+", "-", "*", "/", "round", "year", "date_trunc"}
_UNCAUGHT = re.compile(r"(?i)zone|timestamptz|time_bucket|like_escape|resize|range|series|repeat")
_MOMENTS = (Family.DATE, Family.TIMESTAMP, Family.TIMESTAMPTZ)
_FEW_ROWS = 50
_READ_FROM_TEXT = frozenset(Family) - {Family.TEXT, Family.JSON, Family.NULL, Family.OTHER}


def loosened(condition: Scalar) -> Scalar:
    """A copy that raises no error. It is true where the condition is true or would raise one."""
    if not condition.fallible:
        return condition
    if is_call(condition, "and") or is_call(condition, "or"):
        return condition.with_args([loosened(arg) for arg in condition.args])
    if any(map(_escapes_try, condition.walk())):
        return TRUE
    texts: list[Scalar] = []

    @recursive
    def tried(scalar: Scalar) -> Scalar:
        if type(scalar) is not Call or not scalar.fallible or scalar.name not in _STRICT:
            return scalar
        args = [tried(arg) for arg in scalar.args]
        if not (scalar.name == "cast" and _parses(args[0], scalar)):
            return scalar.with_args(args)
        # try_cast is a thousand times faster than catching the cast's error with TRY.
        texts.append(predicate("is not null", *args))
        return Call("try_cast", args, scalar.type)

    loose = tried(condition)
    loose = predicate("coalesce", loose, any_of(texts)) if texts else loose
    return Attempt.of(loose) if loose.fallible else loose


def _escapes_try(scalar: Scalar) -> bool:
    """TRY does not catch an unknown zone, a bad width or pattern, or a lack of memory."""
    if not (isinstance(scalar, Call) and scalar.fallible and _UNCAUGHT.search(scalar.name)):
        return False
    return any(arg.columns and arg.type.family not in _MOMENTS for arg in scalar.args)


def needs_loosening(condition: Scalar, relation: Relation, sites: Sites) -> bool:
    """What a source can evaluate never fails there, so it is left whole for that source."""
    engine, *others = sites.locate(relation).engines
    remote = not others and engine != LOCAL and sites.evaluates(engine, condition)
    return condition.fallible and not condition.volatile and not remote


def _parses(text: Scalar, value: Scalar) -> bool:
    return text.type.family is Family.TEXT and value.type.family in _READ_FROM_TEXT


class Comparison(NamedTuple):
    """A comparison by which rows could be joined, if its two sides were computed first."""

    name: str
    first: Scalar
    second: Scalar

    @staticmethod
    def of(condition: Scalar) -> Comparison | None:
        if type(condition) is not Call or condition.name not in _MATCHING:
            return None
        first, second = condition.args
        if not first.columns or not second.columns:
            return None
        if _parses(first, second):
            first = Call("cast", (first,), second.type, fallible=True)
        elif _parses(second, first):
            second = Call("cast", (second,), first.type, fallible=True)
        elif condition.with_args([Column("", arg.type) for arg in condition.args]).fallible:
            return None
        return Comparison(condition.name, first, second)

    def between(self, left: Columns, right: Columns) -> bool:
        """Whether one side reads only the left, and the other only the right."""
        first, second = self.first.columns, self.second.columns
        return (first <= left and second <= right) or (second <= left and first <= right)


def tightly_joined(left: Relation, right: Relation, conditions: Sequence[Scalar]) -> bool:
    """Whether these conditions leave so few pairs of rows that another can be tested on each.

    `o.id = i.order_id` does, since `id` is unique. `o.status = i.status` does not.
    """
    pairs = list(join_keys(conditions, left.props.columns, right.props.columns))
    keys = zip(*pairs, strict=True)
    return bool(pairs) and any(map(_few_rows_per_key, (left, right), keys))


def _few_rows_per_key(relation: Relation, keys: Sequence[Scalar]) -> bool:
    columns = [key for key in keys if type(key) is Column]
    if relation.props.has_key(frozenset(columns)):
        return True
    leaves = [node for node in walk(relation) if not node.inputs]
    rows = max(leaf.table.rows if type(leaf) is Scan else leaf.props.max_rows for leaf in leaves)
    values = [column.field.statistics.distinct or 1 for column in columns if column.field]
    return rows <= _FEW_ROWS * max(values, default=1)


def after_correlation(
    filter: Filter, safe: Sequence[Scalar], fallible: Sequence[Scalar]
) -> list[Scalar]:
    """A subquery's conditions that can fail, tried only on the rows that an outer row asks for.

        WHERE EXISTS (FROM items AS i WHERE i.order_id = o.id AND i.code::INT > 5)

    Once it is unnested, the subquery reads the items of all orders. So the cast is guarded:
    `CASE WHEN i.order_id = o.id THEN ... END`. A condition gets no guard if DuckDB needs it as a
    join key, or if it will be applied after the subquery's own joins anyway.
    """
    rows = filter.input.props
    correlated = [condition for condition in safe if not condition.columns <= rows.columns]
    if not correlated:
        return [*fallible]
    keys = [key for key, _ in join_keys(correlated, rows.columns, filter.props.outer)]
    has_tight_key = bool(keys) and _few_rows_per_key(filter.input, keys)
    reads_one_table = rows.joined == 1
    conditions = []
    for condition in fallible:
        is_uncorrelated = condition.columns <= rows.columns
        needs_guard = reads_one_table if is_uncorrelated else has_tight_key
        conditions.append(_guarded(correlated, [condition]) if needs_guard else condition)
    return conditions


def _guarded(guards: Sequence[Scalar], conditions: Sequence[Scalar]) -> Scalar:
    """`CASE WHEN guards THEN CASE WHEN conditions THEN true END END`.

    Only in a WHEN does DuckDB stop at the first part of an AND or OR that settles it.
    """
    return only_if(guards, only_if(conditions, TRUE))


def computed_first(relation: Relation, key: Scalar) -> tuple[Relation, Scalar]:
    """The relation and the key, which becomes one of its columns if it can fail."""
    if movable(key):
        return relation, key
    column = Column(min([c.name for c in key.columns]), key.type)
    return projected(relation, [(column, key)]), column


def with_safe_keys(join: Join) -> Join:
    """An outer, semi or anti join whose keys cannot fail, and whose other conditions come last.

        a LEFT JOIN b ON a.code::INT = b.id

    The cast becomes a column of `a`, and the join compares two columns. With `AND a.id = b.id` as
    well, that is the key, and the cast is tried only on the pairs that it matches.
    """
    conditions = simplified(join.conditions)
    safe = [condition for condition in conditions if movable(condition)]
    late, as_written = [], []
    inputs, sides = list(join.inputs), [input.props.columns for input in join.inputs]
    for condition in [c for c in conditions if not movable(c)]:
        if any(condition.columns <= side for side in sides):
            late.append(condition)
            safe.append(loosened(condition))
        elif tightly_joined(join.left, join.right, safe):
            late.append(condition)
        elif (comparison := Comparison.of(condition)) and comparison.between(*sides):
            keys = []
            for key in comparison.first, comparison.second:
                side = 1 if key.columns <= sides[1] else 0
                if key.fallible:  # skip the rows that a condition on this side alone rules out
                    key = only_if([c for c in safe if c.columns <= sides[side]], key)
                inputs[side], key = computed_first(inputs[side], key)
                keys.append(key)
            safe.append(predicate(comparison.name, *keys))
        else:
            as_written.append(condition)  # DuckDB may find a key in it
    guards = [condition for condition in safe if not condition.columns <= sides[1]]
    last = [_guarded(guards, late)] if late else []
    return join.replace(left=inputs[0], right=inputs[1], conditions=(*safe, *last, *as_written))
