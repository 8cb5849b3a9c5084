"""Rows of a binary COPY, decoded a column at a time.

A row is a count of fields, and then each field as a four-byte length and that many bytes. NumPy
steps through all the rows at once, so no value becomes a Python object.
"""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from thalweg.engines.postgres.driver.connection import CopyRows
from thalweg.engines.postgres.fetching.arrow_decoding import FIXED_WIDTH
from thalweg.engines.sql.driver.arrays import from_numpy, slices

Vector = NDArray[Any]
Bytes = bytearray | memoryview

_SIGNATURE = b"PGCOPY\n"
HEADER_BYTES = 19  # before the first row
COUNT_BYTES, LENGTH_BYTES = 2, 4
_TRAILER = b"\xff\xff"  # a count of -1, after the last row
_ARRAY_HEADER_BYTES = 20  # dimensions, flags and type, and then one dimension's size and base
_SIZE_OFFSET = 12
_length_at = struct.Struct(">i").unpack_from


class _Fields(NamedTuple):
    """Where values lie in the data."""

    starts: Vector
    ends: Vector
    present: Vector | None  # None if no value is null


def decoded(batches: Iterable[CopyRows], types: Sequence[str]) -> Iterator[list[pa.Array]]:
    """The columns of each batch that has rows, given the server's name for each one's type."""
    for data, sizes, _ in batches:
        ends = np.cumsum(np.array(sizes, np.int64))
        starts = np.concatenate([[0], ends])[:-1]
        if bytes(data[: len(_SIGNATURE)]) == _SIGNATURE:
            starts[0] = HEADER_BYTES
        if sizes and bytes(data[starts[-1] : starts[-1] + COUNT_BYTES]) == _TRAILER:
            starts = starts[:-1]
        if len(starts):
            yield _columns(data, starts + COUNT_BYTES, types)


def only_row(batches: Iterable[CopyRows]) -> list[memoryview | None]:
    """The fields of a result of one row, as the server sent them."""
    data = next(rows.data for rows in list(batches) if rows.sizes)
    count = int.from_bytes(data[HEADER_BYTES : HEADER_BYTES + COUNT_BYTES], "big")
    view, end = memoryview(data), HEADER_BYTES + COUNT_BYTES
    fields = []
    for _ in range(count):
        [length], start = _length_at(data, end), end + LENGTH_BYTES
        end = start + max(length, 0)
        fields.append(view[start:end] if length >= 0 else None)
    return fields


def _columns(data: Bytes, positions: Vector, types: Sequence[str]) -> list[pa.Array]:
    columns = []
    for type in types:
        fields = _fields_at(data, positions)
        is_array = type.endswith("[]")
        columns.append(_lists(data, fields, type[:-2]) if is_array else _values(data, fields, type))
        positions = fields.ends
    return columns


def _at(data: Bytes, positions: Vector, layout: str) -> Vector:
    """The value that begins at each position, aligned or not."""
    places = max(len(data) - np.dtype(layout).itemsize + 1, 0)
    values: Vector = np.ndarray((places,), layout, data, strides=(1,))[positions]
    return values


def _fields_at(data: Bytes, positions: Vector) -> _Fields:
    lengths = _at(data, positions, ">i4").astype(np.int64)
    starts = positions + LENGTH_BYTES
    if lengths.min(initial=0) >= 0:
        return _Fields(starts, starts + lengths, None)
    return _Fields(starts, starts + np.maximum(lengths, 0), lengths >= 0)


def _values(data: Bytes, fields: _Fields, type: str) -> pa.Array:
    starts, ends, present = fields
    if (fixed := FIXED_WIDTH.get(type)) is None:
        values = slices(pa.py_buffer(data), starts, ends, present)
        return values.view(pa.string()) if type == "text" else values
    if present is None:
        return fixed.to_arrow(_at(data, starts, fixed.layout))
    sent = np.zeros(len(starts), fixed.layout)
    sent[present] = _at(data, starts[present], fixed.layout)
    return fixed.to_arrow(sent, present)


def _lists(data: Bytes, fields: _Fields, element: str) -> pa.Array:
    """Arrays of one dimension. An empty one has none, and so a shorter header."""
    filled = fields.ends - fields.starts > _ARRAY_HEADER_BYTES
    sizes = np.zeros(len(filled), np.int64)
    sizes[filled] = _at(data, fields.starts[filled] + _SIZE_OFFSET, ">i4")
    firsts = fields.starts[filled] + _ARRAY_HEADER_BYTES
    positions = _element_positions(data, firsts, fields.ends[filled], sizes[filled], element)
    values = _values(data, _fields_at(data, positions), element)
    offsets = from_numpy(np.concatenate([[0], np.cumsum(sizes)]).astype(np.int32), pa.int32())
    missing = None if fields.present is None else from_numpy(~fields.present, pa.bool_())
    return pa.ListArray.from_arrays(offsets, values, mask=missing)


def _element_positions(
    data: Bytes, firsts: Vector, ends: Vector, sizes: Vector, element: str
) -> Vector:
    if fixed := FIXED_WIDTH.get(element):
        step = LENGTH_BYTES + np.dtype(fixed.layout).itemsize
        if (ends - firsts == sizes * step).all():  # no element is null
            elements_before = np.cumsum(sizes) - sizes
            origins = np.repeat(firsts - elements_before * step, sizes)
            return np.asarray(origins + np.arange(len(origins)) * step)
    positions = []
    for position, end in zip(firsts.tolist(), ends.tolist(), strict=True):
        while position < end:
            positions.append(position)
            position += LENGTH_BYTES + max(_length_at(data, position)[0], 0)
    return np.array(positions, np.int64)
