"""The kinds of value that the fuzzer knows, and the ways in which each home can store them."""

from enum import StrEnum
from typing import NamedTuple


class Kind(StrEnum):
    """Named by a DuckDB type that can hold any of its values."""

    INTEGER = "INTEGER"
    DECIMAL = "DECIMAL(9,2)"
    DOUBLE = "DOUBLE"
    TEXT = "VARCHAR"
    BOOLEAN = "BOOLEAN"
    DATE = "DATE"
    TIMESTAMP = "TIMESTAMP"
    INSTANT = "TIMESTAMPTZ"
    UUID = "UUID"


ZONES = ["UTC", "America/New_York", "America/Sao_Paulo", "Asia/Kolkata", "Australia/Lord_Howe"]

# Around new year, and around the clock changes of those zones. São Paulo's skipped a midnight.
_DAYS = ["2017-10-15", "2018-02-17", "2018-02-18", "2023-12-31", "2024-01-01", "2024-02-29"]
_DAYS += ["2024-03-10", "2024-11-03"]
_MOMENTS = [f"{day} {time}" for day in _DAYS for time in ("00:00:00", "02:30:00", "23:59:59.5")]

VALUES = {
    Kind.INTEGER: ["1", "2", "3", "0", "4", "5", "7", "-1", "-3", "10"],
    Kind.DECIMAL: ["1.00", "2.00", "0.10", "0.00", "2.50", "-1.50", "3.33", "99.99"],
    # Sums of these are exact, so that no answer depends on the order of adding.
    Kind.DOUBLE: ["1", "2", "0.5", "0", "2.5", "-1.5", "0.25", "1024"],
    Kind.TEXT: [
        *("a", "A", "b", "B", "a ", "", "ab", "aB", "é", "É", "e", "ß", "ss", "1", "2", "03"),
        *("a%", "a_", "it's", "a\\b", "Z", "日本", "😀", "İ"),
    ],
    Kind.BOOLEAN: ["true", "false"],
    Kind.DATE: _DAYS,
    Kind.TIMESTAMP: _MOMENTS,
    Kind.INSTANT: _MOMENTS,  # in UTC
    Kind.UUID: [f"{a * 8}-0000-4000-8000-{b * 12}" for a in "0af" for b in "1e"],
}
DISTINCT_TEXTS = ["a", "B", "ab", "É", "ss", "1", "2", "03", "a%", "it's", "Z"]
"""No collation holds two of these equal, so they can make a key."""


class Storage(NamedTuple):
    declared: str  # in the home's own words
    copied: str  # the DuckDB type that it is promised to arrive as


def _same(*types: str) -> list[Storage]:
    return [Storage(name, name) for name in types]


def _as(copied: str, *declared: str) -> list[Storage]:
    return [Storage(name, copied) for name in declared]


_COMMON = {
    Kind.INTEGER: _same("INTEGER", "INTEGER", "BIGINT", "SMALLINT"),
    Kind.DECIMAL: _same("DECIMAL(9,2)", "DECIMAL(15,2)", "DECIMAL(12,4)"),
    Kind.DOUBLE: _same("DOUBLE", "DOUBLE", "FLOAT"),
    Kind.TEXT: _same("VARCHAR"),
    **{kind: _same(kind) for kind in (Kind.BOOLEAN, Kind.DATE, Kind.TIMESTAMP, Kind.INSTANT)},
}
STORAGES = {
    "arrow": _COMMON,
    "parquet": _COMMON | {Kind.UUID: _same("UUID")},
    "postgres": _COMMON
    | {
        Kind.DECIMAL: _COMMON[Kind.DECIMAL] + _as("DECIMAL(38,9)", "NUMERIC"),
        Kind.DOUBLE: _as("DOUBLE", "FLOAT8", "FLOAT8") + _as("FLOAT", "REAL"),
        Kind.TEXT: _as(
            "VARCHAR", "TEXT", "VARCHAR(20)", 'TEXT COLLATE "C"', "CHAR(8)", "CITEXT", "label"
        ),
        Kind.UUID: _same("UUID"),
    },
    "mysql": _COMMON
    | {
        Kind.INTEGER: _COMMON[Kind.INTEGER] + _as("UINTEGER", "INT UNSIGNED"),
        Kind.TEXT: _as(
            "VARCHAR",
            *("VARCHAR(20)", "CHAR(8)", "VARCHAR(20) CHARACTER SET latin1"),
            *("VARCHAR(20) COLLATE utf8mb4_bin", "VARCHAR(20) COLLATE utf8mb4_unicode_ci"),
        ),
        Kind.BOOLEAN: _as("BOOLEAN", "BIT(1)"),
        Kind.UUID: _same("UUID"),
        Kind.TIMESTAMP: _as("TIMESTAMP", "DATETIME(6)"),
        Kind.INSTANT: _as("TIMESTAMPTZ", "TIMESTAMP(6)"),
    },
    "spark": _COMMON
    | {
        Kind.TEXT: _as(
            "VARCHAR",
            *("STRING", "STRING", "VARCHAR(20)", "CHAR(8)"),
            *("STRING COLLATE UTF8_LCASE", "STRING COLLATE UNICODE_CI_AI_RTRIM"),
        ),
        Kind.TIMESTAMP: _as("TIMESTAMP", "TIMESTAMP_NTZ"),
        Kind.INSTANT: _as("TIMESTAMPTZ", "TIMESTAMP_LTZ"),
    },
    "sqlite": _COMMON
    | {
        Kind.INTEGER: _as("BIGINT", "INTEGER", "INT"),
        Kind.DOUBLE: _as("DOUBLE", "REAL"),
        Kind.TEXT: _as("VARCHAR", "TEXT", "TEXT COLLATE NOCASE", "TEXT COLLATE RTRIM"),
        Kind.UUID: _same("UUID"),
    },
}
"""A new engine needs an entry here, and a `Loader`."""


def holds(storage: Storage, value: str) -> bool:
    """Whether the value would come back as it was stored."""
    if "UNSIGNED" in storage.declared:
        return not value.startswith("-")
    if "latin1" in storage.declared:
        return max(value, default="") <= "ÿ"
    return not (storage.declared.startswith("CHAR") and value.endswith(" "))


def quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
