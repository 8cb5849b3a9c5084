"""Rows packed by the server into one string per column.

Sending a row costs the server as much as packing it, and the driver as much again. A packed column
is decoded at the speed of memory. The whole result is one row, so its size must be known to be
bounded: packing serves a few pages of a table at a time, or a result that a LIMIT cuts off.

    SELECT count(*), string_agg(int4send(id), NULL), string_agg(textsend(name), '\\x00')
    FROM t WHERE ctid >= '(0,0)' AND ctid < '(128,0)'
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from thalweg.engines.postgres.fetching.arrow_decoding import FILLER, FIXED_WIDTH, Wire
from thalweg.engines.sql.driver.arrays import from_numpy, strings, texts

_LONGEST_TEXT = 2048  # bytes; a longer one may be compressed, and so much larger than its page
_NO_VALUES = b""  # unlike an empty buffer, which is one empty text


def can_pack(wire: Wire) -> bool:
    return wire is not FILLER and (wire.sent in FIXED_WIDTH or wire.sent == "text")


class Packing:
    """Turns a SELECT of c0, c1 and so on into one of a single row, and that row into columns."""

    def __init__(self, wires: Sequence[Wire], nullable: Sequence[bool]) -> None:
        self._columns = list(zip(wires, nullable, strict=True))
        self._packs = list(self._aggregates())

    @property
    def types(self) -> list[str]:
        """Those of the one row."""
        return ["int8", *["bytea"] * len(self._packs)]

    def statement(self, sql: str) -> str:
        return f"SELECT count(*), {', '.join(self._packs)} FROM ({sql}) AS q"

    def unpack(self, row: Sequence[pa.Array]) -> list[pa.Array] | None:
        """None if a text was too long to be packed."""
        count, packs = row[0][0].as_py(), (_bytes(column[0]) for column in row[1:])
        arrays = []
        for wire, nullable in self._columns:
            present = np.frombuffer(next(packs), np.uint8) == ord("v") if nullable else None
            values = _values(wire, next(packs))
            if len(values) < (count if present is None else np.count_nonzero(present)):
                return None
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
            if wire.sent in FIXED_WIDTH:
                yield f"string_agg({FIXED_WIDTH[wire.sent].send}({value}), NULL)"
            elif pa.types.is_decimal(wire.type):
                yield f"string_agg({value}, ',')"
            else:  # NUL is the one byte that no text holds
                short = f"octet_length({value}) <= {_LONGEST_TEXT}"
                yield f"string_agg(textsend({value}), E'\\\\x00') FILTER (WHERE {short})"


def _bytes(pack: pa.Scalar) -> pa.Buffer | bytes:
    return pack.as_buffer() if pack.is_valid else _NO_VALUES


def _values(wire: Wire, pack: pa.Buffer | bytes) -> pa.Array:
    if wire.sent == "text":
        separator = b"," if pa.types.is_decimal(wire.type) else b"\0"
        return texts([]) if pack is _NO_VALUES else _split(bytes(pack), separator)
    fixed = FIXED_WIDTH[wire.sent]
    return fixed.to_arrow(np.frombuffer(pack, fixed.layout))


def _split(joined: bytes, separator: bytes) -> pa.Array:
    ends = np.flatnonzero(np.frombuffer(joined, np.uint8) == separator[0])
    data = joined.replace(separator, b"")
    return strings(data, np.append(ends - np.arange(len(ends)), len(data)))
