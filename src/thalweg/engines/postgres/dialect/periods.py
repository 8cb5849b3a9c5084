"""Number the periods of a time, for a GROUP BY.

The server takes over 100 ns to find a time's month on the calendar. One binary search among the
instants at which the months begin takes a third of that, and settles the offset too.
"""

from __future__ import annotations

from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from itertools import pairwise

from thalweg.algebra.periods import MONTH, Offsets, Period
from thalweg.algebra.scalars import Column, Literal, Scalar
from thalweg.algebra.types import DATE, TIMESTAMP, TIMESTAMPTZ
from thalweg.engines.postgres import literals
from thalweg.engines.sql.dialect.periods import TimeSql, spell_period

_EPOCH = datetime(1970, 1, 1)
_FROM_SECONDS = "TIMESTAMP 'epoch' + {0} * INTERVAL '1 second'"
_MOST_YEARS = 50  # whose months are listed
_SPARE_YEARS = 2  # on either side, since statistics miss the ends and grow old


def period_key(period: Period, value: str) -> str:
    """`value` is the SQL of the period's time."""
    [time] = period.args
    type = TIMESTAMP if time.type is DATE else time.type
    name = literals.type_name(type)

    def before(seconds: int) -> str:
        moment = _moment(seconds).replace(tzinfo=UTC if type is TIMESTAMPTZ else None)
        return f"({value} < {literals.constant(Literal(moment, type))})"

    sql = TimeSql(
        before,
        seconds=f"floor(date_part('epoch', {value}))",
        # Truncated first, where a double would round the fraction.
        far_seconds=f"date_part('epoch', date_trunc('second', {value}::{name}))",
        quotient="floor({0} / {1})::int8",
        month=f"(date_trunc('month', {_FROM_SECONDS})::date - '1800-01-01')::int8",
    )
    bounds = period.offsets.bounds
    span = _listed_span(time, bounds[0], bounds[-1]) if period.grain.seconds == MONTH else None
    if span is None:
        return spell_period(period, sql)
    is_listed = f"NOT {before(span[0])} AND {before(span[1])}"
    position = f"width_bucket({value}::{name}, '{_starts(period.offsets, *span)}'::{name}[])"
    other = sql.far_seconds if span == (bounds[0], bounds[-1]) else spell_period(period, sql)
    # Every other key is a whole number.
    return f"(CASE WHEN {is_listed} THEN {position} + 0.5::float8 ELSE {other} END)"


def _listed_span(time: Scalar, start: int, end: int) -> tuple[int, int] | None:
    """All the seconds from start to end if they are few years, or else those that hold rows."""
    if _moment(end).year - _moment(start).year <= _MOST_YEARS:
        return start, end
    known = time.field.statistics.histogram if isinstance(time, Column) and time.field else ()
    allowed = range(_moment(start).year + _SPARE_YEARS, _moment(end).year - _SPARE_YEARS)
    years = [bound.year for bound in known if isinstance(bound, date) and bound.year in allowed]
    if not years:
        return None
    last = max(years) + _SPARE_YEARS + 1
    first = max(min(years) - _SPARE_YEARS, last - _MOST_YEARS)
    return max(start, _month_start(first, 1)), min(end, _month_start(last, 1))


@lru_cache(maxsize=64)
def _starts(offsets: Offsets, start: int, end: int) -> str:
    """An array of the instants at which the clock enters a month, or is changed."""
    instants = []
    for (since, until), ahead in zip(pairwise(offsets.bounds), offsets.ahead, strict=True):
        since, until = max(since, start), min(until, end)
        if since < until:
            years = range(_moment(since + ahead).year, _moment(until + ahead).year + 1)
            months = (_month_start(year, month) - ahead for year in years for month in range(1, 13))
            instants += [since, *(instant for instant in months if since < instant < until)]
    # A time with no zone ignores the offset.
    return "{" + ",".join(f"{_moment(instant).isoformat()}Z" for instant in instants) + "}"


def _moment(seconds: int) -> datetime:
    return _EPOCH + timedelta(seconds=seconds)


def _month_start(year: int, month: int) -> int:
    return int(datetime(year, month, 1, tzinfo=UTC).timestamp())
