"""Turn a test of a day, month or year into a range of the column, which an index can serve."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta, tzinfo

from thalweg.algebra.scalars import Call, Column, Literal, Scalar, predicate
from thalweg.algebra.types import DATE, TIMESTAMP, TIMESTAMPTZ, SqlType

_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_DAYS = {"day": 1, "week": 7}
_YEARS = range(2, 9998)
_ZONED_YEARS = range(1972, 2100)  # where every time zone database agrees
_CLOCK_CHANGE = timedelta(hours=3)


def as_ranges(condition: Scalar, zone: tzinfo) -> Iterator[Scalar]:
    """Conditions that together mean the same."""
    bounds = _bounds(condition, zone)
    if bounds is None:
        yield condition
        return
    column, days = bounds
    # Infinite dates have no year, yet lie within a range that is open at one end.
    exact = len(days) == 2 or condition.args[0].type in (DATE, TIMESTAMP, TIMESTAMPTZ)
    for operator, day in days.items():
        midnight = datetime.combine(day, time())
        if column.type is TIMESTAMPTZ and _clocks_change_near(midnight, zone):
            # The day may then start twice, so the range is only an approximation.
            midnight += timedelta(days=1 if operator == "<" else -1)
            exact = False
        yield predicate(operator, column, _literal(midnight, column.type, zone))
    if not exact:
        yield condition


def _bounds(condition: Scalar, zone: tzinfo) -> tuple[Column, dict[str, date]] | None:
    if type(condition) is not Call or condition.name not in ("=", "<", "<=", ">", ">="):
        return None
    period, constant = condition.args
    if type(period) is not Call or type(constant) is not Literal or not period.args:
        return None
    column, unit = period.args[-1], _unit(period)
    if (
        unit is None
        or type(column) is not Column
        or column.type not in (DATE, TIMESTAMP, TIMESTAMPTZ)
    ):
        return None
    moment = _moment(constant, period, zone)
    if moment is None or moment.year not in (
        _ZONED_YEARS if column.type is TIMESTAMPTZ else _YEARS
    ):
        return None
    start, end = _period_around(moment.date(), unit)
    not_before = start if moment == datetime.combine(start, time()) else end
    match condition.name:
        case "=":
            return column, {">=": not_before, "<": end}
        case "<" | ">=":
            return column, {condition.name: not_before}
        case _:
            return column, {">=" if condition.name == ">" else "<": end}


def _unit(period: Call) -> str | None:
    if period.name == "year":
        return "year"
    if period.name == "cast" and period.type is DATE:
        return "day"
    if period.name == "date_trunc" and isinstance(unit := period.args[0], Literal):
        name = str(unit.value).lower()
        return name if name in _MONTHS or name in _DAYS else None
    return None


def _moment(constant: Literal, period: Call, zone: tzinfo) -> datetime | None:
    """The constant as a time on the session's clock."""
    value = constant.value
    if period.name == "year":
        return datetime(value, 1, 1) if type(value) is int and value in _YEARS else None
    if type(value) is date:
        return datetime.combine(value, time())
    if type(value) is datetime and value.year in _YEARS:
        if value.tzinfo is None:
            return value
        if period.type is TIMESTAMPTZ:
            return value.astimezone(zone).replace(tzinfo=None)
    return None


def _period_around(day: date, unit: str) -> tuple[date, date]:
    if unit in _DAYS:
        start = day - timedelta(days=day.weekday() if unit == "week" else 0)
        return start, start + timedelta(days=_DAYS[unit])
    length = _MONTHS[unit]
    first = (day.year * 12 + day.month - 1) // length * length
    start, end = (date(month // 12, month % 12 + 1, 1) for month in (first, first + length))
    return start, end


def _clocks_change_near(moment: datetime, zone: tzinfo) -> bool:
    return zone.utcoffset(moment - _CLOCK_CHANGE) != zone.utcoffset(moment + _CLOCK_CHANGE)


def _literal(midnight: datetime, type: SqlType, zone: tzinfo) -> Literal:
    if type is TIMESTAMPTZ:
        return Literal(midnight.replace(tzinfo=zone).astimezone(UTC), type)
    return Literal(midnight.date() if type is DATE else midnight, type)
