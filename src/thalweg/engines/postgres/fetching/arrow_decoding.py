"""How a value of each type travels: what is selected, and how it is made exact in Arrow."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from thalweg.algebra.scalars import Column
from thalweg.algebra.types import Family, SqlType, sql_type
from thalweg.engines.postgres.catalog.fields import PostgresField, field_of
from thalweg.engines.postgres.literals import type_name
from thalweg.engines.sql.driver.arrays import from_numpy
from thalweg.engines.sql.driver.arrow_decoding import cast_decoder, check_carried, out_of_range
from thalweg.engines.sql.driver.decimals import Unfit, parse_decimals

# From 1970, where Arrow counts from, to 2000, where PostgreSQL does.
EPOCH_DAYS = 10_957
EPOCH_MICROSECONDS = EPOCH_DAYS * 86_400_000_000


class FixedWidth(NamedTuple):
    """A type whose values all take the same number of bytes on the wire."""

    type: pa.DataType
    send: str  # the function that gives a value's bytes
    layout: str  # of those bytes, as NumPy names it
    epoch: int = 0  # what to add for Arrow's

    def to_arrow(self, sent: NDArray[Any], present: NDArray[np.bool_] | None = None) -> pa.Array:
        native = sent.astype(sent.dtype.newbyteorder("="))
        if self.epoch:
            native += self.epoch  # the infinities wrap around, and `_moments` restores them
        return from_numpy(native, self.type, present)


FIXED_WIDTH = {
    "bool": FixedWidth(pa.bool_(), "boolsend", "?"),
    "int2": FixedWidth(pa.int16(), "int2send", ">i2"),
    "int4": FixedWidth(pa.int32(), "int4send", ">i4"),
    "int8": FixedWidth(pa.int64(), "int8send", ">i8"),
    "float4": FixedWidth(pa.float32(), "float4send", ">f4"),
    "float8": FixedWidth(pa.float64(), "float8send", ">f8"),
    "date": FixedWidth(pa.date32(), "date_send", ">i4", EPOCH_DAYS),
    "time": FixedWidth(pa.time64("us"), "time_send", ">i8"),
    "timestamp": FixedWidth(pa.timestamp("us"), "timestamp_send", ">i8", EPOCH_MICROSECONDS),
    "timestamptz": FixedWidth(
        pa.timestamp("us", "UTC"), "timestamptz_send", ">i8", EPOCH_MICROSECONDS
    ),
    "uuid": FixedWidth(pa.uuid(), "uuid_send", "V16"),
    "interval": FixedWidth(pa.binary(16), "interval_send", "V16"),
}
_ARROW_TYPES = {
    **{name: fixed.type for name, fixed in FIXED_WIDTH.items()},
    "text": pa.string(),
    "bytea": pa.binary(),
}
_INTERVAL = pa.struct({"microseconds": pa.int64(), "days": pa.int32(), "months": pa.int32()})
_INTERVAL_DECODER = f"({' + '.join(f'to_{part}({{0}}.{part})' for part in _INTERVAL.names)})"
_ENDLESS_INTERVALS = {  # from PostgreSQL 17. DuckDB has none
    "infinity": (2**63 - 1, 2**31 - 1, 2**31 - 1),
    "-infinity": (-(2**63), -(2**31), -(2**31)),
}

_BC = r"regexp_replace({0}, '^(\S+)(.*) BC$', '\1 (BC)\2')"
_RESPELLED = {  # types whose text DuckDB reads otherwise, or not at all
    "bool": "CAST({0} AS BOOLEAN)",
    "bytea": "unhex(substr({0}, 3))",
    "interval": "replace({0}, '+', '')",
    **dict.fromkeys(("date", "timestamp", "timestamptz"), _BC),
}


class Wire(NamedTuple):
    """How one column travels. A NUMERIC(9, 2) is sent as text, and parsed into a decimal128."""

    sent: str  # the PostgreSQL type that is selected
    type: pa.DataType
    convert: Callable[[pa.Array], pa.Array] = lambda values: values
    decoder: str = "{0}"
    select: str = "{0}"  # applied before the cast to `sent`

    def selected(self, name: str) -> str:
        return f"{self.select.format(name)}::{self.sent}"


FILLER = Wire("int2", pa.int16(), decoder="NULL", select="NULL")


def wire_format(column: Column, source: str) -> Wire:
    field, type = field_of(column), column.type
    unfit = partial(out_of_range, column=column, source=source)
    if field and field.carried:
        parser = _parser(field)
        return Wire("text", pa.string(), lambda texts: check_carried(texts, field, parser), parser)
    if type.family is Family.NULL:
        return FILLER
    if not type.name.endswith("[]"):
        return _scalar(type, unfit)
    element = _scalar(sql_type(type.name[:-2]), unfit)
    convert, decoder = partial(_lists, element.convert), cast_decoder(type)
    if element.type == _INTERVAL:
        decoder = f"list_transform({{0}}, lambda e: {element.decoder.format('e')})"
    return Wire(f"{element.sent}[]", pa.list_(element.type), convert, decoder)


def _scalar(type: SqlType, unfit: Unfit) -> Wire:
    name = str(type_name(type))
    if name == "numeric":  # the server prints a number sooner than the driver decodes one
        arrow = pa.decimal128(type.precision or 38, type.scale)
        decoder = "{0}" if type.precision else cast_decoder(type)
        return Wire("text", arrow, partial(parse_decimals, arrow, unfit), decoder)
    if name == "interval":  # Arrow's nanoseconds would overflow at 292 years
        return Wire(name, _INTERVAL, partial(_intervals, unfit), _INTERVAL_DECODER)
    arrow = _ARROW_TYPES[name]
    if type.family in (Family.DATE, Family.TIMESTAMP, Family.TIMESTAMPTZ):
        return Wire(name, arrow, partial(_moments, unfit))
    narrower = type.bounds is not None and (type.width == 1 or type.bounds.start == 0)
    return Wire(
        name, arrow, decoder=cast_decoder(type) if narrower or type.name == "JSON" else "{0}"
    )


def _parser(field: PostgresField) -> str:
    """DuckDB SQL that reads the server's text as the field's type. An array's text is JSON."""
    stored, type = field.stored, field.type
    value = _RESPELLED.get(stored.name, "{0}")
    depth = (len(type.name) - len(type.name.rstrip("[]"))) // 2 if stored.dimensions else 0
    if not depth:
        is_json = stored.dimensions or stored.name in ("json", "jsonb")
        return cast_decoder(type).format("CAST({0} AS JSON)" if is_json else value)
    for level in range(depth):
        value = f"list_transform({{0}}, lambda e{level}: {value.format(f'e{level}')})"
    return cast_decoder(type).format(
        value.format(f"CAST(CAST({{0}} AS JSON) AS VARCHAR{'[]' * depth})")
    )


