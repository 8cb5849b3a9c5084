"""The slow paths of statements: Python functions that SQLite calls on unusual values."""

from __future__ import annotations

import json
import math
import operator
import re
from collections.abc import Callable
from datetime import datetime, time
from decimal import Context, Decimal
from enum import IntEnum
from functools import partial
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from thalweg.algebra.types import Family, SqlType
from thalweg.engines.sql.catalog.wide_decimals import ANY_DECIMAL, MAX_DIGITS, USUAL_SCALE
from thalweg.engines.sql.dialect.index_probes import moment_text
from thalweg.engines.sql.dialect.letter_case import changes

Stored = int | float | str | bytes

NUMERAL = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")
EXACT = Context(prec=400)  # digits enough for any double
_NOISE = Decimal("0.0001")  # of the last place: what arithmetic on doubles leaves behind
_TRUTHS = {
    word: truth
    for truth, words in enumerate(["0 f false n no", "1 t true y yes"])
    for word in words.split()
}
# Sequelize puts a space before the offset. Go adds the zone's name and a monotonic clock.
_OFFSET = re.compile(r" ([-+]\d\d(?::?\d\d)?)(?: [-+\w]+)?(?: m=\S+)?$")
_UTC = re.compile(r" (UTC|GMT|Z)$")
_RAILS_DAY = re.compile(r"^2000-01-01[ T]")  # Rails stores a time of day on this date
_NANOSECONDS = re.compile(r":\d\d[.,]\d{6}0*[1-9]")
_UUID = re.compile(r"[0-9a-f]{32}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class Origin(IntEnum):
    """Where a column's type comes from, which decides what its values may lose."""

    DECLARED = 0  # by the schema
    CHOSEN = 1  # by the user, so a time may lose its UTC offset and its nanoseconds
    INFERRED = 2  # from values, so nothing may be lost, not even the spelling of a number


class HasOffset(ValueError):
    """A time is not in UTC, and its type has no zone."""


class HasNanoseconds(ValueError):
    """A time has digits past the microsecond, which its type would drop."""


def number(value: int) -> int | str:
    """An integer as statements hold it."""
    return value if -(2**63) <= value < 2**63 else str(value)


def copied(value: Stored, type: SqlType, zone: str, origin: Origin) -> Stored | None:
    """A stored value as statements hold its type. One that does not fit raises."""
    if value == "" and type.family is not Family.TEXT:
        return None
    if origin is Origin.INFERRED and isinstance(value, str) and not _gives_back(type, value):
        raise ValueError(value)
    drops_offset = origin is Origin.CHOSEN
    match type.family:
        case Family.INTEGER | Family.DECIMAL:
            return number(_units(value, type))
        case Family.DOUBLE:
            if isinstance(value, int) and float(value) != value:
                raise ValueError(value)
            return "NaN" if (real := float(_text(value))) != real else real
        case Family.BOOLEAN:
            return _TRUTHS[_text(value).lower()]
        case Family.DATE | Family.TIMESTAMP | Family.TIMESTAMPTZ:
            return _uncut(_moment(value, type, zone, drops_offset), value, origin)
        case Family.TIME if isinstance(value, str):
            return _uncut(_clock_text(_time_of_day(value), drops_offset), value, origin)
        case Family.UUID:
            return _uuid(value)
        case Family.JSON:
            text = value.decode() if isinstance(value, bytes) else _text(value)
            json.loads(text)
            return text
        case Family.TEXT:
            return _text(value)
        case Family.BLOB if isinstance(value, str):
            return value.encode()
    raise ValueError(value)


def _uncut(read: str, value: Stored, origin: Origin) -> str:
    if origin is not Origin.CHOSEN and _NANOSECONDS.search(str(value)):
        raise HasNanoseconds(value)
    return read


def _gives_back(type: SqlType, text: str) -> bool:
    """Whether text is spelled as the type would spell it. '007' and '12E3' are codes."""
    if type.family not in (Family.INTEGER, Family.DECIMAL, Family.DOUBLE):
        return True
    if not NUMERAL.fullmatch(text):
        return False
    places = text.partition(".")[2]
    if type.family is Family.DOUBLE:
        is_exact = Decimal(repr(float(text))) == Decimal(text)
        return is_exact and (places == "0" or not places.endswith("0"))
    return len(places) == type.scale or (type is ANY_DECIMAL and not places.endswith("0"))


def keeps(type: SqlType, value: Stored) -> bool:
    """Whether a numeric type holds a value, and loses nothing of it."""
    try:
        copied(value, type, "UTC", Origin.INFERRED)
    except (ValueError, ArithmeticError):
        return False
    return True


def _text(value: Stored) -> str:
    if isinstance(value, bytes):
        raise ValueError(value)
    return str(value)


def _units(value: Stored, type: SqlType) -> int:
    if isinstance(value, str) and ("_" in value or not value.isascii()):
        raise ValueError(value)  # Python reads these as numbers, but no probe would find them
    exact = Decimal(_text(value)).scaleb(type.scale, EXACT)
    units = int(exact.to_integral_value())
    rounded = isinstance(value, float) and type.family is Family.DECIMAL
    # The widest decimals stand in for numbers of any scale, whose small digits are no noise.
    any_scale = type.precision == MAX_DIGITS and type.scale >= USUAL_SCALE
    if abs(EXACT.subtract(exact, units)) > (_NOISE if rounded and not any_scale else 0):
        if not rounded or (short := format(value, ".15g")) == _text(value):
            raise ValueError(value)
        return _units(short, type)
    if units not in (type.bounds or range(1 - 10**type.precision, 10**type.precision)):
        raise ValueError(value)
    return units


def parse_moment(value: Stored) -> datetime:
    # A number could count seconds, milliseconds or Julian days, and probes rely on the date.
    if not (isinstance(value, str) and re.match(r"\d{4}-\d\d-\d\d($|[ T])", value)):
        raise ValueError(value)
    return datetime.fromisoformat(_UTC.sub("Z", _OFFSET.sub(r"\1", value)))


def is_moment(value: Stored) -> bool:
    try:
        parse_moment(value)
    except ValueError:
        return False
    return True


def _time_of_day(text: str) -> time:
    clock = _RAILS_DAY.sub("", text)
    if clock[2:3] != ":":
        raise ValueError(text)
    return time.fromisoformat(clock)


def _clock_text(moment: datetime | time, drops_offset: bool) -> str:
    """Without their offsets, times from two zones or two seasons would sort wrongly."""
    if moment.utcoffset() and not drops_offset:
        raise HasOffset(moment)
    return moment_text(moment.replace(tzinfo=None))


def _moment(value: Stored, type: SqlType, zone: str, drops_offset: bool) -> str:
    moment = parse_moment(value)
    if type.family is Family.TIMESTAMPTZ:
        if moment.tzinfo is None:  # DuckDB takes the later instant where clocks change
            readings = [moment.replace(tzinfo=ZoneInfo(zone), fold=fold) for fold in (0, 1)]
            moment = max(readings, key=datetime.timestamp)
        return moment_text(moment)
    if type.family is Family.TIMESTAMP:
        return _clock_text(moment, drops_offset)
    if moment.time() != time():
        raise ValueError(value)
    return str(moment.date())


def _uuid(value: Stored) -> str:
    """Only the spellings that a probe looks for are taken."""
    if isinstance(value, bytes):
        return str(UUID(bytes=value))
    text = str(value)
    if not _UUID.fullmatch(text.lower()) or text not in (text.lower(), text.upper()):
        raise ValueError(value)
    return str(UUID(text))


def _uuid_bytes(text: str) -> bytes | None:
    return UUID(text).bytes if _UUID.fullmatch(text) else None


def _quotient(dividend: int, divisor: int) -> int:
    return abs(dividend) // abs(divisor) * (1 if (dividend < 0) == (divisor < 0) else -1)


_OPERATORS: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _quotient,
}


