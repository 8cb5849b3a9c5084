"""A few rows as Arrow, converted in Python.

A call of Arrow's or NumPy's takes as long as a dozen values do here, and a column needs several.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from datetime import date, datetime, timedelta
from functools import lru_cache, partial
from itertools import accumulate
from typing import Any

import pyarrow as pa

from thalweg.algebra.scalars import Column
from thalweg.algebra.types import SqlType
from thalweg.engines.sql.catalog.tables import is_carried
from thalweg.engines.sql.driver.arrow_decoding import FILLER, arrow_type, numbered_schema

FEW_ROWS = 32

Pack = Callable[[Sequence[Any]], list[bytes]]
"""The buffers that hold a column's values, apart from the one that marks its nulls."""

_REMEMBERED_FORMATS = 256
_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)
_INTEGER_CODES = {8: "b", 16: "h", 32: "i", 64: "q"}
_DECIMAL_BYTES = 16


def batch_of_few(
    rows: Sequence[Sequence[Any]], columns: Sequence[Column], in_units: bool = False
) -> pa.RecordBatch | None:
    """What `typed_batch` would give, or None if some value needs its care or its error.

    Values are numbers, or the bytes of their text. With `in_units`, a decimal is given as a whole
    count of its last place.
    """
    if any(map(is_carried, columns)):
        return None
    schema, packers = _format(tuple(column.type for column in columns or FILLER), in_units)
    arrays = []
    try:
        for values, (type, pack) in zip(zip(*rows, strict=True), packers, strict=True):
            present = None
            if None in values:
                present = pa.py_buffer(_bits([value is not None for value in values]))
            buffers = [present, *map(pa.py_buffer, pack(values))]
            arrays.append(pa.Array.from_buffers(type, len(rows), buffers))
    except (ValueError, TypeError, AttributeError, OverflowError, struct.error):
        return None
    return pa.RecordBatch.from_arrays(arrays, schema=schema)


@lru_cache(_REMEMBERED_FORMATS)
def _format(
    types: tuple[SqlType, ...], in_units: bool
) -> tuple[pa.Schema, list[tuple[pa.DataType, Pack]]]:
    targets = [arrow_type(Column("value", type)) for type in types]
    return numbered_schema(targets), [(type, _packer(type, in_units)) for type in targets]


def _packer(type: pa.DataType, in_units: bool) -> Pack:
    if pa.types.is_integer(type):
        code = _INTEGER_CODES[type.bit_width]
        return partial(_numbers, code if pa.types.is_signed_integer(type) else code.upper(), _whole)
    if pa.types.is_floating(type):
        return partial(_numbers, "d" if type == pa.float64() else "f", float)
    if pa.types.is_date(type):
        return partial(_numbers, "i", _days)
    if pa.types.is_timestamp(type):
        return partial(_numbers, "q", _microseconds)
    if pa.types.is_decimal(type):
        return partial(
            _decimals, type.precision, _whole if in_units else partial(_units, type.scale)
        )
    if pa.types.is_boolean(type):
        return _booleans
    return _binaries if pa.types.is_binary(type) else _texts


def _numbers(code: str, parse: Callable[[Any], object], values: Sequence[Any]) -> list[bytes]:
    numbers = [0 if value is None else parse(value) for value in values]
    return [struct.pack(f"{len(numbers)}{code}", *numbers)]


def _whole(value: bytes | float) -> int:
    if isinstance(value, float):  # `int` would drop its fraction
        raise TypeError(value)
    return int(value)


def _days(text: bytes) -> int:
    return date.fromisoformat(text.decode()).toordinal() - _EPOCH.toordinal()


def _microseconds(text: bytes) -> int:
    return (datetime.fromisoformat(text.decode()) - _EPOCH) // _MICROSECOND


def _units(scale: int, text: bytes) -> int:
    whole, _, fraction = text.partition(b".")
    if fraction[scale:].strip(b"0"):
        raise ValueError(text)
    return int(whole + fraction[:scale].ljust(scale, b"0"))


def _decimals(precision: int, parse: Callable[[Any], int], values: Sequence[Any]) -> list[bytes]:
    units = [0 if value is None else parse(value) for value in values]
    if max(map(abs, units)) >= 10**precision:
        raise OverflowError(units)
    return [b"".join([each.to_bytes(_DECIMAL_BYTES, "little", signed=True) for each in units])]


def _booleans(values: Sequence[Any]) -> list[bytes]:
    return [_bits([value is not None and _whole(value) != 0 for value in values])]


def _texts(values: Sequence[Any]) -> list[bytes]:
    for value in filter(None, values):
        value.decode()  # Arrow takes it on trust that they are UTF-8
    return _binaries(values)


def _binaries(values: Sequence[Any]) -> list[bytes]:
    pieces = [b"" if value is None else value for value in values]
    ends = accumulate(map(len, pieces))
    return [struct.pack(f"{len(pieces) + 1}i", 0, *ends), b"".join(pieces)]


def _bits(flags: Sequence[bool]) -> bytes:
    number = sum(flag << position for position, flag in enumerate(flags))
    return number.to_bytes((len(flags) + 7) // 8, "little")
