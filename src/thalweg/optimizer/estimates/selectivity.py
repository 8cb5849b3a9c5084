"""The share of rows that pass a condition, from the statistics of its columns."""

from __future__ import annotations

import operator
import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from datetime import date
from decimal import Decimal
from math import ceil, prod
from typing import Any

from thalweg.algebra.parameters import reads_freely
from thalweg.algebra.scalars import Attempt, Call, Column, Literal, Recheck, Scalar, is_call
from thalweg.algebra.tables import Statistics
from thalweg.cancellation import checkpoint
from thalweg.optimizer.estimates.estimate import Estimate, Spread
from thalweg.optimizer.estimates.new_rows import is_past_the_end, share_past_the_end
from thalweg.optimizer.tuning import (
    COLUMN_COMPARISON_SHARE,
    FUNCTION_RESULTS,
    HAVING_SHARE,
    PATTERN_SHARE,
    UNKNOWN_SHARE,
    WATERMARK_SHARE,
)

_NEARLY_ALL = 0.9
_SAMPLED_VALUES = 10_000
_BOUNDS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_RESPELLINGS = frozenset({"lower", "upper", "trim", "ltrim", "rtrim"})  # which keep values apart
_NO_STATISTICS = Statistics()


def compared_column(condition: Scalar) -> Column | None:
    """The column, if the condition is one that its statistics answer well."""
    if type(condition) is Call and (
        condition.name in _BOUNDS or condition.name in ("=", "<>", "in")
    ):
        column = condition.args[0]
        if type(column) is Column and type(condition.args[-1]) is Literal:
            return column
    return None


def value_test(column: Column, conditions: Sequence[Scalar]) -> Callable[[Any], bool]:
    """Tells whether a value of a column passes conditions of which it is the `compared_column`."""
    tests: list[tuple[Callable[[Any, Any], bool], Any]] = []
    for condition in conditions:
        assert isinstance(condition, Call)
        constants = [
            arg.value
            for arg in condition.args[1:]
            if type(arg) is Literal and _is_comparable(column, arg)
        ]
        if condition.name in ("=", "in"):
            tests.append((lambda value, listed: value in listed, frozenset(constants)))
        elif constants:
            tests.append((_BOUNDS.get(condition.name, operator.ne), constants[0]))
    return lambda value: all(test(value, constant) for test, constant in tests)


def _is_comparable(column: Column, constant: Literal) -> bool:
    return constant.value is not None and constant.type.family is column.type.family


def well_known(condition: Scalar) -> bool:
    """Whether statistics answer it about as well as a sample would."""
    if type(condition) is not Call:
        return False
    if condition.name in ("and", "or", "not"):
        return all(map(well_known, condition.args))
    if condition.name == "like" and type(condition.args[1]) is Literal:
        return sum(_statistics(condition.args[0]).common.values()) > _NEARLY_ALL
    return condition.name in ("is null", "is not null") or compared_column(condition) is not None


@reads_freely
def selectivity(conditions: Iterable[Scalar], input: Estimate) -> float:
    """Conditions count as independent, except for bounds on one column."""
    share = 1.0
    intervals: dict[Column, tuple[float, float]] = {}
    bounds: dict[Column, list[Scalar]] = {}
    for condition in conditions:
        checkpoint()
        column = compared_column(condition)
        if column is None or (below := _share_below(column, condition)) is None:
            share *= _selectivity(condition, input)
            continue
        bounds.setdefault(column, []).append(condition)
        low, high = intervals.get(column, (0.0, 1 - _statistics(column).null_fraction))
        upper = isinstance(condition, Call) and condition.name[0] == "<"
        intervals[column] = (low, min(high, below)) if upper else (max(low, below), high)
    for column, (low, high) in intervals.items():
        least = 0.5 / input.spread(column).domain
        share *= max(high - low, least, share_past_the_end(column, bounds[column]))
    return min(share, 1.0)


