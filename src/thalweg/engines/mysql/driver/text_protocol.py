"""Rows of MySQL's text protocol, decoded a column at a time.

A row is a packet: three bytes of length and one of sequence, then each value as a length and
that many bytes. Python finds only where each packet starts. NumPy then steps through all the rows
at once, so no value becomes a Python object.
"""

from __future__ import annotations

import struct
from array import array
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from thalweg.engines.sql.driver.arrays import slices

Vector = NDArray[Any]

_HEADER = 4
_FULL = 0xFFFFFF  # a packet of this length goes on in the next
_NULL, _EOF, _ERROR = 0xFB, 0xFE, 0xFF
_LENGTH_BYTES = {0xFC: 2, 0xFD: 3, 0xFE: 8}  # after each marker of a long value
_READ = 1 << 18
_word = struct.Struct("<I").unpack_from


class ServerError(Exception):
    """The server ended a result with an error packet, which is the only argument."""


class RowStream:
    """The rows of one result. `receive(n)` gives between one and n bytes, or raises."""

    def __init__(self, receive: Callable[[int], bytes], columns: int) -> None:
        self.ended = False
        self._receive = receive
        self._columns = columns
        self._data = bytearray()
        self._starts = array("q")
        self._scanned = 0

    def batches(self, size: int) -> Iterator[list[pa.Array]]:
        """Columns of binary values, from about `size` bytes of rows at a time."""
        while not self.ended:
            self._advance()
            if self._starts and (self.ended or self._scanned >= size):
                yield _columns(*self._take(), self._columns)

    def skip(self) -> None:
        """Read some more, and drop it."""
        self._advance()
        self._take()

    def _take(self) -> tuple[bytearray, array[int]]:
        data, starts = self._data, self._starts
        self._data, self._starts, self._scanned = data[self._scanned :], array("q"), 0
        return data, starts

    def _advance(self) -> None:
        data, position = self._data, self._scanned
        data += self._receive(_READ)
        if data[position : position + 3] == b"\xff\xff\xff":
            self._starts.append(position)
            position = self._join_packets(position)
        known, size, note = len(self._starts), len(data), self._starts.append
        last_header = size - _HEADER
        while position <= last_header:
            end = position + _HEADER + (_word(data, position)[0] & _FULL)
            if end > size:
                break
            note(position)
            position = end
        self._scanned = position
        if len(self._starts) > known:
            self._check_end(data[self._starts[-1] + _HEADER : position])

    def _join_packets(self, position: int) -> int:
        """Read a row of 16 MB or more, less its inner headers, and return where it ends."""
        data, length = self._data, _FULL
        position += _HEADER
        while length == _FULL:
            position += length
            self._fill(position + _HEADER)
            length = _word(data, position)[0] & _FULL
            del data[position : position + _HEADER]
        self._fill(position + length)
        return position + length

    def _fill(self, size: int) -> None:
        while len(self._data) < size:
            self._data += self._receive(_READ)

    def _check_end(self, payload: bytearray) -> None:
        """Nothing follows the packet that ends a result, so only the last can be it."""
        if payload[0] == _ERROR or (payload[0] == _EOF and len(payload) < 9):
            self.ended = True
            self._starts.pop()
            if payload[0] == _ERROR:
                raise ServerError(bytes(payload))


def _columns(data: bytearray, starts: array[int], count: int) -> list[pa.Array]:
    buffer, octets = pa.py_buffer(data), np.frombuffer(data, np.uint8)
    position = np.frombuffer(starts, np.int64) + _HEADER
    columns = []
    for _ in range(count):
        start, position, present = _spans(octets, position)
        columns.append(slices(buffer, start, position, present))
    return columns


def _spans(octets: Vector, position: Vector) -> tuple[Vector, Vector, Vector | None]:
    """Where the value at each position starts and ends, and which are not null."""
    first, start = octets[position], position + 1
    if first.max() < _NULL:
        return start, start + first, None
    present = first != _NULL
    length = (first * present).astype(np.int64)
    for marker, size in _LENGTH_BYTES.items():
        if len(long := np.flatnonzero(first == marker)):
            places = np.arange(size)
            length[long] = octets[start[long, None] + places] @ (1 << 8 * places)
            start[long] += size
    return start, start + length, present
