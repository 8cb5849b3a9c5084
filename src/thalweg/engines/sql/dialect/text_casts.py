"""Integers and uuids that are compared as text, as in `id::text = key`."""

from __future__ import annotations

import pyarrow as pa
import pyarrow.compute as pc

from thalweg.algebra.scalars import Column, Scalar, is_call
from thalweg.algebra.types import VARCHAR, Family, SqlType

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


def printable(texts: pa.Array, type: SqlType) -> pa.Array:
    """Which of the texts look as a value of the type is printed."""
    return pc.match_substring_regex(
        texts, UUID_TEXT if type.family is Family.UUID else INTEGER_TEXT
    )
