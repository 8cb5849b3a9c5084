"""Turn a test of a day, month or year into a range of the column, which an index can serve.

`year(day) = 2025` becomes `day >= '2025-01-01' AND day < '2026-01-01'`.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import TypeGuard

from thalweg.algebra.parameters import replayed
from thalweg.algebra.scalars import Call, Column, Literal, Scalar, all_of, any_of, predicate
from thalweg.algebra.types import DATE, TIMESTAMP, TIMESTAMPTZ, SqlType

_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_SPANS = {unit: timedelta(**{f"{unit}s": 1}) for unit in ("minute", "hour", "day", "week")}
_YEARS = range(2, 9998)
_ZONED_YEARS = range(1972, 2100)  # where every time zone database agrees
_CLOCK_CHANGE = timedelta(hours=3)
_LONGEST_CHANGE = timedelta(days=1, hours=1)
_FORMATS = {"%Y": "year", "%Y-%m": "month", "%Y-%m-%d": "day"}
_MAX_PERIODS = 100
_RANGES = ("=", "<", "<=", ">", ">=")


def as_ranges(condition: Scalar, zone: tzinfo) -> list[Scalar]:
    """Conditions that together mean the same."""
    if type(condition) is not Call:
        return [condition]
    if condition.name == "or":
        return _each_as_ranges(condition, condition.args, zone)
    if condition.name == "and":
        return [part for term in condition.args for part in as_ranges(term, zone)]
    if condition.name == "in" and type(condition.args[0]) is Call:
        operand, *values = condition.args
        if len(values) <= _MAX_PERIODS and all(value.type is values[0].type for value in values):
            return _each_as_ranges(condition, [predicate("=", operand, v) for v in values], zone)
    if condition.name not in _RANGES:
        return [condition]
    operand, constant = condition.args
    if type(constant) is not Literal:
        return [condition]
    if operand.type in (DATE, TIMESTAMP) and constant.type is TIMESTAMPTZ:
        return _against_instant(condition, constant, zone) or [condition]
    if type(operand) is not Call:
        return [condition]
    return _of_period(condition, constant, zone) or [condition]


def _each_as_ranges(condition: Call, alternatives: Sequence[Scalar], zone: tzinfo) -> list[Scalar]:
    branches = [all_of(as_ranges(alternative, zone)) for alternative in alternatives]
    return [condition if branches == [*alternatives] else any_of(branches)]


@replayed
def _against_instant(condition: Call, instant: Literal, zone: tzinfo) -> list[Scalar] | None:
    """A time with no zone against an instant, as in `created > now()`.

    The instant is converted to the session's local time, so that the column needs no cast.
    """
    if type(instant.value) is not datetime or instant.value.year not in _ZONED_YEARS:
        return None
    operand, moment = condition.args[0], instant.value.astimezone(zone).replace(tzinfo=None)
    if _clocks_change_near(moment, zone, _LONGEST_CHANGE):
        return _widened(condition, operand, moment, moment, zone)
    return as_ranges(predicate(condition.name, operand, Literal(moment, TIMESTAMP)), zone)


def _widened(
    condition: Call, operand: Scalar, start: datetime, end: datetime, zone: tzinfo
) -> list[Scalar]:
    """A wider range and the test itself, for use near a daylight saving change.

    A local time may be skipped there, or come twice, so no exact bound can be given.
    """
    kind = TIMESTAMPTZ if operand.type is TIMESTAMPTZ else TIMESTAMP
    low = predicate(">=", operand, _literal(start - _LONGEST_CHANGE, kind, zone))
    high = predicate("<", operand, _literal(end + _LONGEST_CHANGE, kind, zone))
    if condition.name == "=":
        return [low, high, condition]
    return [low if condition.name in (">", ">=") else high, condition]


@replayed
def _of_period(condition: Call, constant: Literal, zone: tzinfo) -> list[Scalar] | None:
    """For a test of `ts::DATE`, `year(ts)`, `date_trunc('month', ts)` or `strftime(ts, ...)`."""
    period = condition.args[0]
    if type(period) is not Call or not period.args:
        return None
    inner = period.args[0]
    if period.type is DATE and _cuts_to_days(inner) and _unit(period) == "day":
        period = inner  # in `date_trunc('month', ts)::DATE`, the cast changes nothing
    if period.name == "strftime" and condition.name != "=":  # far years sort otherwise as text
        return None
    column, unit = period.args[0 if period.name == "strftime" else -1], _unit(period)
    if (
        unit is None
        or type(column) is not Column
        or column.type not in (DATE, TIMESTAMP, TIMESTAMPTZ)
    ):
        return None
    moment = _moment(constant, period, zone)
    years = _ZONED_YEARS if column.type is TIMESTAMPTZ else _YEARS
    if moment is None or moment.year not in years:
        return None
    if column.type is DATE and unit in ("minute", "hour"):  # which cut nothing off a date
        return [predicate(condition.name, column, Literal(moment, TIMESTAMP))]
    start, end = _period_around(moment, unit)
    if column.type is TIMESTAMPTZ and any(_clocks_change_near(m, zone) for m in (start, end)):
        return _widened(condition, column, start, end, zone)
    bounds = _bounds(condition.name, start if moment == start else end, end)
    ranges: list[Scalar] = [
        predicate(operator, column, _literal(midnight, column.type, zone))
        for operator, midnight in bounds.items()
    ]
    # Infinite dates have no year, yet lie within a range that is open at one end.
    return [*ranges, condition] if period.name == "year" and len(ranges) == 1 else ranges


def _bounds(operator: str, not_before: datetime, end: datetime) -> dict[str, datetime]:
    """The comparisons of the column itself. `not_before` is the constant, rounded up to a period.

    `date_trunc('month', ts) >= '2025-03-15'` is `ts >= '2025-04-01'`. With `=` the range is empty.
    """
    match operator:
        case "=":
            return {">=": not_before, "<": end}
        case "<" | ">=":
            return {operator: not_before}
        case ">":
            return {">=": end}
        case _:
            return {"<": end}


def _cuts_to_days(scalar: Scalar) -> TypeGuard[Call]:
    if type(scalar) is not Call or scalar.name != "date_trunc":
        return False
    return _unit(scalar) in (*_MONTHS, "day", "week")


def _unit(period: Call) -> str | None:
    if period.name == "year":
        return "year"
    if period.name == "cast" and period.type is DATE:
        return "day"
    if period.name == "strftime" and isinstance(format := period.args[1], Literal):
        return _FORMATS.get(format.value)
    if period.name == "date_trunc" and isinstance(unit := period.args[0], Literal):
        name = str(unit.value).lower()
        return name if name in _MONTHS or name in _SPANS else None
    return None


def _moment(constant: Literal, period: Call, zone: tzinfo) -> datetime | None:
    """The constant as a time on the session's clock."""
    value = constant.value
    if period.name == "year":
        return datetime(value, 1, 1) if type(value) is int and value in _YEARS else None
    if period.name == "strftime" and isinstance(format := period.args[1], Literal):
        with suppress(ValueError, TypeError):
            moment = datetime.strptime(value, format.value)
            return moment if moment.year > 999 and f"{moment:{format.value}}" == value else None
        return None
    if type(value) is date:
        return datetime.combine(value, time())
    if type(value) is datetime and value.year in _YEARS:
        if value.tzinfo is None:
            return value
        if period.type is TIMESTAMPTZ:
            return value.astimezone(zone).replace(tzinfo=None)
    return None


def _period_around(moment: datetime, unit: str) -> tuple[datetime, datetime]:
    if span := _SPANS.get(unit):
        start = moment - (moment - datetime.min) % span  # datetime.min is a Monday
        return start, start + span
    length = _MONTHS[unit]
    first = (moment.year * 12 + moment.month - 1) // length * length
    start, end = (datetime(month // 12, month % 12 + 1, 1) for month in (first, first + length))
    return start, end


def _clocks_change_near(moment: datetime, zone: tzinfo, within: timedelta = _CLOCK_CHANGE) -> bool:
    return zone.utcoffset(moment - within) != zone.utcoffset(moment + within)


def _literal(midnight: datetime, type: SqlType, zone: tzinfo) -> Literal:
    if type is TIMESTAMPTZ:
        return Literal(midnight.replace(tzinfo=zone).astimezone(UTC), type)
    return Literal(midnight.date() if type is DATE else midnight, type)
