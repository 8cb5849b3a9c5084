"""The share of a column's values that lie in the ranges which another input's rows give."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, date, datetime, time
from decimal import Decimal
from math import exp, inf
from statistics import fmean
from typing import Any

from thalweg.algebra.runtime_filters import Elements, Span
from thalweg.algebra.scalars import Call, Column, Interval, Literal, Scalar, Verbatim, is_call
from thalweg.algebra.types import DATE, Family
from thalweg.optimizer.bounds.number_lines import DAY, SECOND
from thalweg.optimizer.bounds.solving import is_open
from thalweg.optimizer.estimates.estimate import Estimate
from thalweg.optimizer.estimates.selectivity import position
from thalweg.optimizer.loose_keys import all_keys
from thalweg.optimizer.tuning import LIST_LENGTH, RANGE_SHARE, RANGES_SHARE, UNKNOWN_SHARE

_QUANTILES = (0.0, 0.25, 0.5, 0.75, 1.0)
_FEW_RANGES = 100  # which cost little however they merge
_HARDLY_ANY = 1e-9
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ARITHMETIC = {"+": float.__add__, "-": float.__sub__, "*": float.__mul__}
_NEAR_FIRST = frozenset({"cast", "try_cast", "coalesce", "greatest", "least"})


def range_share(operand: Scalar, span: Span, supplier: Estimate, values: float) -> float:
    """Of an operand with so many distinct values.

    A bound's columns are taken to rise together, so that the median start goes with the median end.
    """
    if is_open(span.low) and is_open(span.high):
        return _HARDLY_ANY  # it is offered only for an input that seems empty
    is_one_sided = is_open(span.low) or is_open(span.high)
    own, count = _known_values(operand), supplier.combinations([span])
    samples = [_positions(span, own, quantile) for quantile in _QUANTILES] if own else []
    ends = [pair for pair in samples if pair]
    if not ends:
        width = _constant_width(span, own)
        each = RANGE_SHARE if width is None else max(width, 1 / values)
        return UNKNOWN_SHARE if is_one_sided else min(RANGES_SHARE, count * each)
    hull = max(high for _, high in ends) - min(low for low, _ in ends)
    each = max(fmean(high - low for low, high in ends), 1 / values)
    # One row decides how far an open range reaches, and a filter may have dropped that row.
    most = RANGES_SHARE if is_one_sided and _is_filtered(supplier, span) else 1.0
    return min(most, count * each, max(hull, each))


def merged_count(span: Span, supplier: Estimate) -> float:
    """How many ranges are left once those that overlap are merged."""
    if is_open(span.low) or is_open(span.high):
        return 1.0
    count = supplier.combinations([span])
    ends = [(_typical(span.low, q, {}), _typical(span.high, q, {})) for q in _QUANTILES]
    known = [(low, high) for low, high in ends if low is not None and high is not None]
    if count < _FEW_RANGES or not known:
        return count
    hull = max(high for _, high in known) - min(low for low, _ in known)
    width = fmean(max(high - low, 0.0) for low, high in known)
    if not 0 < hull < inf:
        return count
    # A range begins anew if no other covers its start.
    return max(1.0, count * exp(-count * width / hull))


def _is_filtered(supplier: Estimate, span: Span) -> bool:
    known = [(c, c.field.statistics.distinct or 0.0) for c in span.columns if c.field]
    return any(supplier.spread(column).distinct < distinct for column, distinct in known)


def _positions(span: Span, own: tuple[float, ...], quantile: float) -> tuple[float, float] | None:
    """The share of the operand's values below each bound of a typical range."""
    ends = []
    for bound, open_end in (span.low, 0.0), (span.high, 1.0):
        if is_open(bound):
            ends.append(open_end)
        elif (value := _typical(bound, quantile, {})) is None:
            return None
        else:
            ends.append(position(own, value))
    return ends[0], ends[1]


def _constant_width(span: Span, own: tuple[float, ...]) -> float | None:
    """The share within a band around one unknown value, were that the operand's median."""
    if not own or len(span.columns) != 1:
        return None
    assumed = dict.fromkeys(span.columns, own[len(own) // 2])
    low, high = (_typical(bound, 0.5, assumed) for bound in (span.low, span.high))
    return None if low is None or high is None else position(own, high) - position(own, low)


def _known_values(scalar: Scalar) -> tuple[float, ...]:
    """Some of a column's values, in order, as numbers."""
    if type(scalar) is not Column or scalar.field is None:
        return ()
    statistics = scalar.field.statistics
    numbers = map(_number, statistics.histogram or statistics.common)
    return tuple(sorted([number for number in numbers if number is not None]))


def _typical(scalar: Scalar, quantile: float, assumed: dict[Column, float]) -> float | None:
    """Roughly the scalar's value, with each column at that quantile. Times are microseconds."""
    if isinstance(scalar, Literal):
        return _number(scalar.value)
    if isinstance(scalar, Column):
        values = () if scalar in assumed else _known_values(scalar)
        return values[round(quantile * (len(values) - 1))] if values else assumed.get(scalar)
    assert isinstance(scalar, Call)
    if not scalar.args:
        return None
    first = _typical(scalar.args[-1 if scalar.name == "date_trunc" else 0], quantile, assumed)
    if first is None:
        return None
    if type(scalar) is Verbatim:
        return None if scalar.detail is None else first + float(scalar.detail)
    if scalar.name in _ARITHMETIC and len(scalar.args) == 2:
        second = _typical(scalar.args[1], quantile, assumed)
        adds_days = scalar.type is DATE and scalar.args[1].type.family is Family.INTEGER
        return (
            None
            if second is None
            else _ARITHMETIC[scalar.name](first, second * (DAY if adds_days else 1))
        )
    if scalar.name == "negate":
        return -first
    if scalar.name == "epoch":
        return first / SECOND
    return first if scalar.name in _NEAR_FIRST or scalar.name == "date_trunc" else None


def _number(value: Any) -> float | None:
    if isinstance(value, Interval):
        return float((value.months * 30 + value.days) * DAY + value.microseconds)
    if isinstance(value, date):
        moment = value if isinstance(value, datetime) else datetime.combine(value, time())
        return (moment.replace(tzinfo=UTC) - _EPOCH).total_seconds() * SECOND
    return float(value) if isinstance(value, int | float | Decimal) else None


def band_selectivity(conditions: Sequence[Scalar], left: Estimate, right: Estimate) -> float | None:
    """The share of pairs that pass, if the conditions keep a column of one side in a closed range.

    Taken one by one, its two bounds would seem to keep a fifth of all pairs.
    """
    if any(is_call(condition, "=") for condition in conditions):
        return None  # the range is then likely to lie where that key's rows do
    for own, other in (left, right), (right, left):
        columns = frozenset(own.spreads), frozenset(other.spreads)
        for operand, key in all_keys(conditions, *columns):
            values = own.spread(operand).domain
            if type(key) is Elements:
                return min(1.0, LIST_LENGTH / values)
            if type(key) is Span and not (is_open(key.low) or is_open(key.high)):
                return range_share(operand, key, Estimate(1.0, other.spreads), values)
    return None
