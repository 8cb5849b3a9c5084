"""Aggregate over many-to-many joins without building them, after Yannakakis' algorithm.

    SELECT count(*), sum(c.score) FROM comments AS c JOIN votes AS v USING (user_id)

Each side is grouped by `user_id`, so a user is one row of the join:

    SELECT sum(c.n * v.n), sum(c.score * v.n)
    FROM (SELECT user_id, count(*) AS n, sum(score) AS score FROM comments GROUP BY 1) AS c
    JOIN (SELECT user_id, count(*) AS n FROM votes GROUP BY 1) AS v USING (user_id)

Along a chain, the result is grouped again by what the next join reads. The tree is built in one
greedy pass, and the memo only places its operators.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from thalweg.algebra.equality import interchangeable
from thalweg.algebra.properties import Columns, strict_columns
from thalweg.algebra.relations import Aggregate, Join, JoinKind, Relation, filtered
from thalweg.algebra.scalars import (
    NO_COLUMNS,
    AggregateCall,
    Call,
    Column,
    Literal,
    Scalar,
    columns_of,
    in_order,
    predicate,
)
from thalweg.algebra.types import BIGINT, HUGEINT, Family, SqlType, decimal
from thalweg.cascades import Pattern, rule
from thalweg.optimizer.context import Context
from thalweg.optimizer.join_graph.connections import Connections
from thalweg.optimizer.join_graph.graph import JoinGraph, is_single
from thalweg.optimizer.normalize.conditions import movable
from thalweg.optimizer.rules.aggregate_split import IGNORE_REPEATS, Split
from thalweg.optimizer.rules.aggregates import is_whole
from thalweg.optimizer.rules.distinct_totals import distinct_totals
from thalweg.optimizer.rules.operand_reduction import reduced_operands
from thalweg.optimizer.tuning import GROUPS_PER_ROW

_ADDITIVE = frozenset({"sum", "count"})
_COUNT_ROWS = AggregateCall("count", (), BIGINT, detail=False)
_ONE = Literal(1, BIGINT)


@rule(Pattern(Aggregate, JoinGraph, when=is_whole))
def aggregate_along_joins(
    context: Context, aggregate: Aggregate, graph: JoinGraph
) -> Iterator[Relation]:
    """Rows that agree on all that is read later can go on as one row, with their count."""
    if not context.subplans.fan_out(graph).many_to_many or not all(map(movable, graph.scalars())):
        return
    finished = distinct_totals(aggregate, graph)
    rest = tuple([pair for pair in aggregate.aggregates if pair[0] not in finished])
    columns = graph.props.columns
    split = Split.of(aggregate.replace(aggregates=rest), columns, NO_COLUMNS, context.sites, graph)
    if split is None:
        return
    partial = split.partial(graph)
    names = {call.name for _, call in partial.aggregates if isinstance(call, AggregateCall)}
    if not names <= _ADDITIVE | IGNORE_REPEATS:
        return
    elimination = _Elimination(context, graph, partial, finished)
    joined = elimination.joined()
    if elimination.has_grouped:
        values = elimination.values(joined)
        final = split.final(joined.relation).map_scalars(lambda s: s.substitute(values))
        carried = [(column, _carried(call, values[column])) for column, call in finished.items()]
        yield final.replace(aggregates=(*final.aggregates, *carried))


@dataclass(eq=False)
class _Factor:
    """The join of some operands, in which one row may stand for many."""

    relation: Relation
    mask: int
    grains: list[Columns]  # as in `FanOut`
    weight: Scalar | None = None  # how many rows one stands for, if not just itself
    values: Mapping[Column, Scalar] = field(default_factory=dict)
    """The keys and totals that are computed already, each over all the rows that one stands for."""

    def is_unique_on(self, columns: Columns) -> bool:
        return any(grain <= columns for grain in self.grains)


class _Elimination:
    """Computes the keys and calls of a partial aggregate, each as early as its columns meet."""

    def __init__(
        self,
        context: Context,
        graph: JoinGraph,
        partial: Aggregate,
        finished: Mapping[Column, Scalar],
    ) -> None:
        """An operand computes each of the `finished` calls whole. They are then only carried."""
        self._finished = finished
        self._context = context
        self._graph = graph
        self._fan_out = context.subplans.fan_out(graph)
        self._connections = Connections(graph.replace(keep=NO_COLUMNS))  # what only joins need
        self._joined_on = graph.columns_read()
        self._wanted = {**dict(partial.keys + partial.aggregates), **finished}
        self._additive = {
            column
            for column, call in partial.aggregates
            if isinstance(call, AggregateCall) and call.name in _ADDITIVE
        }
        self.has_grouped = False

    def joined(self) -> _Factor:
        factors = [
            _Factor(operand, 1 << position, self._fan_out.grains[1 << position])
            for position, operand in enumerate(reduced_operands(self._context, self._graph))
        ]
        factors = [self._grouped(f) if self._has_to_finish(f) else f for f in factors]
        while len(factors) > 1:
            factors.sort(key=self._rows)
            one, many = self._next_pair(factors)
            factors = [factor for factor in factors if factor is not one and factor is not many]
            factors.append(self._join(one, many))
        (whole,) = factors
        # A source that makes the last join should send only its totals.
        return self._grouped(whole) if self._context.sites.locate(whole.relation).homes else whole

    def values(self, factor: _Factor) -> dict[Column, Scalar]:
        """What each row adds to each output of the partial aggregate."""
        return {column: self._value(factor, column) for column in self._wanted}

    def _rows(self, factor: _Factor) -> float:
        return self._context.estimate(factor.relation).rows

    # Joining

    def _next_pair(self, factors: list[_Factor]) -> tuple[_Factor, _Factor]:
        """The smallest factor that, once grouped, has one match at most for a neighbour's row.

        Such a join is no larger than the neighbour. A cycle of joins may leave no such pair.
        """
        connections, others = self._connections, []
        for one in factors:
            around, read = connections.around(one.mask), self._read(one)
            for many in factors:
                if many is not one and connections.oriented(one.mask, many.mask):
                    if around & many.mask:
                        matched = self._fan_out.matched(one.mask, many.mask)
                        if read <= matched or one.is_unique_on(matched):
                            return one, many
                    others.append((not around & many.mask, one, many))
        _, one, many = min(others, key=lambda pair: pair[0])
        return one, many

    def _join(self, one: _Factor, many: _Factor) -> _Factor:
        estimate, fan_out = self._context.estimate, self._fan_out
        one_keys = fan_out.matched(one.mask, many.mask)
        many_keys = fan_out.matched(many.mask, one.mask)
        if not one.is_unique_on(one_keys) and (self._read(one) <= one_keys or self._shrinks(one)):
            one = self._grouped(one)
        if self._shrinks(many):
            many = self._grouped(many)
        in_place = self._connections.oriented(one.mask, many.mask) == (one.mask, many.mask)
        left, right = (one, many) if in_place else (many, one)
        kind, conditions, afterwards = self._connections.between(left.mask, right.mask)
        if kind is JoinKind.LEFT and right.weight:  # a row with no match stands for itself
            right = replace(right, weight=Call("coalesce", (right.weight, _ONE), BIGINT))
        join = Join(left.relation, right.relation, kind, conditions)
        factor = _Factor(join, left.mask | right.mask, [], _product(left.weight, right.weight))
        factor.values = self._weighted(left, right.weight) | self._weighted(right, left.weight)
        read = columns_of([*factor.values.values(), factor.weight or _ONE]) | self._needed(
            factor, set()
        )
        join = join.replace(keep=read | columns_of(afterwards))
        for side, keys, other in (one, one_keys, many), (many, many_keys, one):
            if side.is_unique_on(keys):
                factor.grains += other.grains if other is left or kind is JoinKind.INNER else []
                if (
                    kind is JoinKind.INNER
                    and (excess := estimate(join).rows / self._rows(other)) > 1
                ):
                    estimate.remember(join, estimate(join).thinned(1 / excess))
        factor.relation = filtered(join, afterwards)
        return factor

    def _weighted(self, factor: _Factor, weight: Scalar | None) -> dict[Column, Scalar]:
        return {
            column: _times(value, weight, self._total_type(column))
            if column in self._additive
            else value
            for column, value in factor.values.items()
        }

    # Grouping

    def _read_by_joins(self, factor: _Factor) -> Columns:
        return self._connections.needed(factor.mask) & self._joined_on

    def _computable(self, factor: _Factor) -> list[Column]:
        """The outputs that grouping this factor computes, or computes further."""
        columns = factor.relation.props.columns
        is_padded = factor.mask in self._connections.requires
        return [
            column
            for column, scalar in self._wanted.items()
            if column in factor.values
            or (
                scalar.columns
                and scalar.columns <= columns
                and (not is_padded or _ignores_padding(scalar))
            )
        ]

    def _needed(self, factor: _Factor, computed: set[Column]) -> Columns:
        """The operands' columns that are read later, once these outputs are computed too."""
        pending = [
            scalar
            for column, scalar in self._wanted.items()
            if column not in computed and column not in factor.values
        ]
        return (columns_of(pending) | self._read_by_joins(factor)) & factor.relation.props.columns

    def _keys(self, factor: _Factor) -> dict[Column, Scalar]:
        computable = self._computable(factor)
        keys: dict[Column, Scalar] = {c: c for c in in_order(self._needed(factor, {*computable}))}
        for column in computable:
            if not isinstance(self._wanted[column], AggregateCall):
                keys[column] = self._value(factor, column)
        return keys

    def _read(self, factor: _Factor) -> Columns:
        return self._fan_out.named(frozenset(self._keys(factor)))

    def _has_to_finish(self, factor: _Factor) -> bool:
        return bool(self._finished) and any(
            column in self._finished and column not in factor.values
            for column in self._computable(factor)
        )

    def _shrinks(self, factor: _Factor) -> bool:
        rows = self._context.estimate(factor.relation)
        keys = self._keys(factor).values()
        return bool(keys) and rows.combinations(keys) <= GROUPS_PER_ROW * rows.rows

    def _grouped(self, factor: _Factor) -> _Factor:
        """The factor with one row for each value of what is read later, if that is safe."""
        keys = self._keys(factor)
        grain = self._fan_out.named(frozenset(keys))
        is_last = factor.mask == self._connections.everything
        exact = all(interchangeable(key.type, key.type) for key in keys)
        # With no keys there would be a row even for an empty input, for the joins to multiply.
        is_needless = factor.is_unique_on(grain) and not self._has_to_finish(factor)
        if not exact or is_needless or not (keys or is_last):
            return factor
        values: dict[Column, Scalar] = {}
        calls: dict[Column, Scalar] = {}
        for column in self._computable(factor):
            if column in keys:
                values[column] = column
            else:
                call = self._total(factor, column)
                values[column] = total = Column(column.name, call.type)
                calls[total] = call
        weight = None
        if self._additive - values.keys():
            count = _sum(factor.weight, HUGEINT) if factor.weight else _COUNT_ROWS
            weight = Column("count", count.type)
            calls[weight] = count
        if not keys and not calls:
            return factor
        # These groups must be whole. Groups in pieces would multiply from join to join.
        groups = Aggregate(
            factor.relation,
            (*keys.items(),),
            (*calls.items(),),
            combining=not is_single(factor.mask),
        )
        self.has_grouped |= not is_last
        return _Factor(groups, factor.mask, [grain], weight, values)

    def _total(self, factor: _Factor, column: Column) -> Scalar:
        call = self._wanted[column]
        if column in self._finished:
            return _greatest(factor.values[column]) if column in factor.values else call
        if column not in self._additive:
            return call.with_args([self._value(factor, column)])
        if column not in factor.values and factor.weight is None:
            return call
        return _sum(self._value(factor, column), self._total_type(column))

    def _total_type(self, column: Column) -> SqlType:
        """Counts are multiplied in 128 bits, since a later join may yet drop a huge one."""
        return HUGEINT if column.type is BIGINT else column.type

    def _value(self, factor: _Factor, column: Column) -> Scalar:
        if column in factor.values:
            return factor.values[column]
        scalar = self._wanted[column]
        if not isinstance(scalar, AggregateCall):
            return scalar
        if scalar.name == "count":
            weight = factor.weight or _ONE
            if not scalar.args:
                return weight
            is_null = predicate("is null", scalar.args[0])
            return Call("case", (is_null, Literal(0, weight.type), weight), weight.type)
        weight_of_row = factor.weight if column in self._additive else None
        return _times(scalar.args[0], weight_of_row, column.type)


