"""Integers and uuids that are compared as text, as in `id::text = key`."""

from __future__ import annotations

import pyarrow as pa
import pyarrow.compute as pc

from thalweg.algebra.scalars import Column, Scalar, is_call
from thalweg.algebra.types import VARCHAR, Family, SqlType
from thalweg.engines.sql.driver import arrays

UUID_TEXT = "^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$"
INTEGER_TEXT = "^(0|-?[1-9][0-9]{0,19})$"


def printed_column(scalar: Scalar) -> Column | None:
    """The uuid or integer, of at most 64 bits, that a scalar is the text of."""
    if is_call(scalar, "cast") and scalar.type is VARCHAR:
        (source,) = scalar.args
        narrow = source.type.family is Family.INTEGER and source.type.width <= 8
        if isinstance(source, Column) and (narrow or source.type.family is Family.UUID):
            return source
    return None


def parsed_keys(keys: pa.Table, position: int, type: SqlType) -> pa.Table:
    """The rows whose text at a position is that of a value of the type, with that value.

    For `id::text IN ('7', '08', 'x')` that leaves 7, since no integer is printed as '08'.
    """
    pattern = UUID_TEXT if type.family is Family.UUID else INTEGER_TEXT
    keys = keys.filter(pc.match_substring_regex(keys[position].cast(pa.string()), pattern))
    if type.bounds is None:
        return keys
    numbers = keys[position].cast(pa.string()).cast(pa.decimal128(20))
    keys = keys.set_column(position, keys.column_names[position], numbers)
    return keys.filter(within_bounds(numbers, type.bounds))


def within_bounds(numbers: pa.Array | pa.ChunkedArray, bounds: range) -> pa.Array | pa.ChunkedArray:
    """Which of the whole numbers an integer type can hold."""
    wide = numbers.cast(pa.decimal256(40))
    low, high = arrays.texts([str(bounds[0]), str(bounds[-1])]).cast(wide.type)
    return pc.and_(pc.greater_equal(wide, low), pc.less_equal(wide, high))
