"""NUMERIC text to Arrow decimals, by the quickest way that is exact for the values at hand."""

from __future__ import annotations

from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from thalweg.engines.sql.driver.arrays import from_numpy, numbers_of, presence
from thalweg.errors import DataError

Unfit = Callable[[object], DataError]

_DOUBLE_DIGITS = 15
_WIDTHS = {18: pa.decimal64, 38: pa.decimal128, 76: pa.decimal256}


def parse_decimals(arrow: pa.DataType, unfit: Unfit, texts: pa.Array) -> pa.Array:
    """No text has more places than the type, zeros aside, but one may be too large, or NaN."""
    for parse in _through_doubles, _through_arrow:
        if (parsed := parse(texts, arrow)) is not None:
            return parsed
    return pa.array([_checked(text, arrow, unfit) for text in texts.to_pylist()], arrow)


def _through_doubles(texts: pa.Array, arrow: pa.DataType) -> pa.Array | None:
    """Twice as quick as Arrow's decimal parser, and exact up to 15 digits."""
    doubles = texts.cast(pa.float64())
    scaled = numbers_of(doubles, np.float64) * 10.0**arrow.scale
    np.rint(scaled, out=scaled)
    if not np.abs(scaled).max(initial=0) < 10 ** min(arrow.precision, _DOUBLE_DIGITS):
        return None
    return from_units(scaled, arrow, presence(doubles))


def from_units(
    units: NDArray[Any], arrow: pa.DataType, present: NDArray[np.bool_] | None
) -> pa.Array:
    """Decimals from whole counts of their last place, which must fit 64 bits and the type."""
    words = np.empty((len(units), 2), np.int64)
    words[:, 0] = units
    np.right_shift(words[:, 0], 63, out=words[:, 1])
    return from_numpy(words, arrow, present)


def _through_arrow(texts: pa.Array, arrow: pa.DataType) -> pa.Array | None:
    """Arrow's parser wraps around in silence, so it is given a width that the text must fit."""
    digits = pc.max(pc.binary_length(texts)).as_py() + arrow.scale
    if not (width := next((width for width in _WIDTHS if digits <= width), None)):
        return None
    try:
        return texts.cast(_WIDTHS[width](min(width, arrow.precision), arrow.scale)).cast(arrow)
    except pa.ArrowInvalid:
        return None


def _checked(text: str | None, arrow: pa.DataType, unfit: Unfit) -> Decimal | None:
    if text is None:
        return None
    whole, _, fraction = text.partition(".")
    if len(whole.lstrip("-0")) > arrow.precision - arrow.scale or not text[-1].isdigit():
        raise unfit(text)
    return Decimal(f"{whole}.{fraction.rstrip('0')}")
