"""A column's type, the guard through which it is read, and the probe that reaches its index."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from thalweg.algebra import types
from thalweg.algebra.types import Family, SqlType, decimal
from thalweg.engines.sql.catalog.tables import Probe, StoredField, StoredTable
from thalweg.engines.sql.catalog.wide_decimals import ANY_DECIMAL, MAX_DIGITS, wide_decimal
from thalweg.engines.sql.quoting import as_template
from thalweg.engines.sqlite.literals import double, string
from thalweg.engines.sqlite.python_functions import Stored, keeps, parse_moment

DATED = "[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]*"  # a GLOB for text that starts with a date

_TIMETZ = types.sql_type("TIME WITH TIME ZONE")
_NAMED = {
    "BOOL": types.BOOLEAN,
    "BOOLEAN": types.BOOLEAN,
    "DATE": types.DATE,
    "TIME": types.TIME,
    "TIME WITHOUT TIME ZONE": types.TIME,
    "TIME WITH TIME ZONE": _TIMETZ,
    "TIMETZ": _TIMETZ,
    "UUID": types.UUID,
    "JSON": types.JSON,
    "POINT": types.VARCHAR,
    "STRING": types.VARCHAR,
}
_DECIMAL = re.compile(r"\b(DEC|NUMBER|(BIG)?(DECIMAL|NUMERIC)|(SMALL)?MONEY)\b")
_MOMENT = re.compile("DATETIME|TIMESTAMP")
_ZONED = re.compile(r"WITH (LOCAL )?TIME ?ZONE|(?<!N)TZ|OFFSET")
_DURATION = re.compile(r"INTERVAL\b")
_AFFINITIES = (  # SQLite's own rules, in its order
    ("INT", types.BIGINT),
    ("CHAR|CLOB|TEXT", types.VARCHAR),
    ("BLOB", types.BLOB),
    ("REAL|FLOA|DOUB", types.DOUBLE),
)
_STORAGE_CLASSES = {
    Family.INTEGER: "integer",
    Family.DOUBLE: "real",
    Family.TEXT: "text",
    Family.BLOB: "blob",
}
_USUAL = {  # what needs no slow path
    Family.BOOLEAN: "+{0} IN (0, 1) AND typeof({0}) = 'integer'",
    Family.DATE: "date({0}, '+0 days') = {0} AND {0} >= '0001-'",
    Family.TIMESTAMP: "datetime({0}, '+0 days') = {0} AND {0} >= '0001-'",
    Family.TIME: "time({0}, '+0 days') = {0}",
    Family.JSON: "typeof({0}) = 'text' AND json_valid({0})",
    Family.UUID: "{0} GLOB '" + "-".join("[0-9a-f]" * n for n in (8, 4, 4, 4, 12)) + "'",
}
_DAY = ("substr({0}, 1, 10)", "(substr({0}, 1, 10) || '~')")
_PROBES = {
    Family.INTEGER: Probe(exact=True),
    Family.DATE: Probe(equal=(), bounds=_DAY),
    Family.TIMESTAMP: Probe(equal=(), bounds=_DAY),
    Family.TIMESTAMPTZ: Probe(
        equal=(), bounds=("date({0}, '-1 day')", "coalesce(date({0}, '+2 days'), '~')")
    ),
    Family.UUID: Probe(
        equal=(
            *("{0}", "upper({0})", "replace({0}, '-', '')", "upper(replace({0}, '-', ''))"),
            "thalweg_uuid_bytes({0})",
        ),
        bounds=None,
    ),
}

_STRAYS = {  # numbers sort before text, and text before blobs
    types.BIGINT: "{0} >= ''",
    types.VARCHAR: "{0} <= 9e999 OR {0} >= x''",
}


@dataclass(frozen=True, eq=False, repr=False)
class SqliteTable(StoredTable):
    rowid: str | None = None  # a name for it that no column hides


def usual_field(table: str, name: str, type: SqlType, indexed: bool) -> StoredField:
    """For a declared column. It is as in a STRICT table, whose integers need no guard."""
    field = StoredField(name, type, table=table, indexed=indexed)
    if type is types.BIGINT:
        return field
    if not is_guarded(type):
        return replace(field, carried=True)
    return replace(field, read=guard(type, table, name), probe=probe(type, "BINARY"))


def base_name(declared: str) -> str:
    return " ".join(re.sub(r"\(.*\)", " ", declared).upper().split())


def type_of(declared: str) -> SqlType | None:
    """The type that a declaration names. None if only the values can tell."""
    name = base_name(declared)
    if _DURATION.match(name):
        return None
    if known := _NAMED.get(name) or _affinity(name):
        return known
    if _MOMENT.search(name):
        return types.TIMESTAMPTZ if _ZONED.search(name) else types.TIMESTAMP
    if _DECIMAL.search(name):
        precision, scale = _digits(declared)
        if precision and scale <= precision <= MAX_DIGITS:
            return decimal(precision, scale)
    return None


def _digits(declared: str) -> tuple[int, int]:
    precision, scale, *_ = [*map(int, re.findall(r"\d+", declared)), 0, 0]
    return precision, scale


def _affinity(name: str) -> SqlType | None:
    return next((type for words, type in _AFFINITIES if re.search(words, name)), None)


def holds_text(declared: str) -> bool:
    """Whether SQLite stores numbers in such a column as text."""
    return _affinity(base_name(declared)) is types.VARCHAR


def inferred_type(declared: str, values: Sequence[Stored]) -> SqlType:
    """The type of a column whose declaration settles none, from its first values.

    A few words among numbers do not make it text. The guard names them instead.
    """
    name = base_name(declared)
    numbers = [value for value in values if isinstance(value, int | float)]
    blobs = sum(isinstance(value, bytes) for value in values)
    if _DECIMAL.search(name):
        precision, scale = _digits(declared)
        widest = wide_decimal(precision, scale) if scale < precision else ANY_DECIMAL
        return _first_to_keep(numbers, widest, ANY_DECIMAL, types.DOUBLE)
    if 2 * len(numbers) > len(values):
        if all(isinstance(number, int) for number in numbers):
            return types.BIGINT
        return _first_to_keep(numbers, types.DOUBLE, ANY_DECIMAL)
    if _DURATION.match(name):
        return types.INTERVAL
    if name == "BLOB":
        return types.BLOB if blobs or not values else types.VARCHAR
    return types.BLOB if values and blobs == len(values) else _type_of_text(values)


def _type_of_text(values: Sequence[Stored]) -> SqlType:
    """Times that are all written alike sort rightly as text, and stay text."""
    texts = sorted(value for value in values if isinstance(value, str))
    try:
        moments = [*map(parse_moment, texts)]
    except ValueError:
        return types.VARCHAR
    separators = {text[10] for text in texts if text[10:]}
    offsets = {moment.utcoffset() for moment in moments}
    alike = len(separators) <= 1 and len(offsets) <= 1 and len(texts) == len(values)
    if not texts or (alike and moments == sorted(moments)):
        return types.VARCHAR
    return types.TIMESTAMPTZ if any(offsets) else types.TIMESTAMP


def _first_to_keep(numbers: Sequence[float], *choices: SqlType) -> SqlType:
    return next((type for type in choices if all(keeps(type, n) for n in numbers)), choices[0])


def until_filled(read: str) -> str:
    """The guard of a column that had no value to tell its type from."""
    return f"(CASE WHEN +{{0}} <= 9e999 THEN thalweg_retype({{0}}) ELSE {read} END)"


def is_guarded(type: SqlType) -> bool:
    """Whether statements can hold the type. Any other is carried as text."""
    huge = type.family is Family.INTEGER and type.width > 8
    return not huge and type.family not in (Family.FLOAT, Family.INTERVAL, Family.OTHER)


def guard(type: SqlType, table: str, column: str, rounds: bool = True, chosen: bool = False) -> str:
    """The `Field.read` that gives a value of the type, or an error.

    With `rounds`, any integer passes for a double. A type that the user has `chosen` may drop a
    UTC offset.
    """
    names = ", ".join(map(string, (type.name, table, column)))
    slow = f"thalweg_read({{0}}, {as_template(names)}, {chosen:d})"
    if (storage := _STORAGE_CLASSES.get(type.family)) and (not type.bounds or type is types.BIGINT):
        whole = ""
        if type is types.DOUBLE:
            real = "CAST({0} AS REAL)"
            exact = f"iif({{0}} + 0.0 = +{{0}}, {real}, {slow})"
            whole = f" WHEN 'integer' THEN {real if rounds else exact}"
        usual = f"typeof({{0}}) WHEN '{storage}' THEN {{0}}{whole} WHEN 'null' THEN NULL"
        return f"(CASE {usual} ELSE {slow} END)"
    return f"(CASE {_usual(type)}WHEN {{0}} IS NOT NULL THEN {slow} END)"


def _usual(type: SqlType) -> str:
    if type.bounds:
        low, high = max(type.bounds[0], -(2**63)), min(type.bounds[-1], 2**63 - 1)
        return f"WHEN typeof({{0}}) = 'integer' AND {{0}} BETWEEN {low} AND {high} THEN {{0}} "
    if type.family is Family.DECIMAL and type.scale <= 15:
        limit = 10 ** (min(type.precision, 15) - type.scale)  # a double holds 15 digits
        units = f"round({{0}} * {10**type.scale})"
        fits = f"{units} / {10**type.scale} = +{{0}} AND +{{0}} < {limit} AND +{{0}} > -{limit}"
        return f"WHEN {fits} THEN CAST({units} AS INTEGER) "
    return f"WHEN {_USUAL[type.family]} THEN {{0}} " if type.family in _USUAL else ""


def loose_probe(type: SqlType, collation: str) -> Probe | None:
    """For a column that may hold any kind of value. Those of other kinds all go to the guard."""
    if type not in _STRAYS or (found := probe(type, collation)) is None:
        return None
    return replace(found, exact=False, strays=_STRAYS[type].replace("{0}", found.column))


def probe(type: SqlType, collation: str) -> Probe | None:
    """For a column read as the type that it declares. `collation` is that of its index."""
    if type.family is Family.TEXT:
        if collation in ("NOCASE", "RTRIM"):
            return Probe(f"{{0}} COLLATE {collation}", bounds=None)
        return Probe("{0} COLLATE BINARY", exact=True)
    if type.family is Family.DECIMAL:  # a stored double may be off by a unit, or in its 15th digit
        slack, unit = "(1 + abs({0} / 1e13))", double(10.0**type.scale)
        low, high = (f"(({{0}} {sign} {slack}) / {unit})" for sign in "-+")
        return Probe(equal=(), bounds=(low, high))
    return _PROBES.get(type.family)
