"""What a test of a formatted, bucketed or shifted time implies of the column itself.

    WHERE (placed AT TIME ZONE 'Asia/Tokyo')::DATE = '2025-03-04'

implies a range of `placed` that is one day long. The source tests that, through an index if it has
one, and DuckDB tests the condition on the rows that are left.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple

from thalweg.algebra.parameters import replayed
from thalweg.algebra.periods import DAY
from thalweg.algebra.scalars import (
    Call,
    Interval,
    Literal,
    Scalar,
    all_of,
    any_of,
    is_call,
    predicate,
)
from thalweg.algebra.types import BIGINT, DATE, TIMESTAMP, TIMESTAMPTZ, VARCHAR
from thalweg.optimizer import clocks
from thalweg.optimizer.clocks import Clock, clock_of, offsets_in

_PARTS = {"Y": "year", "m": "month", "d": "day", "H": "hour", "M": "minute"}  # the largest first
_LONGEST = {
    "year": timedelta(days=366),
    "quarter": timedelta(days=92),
    "month": timedelta(days=31),
    **{unit: timedelta(**{f"{unit}s": 1}) for unit in ("week", "day", "hour", "minute")},
}
_YEARS = range(1000, 9000)
_USUAL_YEARS = range(1972, 2100)  # in which `as_ranges` is exact in any zone
_FAR_FUTURE = datetime(9998, 1, 1)
_MAX_LISTED = 20
_MAX_WIDTH = timedelta(days=36_600)


class _Span(NamedTuple):
    """The times on a clock at which a function may have some value.

    It has less before the start, and more from the end on.
    """

    clock: Clock
    start: datetime
    end: datetime


def with_whole_months(conditions: Sequence[Scalar]) -> list[Scalar]:
    """Say `year(t) = 2025 AND month(t) = 3` as one test, which can become one range."""
    merged = list(conditions)
    for year_test in conditions:
        match year_test:
            case Call(name="=", args=(Call(name="year", args=(moment,)), Literal() as constant)):
                month_test = next((c for c in merged if _month_tested(c, moment)), None)
            case _:
                continue
        year = constant.value if month_test else None
        if (
            month_test
            and type(year) is int
            and year in _USUAL_YEARS
            and moment.type in (DATE, TIMESTAMP, TIMESTAMPTZ)
        ):
            text = Call("strftime", (moment, Literal("%Y-%m", VARCHAR)), VARCHAR)
            month = Literal(f"{year}-{_month_tested(month_test, moment):02}", VARCHAR)
            merged = [c for c in merged if c not in (year_test, month_test)]
            merged.append(predicate("=", text, month))
    return merged


def _month_tested(condition: Scalar, moment: Scalar) -> int | None:
    match condition:
        case Call(name="=", args=(Call(name="month", args=(of,)), Literal(value=int(month)))):
            return month if of == moment and 1 <= month <= 12 else None
    return None


def implied_times(condition: Scalar, zone: str) -> list[Scalar]:
    """Conditions that hold wherever it does. It must itself still be tested."""
    match condition:
        case Call(name="in", args=(Call() as operand, *values)) if len(values) <= _MAX_LISTED:
            branches = [implied_times(predicate("=", operand, value), zone) for value in values]
            return [any_of([*map(all_of, branches)])] if all(branches) else []
        case Call(
            name="=" | "<" | "<=" | ">" | ">=" as name, args=(Call() as call, Literal() as c)
        ):
            return _implied_by(name, call, c, zone)
    return []


@replayed
def _implied_by(comparison: str, call: Call, constant: Literal, zone: str) -> list[Scalar]:
    if is_call(call, "strftime"):
        return _of_text(comparison, call, constant.value, zone)
    span = _span_of(call, constant.value, zone)
    return _bounds(comparison, span) if span else []


def _span_of(call: Call, value: object, zone: str) -> _Span | None:
    """For a call that gives the start of the period that a time is in, or the time itself."""
    moment: Scalar
    match call.name, call.args:
        case "year", (moment,) if type(value) is int and value in _YEARS:
            value, length = date(value, 1, 1), _LONGEST["year"]
        case "cast", (moment,) if call.type is DATE:
            length = _LONGEST["day"]
        case "date_trunc", (Literal(value=str(unit)), moment) if unit in _LONGEST:
            length = _LONGEST[unit]
        case "time_bucket", (Literal(value=Interval(months, days, microseconds)), moment):
            days = min(31 * months + days, _MAX_WIDTH.days)
            length = timedelta(abs(days), 0, abs(microseconds))
            zone = clocks.UTC if moment.type is TIMESTAMPTZ else zone  # as DuckDB has it
        case _:
            moment, length = call, timedelta(seconds=1)
    if not isinstance(value, date) or value.year not in _YEARS or length >= _MAX_WIDTH:
        return None
    start = value if isinstance(value, datetime) else datetime.combine(value, time())
    if call.type is TIMESTAMPTZ and start.tzinfo and zone == clocks.UTC:
        start = start.astimezone(UTC).replace(tzinfo=None)
    elif call.type is TIMESTAMPTZ or start.tzinfo:
        return None
    clock = clock_of(moment, zone)
    return clock and _Span(clock, start, start + length)


def _of_text(operator: str, call: Call, text: object, zone: str) -> list[Scalar]:
    """For a format of numbers with a fixed width, such as `%Y%m` or `%d/%m/%Y`."""
    moment, format = call.args
    if not (
        isinstance(format, Literal) and isinstance(format.value, str) and isinstance(text, str)
    ):
        return []
    parts, clock = _parsed(format.value, text), clock_of(moment, zone)
    if not parts or clock is None:
        return []
    leading = [*_PARTS.values()][: len(parts)]
    if operator == "=" and set(parts) != set(leading):  # such as a birthday, in any year
        return [
            predicate("=", Call(part, (moment,), BIGINT), Literal(number, BIGINT))
            for part, number in parts.items()
        ]
    sorts_by_time = [*parts] == leading and format.value.startswith("%Y")
    if not (operator == "=" or sorts_by_time) or parts["year"] not in _YEARS:
        return []
    try:
        start = datetime.min.replace(**parts)  # type: ignore[arg-type]
    except ValueError:
        return []
    end = start if operator == "<" else start + _LONGEST[leading[-1]]
    bounds = _bounds(operator, _Span(clock, start, end))
    if operator in ("<", "<=") and bounds:  # as text, the year 10000 comes before 2025
        return [any_of([*bounds, predicate(">=", clock.column, _literal(_FAR_FUTURE, clock))])]
    return bounds


def _parsed(format: str, text: str) -> dict[str, int]:
    """The parts of a time that a text gives, in its order. Empty if it does not fit the format."""
    pattern, names = "", []
    for token in re.findall("(?s)%?.", format):
        if not token.startswith("%"):
            pattern += re.escape(token)
        elif token[1:] in _PARTS and _PARTS[token[1:]] not in names:
            pattern += "([0-9]{4})" if token == "%Y" else "([0-9]{2})"
            names.append(_PARTS[token[1:]])
        else:
            return {}
    found = re.fullmatch(pattern, text)
    return dict(zip(names, map(int, found.groups()), strict=True)) if found else {}


def _bounds(operator: str, span: _Span) -> list[Scalar]:
    clock, bounds = span.clock, list[Scalar]()
    if operator in ("=", ">", ">=") and (offsets := _offsets_near(span.start, clock)):
        bounds.append(predicate(">=", clock.column, _literal(span.start - max(offsets), clock)))
    if operator in ("=", "<", "<=") and (offsets := _offsets_near(span.end, clock)):
        bounds.append(predicate("<", clock.column, _literal(span.end - min(offsets), clock)))
    return bounds


def _offsets_near(moment: datetime, clock: Clock) -> list[timedelta]:
    """How far the clock may be ahead of the column when it shows this time."""
    seconds = int(moment.replace(tzinfo=UTC).timestamp()) - clock.shift
    offsets = offsets_in(clock.zone, seconds - 2 * DAY, seconds + 2 * DAY)
    return [timedelta(seconds=ahead + clock.shift) for ahead in offsets.ahead] if offsets else []


def _literal(moment: datetime, clock: Clock) -> Literal:
    if clock.column.type is TIMESTAMPTZ:
        return Literal(moment.replace(tzinfo=UTC), TIMESTAMPTZ)
    return Literal(moment, TIMESTAMP)
