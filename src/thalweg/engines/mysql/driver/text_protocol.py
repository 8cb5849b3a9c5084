"""The answers of MySQL's text protocol, with rows decoded a column at a time.

A row is a packet: three bytes of length and one of sequence, then each value as a length and
that many bytes. Python finds only where each packet starts. NumPy then steps through all the rows
at once, so no value of a large result becomes a Python object.
"""

from __future__ import annotations

import struct
from array import array
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from thalweg.algebra.scalars import Column
from thalweg.engines.sql.driver.arrays import slices
from thalweg.engines.sql.driver.arrow_decoding import typed_batch
from thalweg.engines.sql.driver.few_rows import FEW_ROWS, batch_of_few

Vector = NDArray[Any]
TextRow = list[bytes | None]

_HEADER = 4
_FULL = 0xFFFFFF  # a packet of this length goes on in the next
_NULL, _EOF, _ERROR = 0xFB, 0xFE, 0xFF
_LENGTH_BYTES = {0xFC: 2, 0xFD: 3, 0xFE: 8}  # after each marker of a long value
_SMALL_BYTES = 1 << 20  # of rows, past which copying them in Python takes too much memory
_word = struct.Struct("<I").unpack_from
_word_and_byte = struct.Struct("<IB").unpack_from


class ServerError(Exception):
    """The server ended an answer with an error packet. The arguments are its code and message."""

    def __init__(self, packet: bytes) -> None:
        has_state = packet[3:4] == b"#"  # and five characters of SQLSTATE
        message = packet[9 if has_state else 3 :].decode(errors="replace")
        super().__init__(int.from_bytes(packet[1:3], "little"), message)


class TextBatch(NamedTuple):
    """Rows as they came. Each value is the bytes of its text."""

    packets: bytearray
    starts: array[int]  # of each row
    width: int  # the number of columns

    def rows(self) -> list[TextRow]:
        data, rows = bytes(self.packets), []
        for position in self.starts:
            position += _HEADER
            row: TextRow = []
            for _ in range(self.width):
                if data[position] == _NULL:
                    row.append(None)
                    position += 1
                else:
                    length, start = _length(data, position)
                    position = start + length
                    row.append(data[start:position])
            rows.append(row)
        return rows

    def columns(self) -> list[pa.Array]:
        buffer, octets = pa.py_buffer(self.packets), np.frombuffer(self.packets, np.uint8)
        position = np.frombuffer(self.starts, np.int64) + _HEADER
        columns = []
        for _ in range(self.width):
            start, position, present = _spans(octets, position)
            columns.append(slices(buffer, start, position, present))
        return columns

    def typed(self, columns: Sequence[Column], source: str) -> pa.RecordBatch:
        is_small = len(self.starts) <= FEW_ROWS and len(self.packets) <= _SMALL_BYTES
        batch = batch_of_few(self.rows(), columns) if is_small else None
        return typed_batch(self.columns(), columns, source) if batch is None else batch


class Answers:
    """All that a server sends. `receive` gives some more bytes, or raises."""

    def __init__(self, receive: Callable[[], memoryview]) -> None:
        self.ended = True  # the current answer has no more rows to come
        self.descriptions: list[bytes] = []  # a packet for each of its columns
        self._receive = receive
        self._data = bytearray()
        self._starts = array("q")
        self._scanned = 0

    def packet(self) -> bytes:
        """The next packet that is not a row."""
        return self._packets(1)[0]

    def column_descriptions(self, count: int) -> list[bytes]:
        """A mark follows them, if there are any."""
        return self._packets(count + 1)[:count] if count else []

    def _packets(self, count: int) -> list[bytes]:
        data, end, payloads = self._data, 0, []
        for _ in range(count):
            if len(data) < (start := end + _HEADER):
                self._fill(start)
            if len(data) < (end := start + (_word(data, end)[0] & _FULL)):
                self._fill(end)
            payloads.append(bytes(data[start:end]))
            if data[start] == _ERROR:
                del data[:end]
                raise ServerError(payloads[-1])
        del data[:end]
        return payloads

    def start_next(self) -> None:
        """Read the next answer, up to its rows."""
        count, _ = _length(self.packet(), 0)  # an answer with no result starts with a zero
        self.descriptions = self.column_descriptions(count)
        self.ended = not count

    def rows(self) -> list[TextRow]:
        while not self.ended:
            self._advance()
        return self._take().rows()

    def batches(self, size: int) -> Iterator[TextBatch]:
        """About `size` bytes of rows at a time."""
        while not self.ended:
            self._advance()
            if (self.ended or self._scanned >= size) and (batch := self._take()).starts:
                yield batch

    def skip(self) -> None:
        """Read some more, and drop it."""
        self._advance()
        self._take()

    def _take(self) -> TextBatch:
        data, starts = self._data, self._starts
        self._data, self._starts, self._scanned = data[self._scanned :], array("q"), 0
        return TextBatch(data, starts, len(self.descriptions))

    def _advance(self) -> None:
        """Read one more packet, and note all the rows that have come with it."""
        data, position = self._data, self._scanned
        self._fill(position + _HEADER)
        if (length := _word(data, position)[0] & _FULL) == _FULL:
            self._starts.append(position)
            position = self._join_packets(position)
        else:
            self._fill(position + _HEADER + length)
        size, note = len(data), self._starts.append
        last_header = size - _HEADER
        while position < last_header:
            header, first = _word_and_byte(data, position)
            end = position + _HEADER + (header & _FULL)
            if end > size:
                break
            if first >= _EOF:  # a row that starts so has 16 MB or more, and was joined above
                self._end(position, end)
                return
            note(position)
            position = end
        self._scanned = position

    def _end(self, start: int, end: int) -> None:
        self.ended, self._scanned = True, end
        if self._data[start + _HEADER] == _ERROR:
            raise ServerError(bytes(self._take().packets[start + _HEADER : end]))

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
            self._data += self._receive()


def _length(data: bytes, position: int) -> tuple[int, int]:
    """The length that is written at a position, and where what follows it starts."""
    first, start = data[position], position + 1
    if first < _NULL:
        return first, start
    end = start + _LENGTH_BYTES[first]
    return int.from_bytes(data[start:end], "little"), end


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
