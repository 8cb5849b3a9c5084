"""Solve a comparison for one side's column.

    abs(t.a - s.b) < 5          t.a lies from s.b - 4 to s.b + 4
    t.ts::DATE = s.day          t.ts lies from that midnight until just before the next

The calls around the column are undone from the outside in. Every row that passes the comparison
lies in the range, and some that do not may too.
"""

from __future__ import annotations

from collections.abc import Sequence

from thalweg.algebra.properties import Columns
from thalweg.algebra.runtime_filters import Span, has_ranges
from thalweg.algebra.scalars import (
    COMPARISONS,
    Call,
    Column,
    Interval,
    Literal,
    Scalar,
    fixed_length,
)
from thalweg.algebra.types import (
    BIGINT,
    DATE,
    DOUBLE,
    FLOAT,
    TIMESTAMP,
    TIMESTAMPTZ,
    Family,
    SqlType,
)
from thalweg.optimizer.bounds.number_lines import (
    DAY,
    HOUR,
    MOMENTS,
    NUMBERS,
    SECOND,
    Line,
    Range,
    line_of,
    position,
    step,
)

Bounded = tuple[Scalar, Span]
"""A scalar of the rows to filter, and where it must lie."""

_FLOAT_ERROR, _DOUBLE_ERROR = 1e-6, 1e-14
_MAX_CALLS = 5  # to undo. Each may double the SQL of a bound
_FIXED_UNITS = {"second": SECOND, "minute": 60 * SECOND, "hour": HOUR, "day": DAY}
_PERIODS = _FIXED_UNITS | {"week": 7 * DAY, "month": 31 * DAY, "quarter": 92 * DAY}
_PERIODS["year"] = 366 * DAY
_FORMATS = {"%Y": "year", "%Y-%m": "month", "%Y%m": "month", "%Y-%m-%d": "day", "%Y%m%d": "day"}
_MONTH_SLACK = 3 * DAY  # by which a month, or the clipping of its last days, differs from 30 days
_LONGEST_CLOCK_CHANGE = 25 * HOUR
_ONE = Literal(1, BIGINT)
_FLOATING = (Family.FLOAT, Family.DOUBLE)


def solved(comparison: Scalar, own: Columns) -> Bounded | None:
    """What a comparison says of a scalar over the `own` columns, in terms of the others."""
    if type(comparison) is not Call or comparison.name not in COMPARISONS:
        return None
    name, (mine, other) = comparison.name, comparison.args
    if mine.columns.isdisjoint(own):
        name, mine, other = COMPARISONS[name], other, mine
    if name == "<>" or mine.columns.isdisjoint(own) or not other.columns.isdisjoint(own):
        return None
    low, high = None if "<" in name else other, None if ">" in name else other
    return _Solver(own, [other]).solve(mine, low, high, is_strict="=" not in name)


def within(operand: Scalar, key: Scalar) -> Bounded | None:
    """The same, of a scalar that must equal a key, or lie in it if that is a `Span`."""
    if not isinstance(key, Span):
        return _Solver(operand.columns, [key]).solve(operand, key, key)
    if type(operand) is Column and operand.type is key.type:
        return operand, key
    low, high = (None if is_open(bound) else bound for bound in (key.low, key.high))
    return _Solver(operand.columns, key.required).solve(operand, low, high)


def is_open(bound: Scalar) -> bool:
    return type(bound) is Literal and bound.value is None


def intersection(first: Span, second: Span) -> Span:
    def tighter(name: str, *bounds: Scalar) -> Scalar:
        known = [bound for bound in bounds if not is_open(bound)]
        if len(known) < 2:
            return known[0] if known else bounds[0]
        return Call(name, known, first.type)  # which skips nulls

    low, high = (
        tighter("greatest", first.low, second.low),
        tighter("least", first.high, second.high),
    )
    return Span.of(low, high, (*first.required, *second.required))


