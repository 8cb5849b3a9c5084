"""The DuckDB type for a source's decimal that is declared with more digits than DuckDB has."""

from __future__ import annotations

from thalweg.algebra.types import SqlType, decimal

MAX_DIGITS = 38
USUAL_SCALE = 9  # leaves a product of two such numbers 20 digits before the point
_WIDEST_SCALE = 18  # leaves a number itself as many


def wide_decimal(precision: int, scale: int) -> SqlType:
    """It cannot hold every value, so each must be checked as it is read."""
    if scale > _WIDEST_SCALE:  # an ORM's default, such as (65,30), says little about the values
        scale = max(USUAL_SCALE, MAX_DIGITS - (precision - scale))
    return decimal(MAX_DIGITS, scale)