@reads_freely
def shares_between(column: Column, conditions: Iterable[Scalar]) -> tuple[float, float] | None:
    """The shares of a column's values below the two ends of the range that the conditions leave."""
    low, high = 0.0, 1.0
    for condition in conditions:
        if isinstance(condition, Call) and (below := _share_below(column, condition)) is not None:
            is_upper = condition.name[0] == "<"
            low, high = (low, min(high, below)) if is_upper else (max(low, below), high)
    return None if (low, high) == (0.0, 1.0) else (low, high)


def _selectivity(condition: Scalar, input: Estimate) -> float:
    if type(condition) is Literal:
        return 1.0 if condition.value else 0.0
    if type(condition) is Recheck:
        return 1.0
    if type(condition) is Attempt:
        return _selectivity(condition.args[0], input)
    if type(condition) is Column:
        return float(_statistics(condition).common.get(True, 0.5))
    if type(condition) is not Call or not condition.args:
        return UNKNOWN_SHARE
    operand, *others = condition.args
    match condition.name:
        case "and":
            return selectivity(condition.args, input)
        case "or":
            return 1 - prod([1 - selectivity((arg,), input) for arg in condition.args])
        case "coalesce":
            return _selectivity(operand, input)
        case "not":
            return max(1 - selectivity(condition.args, input), 0.01)
        case "=" | "is not distinct from" | "in":
            return _membership(operand, others, input)
        case "<>" | "is distinct from":
            return max(1 - _equality(operand, others[0], input), 0.01)
        case "is null":
            return _statistics(operand).null_fraction or 0.01
        case "is not null":
            return 1 - _statistics(operand).null_fraction
        case "like" | "ilike":
            return _pattern(_statistics(operand), others[0], condition.name == "ilike")
        case name if name in _BOUNDS:
            if type(operand) is Column and operand.field is None and not others[0].columns:
                share = _share_of_run(input.spread(operand), condition.name, others[0])
                return HAVING_SHARE if share is None else share
            for column, bound in (condition.args, condition.args[::-1]):
                grows = abs(_statistics(column).correlation) > _NEARLY_ALL
                if grows and bound.columns and input.spread(bound).distinct <= 1:
                    return WATERMARK_SHARE
            return COLUMN_COMPARISON_SHARE if others[0].columns else UNKNOWN_SHARE
    # Such as a Python function. If it keeps more, its keys are dropped at little cost.
    is_search = len(condition.columns) == 1 and condition.fallible
    return PATTERN_SHARE if is_search else UNKNOWN_SHARE


def _share_of_run(values: Spread, comparison: str, bound: Scalar) -> float | None:
    """The share on one side of a constant, of integers with few gaps between them, as ranks are."""
    if not (values.extent and type(bound) is Literal and isinstance(bound.value, int)):
        return None
    low, high = values.extent
    count = high - low + 1
    if values.domain < count / 2:
        return None
    below = min(max((bound.value - low + (comparison in ("<=", ">"))) / count, 0.0), 1.0)
    return max(below, 1 / count) if comparison[0] == "<" else max(1 - below, HAVING_SHARE)


def _statistics(scalar: Scalar) -> Statistics:
    return scalar.field.statistics if type(scalar) is Column and scalar.field else _NO_STATISTICS


def _membership(operand: Scalar, values: Sequence[Scalar], input: Estimate) -> float:
    """Of a long list, evenly spaced values stand for the rest."""
    if not values:
        return 0.0
    sample = values[:: ceil(len(values) / _SAMPLED_VALUES)]
    sampled_share = sum([_equality(operand, value, input) for value in sample])
    return min(1.0, sampled_share * (len(values) / len(sample)))