class _Solver:
    def __init__(self, own: Columns, required: Sequence[Scalar]) -> None:
        self._own = own
        self._required = [*required]

    def solve(
        self, scalar: Scalar, low: Scalar | None, high: Scalar | None, is_strict: bool = False
    ) -> Bounded | None:
        """The scalar lies between the bounds, which have one type."""
        bound = low or high
        if bound is None:
            return None
        is_alike = bound.type is scalar.type
        if is_alike and low is high and (period := _printed_period(scalar, bound)):
            return self._innermost(*period)
        if is_alike and scalar.type.family is Family.TEXT:
            return self._bounded(scalar, low, high)
        if is_alike and type(scalar) is Column and line_of(scalar.type) is Line.REAL:
            return self._bounded(scalar, low, high)
        if (line := line_of(bound.type)) is None or (line is Line.DURATION and _is_mixed(bound)):
            return None
        has_floats = any(part.type is FLOAT for side in (scalar, bound) for part in side.walk())
        error = _FLOAT_ERROR if has_floats else _DOUBLE_ERROR
        range = Range(low, high, line, error).mapped(lambda value, _: position(value, line))
        gap = _least_difference(scalar.type, bound.type) if is_strict else 0
        return self._innermost(scalar, range.rounded_outwards().widened(-gap))

    def _innermost(self, scalar: Scalar, outer: Range) -> Bounded | None:
        innermost = None
        for _ in range(_MAX_CALLS + 1):
            if (bounds := outer.on(line_of(scalar.type))) is None:
                break
            if bounds.low is None and bounds.high is None:
                break
            innermost = self._bounded(scalar, *bounds.values(scalar.type)) or innermost
            if type(scalar) is not Call or (undone := self._undone(scalar, bounds)) is None:
                break
            scalar, outer = undone
        return innermost

    def _bounded(self, scalar: Scalar, low: Scalar | None, high: Scalar | None) -> Bounded | None:
        if not (scalar.columns <= self._own and has_ranges(scalar.type)):
            return None
        unbounded = Literal(None, scalar.type)
        required = [term for term in self._required if term.columns]
        return scalar, Span.of(low or unbounded, high or unbounded, required)

    def _undone(self, call: Call, range: Range) -> tuple[Scalar, Range] | None:
        """The one argument that reads own columns, and its range."""
        owned = [arg for arg in call.args if not arg.columns.isdisjoint(self._own)]
        if len(owned) != 1 or line_of(owned[0].type) is None:
            return None
        [inner] = owned
        found = _argument_range(call, inner, range)
        self._required += [arg for arg in call.args if found and arg is not inner]
        return found and (inner, found)


def _argument_range(call: Call, inner: Scalar, range: Range) -> Range | None:
    first, last, line = call.args[0], call.args[-1], line_of(inner.type)
    unit = str(first.value).lower() if type(first) is Literal else ""
    match call.name:
        case "cast" if line in MOMENTS and call.type in (DATE, TIMESTAMP, TIMESTAMPTZ):
            return _of_periods(range, "day") if call.type is DATE else range
        case "cast" if line in NUMBERS and range.line in NUMBERS:
            is_exact = inner.type.family not in _FLOATING and inner.type.scale <= call.type.scale
            return range.rounded_outwards() if is_exact or call.type.family in _FLOATING else None
        case "date_trunc" if line in MOMENTS and unit in _PERIODS:
            return _of_periods(range, unit)
        case "time_bucket" if line in MOMENTS and len(call.args) == 2:
            return _of_buckets(range, fixed_length(first), inner.type)
        case "year" if line in MOMENTS:
            return _of_periods(range.mapped(_new_year, Line.WALL), "year")
        case "epoch" if line is not None and line not in NUMBERS:
            micros = range.scaled(float(SECOND)).on(Line.WHOLE)
            return micros and micros._replace(line=line)
        case "abs" if line in NUMBERS and range.high:
            return range._replace(low=range.negated().low)
        case "negate" if line in NUMBERS:
            return _negated(range, call.type)
        case "*" | "/" if line in NUMBERS and inner is first and (factor := _positive(last)):
            real = range.on(Line.REAL)
            return real and real.scaled(factor if call.name == "/" else 1 / factor)
        case "date_diff" if unit in _FIXED_UNITS and line in MOMENTS:
            # It counts the boundaries between two times, which a zone may place unevenly.
            margin = 2 if TIMESTAMPTZ in (call.args[1].type, last.type) else 1
            elapsed = range.widened(margin).scaled(_FIXED_UNITS[unit]).widened(-1)
            return _of_difference(last, call.args[1], inner, elapsed)
        case "+" | "-" if len(call.args) == 2:
            return _of_term(call, inner, range)
    return None


def _of_term(call: Call, inner: Scalar, range: Range) -> Range | None:
    """The range of one term of a sum or a difference."""
    first, second = call.args
    other = second if inner is first else first
    lines = line_of(inner.type), line_of(other.type)
    is_subtracted = call.name == "-" and inner is second
    undo = "-" if call.name == "+" else "+"
    if lines[0] in NUMBERS and lines[1] in NUMBERS:
        range = _negated(range, call.type) if is_subtracted else range
        return range.shifted(undo, position(other, range.line))
    if lines[0] not in MOMENTS:
        return None
    if lines[1] in MOMENTS:
        elapsed = range.scaled(DAY) if range.line is Line.WHOLE else range
        return _of_difference(first, second, inner, elapsed)
    if inner.type is DATE and lines[1] is Line.WHOLE:
        days = Call("*", (position(other, Line.WHOLE), Literal(DAY, BIGINT)), BIGINT)
        return range.shifted(undo, days)
    if type(other) is Literal and type(other.value) is Interval:
        return _before_interval(range, other.value, 1 if undo == "+" else -1)
    return None


