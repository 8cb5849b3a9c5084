"""The columns of Spark's tables, as they are once copied into DuckDB."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from thalweg.algebra.spelling import quote
from thalweg.algebra.tables import Field
from thalweg.algebra.types import INTERVAL, JSON, VARCHAR, SqlType, sql_type
from thalweg.engines.sql.catalog.tables import StoredField
from thalweg.scratch import scratch_cursor

_PLAIN = {
    "boolean": "BOOLEAN",
    "byte": "TINYINT",
    "short": "SMALLINT",
    "integer": "INTEGER",
    "long": "BIGINT",
    "float": "FLOAT",
    "double": "DOUBLE",
    "string": "VARCHAR",
    "binary": "BLOB",
    "date": "DATE",
    "timestamp": "TIMESTAMP WITH TIME ZONE",
    "timestamp_ntz": "TIMESTAMP",
}
_DECLARED = "__CHAR_VARCHAR_TYPE_STRING"
_BY_BYTES = "collate({0}, 'UTF8_BINARY')"


def make_field(table: str, column: Any) -> StoredField:
    """`column` is a `StructField`. Spark does not check that a file's column has no nulls."""
    described = column.jsonValue()
    stored = described["metadata"].get(_DECLARED) or column.dataType.simpleString()
    name, read = _type_name(described["type"]), "{0}"
    if name == "VARCHAR" or re.match(r"(var)?char\(", stored):
        type = VARCHAR
        if "collate" in column.dataType.simpleString():
            read = _BY_BYTES
        if stored.startswith("char("):
            read = f"rtrim({read})"
    elif name is not None:
        type = sql_type(name if name in _PLAIN.values() else str(scratch_cursor().sqltype(name)))
    elif re.match("interval (day|hour|minute|second)", stored):
        type = INTERVAL
    elif stored == "variant":
        type, read = JSON, "to_json({0})"
    else:
        type, read = VARCHAR, "CAST({0} AS STRING)"
    return StoredField(column.name, type, stored_type=stored, read=read, table=table)


def usual_field(table: str, name: str, type: SqlType, indexed: bool) -> Field:
    """For a declared column. Spark has no indexes."""
    return Field(name, type)


def _type_name(type: str | Mapping[str, Any]) -> str | None:
    """DuckDB's name for a type in Spark's JSON, unless it lacks some part of it."""
    if isinstance(type, str):
        return type.upper() if re.fullmatch(r"decimal\(\d+,\d+\)", type) else _PLAIN.get(type)
    match type["type"]:
        case "array":
            element = _type_name(type["elementType"])
            return element and f"{element}[]"
        case "map":
            key, value = _type_name(type["keyType"]), _type_name(type["valueType"])
            return key and value and f"MAP({key}, {value})"
        case "struct":
            members = {quote(f["name"]): _type_name(f["type"]) for f in type["fields"]}
            distinct = len(set(map(str.lower, members))) == len(type["fields"]) > 0
            if distinct and all(members.values()):
                return f"STRUCT({', '.join(f'{name} {own}' for name, own in members.items())})"
    return None
