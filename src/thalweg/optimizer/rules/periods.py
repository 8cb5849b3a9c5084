"""Let a partial aggregate group by the periods of a time, in place of each instant.

    SELECT strftime(placed, '%b %Y'), sum(total) FROM shop.orders GROUP BY 1

No source can format a time as DuckDB does, so the partial would group by `placed`. But the format
reads only the month. The partial groups by that, and outputs one time of each month as `placed`.
The operators above stay as they are, and cannot tell it from the month's other times.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, date, datetime

from thalweg.algebra.periods import DAY, Grain, Offsets, Period
from thalweg.algebra.relations import Aggregate, SetOperation
from thalweg.algebra.scalars import AggregateCall, Call, Column, Literal, Scalar
from thalweg.algebra.types import DATE, TIMESTAMP, TIMESTAMPTZ, VARCHAR
from thalweg.optimizer import clocks
from thalweg.optimizer.clocks import Clock, offsets_in, periods_read
from thalweg.optimizer.sites import Sites, is_any

# The years in which times are grouped by period. In others, each second is a group.
_UTC_YEARS = range(1900, 2200)
_ZONED_YEARS = range(1971, 2060)  # each adds two branches to the SQL
_LIKELY_YEARS = range(2000, 2040)  # for a column without statistics
_SPARE_YEARS = 2  # on either side, since statistics miss the ends and grow old
_TRUNCATIONS = {grain: unit for unit, grain in clocks.UNITS.items()}

Periods = dict[Clock, set[Grain]]


def by_periods(sites: Sites, partial: Aggregate, readers: Iterable[Scalar]) -> Aggregate:
    """`readers` are all the scalars above the partial that may read its keys."""
    times = [
        column
        for column, key in partial.keys
        if key is column and column.type in (DATE, TIMESTAMP, TIMESTAMPTZ)
    ]
    if not times or is_any(partial.input, SetOperation):  # whose branches output all their keys
        return partial
    if not (sources := sites.locate(partial.input).candidates):
        return partial

    def is_sent(scalar: Scalar) -> bool:
        return all(sites.evaluates(source, scalar) for source in sources)

    keys, aggregates, readers = dict(partial.keys), dict(partial.aggregates), list(readers)
    for time in times:
        if not (periods := _periods_of(time, readers, str(sites.zone))):
            continue
        if (start := _truncated(time, periods)) and is_sent(start):
            keys[time] = start
            continue
        numbers, earliest = _numbered(periods), AggregateCall("min", [time], time.type)
        if numbers and all(map(is_sent, [*numbers, earliest])):
            del keys[time]
            keys |= {Column("period", number.type): number for number in numbers}
            aggregates[time] = earliest
    if keys == dict(partial.keys):
        return partial
    outputs = partial.props.columns
    return partial.replace(keys=(*keys.items(),), aggregates=(*aggregates.items(),), keep=outputs)


def compares_periods(sites: Sites, conditions: Iterable[Scalar]) -> bool:
    """Whether one is like `placed::DATE = calendar.day`."""
    return any(periods_read(arg, str(sites.zone)) for test in conditions for arg in test.args)


def _periods_of(time: Column, readers: Iterable[Scalar], zone: str) -> Periods | None:
    """The periods that decide all that is read of a time. None if its exact value is needed."""
    periods: Periods = defaultdict(set)
    pending = [reader for reader in readers if time in reader.columns]
    while pending:
        scalar = pending.pop()
        if scalar is time or scalar.volatile:
            return None
        if found := periods_read(scalar, zone):
            clock, grains = found
            periods[clock] |= grains
        else:
            pending += [arg for arg in scalar.args if time in arg.columns]
    for grains in periods.values():
        if time.type is DATE and any(grain.determines(Grain(DAY)) for grain in grains):
            return None
        grains -= {
            coarse for coarse in grains for fine in grains - {coarse} if fine.determines(coarse)
        }
    return periods


def _truncated(time: Column, periods: Periods) -> Scalar | None:
    """The start of the period, which is quicker to find, if the time has no zone."""
    units = [_TRUNCATIONS.get(grain) for grain in periods.get(Clock(time), ())]
    if time.type is TIMESTAMPTZ or len(periods) > 1 or len(units) != 1 or units[0] is None:
        return None
    start = Call("date_trunc", (Literal(units[0], VARCHAR), time), TIMESTAMP)
    return Call("cast", (start,), DATE) if time.type is DATE else start


def _numbered(periods: Periods) -> list[Period]:
    numbers = []
    for clock, grains in periods.items():
        if (offsets := _offsets_of(clock)) is None:
            return []
        numbers += [Period.of(clock.column, grain, offsets) for grain in sorted(grains)]
    return numbers


def _offsets_of(clock: Clock) -> Offsets | None:
    years = _UTC_YEARS if clock.zone == clocks.UTC else _years_of(clock.column)
    start, end = (int(datetime(y, 1, 1, tzinfo=UTC).timestamp()) for y in (years.start, years.stop))
    offsets = offsets_in(clock.zone, start, end)
    return offsets and offsets._replace(ahead=tuple(a + clock.shift for a in offsets.ahead))


def _years_of(time: Column) -> range:
    statistics = time.field.statistics if time.field else None
    known = (*statistics.histogram, *statistics.common) if statistics else ()
    years = [value.year for value in known if isinstance(value, date)]
    if not (years := [year for year in years if year in _ZONED_YEARS]):
        return _LIKELY_YEARS
    return range(min(years) - _SPARE_YEARS, max(years) + _SPARE_YEARS + 1)
