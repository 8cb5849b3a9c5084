"""Which clock an expression reads a time on, and how finely.

`hour(placed AT TIME ZONE 'Asia/Tokyo')` reads only the hour of the day on Tokyo's clock.
"""

from __future__ import annotations

import re
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import duckdb

from thalweg.algebra.periods import DAY, HOUR, MINUTE, MONTH, WEEK, Grain, Offsets
from thalweg.algebra.scalars import Call, Column, Interval, Literal, Scalar
from thalweg.algebra.types import DATE, TIMESTAMP, TIMESTAMPTZ
from thalweg.scratch import scratch_cursor

UTC = "UTC"
UNITS = {
    **dict.fromkeys(("decade", "year", "quarter", "month"), Grain(MONTH)),
    "week": Grain(WEEK),
    "day": Grain(DAY),
    "hour": Grain(HOUR),
    "minute": Grain(MINUTE),
}
_WEEKDAY, _HOUR_OF_DAY, _MINUTE_OF_HOUR = Grain(DAY, 7), Grain(HOUR, 24), Grain(MINUTE, 60)
_PARTS = {
    **dict.fromkeys(("decade", "year", "quarter", "month", "monthname", "last_day"), Grain(MONTH)),
    **dict.fromkeys(("week", "isoyear", "yearweek"), Grain(WEEK)),
    **dict.fromkeys(("day", "dayofyear"), Grain(DAY)),
    **dict.fromkeys(("dayofweek", "isodow", "dayname"), _WEEKDAY),
    "hour": _HOUR_OF_DAY,
    "minute": _MINUTE_OF_HOUR,
}
_FIELDS = {  # of a format. Every period has one offset, so the coarsest serves %z
    **dict.fromkeys("YymbBzZ%", Grain(MONTH)),
    **dict.fromkeys("GV", Grain(WEEK)),
    **dict.fromkeys("djxUW", Grain(DAY)),
    **dict.fromkeys("aAwu", _WEEKDAY),
    **dict.fromkeys("HIp", _HOUR_OF_DAY),
    "M": _MINUTE_OF_HOUR,
}
_MICROSECONDS = 1_000_000
_AHEAD = "epoch(timezone($zone, to_timestamp({0})))::BIGINT - {0}"
_STEPS = f"""
    SELECT start + step AS at, {_AHEAD.format("(start + step)")}
    FROM unnest($starts) AS starts (start), range(0, $length + 1, $step) AS steps (step)
    ORDER BY 1"""


class Clock(NamedTuple):
    """A column's time in some zone. A time with no zone is taken to be in UTC."""

    column: Column
    zone: str = UTC
    shift: int = 0  # seconds that the query adds


def clock_of(time: Scalar, session_zone: str) -> Clock | None:
    """The clock on which calendar functions read a time."""
    if instant := _instant(time):
        return Clock(instant, session_zone)
    if type(time) is Column:
        return Clock(time) if time.type in (DATE, TIMESTAMP) else None
    if type(time) is not Call or time.type is not TIMESTAMP:
        return None
    match time.name, time.args:
        case "cast", (inner,):
            return clock_of(inner, session_zone)
        case "timezone", (Literal(value=str(zone)), inner) if instant := _instant(inner):
            return Clock(instant, zone)
        case "+" | "-", (inner, Literal(value=Interval(0, days, microseconds))):
            seconds, fraction = divmod(microseconds, _MICROSECONDS)
            step = (days * DAY + seconds) * (1 if time.name == "+" else -1)
            if not fraction and abs(step) <= WEEK and (clock := clock_of(inner, session_zone)):
                return clock._replace(shift=clock.shift + step)
    return None


def _instant(time: Scalar) -> Column | None:
    """The column, if the time is its instant: a TIMESTAMPTZ, or `column AT TIME ZONE 'UTC'`."""
    if time.type is not TIMESTAMPTZ:
        return None
    match time:
        case Column():
            return time
        case Call(name="timezone", args=(Literal(value=str(zone)), Column() as column)):
            return column if zone.upper() == UTC and column.type is TIMESTAMP else None
    return None


def periods_read(call: Scalar, session_zone: str) -> tuple[Clock, set[Grain]] | None:
    """If the call's value depends only on which periods a time is in: their clock and grains."""
    if type(call) is not Call:
        return None
    grains: set[Grain | None]
    match call.name, call.args:
        case "cast", (time,) if call.type is DATE:
            grains = {Grain(DAY)}
        case "date_trunc", (Literal(value=str(unit)), time):
            grains = {UNITS.get(unit.lower())}
        case "strftime", (time, Literal(value=str(format))):
            grains = {_FIELDS.get(field) for field in re.findall("%-?(.)", format)}
        case "time_bucket", (Literal(value=Interval() as width), time):
            grains = {_bucket(width)}
            session_zone = UTC if time.type is TIMESTAMPTZ else session_zone  # as DuckDB has it
        case name, (time,) if name in _PARTS:
            grains = {_PARTS[name]}
        case _:
            return None
    clock = clock_of(time, session_zone)
    if clock is None or not grains or None in grains:
        return None
    return clock, set(filter(None, grains))


def _bucket(width: Interval) -> Grain | None:
    if width.months:
        return Grain(MONTH)
    minutes, rest = divmod(
        width.days * DAY * _MICROSECONDS + width.microseconds, MINUTE * _MICROSECONDS
    )
    return Grain(minutes * MINUTE) if minutes > 0 and not rest else None


@lru_cache(maxsize=64)
def offsets_in(zone: str, start: int, end: int) -> Offsets | None:
    """By DuckDB's own table of zones, which may differ from Python's and from a server's.

    The offset is sampled once a day. Where it changes, ever closer samples find the second.
    """
    if zone == UTC:
        return Offsets((start, end), (0,))
    starts, length, changes = [start], end - start, dict[int, int]()
    with scratch_cursor() as cursor:
        for step in (DAY, 5 * MINUTE, 1):
            asked = {"zone": zone, "starts": starts, "length": length, "step": step}
            try:
                samples = cursor.execute(_STEPS, asked).fetchall()
            except duckdb.Error:  # an unknown zone, which the query itself reports
                return None
            changes.setdefault(start, samples[0][1])
            changed = [now for before, now in pairwise(samples) if before[1] != now[1]]
            starts, length = [at - step for at, _ in changed], step
            if not changed:
                break
    changes |= {at: ahead for at, ahead in changed if at < end}
    return Offsets((*changes, end), tuple(changes.values()))
