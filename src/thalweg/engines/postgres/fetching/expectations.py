"""What a column's values are likely to be, where relying on that makes a pack cheaper.

An expectation affects only cost. Each is checked as the pack is read, and a pack that belies one is
asked for again without any.
"""

from __future__ import annotations

from typing import NamedTuple

from thalweg.algebra.scalars import Column
from thalweg.algebra.types import Family
from thalweg.engines.postgres.catalog.fields import field_of

HALF_WORD = range(2**31)
_ROOM_TO_GROW = 2  # times the greatest value that statistics know


class Expectation(NamedTuple):
    no_nulls: bool = False
    half_word: bool = False  # its integers lie in `HALF_WORD`
    fits_unguarded: bool = False  # it is selected without the guard that narrows a NUMERIC


def expectation(column: Column, may_drop_guard: bool) -> Expectation:
    if (field := field_of(column)) is None:
        return Expectation()
    statistics, stored = field.statistics, field.stored
    known = [*statistics.common, *statistics.histogram[:1], *statistics.histogram[-1:]]
    is_integer = column.type.family is Family.INTEGER and field.read == "{0}"
    is_numeric = stored.name == "numeric" and field.prepare == "{0}" and not field.carried
    is_narrowed = is_numeric and column.type.family is Family.DECIMAL and field.read != "{0}"
    return Expectation(
        no_nulls=statistics.distinct is not None and not statistics.null_fraction,
        half_word=is_integer and bool(known) and all(v * _ROOM_TO_GROW in HALF_WORD for v in known),
        fits_unguarded=is_narrowed and may_drop_guard,
    )
