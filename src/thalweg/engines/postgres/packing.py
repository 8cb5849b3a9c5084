"""Rows packed by the server into one string per column.

Sending a row costs the server as much as packing it, and the driver as much again. A packed column
is decoded at the speed of memory. The whole result is one row, so its size must be known to be
bounded: packing serves a few pages of a table at a time.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from thalweg.engines.postgres.wire import EPOCH_DAYS, EPOCH_MICROSECONDS, FILLER, Wire
from thalweg.engines.sql.arrays import from_numpy, strings, texts

# The function that gives a value's bytes, their layout, and what to add for Arrow's epoch.
_FIXED = {
    "bool": ("boolsend", "?", 0),
    "int2": ("int2send", ">i2", 0),
    "int4": ("int4send", ">i4", 0),
    "int8": ("int8send", ">i8", 0),
    "float4": ("float4send", ">f4", 0),
    "float8": ("float8send", ">f8", 0),
    "date": ("date_send", ">i4", EPOCH_DAYS),
    "time": ("time_send", ">i8", 0),
    "timestamp": ("timestamp_send", ">i8", EPOCH_MICROSECONDS),
    "timestamptz": ("timestamptz_send", ">i8", EPOCH_MICROSECONDS),
    "uuid": ("uuid_send", "V16", 0),
}
_NO_VALUES = b""  # unlike an empty buffer, which is one empty text


def can_pack(wire: Wire) -> bool:
    return wire is not FILLER and (wire.sent in _FIXED or wire.sent == "text")


class Packing:
    """Turns a SELECT of c0, c1 and so on into one of a single row, and that row into columns."""

    def __init__(self, wires: Sequence[Wire], nullable: Sequence[bool]) -> None:
        self._columns = list(zip(wires, nullable, strict=True))
        self._selected = ", ".join(self._aggregates())

    def statement(self, sql: str) -> str:
        return f"SELECT {self._selected} FROM ({sql}) AS q"

    def unpack(self, row: pa.Table) -> list[pa.Array]:
        packs = (_bytes(column[0]) for column in row.columns)
        arrays = []
        for wire, nullable in self._columns:
            present = np.frombuffer(next(packs), np.uint8) == ord("v") if nullable else None
            values = _values(wire, next(packs))
            if present is not None and not present.all():
                values = values.take(from_numpy(np.cumsum(present) - 1, pa.int64(), present))
            arrays.append(values)
        return arrays

    def _aggregates(self) -> Iterator[str]:
        """All of them see the rows in one order, and skip nulls."""
        for position, (wire, nullable) in enumerate(self._columns):
            value = wire.selected(f"c{position}")
            if nullable:
                yield f"string_agg(CASE WHEN c{position} IS NULL THEN 'n' ELSE 'v' END, NULL)"
            if wire.sent in _FIXED:
                yield f"string_agg({_FIXED[wire.sent][0]}({value}), NULL)"
            elif pa.types.is_decimal(wire.type):
                yield f"string_agg({value}, ',')"
            else:  # NUL is the one byte that no text holds
                yield f"string_agg(textsend({value}), E'\\\\x00')"


def _bytes(pack: pa.Scalar) -> pa.Buffer | bytes:
    return pack.as_buffer() if pack.is_valid else _NO_VALUES


def _values(wire: Wire, pack: pa.Buffer | bytes) -> pa.Array:
    if wire.sent == "text":
        separator = b"," if pa.types.is_decimal(wire.type) else b"\0"
        return texts([]) if pack is _NO_VALUES else _split(bytes(pack), separator)
    _, layout, epoch = _FIXED[wire.sent]
    sent = np.frombuffer(pack, layout)
    native = sent.astype(sent.dtype.newbyteorder("="))
    if epoch:
        native += epoch  # the infinities wrap around, as they do in the driver
    return from_numpy(native, wire.type)


def _split(joined: bytes, separator: bytes) -> pa.Array:
    ends = np.flatnonzero(np.frombuffer(joined, np.uint8) == separator[0])
    data = joined.replace(separator, b"")
    return strings(data, np.append(ends - np.arange(len(ends)), len(data)))
