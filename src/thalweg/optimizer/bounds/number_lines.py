"""Bounds as positions on a number line, and the arithmetic on them.

Everything here builds scalars for DuckDB to compute. Where a step is inexact, as in floating point
or near a change of the clocks, the range only grows. A bound that overflows becomes null, and open.

The `detail` of each `Verbatim` is about how much it adds to its first argument, for estimates.
"""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

from thalweg.algebra.equality import WALL_CLOCK
from thalweg.algebra.scalars import Call, Literal, Scalar, Verbatim
from thalweg.algebra.types import BIGINT, DATE, DOUBLE, HUGEINT, TIMESTAMPTZ, Family, SqlType

SECOND = 1_000_000
HOUR = 3_600 * SECOND
DAY = 24 * HOUR
_TINY = 1e-30  # more than any product loses by underflow


class Line(Enum):
    WHOLE = auto()  # integers
    REAL = auto()  # any other numbers, as doubles
    WALL = auto()  # microseconds since 1970 on the session's clock
    INSTANT = auto()  # and in UTC
    DURATION = auto()  # microseconds


_LINES = {
    Family.INTEGER: Line.WHOLE,
    Family.DECIMAL: Line.REAL,
    Family.FLOAT: Line.REAL,
    Family.DOUBLE: Line.REAL,
    Family.TIMESTAMPTZ: Line.INSTANT,
    Family.INTERVAL: Line.DURATION,
}
NUMBERS, MOMENTS = (Line.WHOLE, Line.REAL), (Line.WALL, Line.INSTANT)
_FROM_OTHER_CLOCK = {
    Line.WALL: "epoch_us(CAST(make_timestamptz({}) AS TIMESTAMP))",
    Line.INSTANT: "epoch_us(CAST(make_timestamp({}) AS TIMESTAMPTZ))",
}


def line_of(type: SqlType) -> Line | None:
    if type.name == "UHUGEINT":  # which DuckDB compares with other integers as a double
        return Line.REAL
    return Line.WALL if type.name in WALL_CLOCK else _LINES.get(type.family)


def step(template: str, *args: Scalar, type: SqlType = BIGINT, adds: float = 0.0) -> Scalar:
    return Verbatim(template, args, type, detail=float(adds))


def position(value: Scalar, line: Line) -> Scalar:
    if line in NUMBERS:
        return Call("cast", (value,), HUGEINT if line is Line.WHOLE else DOUBLE)
    return step("epoch_us({})", value)


class Range(NamedTuple):
    """Both bounds belong to it. One that is None is open."""

    low: Scalar | None
    high: Scalar | None
    line: Line
    error: float  # the relative error of one step in floating point

    def mapped(self, change: Callable[[Scalar, int], Scalar], line: Line | None = None) -> Range:
        """`change` is given each bound and the way outwards from it, -1 or 1."""
        low, high = self.low and change(self.low, -1), self.high and change(self.high, 1)
        return Range(low, high, line or self.line, self.error)

    def widened(self, amount: int) -> Range:
        return self.mapped(lambda bound, outwards: _plus(bound, outwards * amount))

    def moved(self, amount: int) -> Range:
        return self.mapped(lambda bound, _: _plus(bound, amount))

    def rounded_outwards(self, *terms: Scalar) -> Range:
        """Allow for the rounding of a sum of a bound and these terms."""
        if self.line is not Line.REAL:
            return self
        size = " + ".join(f"abs({{{number}}})" for number in range(len(terms) + 1))

        def rounded(bound: Scalar, outwards: int) -> Scalar:
            slack = f"({size}) * {self.error:e} + {_TINY:e}"
            return step(f"({{0}} + {outwards} * ({slack}))", bound, *terms, type=DOUBLE)

        return self.mapped(rounded)

    def shifted(self, sign: str, amount: Scalar) -> Range:
        """Each bound plus or minus a position on the same line."""
        return self.rounded_outwards(amount).mapped(lambda b, _: Call(sign, (b, amount), b.type))

    def scaled(self, factor: float, line: Line | None = None) -> Range:
        """Each bound times a positive number."""
        constant = Literal(factor, DOUBLE if self.line is Line.REAL else BIGINT)
        return self.rounded_outwards().mapped(lambda b, _: Call("*", (b, constant), b.type), line)

    def negated(self) -> Range:
        low, high = (b and Call("negate", (b,), b.type) for b in (self.high, self.low))
        return Range(low, high, self.line, self.error)

    def on(self, line: Line | None) -> Range | None:
        """The same values on another line, if they have a place there."""
        if line is self.line:
            return self
        if line is Line.REAL and self.line is Line.WHOLE:
            return self.mapped(lambda b, _: position(b, Line.REAL), line).rounded_outwards()
        if line is Line.WHOLE and self.line is Line.REAL:
            return self.mapped(_whole_within, line)
        if line in MOMENTS and self.line in MOMENTS:
            return self.mapped(lambda bound, outwards: _on_clock(bound, outwards, line), line)
        return None

    def values(self, type: SqlType) -> tuple[Scalar, Scalar]:
        """The bounds as values of a type of this line. Neither raises an error."""
        low, high, *_ = self.mapped(lambda bound, outwards: _value(bound, outwards, type))
        return low or Literal(None, type), high or Literal(None, type)


def _plus(bound: Scalar, amount: int) -> Scalar:
    return Call("+", (bound, Literal(amount, BIGINT)), bound.type) if amount else bound


def _whole_within(bound: Scalar, outwards: int) -> Scalar:
    rounding = "ceil" if outwards < 0 else "floor"
    return step(f"CAST({rounding}({{}}) AS HUGEINT)", bound, type=HUGEINT)


def _on_clock(bound: Scalar, outwards: int, line: Line) -> Scalar:
    """Of the zone's offsets two days earlier and two days later, the one that keeps more."""
    convert = _FROM_OTHER_CLOCK[line].format
    both = [
        f"{convert(f'CAST({{0}} + {days * DAY} AS BIGINT)')} - {days * DAY}" for days in (-2, 2)
    ]
    return step(f"{'least' if outwards < 0 else 'greatest'}({', '.join(both)})", bound)


def _value(bound: Scalar, outwards: int, type: SqlType) -> Scalar:
    if line_of(type) in NUMBERS:
        return step(f"try(CAST({{}} AS {type.name}))", bound, type=type)
    if type is DATE and outwards < 0:
        bound = _plus(bound, DAY - 1)
    make = "make_timestamptz" if type is TIMESTAMPTZ else "make_timestamp"
    return step(f"try(CAST({make}(CAST({{}} AS BIGINT)) AS {type.name}))", bound, type=type)