def _arithmetic(left: int | str, name: str, right: int | str) -> int | str:
    return number(_OPERATORS[name](int(left), int(right)))


def compare(left: int | str, right: int | str) -> int:
    return (int(left) > int(right)) - (int(left) < int(right))


def _like(text: str, pattern: str) -> bool:
    """Each piece between two % is matched as early as it can be, so nothing backtracks."""
    first, *others = (re.escape(piece).replace("_", ".") for piece in pattern.split("%"))
    middle = "".join(f"(?>.*?{piece})" for piece in others[:-1])
    last = f".*{others[-1]}" if others else ""
    return re.fullmatch(first + middle + last, text, re.DOTALL) is not None


def _substring(text: str, start: int, length: int | None = None) -> str:
    return text[start - 1 :][:length]


def _right(text: str, length: int) -> str:
    return text[-length:] if length else ""


def _split_part(text: str, separator: str, position: int) -> str:
    return "".join(text.split(separator)[position - 1 : position])


def _folded(fold: str, text: str) -> str:
    return "".join(map(changes(fold).get, text, text))


def _magnitude(value: int | float | str) -> int | float | str:
    """Text is a wide number, or NaN."""
    if isinstance(value, float) or value == "NaN":
        return value if isinstance(value, str) else abs(value)
    return number(abs(int(value)))


