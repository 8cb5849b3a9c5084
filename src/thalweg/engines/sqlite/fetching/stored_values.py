"""A table's columns packed as they are stored, and checked a column at a time.

A guard calls one or more functions for each value, which takes longer than all the rest of a scan.
These packers only compare a value, to tell its storage class, and leave its spelling and range to
Arrow. They give what the guard would, or else nothing, and then the guard has the last word.
"""

from __future__ import annotations

from collections.abc import Callable
from datetime import date
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from thalweg.algebra.scalars import Column
from thalweg.algebra.types import Family
from thalweg.engines.sql.catalog.tables import stored_field
from thalweg.engines.sql.driver.arrays import from_numpy, numbers_of, presence, strings
from thalweg.engines.sql.driver.arrow_decoding import arrow_type
from thalweg.engines.sql.driver.decimals import from_units
from thalweg.engines.sqlite.catalog import fields
from thalweg.engines.sqlite.driver.arrow_decoding import typed_values
from thalweg.engines.sqlite.fetching.column_packing import (
    COMMA,
    NULL_SQL,
    SEPARATOR,
    Packer,
    joined,
    separator_of,
    split,
)
from thalweg.errors import DataError

# Numbers sort before text, and text before blobs. The plus sign keeps SQLite from converting any.
_IS_NUMBER = f"+{{0}} <= {2**63 - 1}"
_IS_TEXT = "+{0} COLLATE BINARY BETWEEN '' AND +CAST(x'f5' AS TEXT)"  # above all of UTF-8
_IS_BLOB = "+{0} >= x''"

# A decimal is sent with 14 binary places more than it has, which show that it had no other digits.
_SPARE_BITS = 14  # the last is worth less than the noise that the guard allows a double
_MOST_UNITS = 2 ** (51 - _SPARE_BITS)  # a double's rounding stays below the last of them
_MOST_PLACES = 4  # more would leave too few digits before the point

# A double is cut into two integers, which count 2^-17 and 2^-79. Its 53 bits must lie in those.
_HIGH_BITS, _LOW_BITS = 17, 62
_DOUBLES_FROM, _DOUBLES_TO = 2 ** (_HIGH_BITS + _LOW_BITS - 53), 2 ** (62 - _HIGH_BITS)  # 1/x, x

_DAYS = range((date.min - date(1970, 1, 1)).days, (date.max - date(1970, 1, 1)).days + 1)
_DAY_IN_MICROSECONDS = 86_400_000_000

_UUID = "^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$"

Parse = Callable[[pa.Array], pa.Array | None]


def stored_packer(column: Column, source: str) -> Packer | None:
    """None if the column has no guard to spare, or cannot do without it."""
    field, type, arrow = stored_field(column), column.type, arrow_type(column)
    if field is None or field.carried or field.read == "{0}":
        return None
    match type.family:
        case Family.INTEGER:  # the text of a double has a point, and so is refused
            return _packer(_when(_IS_NUMBER), lambda texts: texts.cast(arrow))
        case Family.BOOLEAN:
            return _packer(_when(_IS_NUMBER), _booleans)
        case Family.DECIMAL if type.scale <= _MOST_PLACES:
            scaled = f"CAST({{0}} * {_real(10**type.scale << _SPARE_BITS)} AS INTEGER)"
            return _packer(_when(_IS_NUMBER, scaled), partial(_decimals, arrow))
        case Family.DOUBLE if not fields.holds_negative_zero(field.stored_type):
            return _double_packer()  # SQL cannot tell -0.0 from 0
        case Family.TEXT:
            return _packer(_when(_IS_TEXT), lambda texts: texts.cast(pa.string()), SEPARATOR)
        case Family.DATE | Family.TIMESTAMP | Family.TIMESTAMPTZ:
            return _packer(_when(_IS_TEXT), partial(_moments, arrow))
        case Family.UUID:
            return _packer(_when(_IS_TEXT), _uuids)
        case Family.BLOB:
            return Packer(
                (_checked(_when(_IS_BLOB, "length({0})")), "group_concat({0}, '')"), _blobs
            )
    if usual := fields.usual_branch(type):
        parse = partial(typed_values, column=column, source=source)
        return _packer(usual, parse, separator_of(column))
    return None


def _counted_rowids(count: int, first: bytes, last: bytes) -> pa.Array | None:
    if count != int(last) - int(first) + 1:
        return None
    return from_numpy(np.arange(count, dtype=np.int64) + int(first), pa.int64())


COUNTED_ROWIDS = Packer(("?1", "?2"), _counted_rowids)
"""For a statement that gives the rows from ?1 to ?2 in order. If none is missing, no id is sent."""


