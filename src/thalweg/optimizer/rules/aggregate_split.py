"""An aggregate as a partial one over some of its input's columns, and one that combines those."""

from __future__ import annotations

from thalweg.algebra.equality import interchangeable
from thalweg.algebra.properties import Columns, strict_columns
from thalweg.algebra.relations import Aggregate, Relation
from thalweg.algebra.scalars import (
    AggregateCall,
    Call,
    Column,
    Literal,
    Scalar,
    columns_of,
    in_order,
    is_call,
)
from thalweg.algebra.types import BIGINT, DOUBLE, HUGEINT, Family, SqlType, decimal
from thalweg.optimizer.normalize.conditions import movable
from thalweg.optimizer.sites import Sites

_IGNORE_REPEATS = frozenset({"min", "max", "bool_and", "bool_or"})
_DIVISIBLE = _IGNORE_REPEATS | {"sum", "count", "avg", "grouping"}


class _Indivisible(Exception):
    pass


class Split:
    def __init__(self, aggregate: Aggregate, side: Columns, padded: bool, present: Columns) -> None:
        self._aggregate = aggregate
        self._present = present  # the side's columns that are never null
        self._side = side
        self._padded = padded  # the side is the right of a left join, so a group may be missing
        self._keys: dict[Scalar, Column] = {}
        self._calls: dict[Scalar, Column] = {}

    @classmethod
    def of(
        cls,
        aggregate: Aggregate,
        side: Columns,
        joined_on: Columns,
        sites: Sites,
        input: Relation,
        padded: bool = False,
    ) -> Split | None:
        split = cls(aggregate, side, padded, input.props.not_null)
        homes = sites.locate(input).homes
        try:
            split._group_by(joined_on)
            whole = aggregate.sets is None and not padded
            keys = [
                (c, split._key(k, whole and all(sites.evaluates(home, k) for home in homes)))
                for c, k in aggregate.keys
            ]
            calls = [(column, split._combined(call)) for column, call in aggregate.aggregates]
        except _Indivisible:
            return None
        # With no keys the partial has a row even for no input, which only its totals allow for.
        totals = calls and all(_reads_only(side, call) for _, call in aggregate.aggregates)
        if not split._keys and (aggregate.keys or padded or not totals):
            return None
        split._aggregate = aggregate.replace(
            keys=tuple(keys), aggregates=tuple(calls), combining=True
        )
        return split

    @staticmethod
    def summed_columns(aggregate: Aggregate) -> Columns:
        """The columns that the partial aggregate's side must hold."""
        calls = [call for _, call in aggregate.aggregates if _counts_repeats(call)]
        return columns_of([term for call in calls for term in _choices(call) or call.args])

    @property
    def final_columns(self) -> Columns:
        return columns_of(self._aggregate.scalars())

    def partial(self, input: Relation) -> Aggregate:
        keys = tuple([(column, key) for key, column in self._keys.items()])
        calls = tuple([(column, call) for call, column in self._calls.items()])
        return Aggregate(input, keys, calls, partial=True)

    def final(self, input: Relation) -> Aggregate:
        return self._aggregate.with_inputs([input])

    def _group_by(self, columns: Columns) -> None:
        for column in in_order(columns & self._side):
            if not interchangeable(column.type, column.type):
                raise _Indivisible
            self._keys[column] = column

    def _key(self, key: Scalar, at_source: bool) -> Scalar:
        if key.volatile:
            raise _Indivisible
        computable = at_source and movable(key) and interchangeable(key.type, key.type)
        if computable and key.args and key.columns and key.columns <= self._side:
            return self._keys.setdefault(key, Column("key", key.type))
        self._group_by(key.columns)
        return key

    def _combined(self, call: Scalar) -> Scalar:
        if not isinstance(call, AggregateCall) or not is_divisible(call):
            raise _Indivisible
        if call.name == "grouping":
            return call
        ours = _reads_only(self._side, call)
        if self._padded and call.args and not strict_columns(call.args[0]):
            ours = False
        if not ours or call.distinct:
            if _counts_repeats(call):
                return self._chosen_sums(call)
            self._group_by(call.columns)
            return call
        if call.name in _IGNORE_REPEATS and len(call.args) == 1:
            return call.with_args([self._partial(call)])
        if call.name == "sum":
            return call.with_args([self._partial(call)])
        if call.name == "count":
            count = self._total_count(call)
            return Call("cast", [Call("coalesce", [count, Literal(0, HUGEINT)], HUGEINT)], BIGINT)
        if call.name == "avg":
            partial = self._partial(AggregateCall("sum", call.args, _sum_type(call.args[0].type)))
            total = AggregateCall("sum", [partial], partial.type)
            count = self._total_count(AggregateCall("count", call.args, BIGINT))
            return Call("/", [Call("cast", [total], DOUBLE), Call("cast", [count], DOUBLE)], DOUBLE)
        raise _Indivisible

    def _chosen_sums(self, call: AggregateCall) -> Scalar:
        """`sum(CASE WHEN c THEN x END)`, where c is alike in a whole group, chooses among sums."""
        choices = _choices(call)
        if not choices or self._padded or not columns_of(choices) <= self._side:
            raise _Indivisible
        args = list(call.args[0].args)
        for position, arg in enumerate(args):
            if position % 2 == 0 and position < len(args) - 1:
                self._group_by(arg.columns)
            elif isinstance(arg, Literal) and not arg.value:
                args[position] = Literal(arg.value, call.type if arg.value is None else arg.type)
            elif _sum_type(arg.type) is call.type:
                args[position] = self._partial(AggregateCall("sum", [arg], call.type))
            else:
                raise _Indivisible
        return call.with_args([Call("case", args, call.type)])

    def _partial(self, call: AggregateCall) -> Column:
        return self._calls.setdefault(call, Column(call.name, call.type))

    def _total_count(self, count: AggregateCall) -> Scalar:
        every_row = count.args and _never_null(count.args[0], self._present)
        partial: Scalar = self._partial(count.with_args(()) if every_row else count)
        if self._padded and not count.args:  # the padded row is a row too
            partial = Call("coalesce", [partial, Literal(1, BIGINT)], BIGINT)
        return AggregateCall("sum", [partial], HUGEINT)


