"""A column's type, the guard through which it is read, and the probe that reaches its index."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace

from thalweg.algebra import types
from thalweg.algebra.types import Family, SqlType, decimal
from thalweg.engines.sql.catalog.tables import Probe, StoredField, StoredTable
from thalweg.engines.sql.catalog.wide_decimals import MAX_DIGITS
from thalweg.engines.sql.quoting import as_template
from thalweg.engines.sqlite.literals import double, string
from thalweg.engines.sqlite.python_functions import Origin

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
_IS_UTF8 = "CAST('a' AS BLOB) = x'61'"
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
    rowid_alias: str | None = None  # the column that is its rowid
    clustered_by: str | None = None  # if it has no rowid, the column by whose bytes rows are stored
    searched: bool = False  # whether its types were inferred from all of its rows
    resized: str = ""  # a query that has a row once the table is far from the size that it had
    # The columns whose values have proved too unusual to be fetched without their guards.
    irregular: set[str] = field(default_factory=set)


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
    if names_a_duration(declared):
        return None
    if known := _NAMED.get(name) or _affinity(name):
        return known
    if _MOMENT.search(name):
        return types.TIMESTAMPTZ if _ZONED.search(name) else types.TIMESTAMP
    if names_a_decimal(declared):
        precision, scale = digits(declared)
        if precision and scale <= precision <= MAX_DIGITS:
            return decimal(precision, scale)
    return None


def digits(declared: str) -> tuple[int, int]:
    precision, scale, *_ = [*map(int, re.findall(r"\d+", declared)), 0, 0]
    return precision, scale


def _affinity(name: str) -> SqlType | None:
    return next((type for words, type in _AFFINITIES if re.search(words, name)), None)


def holds_text(declared: str) -> bool:
    """Whether SQLite stores numbers in such a column as text."""
    return _affinity(base_name(declared)) is types.VARCHAR


def holds_negative_zero(declared: str) -> bool:
    """Whether SQLite stores -0.0 as it is. With an affinity for numbers, it stores 0."""
    name = base_name(declared)
    return name in ("", "ANY") or _affinity(name) is types.BLOB


def names_a_decimal(declared: str) -> bool:
    return _DECIMAL.search(base_name(declared)) is not None


def names_a_duration(declared: str) -> bool:
    return _DURATION.match(base_name(declared)) is not None


def until_a_number(read: str, table: str, column: str) -> str:
    """The guard of a column that had no value, or only placeholders, to tell its type from."""
    retype = f"thalweg_retype({{0}}, {_arguments(table, column)})"
    return f"(CASE WHEN +{{0}} <= 9e999 THEN {retype} ELSE {read} END)"


def _arguments(*names: str) -> str:
    """As strings in a template."""
    return as_template(", ".join(map(string, names)))


def is_guarded(type: SqlType) -> bool:
    """Whether statements can hold the type. Any other is carried as text."""
    huge = type.family is Family.INTEGER and type.width > 8
    return not huge and type.family not in (Family.FLOAT, Family.INTERVAL, Family.OTHER)


def guard(type: SqlType, table: str, column: str, origin: Origin = Origin.DECLARED) -> str:
    """The `Field.read` that gives a value of the type, or an error."""
    slow = f"thalweg_read({{0}}, {_arguments(type.name, table, column)}, {origin:d})"
    if (storage := _STORAGE_CLASSES.get(type.family)) and (not type.bounds or type is types.BIGINT):
        converted = ""
        if type is types.DOUBLE:
            real = "CAST({0} AS REAL)"
            exact = f"iif({{0}} + 0.0 = +{{0}}, {real}, {slow})"
            converted = f" WHEN 'integer' THEN {exact if origin is Origin.INFERRED else real}"
        elif type is types.BLOB:  # Python cannot be handed text that is malformed
            text = f"iif({_IS_UTF8}, nullif(CAST({{0}} AS BLOB), x''), {slow})"
            converted = f" WHEN 'text' THEN {text}"
        usual = f"typeof({{0}}) WHEN '{storage}' THEN {{0}}{converted} WHEN 'null' THEN NULL"
        return f"(CASE {usual} ELSE {slow} END)"
    return f"(CASE {usual_branch(type)}WHEN {{0}} IS NOT NULL THEN {slow} END)"


def usual_branch(type: SqlType) -> str:
    """The WHEN clause for values that need no Python. Empty if the type has none."""
    if type.bounds:
        low, high = max(type.bounds[0], -(2**63)), min(type.bounds[-1], 2**63 - 1)
        return f"WHEN typeof({{0}}) = 'integer' AND {{0}} BETWEEN {low} AND {high} THEN {{0}} "
    if type.family is Family.DECIMAL and type.scale <= 15:
        limit = 10 ** (min(type.precision, 15) - type.scale)  # a double holds 15 digits
        units = f"round({{0}} * {10**type.scale})"
        fits = f"{units} / {10**type.scale} = +{{0}} AND +{{0}} < {limit} AND +{{0}} > -{limit}"
        return f"WHEN {fits} THEN CAST({units} AS INTEGER) "
    if type is types.TIMESTAMPTZ:
        clock = "replace(substr({0}, 1, 19), 'T', ' ')"
        in_utc = "substr({0}, 20) IN ('Z', '+00', '+00:00')"
        return f"WHEN {in_utc} AND {_USUAL[Family.TIMESTAMP].format(clock)} THEN {clock} "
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