def _moments(unfit: Unfit, values: pa.Array) -> pa.Array:
    """Restore the infinities, which wrapped around when they were moved to Arrow's epoch."""
    dates = values.type == pa.date32()
    ticks = values.view(pa.int32() if dates else pa.int64())
    most = 2 ** (ticks.type.bit_width - 1) - 1
    infinity = (EPOCH_DAYS if dates else EPOCH_MICROSECONDS) - most - 2
    least = pc.min(ticks).as_py()
    if least is None or least > infinity + 1:
        return values
    if least < infinity:
        raise unfit("a time after the year 294246")
    for wrapped, restored in (infinity, most), (infinity + 1, -most):
        ticks = pc.if_else(pc.equal(ticks, wrapped), pa.scalar(restored, ticks.type), ticks)
    return ticks.view(values.type)


def _intervals(unfit: Unfit, sent: pa.Array) -> pa.Array:
    filled = sent.fill_null(bytes(16))
    parts = np.frombuffer(filled.buffers()[1], ">i8, >i4, >i4", len(filled))
    for name, extreme in _ENDLESS_INTERVALS.items():
        if (parts == np.array(extreme, parts.dtype)).any():
            raise unfit(name)
    native = [
        parts[name].astype(parts[name].dtype.newbyteorder("=")) for name in ("f0", "f1", "f2")
    ]
    return pa.StructArray.from_arrays(native, _INTERVAL.names, mask=sent.is_null())


def _lists(convert: Callable[[pa.Array], pa.Array], lists: pa.Array) -> pa.Array:
    return pa.ListArray.from_arrays(lists.offsets, convert(lists.values), mask=lists.is_null())
