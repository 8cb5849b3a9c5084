"""Values as a driver gives them, turned into Arrow columns of DuckDB's types."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache, partial

import pyarrow as pa

from thalweg.algebra.scalars import Column
from thalweg.algebra.types import BIGINT, Family, SqlType
from thalweg.engines.sql.catalog.conversion_errors import FEWER_PLACES, conversion_error
from thalweg.engines.sql.catalog.tables import StoredField, is_carried, stored_field
from thalweg.engines.sql.driver.decimals import parse_decimals
from thalweg.errors import DataError, Error
from thalweg.scratch import scratch_cursor

BATCH_BYTES = 4 << 20
FILLER = (Column("filler", BIGINT),)  # what a statement selects when no column is needed

_REMEMBERED = 256  # types, and formats of results
_ARROW_TYPES = {
    Family.BOOLEAN: pa.bool_(),
    Family.FLOAT: pa.float32(),
    Family.DOUBLE: pa.float64(),
    Family.DATE: pa.date32(),
    Family.TIMESTAMP: pa.timestamp("us"),
    Family.TIMESTAMPTZ: pa.timestamp("us", "UTC"),
    Family.BLOB: pa.binary(),
}
_CAST_THROUGH = {  # where text does not cast straight to the type
    Family.BOOLEAN: pa.int8(),
    Family.FLOAT: pa.float64(),
    Family.TIMESTAMPTZ: pa.timestamp("us"),
}


def arrow_type(column: Column) -> pa.DataType:
    return pa.string() if is_carried(column) else _arrow_type_of(column.type)


@lru_cache(_REMEMBERED)
def _arrow_type_of(type: SqlType) -> pa.DataType:
    if type.family is Family.DECIMAL:
        return pa.decimal128(type.precision, type.scale)
    if type.bounds is None:
        return _ARROW_TYPES.get(type.family, pa.string())
    if type.width > 8:  # Arrow has no integer so wide
        return pa.string()
    return pa.type_for_alias(f"{'int' if type.bounds.start else 'uint'}{type.width * 8}")


def result_format(columns: Sequence[Column]) -> tuple[pa.Schema, tuple[str, ...]]:
    """The schema of a result, and the casts that finish it in DuckDB."""
    return _format_of(tuple((column.type, is_carried(column)) for column in columns))


@lru_cache(_REMEMBERED)
def _format_of(columns: tuple[tuple[SqlType, bool], ...]) -> tuple[pa.Schema, tuple[str, ...]]:
    types = [pa.string() if carried else _arrow_type_of(type) for type, carried in columns]
    decoders = tuple(cast_decoder(type) for type, _ in columns)
    return numbered_schema(types or [arrow_type(*FILLER)]), decoders


def numbered_schema(types: Sequence[pa.DataType]) -> pa.Schema:
    return pa.schema([(f"c{position}", type) for position, type in enumerate(types)])


def cast_decoder(type: SqlType) -> str:
    return "NULL" if type.family is Family.NULL else f"CAST({{0}} AS {type.name})"


def typed_batch(
    arrays: Sequence[pa.Array], columns: Sequence[Column], source: str
) -> pa.RecordBatch:
    """A batch in the schema of `result_format`, from arrays that `typed` takes."""
    pairs = zip(arrays, columns or FILLER, strict=True)
    converted = [typed(values, column, source) for values, column in pairs]
    return pa.record_batch(converted, schema=numbered_schema([array.type for array in converted]))


def typed(values: pa.Array, column: Column, source: str) -> pa.Array:
    """`values` are numbers, or the bytes of their text. Instants are written in UTC."""
    target = arrow_type(column)
    if values.type == target and not is_carried(column):
        return values
    try:
        if pa.types.is_binary(values.type):
            values = values.cast(pa.string())
        if (field := stored_field(column)) and field.carried:
            return check_carried(values.cast(target), field)  # a run of nulls comes with no type
        if pa.types.is_decimal(target):
            unfit = partial(out_of_range, column=column, source=source)
            return parse_decimals(target, unfit, values)
        if intermediate := _CAST_THROUGH.get(column.type.family):
            values = values.cast(intermediate)
        return values.cast(target)
    except pa.ArrowInvalid:
        raise _first_conversion_error(values, column, source) from None


def check_carried(values: pa.Array, field: StoredField, decoder: str = "") -> pa.Array:
    """The same texts, once the decoder is known to read each as the field's type."""
    type = field.type
    unfit = f"TRY({(decoder or cast_decoder(type)).replace('{0}', 'v')}) IS NULL"
    if type.family is Family.OTHER:
        unfit += " AND v <> 'null'"  # JSON's
    elif type.family in (Family.INTEGER, Family.DECIMAL) and not _is_float(field):
        unfit += rf" OR regexp_matches(v, '\.\d{{{type.scale},}}[1-9]\d*\s*$')"  # a cast rounds
    with scratch_cursor() as cursor:
        texts = cursor.from_arrow(pa.table({"v": values}))
        found = texts.filter(f"v IS NOT NULL AND ({unfit})").limit(1).fetchall()
    if found:
        raise conversion_error(field.table, field.name, type.name, found[0][0])
    return values


def _is_float(field: StoredField) -> bool:
    return field.stored_type.lower().startswith(("real", "float", "double"))


def _first_conversion_error(values: pa.Array, column: Column, source: str) -> Error:
    """The error for the first value that does not convert, found by halving."""
    if len(values) > 1:
        try:
            typed(values[: len(values) // 2], column, source)
            typed(values[len(values) // 2 :], column, source)
        except DataError as error:
            return error
    return out_of_range(values[0].as_py(), column, source)


def out_of_range(value: object, column: Column, source: str) -> DataError:
    if field := stored_field(column):
        return conversion_error(field.table, field.name, column.type.name, value)
    message = f"{source} computed {value!r:.200}, which is out of range for {column.type}"
    return DataError(f"{message}. {FEWER_PLACES}" if column.type.scale else message)