def is_divisible(call: Scalar) -> bool:
    """Whether the call can be computed from its values over parts of a group."""
    divisible = isinstance(call, AggregateCall) and (call.distinct or call.name in _DIVISIBLE)
    return divisible and all(map(movable, call.args))


def _reads_only(side: Columns, call: Scalar) -> bool:
    return call.columns <= side and (not call.args or bool(call.columns))


def _never_null(scalar: Scalar, present: Columns) -> bool:
    if type(scalar) is Call and scalar.name in ("+", "-", "*", "/"):
        return all(_never_null(arg, present) for arg in scalar.args)
    return scalar in present or (type(scalar) is Literal and scalar.value is not None)


def _counts_repeats(call: Scalar) -> bool:
    """Whether seeing a row twice changes the result."""
    if not isinstance(call, AggregateCall) or call.distinct:
        return False
    return call.name not in _IGNORE_REPEATS and call.name != "grouping"


def _choices(call: Scalar) -> list[Scalar]:
    """What a sum of a CASE may add up, unless it adds only constants."""
    if (
        not isinstance(call, AggregateCall)
        or call.name != "sum"
        or not is_call(call.args[0], "case")
    ):
        return []
    args = call.args[0].args
    results = [*args[1::2], args[-1]]
    return results if columns_of(results) else []


def _sum_type(type: SqlType) -> SqlType:
    if type.family is Family.INTEGER and type.width <= 8:
        return HUGEINT
    if type.family is Family.DECIMAL:
        return decimal(38, type.scale)
    if type.family in (Family.FLOAT, Family.DOUBLE):
        return DOUBLE
    raise _Indivisible
