"""Split an aggregate into a partial one, and a final one that combines the partial's groups.

    SELECT c.country, avg(o.total)
    FROM customers AS c JOIN shop.orders AS o ON o.customer_id = c.id GROUP BY c.country

The partial aggregate runs on one *side* of the input, here `orders`. It groups by every column of
that side that is read above it:

    SELECT customer_id, sum(total) AS s, count(total) AS n FROM orders GROUP BY customer_id

The final aggregate runs after the join, and computes `sum(s) / sum(n)` by `country`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable

from thalweg.algebra.equality import interchangeable
from thalweg.algebra.properties import Columns, strict_columns
from thalweg.algebra.relations import Aggregate, Relation
from thalweg.algebra.scalars import (
    PICKING,
    VARIANCES,
    AggregateCall,
    Call,
    Column,
    Literal,
    Scalar,
    columns_of,
    in_order,
    is_call,
    only_if,
    predicate,
)
from thalweg.algebra.types import (
    BIGINT,
    DOUBLE,
    HUGEINT,
    TIMESTAMP,
    TIMESTAMPTZ,
    Family,
    SqlType,
    decimal,
)
from thalweg.optimizer.normalize.conditions import movable
from thalweg.optimizer.rules.pooled_variance import can_pool, pooled_variance
from thalweg.optimizer.sites import Sites

IGNORE_REPEATS = frozenset({"min", "max", "bool_and", "bool_or"})
_NUMBERS = frozenset({Family.INTEGER, Family.DECIMAL, Family.FLOAT, Family.DOUBLE})
BY_EXTREME = {"arg_max": "max", "arg_min": "min"}
_DIVISIBLE = IGNORE_REPEATS | VARIANCES | PICKING | {"sum", "count", "avg", "grouping"}
_MAX_KEY_DEPTH = 10  # of a key that is taken apart


class _Indivisible(Exception):
    """The aggregate cannot be computed from partial groups."""


class Split:
    """The two halves of an aggregate. `Split.of` makes one, if that gives the same answer."""

    def __init__(
        self, aggregate: Aggregate, side: Columns, padded: bool, not_null: Columns
    ) -> None:
        self._aggregate = aggregate
        self._not_null = not_null
        self._side = side
        self._padded = padded  # the side is the right of a left join, so a group may be missing
        # What the partial aggregate computes, each with the column that holds it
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
            may_compute_keys = aggregate.sets is None and not padded

            def at_source(key: Scalar) -> bool:
                return may_compute_keys and all(sites.evaluates(home, key) for home in homes)

            keys = [(column, split._key(key, at_source)) for column, key in aggregate.keys]
            calls = [
                (column, split._combined(call, at_source)) for column, call in aggregate.aggregates
            ]
        except _Indivisible:
            return None
        # A partial with no keys has a row even for an empty input. That row is harmless only if
        # the final aggregate has no keys either, and does nothing but combine the partial's totals.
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
        return columns_of([term for call in calls for term in _case_results(call) or call.args])

    @property
    def final_columns(self) -> Columns:
        return columns_of(self._aggregate.scalars())

    @property
    def final_scalars(self) -> Iterable[Scalar]:
        return self._aggregate.scalars()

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

    def _key(self, key: Scalar, at_source: Callable[[Scalar], bool]) -> Scalar:
        """The final aggregate's key.

        For `GROUP BY 'Q' || quarter(day)`, the partial groups by as much of that as its source can
        compute: by all of it, by `quarter(day)`, or by `day`. The final aggregate does the rest.
        """
        if key.volatile:
            raise _Indivisible
        # The final aggregate takes 0.0 and -0.0 for one key too, and arithmetic keeps them equal.
        return self._part_of_key(key, at_source, zeros_are_alike=True)

    def _part_of_key(
        self, part: Scalar, at_source: Callable[[Scalar], bool], zeros_are_alike: bool
    ) -> Scalar:
        if not (isinstance(part, Call) and part.columns & self._side):
            self._group_by(part.columns)
            return part
        exact = interchangeable(part.type, part.type) or (part.type is DOUBLE and zeros_are_alike)
        if exact and part.columns <= self._side and movable(part) and at_source(part):
            return self._keys.setdefault(part, Column("key", part.type))
        # A time stays as it is stored, for `by_periods` to find.
        has_times = any(arg.type in (TIMESTAMP, TIMESTAMPTZ) for arg in part.args)
        if type(part) is not Call or part.depth > _MAX_KEY_DEPTH or has_times:
            self._group_by(part.columns)
            return part
        zeros_are_alike &= part.name in ("+", "-", "*")
        return part.with_args([self._part_of_key(a, at_source, zeros_are_alike) for a in part.args])

    def _combined(self, call: Scalar, at_source: Callable[[Scalar], bool]) -> Scalar:
        """What the final aggregate computes in place of a call.

        Call                        Partial                 Final
        sum(x), min(x), max(x)      the same, as p          sum(p), min(p), max(p)
        count(x)                    count(x) AS n           coalesce(sum(n), 0)
        avg(x)                      sum(x) AS s, and n      sum(s) / sum(n)
        stddev(x), variance(x)      see `pooled_variance`
        arg_max(a, x)               the same, and max(x)    arg_max of those two
        any_value(x)                min(x) AS p             any_value(p)
        count(DISTINCT x)           GROUP BY x              count(DISTINCT x)
        max(y), of another side     nothing                 max(y)
        """
        if not isinstance(call, AggregateCall) or not is_divisible(call):
            raise _Indivisible
        if call.name == "grouping":
            return call
        is_on_side = _reads_only(self._side, call)
        # `sum(coalesce(x, 1))` also counts the rows that a left join pads, which the partial lacks.
        reads_padding = self._padded and call.args and not strict_columns(call.args[0])
        if not is_on_side or reads_padding or call.distinct:
            if _counts_repeats(call):
                return self._case_of_sums(call)
            self._group_by(call.columns)
            return call
        if call.name in ("sum", "count") and (total := self._total_of_arms(call, at_source)):
            return total
        if call.name in IGNORE_REPEATS and len(call.args) == 1:
            return call.with_args([self._partial(call)])
        if call.name == "sum":
            return call.with_args([self._partial(call)])
        if call.name in VARIANCES:
            return pooled_variance(call, _sum_type(call.args[0].type), self._partial)
        if call.name in BY_EXTREME and call.args[1].type.family is not Family.OTHER:
            extreme = extreme_of(call, self._not_null)
            return call.with_args([self._partial(call), self._partial(extreme)])
        if call.name == "any_value" and call.type.family is not Family.OTHER:
            least = AggregateCall("min", call.args, call.type, detail=False)
            return call.with_args([self._partial(least)])
        if call.name == "count":
            return _as_count(self._total_count(call))
        if call.name == "avg":
            type = _sum_type(call.args[0].type)
            partial = self._partial(AggregateCall("sum", call.args, type, detail=False))
            total = AggregateCall("sum", [partial], partial.type)
            count = self._total_count(AggregateCall("count", call.args, BIGINT, detail=False))
            return Call("/", [Call("cast", [total], DOUBLE), Call("cast", [count], DOUBLE)], DOUBLE)
        raise _Indivisible

    def _case_of_sums(self, call: AggregateCall) -> Scalar:
        """Sum the results of a CASE on this side, and test its conditions above the join.

            sum(CASE WHEN c.vip THEN o.total ELSE 0 END)

        becomes `sum(CASE WHEN c.vip THEN s ELSE 0 END)`, where the partial has `sum(total) AS s`.
        That is valid because `c.vip` is the same for all the rows of a partial group.
        """
        results = _case_results(call)
        if not results or self._padded or not columns_of(results) <= self._side:
            raise _Indivisible
        args = list(call.args[0].args)  # WHEN, THEN, WHEN, THEN, ..., ELSE
        for position, arg in enumerate(args):
            is_condition = position % 2 == 0 and position < len(args) - 1
            if is_condition:
                self._group_by(arg.columns)
            elif isinstance(arg, Literal) and not arg.value:  # 0 and NULL are their own sums
                args[position] = Literal(arg.value, call.type if arg.value is None else arg.type)
            elif _sum_type(arg.type) is call.type:
                args[position] = self._partial(AggregateCall("sum", [arg], call.type))
            else:
                raise _Indivisible
        return call.with_args([Call("case", args, call.type)])

    def _total_of_arms(
        self, call: AggregateCall, at_source: Callable[[Scalar], bool]
    ) -> Scalar | None:
        """If only DuckDB can test a CASE's conditions, the partial groups by what they read.

        `count(*) FILTER (hour(placed) < 12)` becomes `sum(CASE WHEN hour(placed) < 12 THEN n END)`.
        """
        may_group = self._aggregate.sets is None and not self._padded
        if not (may_group and call.args and is_call(call.args[0], "case")):
            return None
        args = list(call.args[0].args)  # WHEN, THEN, WHEN, THEN, ..., ELSE
        conditions, arms = args[:-1:2], [*args[1::2], args[-1]]
        can_group = all(interchangeable(c.type, c.type) for c in columns_of(conditions))
        if not can_group or all(map(at_source, conditions)):
            return None
        if not all(_has_plain_total(call, arm) for arm in arms):
            return None
        args[:-1:2] = [self._part_of_key(test, at_source, False) for test in conditions]
        *args[1::2], args[-1] = [self._total_of_arm(call, arm) for arm in arms]
        chosen = Call("case", args, call.type)
        if call.name == "sum":
            return call.with_args([chosen])
        return _as_count(AggregateCall("sum", [chosen], HUGEINT))

    def _total_of_arm(self, call: AggregateCall, arm: Scalar) -> Scalar:
        if not isinstance(arm, Literal):
            return self._partial(call.with_args([arm]))
        if arm.value is None:
            return Literal(None, call.type)
        rows = self._partial(AggregateCall("count", (), BIGINT, detail=False))
        if call.name == "count":
            return rows
        return Call("cast", [rows if arm.value else Literal(0, BIGINT)], call.type)

    def _partial(self, call: AggregateCall) -> Column:
        return self._calls.setdefault(call, Column(call.name, call.type))

    def _total_count(self, count: AggregateCall) -> Scalar:
        """The sum of the partial counts.

        In `customers LEFT JOIN orders`, a customer with no orders has no partial count, but adds 1
        to `count(*)`.
        """
        every_row = count.args and _never_null(count.args[0], self._not_null)
        partial: Scalar = self._partial(count.with_args(()) if every_row else count)
        if self._padded and not count.args:
            partial = Call("coalesce", [partial, Literal(1, BIGINT)], BIGINT)
        return AggregateCall("sum", [partial], HUGEINT)


def is_divisible(call: Scalar) -> bool:
    """Whether the call can be computed from its values over parts of a group."""
    divisible = isinstance(call, AggregateCall) and (call.distinct or call.name in _DIVISIBLE)
    if divisible and isinstance(call, AggregateCall) and call.name in VARIANCES | PICKING:
        # DuckDB gives a constant, or a value of another kind, the type that the function wants.
        divisible = all(arg.columns and arg.type.family is not Family.NULL for arg in call.args)
        own = call.args[0].type
        divisible &= can_pool(own) if call.name in VARIANCES else call.type is own
    return divisible and all(map(movable, call.args))


def picks_a_row(call: Scalar) -> bool:
    return isinstance(call, AggregateCall) and call.name in BY_EXTREME and is_divisible(call)


def picks_rows(aggregate: Aggregate) -> bool:
    """Whether it has an `arg_max` or `arg_min`, of which a source can do most in two passes."""
    return any(picks_a_row(call) for _, call in aggregate.aggregates)


def extreme_of(call: AggregateCall, not_null: Columns) -> AggregateCall:
    """The `x` of the row that `arg_max(a, x)` picks. It skips rows in which `a` is null."""
    picked, ranked = call.args
    present = [] if picked in not_null else [predicate("is not null", picked)]
    name = BY_EXTREME[call.name]
    return AggregateCall(name, [only_if(present, ranked)], ranked.type, detail=False)


def _as_count(total: Scalar) -> Scalar:
    return Call("cast", [Call("coalesce", [total, Literal(0, HUGEINT)], HUGEINT)], BIGINT)


def _has_plain_total(call: AggregateCall, arm: Scalar) -> bool:
    """Whether the call over one result of its CASE is a count, or a sum of the same type."""
    if isinstance(arm, Literal):
        is_tally = arm.value in (None, 0, 1) and arm.type.family is not Family.TEXT
        return call.name == "count" or is_tally
    if type(arm) is not Column:
        return False
    is_number = arm.type.family in _NUMBERS and (arm.type.bounds is None or arm.type.width <= 8)
    return call.name == "count" or (is_number and _sum_type(arm.type) is call.type)


def _reads_only(side: Columns, call: Scalar) -> bool:
    return call.columns <= side and (not call.args or bool(call.columns))


def _never_null(scalar: Scalar, not_null: Columns) -> bool:
    if type(scalar) is Call and scalar.name in ("+", "-", "*", "/"):
        return all(_never_null(arg, not_null) for arg in scalar.args)
    return scalar in not_null or (type(scalar) is Literal and scalar.value is not None)


def _counts_repeats(call: Scalar) -> bool:
    """Whether seeing a row twice changes the result."""
    if not isinstance(call, AggregateCall) or call.distinct:
        return False
    return call.name not in IGNORE_REPEATS and call.name != "grouping"


def _case_results(call: Scalar) -> list[Scalar]:
    """The THEN and ELSE values of `sum(CASE ...)`. Empty for other calls, or for constants."""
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