def _equality(operand: Scalar, value: Scalar, input: Estimate) -> float:
    statistics, domain = _statistics(operand), input.spread(operand).domain
    if type(value) is not Literal:
        return 1 / max(domain, input.spread(value).domain)
    if type(operand) is not Column:
        if type(operand) is Call and operand.name in _RESPELLINGS and len(operand.columns) == 1:
            return 1 / domain
        return _prefix(operand, value) or 1 / min(domain, FUNCTION_RESULTS)
    known = (not statistics.histogram and len(statistics.common)) or statistics.distinct
    if not known and operand.field is None and input.spread(operand).extent:
        return 1 / domain
    if not known:  # a column that is worth comparing with a constant has few values, or an index
        return 1 / min(domain, FUNCTION_RESULTS) if domain < input.rows else 1 / domain
    if domain < 0.4 * known:  # already filtered
        return 1 / domain
    if _is_comparable(operand, value) and is_past_the_end(operand, value.value):
        return 1 / domain
    return _frequency(statistics, value.value)


def _prefix(operand: Scalar, value: Literal) -> float | None:
    """The share of a column whose first characters are these, if that is what is asked."""
    if not (is_call(operand, "substring") or is_call(operand, "left")):
        return None
    column, *bounds = operand.args
    numbers = [bound.value if type(bound) is Literal else None for bound in bounds]
    if not isinstance(value.value, str) or numbers not in (
        [len(value.value)],
        [1, len(value.value)],
    ):
        return None
    return _pattern(_statistics(column), Literal(f"{value.value}%", value.type), False)


def _frequency(statistics: Statistics, value: Any) -> float:
    common = statistics.common
    if value in common:
        return common[value]
    rest = 1 - statistics.null_fraction - sum(common.values())
    return max(rest, 1e-4) / max((statistics.distinct or 200) - len(common), 1)


def _share_below(column: Column, bound: Scalar) -> float | None:
    """The share of rows on the low side of a bound, if the column's values are known."""
    statistics, constant = _statistics(column), bound.args[-1]
    if (
        not isinstance(bound, Call)
        or bound.name not in _BOUNDS
        or not isinstance(constant, Literal)
    ):
        return None
    if not _is_comparable(column, constant):
        return None
    common, histogram, value = statistics.common, statistics.histogram, constant.value
    if not common and len(histogram) < 2:
        return None
    below = sum([share for known, share in common.items() if known < value])
    if len(histogram) > 1:
        rest = 1 - statistics.null_fraction - sum(common.values())
        below += rest * position(histogram, value)
    return below + (_frequency(statistics, value) if bound.name in ("<=", ">") else 0.0)


def position(histogram: tuple[Any, ...], value: Any) -> float:
    """The share of a histogram's values that lie below a value."""
    bucket = bisect_left(histogram, value)
    if bucket == 0 or bucket == len(histogram):
        return float(bucket > 0)
    low, high = histogram[bucket - 1], histogram[bucket]
    measurable = isinstance(value, int | float | Decimal | date) and low < high
    within = float((value - low) / (high - low)) if measurable else 0.5
    return (bucket - 1 + (within if 0 <= within <= 1 else 0.5)) / (len(histogram) - 1)


def _pattern(statistics: Statistics, pattern: Scalar, ignore_case: bool) -> float:
    """Common values and histogram bounds are a small sample to try the pattern on."""
    if not isinstance(pattern, Literal) or not isinstance(pattern.value, str):
        return PATTERN_SHARE
    pieces = pattern.value.split("%")
    if len(pieces) > 4:  # matching could backtrack for long
        return PATTERN_SHARE
    regex = ".*".join(re.escape(piece).replace("_", ".") for piece in pieces)
    matches = re.compile(regex, re.DOTALL | (re.IGNORECASE if ignore_case else 0)).fullmatch
    common = sum([share for value, share in statistics.common.items() if matches(str(value)[:200])])
    rest = 1 - statistics.null_fraction - sum(statistics.common.values())
    hits = sum([1 for value in statistics.histogram if matches(str(value)[:200])])
    share = (hits + 0.3) / (len(statistics.histogram) + 0.3 / PATTERN_SHARE)
    return max(common + rest * share, 1e-6)