def _packer(usual: str, parse: Parse, separator: str = COMMA) -> Packer:
    def unpack(count: int, pack: bytes) -> pa.Array | None:
        texts = split(pack, separator, count)
        try:
            return None if texts is None else parse(texts)
        except (pa.ArrowInvalid, DataError):
            return None

    return Packer((_checked(usual, separator),), unpack)


def _when(condition: str, value: str = "{0}") -> str:
    return f"WHEN {condition} THEN {value}"


def _checked(usual: str, separator: str = COMMA) -> str:
    """A value that the WHEN clause does not take shows as a separator too many."""
    others = f"WHEN {{0}} IS NULL THEN {NULL_SQL} ELSE '{separator}'"
    return joined(f"CASE {usual} {others} END", separator)


def _real(number: int) -> str:
    return f"+CAST({number} AS REAL)"


def _booleans(texts: pa.Array) -> pa.Array | None:
    numbers = texts.cast(pa.uint8())
    return numbers.cast(pa.bool_()) if _all_within(numbers, range(2)) else None


def _decimals(arrow: pa.DataType, texts: pa.Array) -> pa.Array | None:
    """The product was cut toward zero, so it may fall one short of a whole number of units."""
    scaled = texts.cast(pa.int64())
    limit = (min(10**arrow.precision, _MOST_UNITS) - 1) << _SPARE_BITS
    if not _all_within(scaled, range(-limit, limit + 1)):
        return None
    sent = _filled(scaled)
    units = (sent + 1) >> _SPARE_BITS
    shortfall = ((units << _SPARE_BITS) - sent) * np.sign(sent)
    if shortfall.min() < 0 or shortfall.max() > 1:
        return None
    return from_units(units, arrow, presence(scaled))


def _moments(arrow: pa.DataType, values: pa.Array) -> pa.Array | None:
    """Arrow wants an offset just where the type has a zone. It knows a year 0, unlike the guard."""
    texts = values.view(pa.string())
    if arrow == pa.date32():
        days = texts.cast(arrow)
        return days if _all_within(days.view(pa.int32()), _DAYS) else None
    if pc.any(pc.or_(pc.ends_with(texts, "."), pc.starts_with(texts, "0000"))).as_py():
        return None
    in_utc = arrow.tz is None and pc.all(pc.ends_with(texts, "Z")).as_py()
    ticks = texts.cast(pa.timestamp("us", "UTC") if in_utc else arrow).view(pa.int64())
    calendar = range(_DAYS.start * _DAY_IN_MICROSECONDS, _DAYS.stop * _DAY_IN_MICROSECONDS)
    return ticks.view(arrow) if _all_within(ticks, calendar) else None


def _uuids(values: pa.Array) -> pa.Array | None:
    texts = values.cast(pa.string())
    return texts if pc.all(pc.match_substring_regex(texts, _UUID), min_count=0).as_py() else None


def _all_within(integers: pa.Array, allowed: range) -> bool:
    return all(end is None or end in allowed for end in pc.min_max(integers).as_py().values())


def _double_packer() -> Packer:
    least, most = f"1 / {_real(_DOUBLES_FROM)}", _real(_DOUBLES_TO)
    fits = f"+{{0}} BETWEEN {least} AND {most} OR +{{0}} BETWEEN -{most} AND -{least} OR +{{0}} = 0"
    scaled = f"{{0}} * {_real(2**_HIGH_BITS)}"
    high = f"CAST({scaled} AS INTEGER)"
    low = f"CAST(({scaled} - {high}) * {_real(2**_LOW_BITS)} AS INTEGER)"
    return Packer((_checked(_when(fits, high)), joined(f"ifnull({low}, 0)", COMMA)), _doubles)


def _doubles(count: int, highs: bytes, lows: bytes) -> pa.Array | None:
    if (high := _integers(highs, count)) is None or (low := _integers(lows, count)) is None:
        return None
    scaled = numbers_of(high, np.int64) + numbers_of(low, np.int64) / 2.0**_LOW_BITS
    return from_numpy(scaled / 2.0**_HIGH_BITS, pa.float64(), presence(high))


def _blobs(count: int, lengths: bytes, data: bytes) -> pa.Array | None:
    if (sizes := _integers(lengths, count)) is None:
        return None
    return strings(data, np.cumsum(_filled(sizes)), presence(sizes)).view(pa.binary())


def _filled(integers: pa.Array) -> NDArray[np.int64]:
    """With zero for null."""
    numbers, present = numbers_of(integers, np.int64), presence(integers)
    return numbers if present is None else numbers * present


def _integers(pack: bytes, count: int) -> pa.Array | None:
    texts = split(pack, COMMA, count)
    return None if texts is None else texts.cast(pa.int64())