def _before_interval(range: Range, interval: Interval, sign: int) -> Range | None:
    """Days and months are counted on the wall clock, and microseconds as they pass."""
    months, days, micros = interval
    if not (months or days):
        return range.moved(sign * micros)
    slack = (abs(months) + 1) * _MONTH_SLACK if months else 0
    if micros and range.line is Line.INSTANT:
        slack += _LONGEST_CLOCK_CHANGE
    amount, wall = (months * 30 + days) * DAY + micros, range.on(Line.WALL)
    fits = abs(amount) + slack < 2**62
    return wall.moved(sign * amount).widened(slack) if wall and fits else None


def _of_difference(end: Scalar, start: Scalar, inner: Scalar, elapsed: Range) -> Range | None:
    """The range of either of two times, given that of the microseconds between them."""
    other = start if inner is end else end
    if (own_line := line_of(other.type)) not in MOMENTS or own_line is None:
        return None
    line = Line.INSTANT if TIMESTAMPTZ in (end.type, start.type) else Line.WALL
    at = position(other, own_line)
    origin = Range(at, at, own_line, elapsed.error).on(line)
    if line is Line.INSTANT:  # whole days are counted on the wall clock
        long = f"CASE WHEN abs({{0}}) < {DAY // 2} THEN 0 ELSE {_LONGEST_CLOCK_CHANGE} END"
        elapsed = elapsed.mapped(lambda b, outwards: step(f"({{0}} + {outwards} * {long})", b))
    offsets = elapsed if inner is end else elapsed.negated()
    assert origin and origin.low and origin.high
    origins = {-1: origin.low, 1: origin.high}
    return offsets.mapped(lambda b, outwards: Call("+", (origins[outwards], b), BIGINT), line)


def _negated(range: Range, type: SqlType) -> Range:
    """NaN is the greatest value and its own negative, so a range that is open above holds it."""
    if type.family in _FLOATING and range.low:
        guard = "(CASE WHEN isfinite({1}) THEN {0} END)"
        range = range._replace(low=range.high and step(guard, range.low, range.high, type=DOUBLE))
    return range.negated()


def _of_periods(starts: Range, unit: str) -> Range | None:
    """The times in the days, months or the like that start within a range."""
    wall = starts.on(Line.WALL)
    if wall is None or wall.high is None:
        return wall
    start = f"date_trunc('{unit}', make_timestamp(CAST({{}} AS BIGINT)))"
    last = step(f"(epoch_us({start} + INTERVAL 1 {unit}) - 1)", wall.high, adds=_PERIODS[unit])
    return wall._replace(high=last)


def _of_buckets(starts: Range, width: int | None, type: SqlType) -> Range | None:
    """A zone may count the days of a bucket on its clock, and a date stands for its whole day."""
    if width is None or width > _PERIODS["year"]:
        return None
    is_uneven = type is TIMESTAMPTZ and width % DAY == 0
    reach = width - 1 + _LONGEST_CLOCK_CHANGE * is_uneven + DAY * (type is DATE)
    return starts._replace(high=starts.moved(reach).high)


def _new_year(year: Scalar, _: int) -> Scalar:
    return position(Call("make_date", (Call("cast", (year,), BIGINT), _ONE, _ONE), DATE), Line.WALL)


def _printed_period(scalar: Scalar, text: Scalar) -> tuple[Scalar, Range] | None:
    """Of `strftime(ts, '%Y-%m') = text`: `ts`, and the month that the text names."""
    if type(scalar) is not Call or scalar.name != "strftime":
        return None
    moment, format = scalar.args
    unit = _FORMATS.get(format.value) if type(format) is Literal else None
    if unit is None or line_of(moment.type) not in MOMENTS:
        return None
    # Text that is not how its own date is printed, such as of a year before 1, leaves it open.
    parsed = "try_strptime({0}, {1})"
    start = step(
        f"epoch_us(CASE WHEN strftime({parsed}, {{1}}) = {{0}} THEN {parsed} END)", text, format
    )
    period = _of_periods(Range(start, start, Line.WALL, _DOUBLE_ERROR), unit)
    return period and (moment, period)


def _least_difference(first: SqlType, second: SqlType) -> int:
    """How far apart two unequal values are at least, on their line."""
    if first is second is DATE:
        return DAY
    is_whole = line_of(first) is line_of(second) is Line.WHOLE
    return int(is_whole or {first, second} <= {DATE, TIMESTAMP, TIMESTAMPTZ})


def _is_mixed(interval: Scalar) -> bool:
    """Whether its parts may differ in sign. Such intervals are not ordered by their length."""
    parts = interval.value if type(interval) is Literal else None
    return parts is None or min(parts) < 0 < max(parts)


def _positive(scalar: Scalar) -> float | None:
    is_number = type(scalar) is Literal and line_of(scalar.type) in NUMBERS
    value = scalar.value if isinstance(scalar, Literal) and is_number else None
    return float(value) if value and 1e-18 < value < 1e18 else None
