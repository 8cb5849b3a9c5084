"""A binary COPY of a few rows, decoded a value at a time.

NumPy and Arrow's kernels take some 20 microseconds for each column, however short. That is more
than the server takes to find a row by its key.
"""

from __future__ import annotations

import struct
from array import array
from collections.abc import Callable, Sequence
from functools import partial

import pyarrow as pa

from thalweg.engines.postgres.driver.connection import CopyRows
from thalweg.engines.postgres.fetching.arrow_decoding import FIXED_WIDTH, Wire
from thalweg.engines.postgres.fetching.binary_copy import COUNT_BYTES, HEADER_BYTES, LENGTH_BYTES

MOST_ROWS = 40  # about where a column at a time becomes quicker
_DECIMAL_BYTES = 16
_count_at, _length_at = struct.Struct(">h").unpack_from, struct.Struct(">i").unpack_from

Values = Sequence[bytes | None]
Decoder = Callable[[Values], pa.Array]


class _Unusual(Exception):
    """A value such as an infinite time or a NaN, which is left to the general decoder."""


class FewRowsDecoder:
    def __init__(self, wires: Sequence[Wire], schema: pa.Schema) -> None:
        self._schema = schema
        decoders = [_decoder(wire) for wire in wires]
        self._decoders = [*filter(None, decoders)] if all(decoders) else None

    def batches(self, rows: CopyRows) -> list[pa.RecordBatch] | None:
        """Of a whole result. None if the general decoder is needed."""
        if self._decoders is None or len(rows.sizes) > MOST_ROWS:
            return None
        if not (fields := _fields_by_row(bytes(rows.data))):
            return []
        columns = zip(self._decoders, zip(*fields, strict=True), strict=True)
        try:
            arrays = [decode(values) for decode, values in columns]
        except _Unusual:
            return None
        return [pa.RecordBatch.from_arrays(arrays, schema=self._schema)]


def _fields_by_row(data: bytes) -> list[list[bytes | None]]:
    rows, end = [], HEADER_BYTES
    while (count := _count_at(data, end)[0]) >= 0:  # a count of -1 follows the last row
        fields: list[bytes | None] = []
        end += COUNT_BYTES
        for _ in range(count):
            [length] = _length_at(data, end)
            end += LENGTH_BYTES
            if length < 0:
                fields.append(None)
            else:
                fields.append(data[end : end + length])
                end += length
        rows.append(fields)
    return rows


def _decoder(wire: Wire) -> Decoder | None:
    if pa.types.is_decimal128(wire.type):
        return partial(_decimals, wire.type)
    if wire.sent == "text":
        return lambda values: wire.convert(_strings(wire.type, values))
    if wire.sent == "bytea":
        return partial(_strings, wire.type)
    if (fixed := FIXED_WIDTH.get(wire.sent)) is None or wire.sent == "interval":
        return None
    if wire.sent == "bool":
        return _booleans
    if wire.sent == "uuid":
        return partial(_uuids, wire.type)
    if fixed.epoch:
        return partial(_moments, wire.type, wire.type.byte_width, fixed.epoch)
    return partial(_numbers, wire.type, bytes(wire.type.byte_width))


def _numbers(type: pa.DataType, zero: bytes, values: Values) -> pa.Array:
    """The server sends the most significant byte first, and Arrow has it last."""
    return _array(type, values, b"".join([(value or zero)[::-1] for value in values]))


def _uuids(type: pa.DataType, values: Values) -> pa.Array:
    return _array(type, values, b"".join([value or bytes(16) for value in values]))


def _booleans(values: Values) -> pa.Array:
    return _array(pa.bool_(), values, _bits([value == b"\x01" for value in values]))


def _moments(type: pa.DataType, width: int, epoch: int, values: Values) -> pa.Array:
    infinity = 2 ** (8 * width - 1) - 1
    data = b""
    for value in values:
        ticks = int.from_bytes(value or b"", "big", signed=True)
        if not -infinity < ticks < infinity - epoch:
            raise _Unusual
        data += (ticks + epoch).to_bytes(width, "little", signed=True)
    return _array(type, values, data)


def _decimals(type: pa.DataType, values: Values) -> pa.Array:
    scale, limit = type.scale, 10**type.precision
    data = b""
    for text in values:
        whole, _, fraction = (text or b"0").partition(b".")
        try:
            unscaled = int(whole + fraction.ljust(scale, b"0"))
        except ValueError:
            raise _Unusual from None
        if len(fraction) > scale or abs(unscaled) >= limit:
            raise _Unusual
        data += unscaled.to_bytes(_DECIMAL_BYTES, "little", signed=True)
    return _array(type, values, data)


def _strings(type: pa.DataType, values: Values) -> pa.Array:
    offsets, data = array("i", [0]), bytearray()
    for value in values:
        data += value or b""
        offsets.append(len(data))
    return pa.Array.from_buffers(
        type, len(values), [_validity(values), pa.py_buffer(offsets), pa.py_buffer(data)]
    )


def _array(type: pa.DataType, values: Values, data: bytes) -> pa.Array:
    return pa.Array.from_buffers(type, len(values), [_validity(values), pa.py_buffer(data)])


def _validity(values: Values) -> pa.Buffer | None:
    if None not in values:
        return None
    return pa.py_buffer(_bits([value is not None for value in values]))


def _bits(flags: Sequence[bool]) -> bytes:
    number = sum(flag << position for position, flag in enumerate(flags))
    return number.to_bytes(len(flags) // 8 + 1, "little")
