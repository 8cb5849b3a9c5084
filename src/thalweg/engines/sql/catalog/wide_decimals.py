"""The DuckDB type for a source's decimal that has no size, or more digits than DuckDB has."""

from __future__ import annotations

import re
from typing import NamedTuple

from thalweg.algebra.types import SqlType, decimal

MAX_DIGITS = 38
USUAL_SCALE = 9  # leaves a product of two such numbers 20 digits before the point
_WIDEST_SCALE = 18  # leaves a number itself as many
_LONG_SCALE = 20  # that of PostgreSQL's quotients below 1, and enough for most doubles
ANY_DECIMAL = decimal(MAX_DIGITS, USUAL_SCALE)
_NUMBER = re.compile(r"(\d+)(?:\.(\d*))?")


def wide_decimal(precision: int, scale: int) -> SqlType:
    """It cannot hold every value, so each must be checked as it is read."""
    if scale > _WIDEST_SCALE:  # an ORM's default, such as (65,30), says little about the values
        scale = max(USUAL_SCALE, MAX_DIGITS - (precision - scale))
    return decimal(MAX_DIGITS, scale)


class Digits(NamedTuple):
    """How many some numbers need, before the point and after it."""

    whole: int = 0
    places: int = 0

    @classmethod
    def of(cls, text: str) -> Digits:
        """Those of a number, or of an array of numbers.

        >>> Digits.of("{-120.50,0.125}")
        Digits(whole=3, places=3)
        """
        numbers = _NUMBER.findall(text)
        return cls(
            max((len(whole.lstrip("0")) for whole, _ in numbers), default=0),
            max((len(places.rstrip("0")) for _, places in numbers), default=0),
        )

    def merged(self, other: Digits) -> Digits:
        return Digits(max(self.whole, other.whole), max(self.places, other.places))

    @property
    def fit_a_decimal(self) -> bool:
        return self.whole + self.places <= MAX_DIGITS

    def fit(self, type: SqlType) -> bool:
        return self.places <= type.scale and self.whole <= type.precision - type.scale

    def decimal_type(self, usual: SqlType) -> SqlType | None:
        """The usual type if it holds them, or else one with some digits to spare, if any does."""
        if self.fit(usual):
            return usual
        if not self.fit_a_decimal:
            return None
        if self.places <= usual.scale:  # it is the whole part that needs the room
            return decimal(MAX_DIGITS, self.places)
        return decimal(MAX_DIGITS, min(max(self.places, _LONG_SCALE), MAX_DIGITS - self.whole))
