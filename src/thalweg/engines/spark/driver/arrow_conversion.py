"""Arrow, in the types that Spark takes in and gives out."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

import duckdb
import pyarrow as pa

from thalweg.algebra.scalars import Column
from thalweg.algebra.types import Family, SqlType
from thalweg.engines.interface import Unshippable
from thalweg.engines.spark.literals import fits_bigint
from thalweg.engines.sql.driver import arrow_decoding


@cache
def arrow_type(type: SqlType) -> pa.DataType:
    match type.family:
        case Family.INTEGER if not fits_bigint(type):
            return pa.decimal128(38, 0)
        case Family.INTEGER if type.name.startswith("U"):
            return pa.int64()
        case Family.INTERVAL:
            return pa.duration("us")
        case Family.NULL:
            return pa.null()
        case Family.OTHER:
            with duckdb.connect() as local:
                return local.sql(f"SELECT NULL::{type.name}").to_arrow_table().schema.types[0]
    return arrow_decoding.arrow_type(Column("", type))


def schema_of(types: Sequence[SqlType]) -> pa.Schema:
    return arrow_decoding.numbered_schema([*map(arrow_type, types)] or [pa.int64()])


def conformed(rows: pa.Table, schema: pa.Schema) -> pa.Table:
    """Raises `ArrowInvalid` for a number that is out of range, or text that is not UTF-8."""
    rows = rows.rename_columns(schema.names).cast(schema)
    rows.validate(full=True)
    return rows


def outgoing(rows: pa.Table, types: Sequence[SqlType]) -> pa.Table:
    try:
        return conformed(rows, schema_of(types))
    except pa.ArrowInvalid:
        raise Unshippable("a value does not fit Spark's types") from None


def serialized(rows: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema) as stream:
        stream.write_table(rows)
    return bytes(sink.getvalue())