def _ignores_padding(scalar: Scalar) -> bool:
    """Whether the row of nulls that a left join makes up would add nothing to it."""
    if isinstance(scalar, AggregateCall):
        return bool(strict_columns(scalar.args[0]))
    return type(scalar) is Column


def _carried(call: AggregateCall, value: Scalar) -> Scalar:
    """A total that is the same on all of a group's rows, or null where a left join found none."""
    if call.name == "count":
        return Call("coalesce", (_greatest(value), Literal(0, BIGINT)), BIGINT)
    return _greatest(value)


def _greatest(value: Scalar) -> Scalar:
    return AggregateCall("max", (value,), value.type, detail=False)


def _sum(value: Scalar, type: SqlType) -> Scalar:
    return AggregateCall("sum", (value,), type, detail=False)


def _product(first: Scalar | None, second: Scalar | None) -> Scalar | None:
    return second if first is None else _times(first, second, HUGEINT)


def _times(value: Scalar, weight: Scalar | None, type: SqlType) -> Scalar:
    if weight is None:
        return value
    whole = decimal(type.precision, 0) if type.family is Family.DECIMAL else type
    return Call("*", (_cast(value, type), _cast(weight, whole)), type)


def _cast(value: Scalar, type: SqlType) -> Scalar:
    return value if value.type is type else Call("cast", (value,), type)