def _rounded(rounding: Callable[[float], int], value: float | str) -> float | str:
    """Infinities stay, and so does NaN, which is held as text."""
    if isinstance(value, str) or math.isinf(value):
        return value
    return math.copysign(rounding(value), value)


def _strict(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args: None if None in args else function(*args)


class ExactSum:
    """An aggregate, which also serves over a window."""

    def __init__(self) -> None:
        self._total = self._terms = 0

    def step(self, value: int | str | None) -> None:
        if value is not None:
            self._total += int(value)
            self._terms += 1

    def inverse(self, value: int | str | None) -> None:
        if value is not None:
            self._total -= int(value)
            self._terms -= 1

    def value(self) -> Any:
        return number(self._total) if self._terms else None

    def finalize(self) -> Any:
        return self.value()


class Variance:
    """An aggregate by Welford's method, over doubles or over units of a scale.

    Values are measured from the first, so that large ones which are close keep their digits.
    """

    def __init__(self) -> None:
        self._count = self._lost = 0
        self._origin = self._mean = self._deviations = 0.0

    def step(self, held: float | str | None, scale: int, lost: int) -> None:
        """`lost` is 1 for a sample, whose mean takes a degree of freedom."""
        if held is not None:
            units = float(held) if isinstance(held, float) or held == "NaN" else int(held)
            if not self._count:
                self._origin = units
            value = (units - self._origin) / 10**scale
            self._count += 1
            self._lost = lost
            distance = value - self._mean
            self._mean += distance / self._count
            self._deviations += distance * (value - self._mean)

    def finalize(self) -> Any:
        if self._count <= self._lost:
            return None
        variance = self._deviations / (self._count - self._lost) if self._count > 1 else 0.0
        return "NaN" if math.isnan(variance) else variance


def _deviations(count: int, total: float, squares: float) -> float:
    """The sum of squared distances from the mean, given sums that are exact whole numbers."""
    return (count * int(squares) - int(total) ** 2) / count


def _root(variance: float | str) -> float | str:
    return variance if isinstance(variance, str) else math.sqrt(variance)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "thalweg_abs": _strict(_magnitude),
    "thalweg_arithmetic": _strict(_arithmetic),
    "thalweg_ceil": _strict(partial(_rounded, math.ceil)),
    "thalweg_compare": _strict(compare),
    "thalweg_deviations": _deviations,
    "thalweg_double": _strict(float),
    "thalweg_floor": _strict(partial(_rounded, math.floor)),
    "thalweg_length": _strict(len),
    "thalweg_like": _strict(_like),
    "thalweg_sqrt": _strict(_root),
    "thalweg_lower": _strict(partial(_folded, "lower")),
    "thalweg_right": _strict(_right),
    "thalweg_split_part": _strict(_split_part),
    "thalweg_substring": _strict(_substring),
    "thalweg_upper": _strict(partial(_folded, "upper")),
    "thalweg_uuid_bytes": _strict(_uuid_bytes),
}
