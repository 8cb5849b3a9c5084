"""How many values are left when a call rounds a column's values into buckets."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date, timedelta
from decimal import Decimal
from itertools import pairwise
from math import inf, isfinite

from thalweg.algebra.periods import Period
from thalweg.algebra.scalars import Call, Column, Literal, Scalar
from thalweg.algebra.types import Family

_ROUNDINGS = frozenset({"floor", "ceil", "round", "trunc"})


def bucket_count(call: Call) -> float:
    """An upper bound, such as 10 for `id % 10`, or 101 for `id // 1000` if ids span 100,000."""
    if type(call) is Period:
        return call.grain.cycle * len(set(call.offsets.ahead)) or inf
    if call.name == "%" and call.type.family is Family.INTEGER:
        return _constant(call.args[1]) or inf
    if call.name == "round" and len(call.args) == 2:
        match call.args[1]:
            case Literal(value=int(places)) if abs(places) < 20:
                return _span(call.args[0]) * 10.0**places + 1
        return inf
    is_whole = call.name in _ROUNDINGS or call.type.family is Family.INTEGER
    return _span(call) + 1 if is_whole else inf


def periods_spanned(histogram: Sequence[date], length: timedelta, rows: float) -> float:
    """A few stray times widen the outer buckets, but add no more periods than those have rows."""
    most = rows / max(1, len(histogram) - 1)
    return sum([min(most, (high - low) / length) for low, high in pairwise(histogram)])


def _span(number: Scalar) -> float:
    """The difference between its greatest and least values."""
    match number:
        case Column(field=field) if field and field.statistics.histogram:
            bounds = field.statistics.histogram
            is_number = isinstance(bounds[0], int | float | Decimal)
            span = float(bounds[-1]) - float(bounds[0]) if is_number else inf
            return span if isfinite(span) else inf
        case Call(name=name, args=(inner,)) if name == "cast" or name in _ROUNDINGS:
            return _span(inner)
        case Call(name="+" | "-", args=(inner, Literal())):
            return _span(inner)
        case Call(name="/" | "//" | "*" as name, args=(inner, other)) if factor := _constant(other):
            return _span(inner) * factor if name == "*" else _span(inner) / factor
    return inf


def _constant(scalar: Scalar) -> float | None:
    """The size of a finite number."""
    match scalar:
        case Literal(value=int() | float() | Decimal() as value) if isfinite(value):
            return abs(float(value))
    return None
