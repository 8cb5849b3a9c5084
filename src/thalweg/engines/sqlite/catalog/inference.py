"""The type of a column whose declaration settles none, from a sample of its values."""

from __future__ import annotations

import re
from collections.abc import Sequence

from thalweg.algebra import types
from thalweg.algebra.types import SqlType, decimal
from thalweg.engines.sql.catalog.wide_decimals import ANY_DECIMAL, MAX_DIGITS, wide_decimal
from thalweg.engines.sqlite.catalog import fields
from thalweg.engines.sqlite.python_functions import (
    NUMERAL,
    Stored,
    is_moment,
    keeps,
    parse_moment,
)

_MOST_PLACES = 18
_MOST_PLACEHOLDERS = 10
# Digits that a number would not give back: 007, +4420, 12E3, or more than any type holds.
_CODE = re.compile(rf"(0|\+)\d+|\d+[eE]\d+|\d{{{MAX_DIGITS + 1},}}")
_AMOUNT = re.compile(r"-?[$€£¥] ?-?\d[\d,.]*|-?\d[\d,.]* ?[$€£¥%]")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE_IN_ANY_FORM = re.compile(
    r"(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    rf"|{_MONTH} \d\d?,? \d{{4}}|\d\d?[- ]{_MONTH}[- ]\d{{4}})"
    r"($|,?[ T]\d\d?:\d\d)",
    re.IGNORECASE,
)


def inferred_type(declared: str, values: Sequence[Stored]) -> SqlType:
    """A few words among numbers or dates do not make a column text. The guard names them."""
    if fields.names_a_decimal(declared):
        return _decimal_type(declared, values)
    numbers = [value for value in values if _is_number(value)]
    dates = [value for value in values if _is_date(value)]
    others = [value for value in values if not (_is_number(value) or _is_date(value))]
    if _outweigh([*numbers, *dates], others):
        return _number_type(numbers) if len(numbers) > len(dates) else _date_type(dates)
    if fields.names_a_duration(declared):
        return types.INTERVAL
    blobs = sum(isinstance(value, bytes) for value in values)
    if fields.base_name(declared) == "BLOB":
        return types.BLOB if blobs or not values else types.VARCHAR
    return types.BLOB if values and blobs == len(values) else types.VARCHAR


def may_be_placeholders(values: Sequence[Stored]) -> bool:
    """Whether there is nothing but a few words such as 'n/a', after which numbers may follow."""
    distinct = set(values)
    are_words = all(isinstance(value, str) and not _is_number(value) for value in distinct)
    return are_words and len(distinct) <= _MOST_PLACEHOLDERS


def _is_number(value: Stored) -> bool:
    """Whether it is written as a number, even one that no type would take."""
    if isinstance(value, str):
        return any(form.fullmatch(value) for form in (NUMERAL, _CODE, _AMOUNT))
    return not isinstance(value, bytes)


def _is_date(value: Stored) -> bool:
    return isinstance(value, str) and _DATE_IN_ANY_FORM.match(value) is not None


def _outweigh(values: Sequence[Stored], others: Sequence[Stored]) -> bool:
    """By rows or by distinct values, since 600 rows of 'n/a' are still only one word."""
    if not values:
        return False
    return len(values) > len(others) or len(set(values)) >= len(set(others))


def _decimal_type(declared: str, values: Sequence[Stored]) -> SqlType:
    precision, scale = fields.digits(declared)
    widest = wide_decimal(precision, scale) if scale < precision else ANY_DECIMAL
    numbers = [value for value in values if isinstance(value, int | float)]
    return _first_to_keep(numbers, [widest, ANY_DECIMAL, types.DOUBLE])


def _number_type(numbers: Sequence[Stored]) -> SqlType:
    """Text is a number only in a type that gives it back: '9.50' in one with two places."""
    texts = [number for number in numbers if isinstance(number, str)]
    if any(map(_CODE.fullmatch, texts)):
        return types.VARCHAR
    places = {len(text.partition(".")[2]) for text in texts}
    choices = [types.DOUBLE, ANY_DECIMAL]
    if len(places) == 1 and max(places) <= _MOST_PLACES:
        choices.insert(0, decimal(MAX_DIGITS, max(places)))
    if not any(places) and not any(isinstance(number, float) for number in numbers):
        choices.insert(0, types.BIGINT)
    return _first_to_keep(numbers, choices)


def _first_to_keep(numbers: Sequence[Stored], choices: Sequence[SqlType]) -> SqlType:
    distinct = set(numbers)
    return next((type for type in choices if all(keeps(type, n) for n in distinct)), choices[0])


def _date_type(dates: Sequence[Stored]) -> SqlType:
    """Only ISO dates can be read. The guard names any other, which as text would sort wrongly."""
    moments = [parse_moment(text) for text in dates if is_moment(text)]
    if any(moment.utcoffset() for moment in moments):
        return types.TIMESTAMPTZ
    has_clock = any(":" in str(text) for text in dates)
    return types.TIMESTAMP if has_clock else types.DATE
