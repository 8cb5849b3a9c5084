"""NUMERIC text to Arrow decimals, by the quickest way that is exact for the values at hand."""

from __future__ import annotations

from collections.abc import Callable
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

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
    scaled = np.frombuffer(doubles.buffers()[1], np.float64, len(doubles)) * 10.0**arrow.scale
    np.rint(scaled, out=scaled)
    if not np.abs(scaled).max(initial=0) < 10 ** min(arrow.precision, _DOUBLE_DIGITS):
        return None
    words = np.empty((len(scaled), 2), np.int64)
    words[:, 0] = scaled
    words[:, 1] = words[:, 0] >> 63
    present = doubles.is_valid().buffers()[1] if doubles.null_count else None
    return pa.Array.from_buffers(arrow, len(words), [present, pa.py_buffer(words)])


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
