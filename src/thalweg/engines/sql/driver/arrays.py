"""Arrow arrays made from buffers. `pa.array` and `pa.scalar` import pandas, which takes 0.1 s."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike, NDArray


def from_numpy(
    values: NDArray[Any], type: pa.DataType, present: NDArray[np.bool_] | None = None
) -> pa.Array:
    data = _bits(values) if type == pa.bool_() else pa.py_buffer(values.view(np.uint8))
    validity = None if present is None else _bits(present)
    return pa.Array.from_buffers(type, len(values), [validity, data])


def numbers_of(values: pa.Array, layout: DTypeLike) -> NDArray[Any]:
    """Not a copy. Any number may stand where a value is null."""
    numbers = np.frombuffer(values.buffers()[1], layout, values.offset + len(values))
    return numbers[values.offset :]


def presence(values: pa.Array) -> NDArray[np.bool_] | None:
    """Which values are not null. None if all are."""
    if not values.null_count:
        return None
    return numbers_of(values.is_valid().cast(pa.uint8()), np.bool_)


def strings(
    data: bytes | pa.Buffer, ends: NDArray[Any], present: NDArray[np.bool_] | None = None
) -> pa.Array:
    offsets = np.empty(len(ends) + 1, np.int32)
    offsets[0], offsets[1:] = 0, ends
    buffers = [
        None if present is None else _bits(present),
        pa.py_buffer(offsets),
        pa.py_buffer(data),
    ]
    return pa.Array.from_buffers(pa.string(), len(ends), buffers)


def texts(values: Iterable[str]) -> pa.Array:
    encoded = [value.encode() for value in values]
    return strings(b"".join(encoded), np.cumsum([*map(len, encoded)]))


def text(value: str) -> pa.Scalar:
    return texts([value])[0]


def binaries(values: Sequence[bytes | None]) -> pa.Array:
    pieces = [value or b"" for value in values]
    offsets = np.cumsum([0, *map(len, pieces)], dtype=np.int32)
    validity = _bits(np.array([value is not None for value in values], np.bool_))
    buffers = [validity, pa.py_buffer(offsets), pa.py_buffer(b"".join(pieces))]
    return pa.Array.from_buffers(pa.binary(), len(values), buffers)


def spans(data: bytes | memoryview, separator: bytes) -> tuple[NDArray[Any], NDArray[Any]]:
    """The starts and ends of the pieces that a separator of one byte parts."""
    separators = np.flatnonzero(np.frombuffer(data, np.uint8) == separator[0])
    return np.append(0, separators + 1), np.append(separators, len(data))


def slices(
    data: pa.Buffer, starts: NDArray[Any], ends: NDArray[Any], present: NDArray[np.bool_] | None
) -> pa.Array:
    """The bytes between each start and its end, as a binary array. The spans must ascend."""
    # The values, and the gaps between them, are the elements of one array over the buffer.
    offsets = np.zeros(2 * len(starts) + 1, np.int32)
    offsets[1::2], offsets[2::2] = starts, ends
    buffers = [None, pa.py_buffer(offsets), data]
    pieces = pa.Array.from_buffers(pa.binary(), len(offsets) - 1, buffers)
    return pieces.take(from_numpy(np.arange(1, len(offsets), 2), pa.int64(), present))


def joined(values: pa.Array, separator: str) -> str:
    """Texts, none of them null, as one."""
    offsets = from_numpy(np.array([0, len(values)], np.int32), pa.int32())
    listed = pa.ListArray.from_arrays(offsets, values)
    whole: str = pc.binary_join(listed, text(separator))[0].as_py()
    return whole


def _bits(flags: NDArray[Any]) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))
