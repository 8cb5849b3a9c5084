"""SQL types, named as DuckDB names them."""

from __future__ import annotations

import re
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache


class Family(Enum):
    """Types that behave alike. Allow-lists are keyed on these."""

    BOOLEAN = auto()
    INTEGER = auto()
    DECIMAL = auto()
    FLOAT = auto()
    DOUBLE = auto()
    TEXT = auto()
    DATE = auto()
    TIME = auto()
    TIMESTAMP = auto()
    TIMESTAMPTZ = auto()
    INTERVAL = auto()
    UUID = auto()
    BLOB = auto()
    JSON = auto()
    NULL = auto()
    OTHER = auto()  # lists, structs, enums, collated text: carried, but not reasoned about

    __hash__ = object.__hash__  # Enum's own is written in Python


@dataclass(frozen=True, eq=False, slots=True)
class SqlType:
    """One type. Get it from `sql_type`, which interns: equal types are the same object."""

    name: str
    family: Family
    width: int  # typical bytes per value
    precision: int = 0
    scale: int = 0
    bounds: range | None = None  # the values of an integer type

    def __repr__(self) -> str:
        return self.name


_INTEGER_BITS = {"TINYINT": 8, "SMALLINT": 16, "INTEGER": 32, "BIGINT": 64, "HUGEINT": 128}
_DECIMAL = re.compile(r"DECIMAL\((\d+),(\d+)\)")
_PLAIN = {
    "BOOLEAN": (Family.BOOLEAN, 1),
    "FLOAT": (Family.FLOAT, 4),
    "DOUBLE": (Family.DOUBLE, 8),
    "VARCHAR": (Family.TEXT, 24),
    "DATE": (Family.DATE, 4),
    "TIME": (Family.TIME, 8),
    "TIMESTAMP": (Family.TIMESTAMP, 8),
    "TIMESTAMP WITH TIME ZONE": (Family.TIMESTAMPTZ, 8),
    "INTERVAL": (Family.INTERVAL, 16),
    "UUID": (Family.UUID, 16),
    "BLOB": (Family.BLOB, 64),
    "JSON": (Family.JSON, 128),
    '"NULL"': (Family.NULL, 1),
}


@cache
def sql_type(name: str) -> SqlType:
    """The type that DuckDB prints as `name`."""
    if bits := _INTEGER_BITS.get(name.removeprefix("U")):
        low = 0 if name.startswith("U") else -(1 << bits - 1)
        return SqlType(name, Family.INTEGER, bits // 8, bounds=range(low, low + (1 << bits)))
    if digits := _DECIMAL.fullmatch(name):
        return SqlType(name, Family.DECIMAL, 8, precision=int(digits[1]), scale=int(digits[2]))
    return SqlType(name, *_PLAIN.get(name, (Family.OTHER, 64)))


def decimal(precision: int, scale: int) -> SqlType:
    return sql_type(f"DECIMAL({precision},{scale})")


BOOLEAN = sql_type("BOOLEAN")
INTEGER = sql_type("INTEGER")
BIGINT = sql_type("BIGINT")
HUGEINT = sql_type("HUGEINT")
FLOAT = sql_type("FLOAT")
DOUBLE = sql_type("DOUBLE")
VARCHAR = sql_type("VARCHAR")
DATE = sql_type("DATE")
TIME = sql_type("TIME")
TIMESTAMP = sql_type("TIMESTAMP")
TIMESTAMPTZ = sql_type("TIMESTAMP WITH TIME ZONE")
INTERVAL = sql_type("INTERVAL")
UUID = sql_type("UUID")
BLOB = sql_type("BLOB")
JSON = sql_type("JSON")
NULL = sql_type('"NULL"')
