"""A column's type, the SQL that reads it, and the probe that reaches its index."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import NamedTuple

from pymysql.constants import FIELD_TYPE

from thalweg.algebra import types
from thalweg.algebra.types import Family, SqlType, decimal, sql_type
from thalweg.engines.mysql.conversion_errors import checked_date
from thalweg.engines.mysql.driver.client import ResultColumn
from thalweg.engines.mysql.driver.server import REPEATED_HOUR
from thalweg.engines.sql.catalog.tables import Probe, StoredField
from thalweg.engines.sql.catalog.wide_decimals import MAX_DIGITS, wide_decimal

_INTEGERS = {
    "tinyint": "TINYINT",
    "smallint": "SMALLINT",
    "mediumint": "INTEGER",
    "int": "INTEGER",
    "bigint": "BIGINT",
}
_TEXTS = ("char", "varchar", "tinytext", "text", "mediumtext", "longtext", "enum")
_BLOBS = ("binary", "varbinary", "tinyblob", "blob", "mediumblob", "longblob")
_SHAPES = re.compile(r"geom.*|(multi)?(point|linestring|polygon)")
_RESULT_TYPES = {
    FIELD_TYPE.TINY: "tinyint",
    FIELD_TYPE.SHORT: "smallint",
    FIELD_TYPE.INT24: "mediumint",
    FIELD_TYPE.LONG: "int",
    FIELD_TYPE.LONGLONG: "bigint",
    FIELD_TYPE.NEWDECIMAL: "decimal",
    FIELD_TYPE.FLOAT: "float",
    FIELD_TYPE.DOUBLE: "double",
    FIELD_TYPE.DATE: "date",
    FIELD_TYPE.DATETIME: "datetime",
    FIELD_TYPE.TIMESTAMP: "timestamp",
    FIELD_TYPE.TIME: "time",
    FIELD_TYPE.YEAR: "year",
    FIELD_TYPE.BIT: "bit",
    FIELD_TYPE.JSON: "json",
    FIELD_TYPE.GEOMETRY: "geometry",
}
_USUAL_TYPES = {
    Family.BOOLEAN: "tinyint",
    Family.DECIMAL: "decimal",
    Family.FLOAT: "float",
    Family.DOUBLE: "double",
    Family.DATE: "date",
    Family.TIME: "time",
    Family.TIMESTAMP: "datetime",
    Family.TIMESTAMPTZ: "timestamp",
    Family.BLOB: "blob",
    Family.JSON: "json",
}
_IN_UTC = "TIMESTAMP '1970-01-01 00:00:00' + INTERVAL UNIX_TIMESTAMP({0}) * 1000000 MICROSECOND"
# Oracle's MySQL passes a view's instants on as times on the clock, which forgets the pass through a
# repeated hour. A read-only account can raise an error only by a bad argument.
_UNLESS_REPEATED = (
    "IF({0} IN (FROM_UNIXTIME(UNIX_TIMESTAMP({0}) + 1800),"
    " FROM_UNIXTIME(UNIX_TIMESTAMP({0}) + 3600)),"
    f" UUID_TO_BIN(CONCAT('{REPEATED_HOUR}', {{0}})) IS NULL, YEAR({{0}}))"
)
# A subquery keeps a test from being moved below a view's GROUP BY, where it would split a group.
_AFTER_THE_VIEW = "IF(EXISTS(SELECT 1), {0}, NULL)"
_QUOTIENT_PLACES = 4  # a quotient shows at least so many, and may hide more
_STORED_PLACES = 30  # the most that MySQL lets a column have, and so what ORMs declare
_AMBIGUOUS_CHARSETS = ("cp932", "sjis", "ujis", "eucjpms", "big5")  # have two codes for a character
_WITHIN_A_DAY = Probe(
    equal=(),
    bounds=("coalesce({0} - INTERVAL 1 DAY, {0})", "coalesce({0} + INTERVAL 1 DAY, {0})"),
)


class StoredColumn(NamedTuple):
    """A row of information_schema.columns."""

    name: str
    data_type: str
    column_type: str
    nullable: bool
    length: int | None
    precision: int | None
    scale: int | None
    charset: str | None = None
    collation: str | None = None

    @property
    def usual_decimal(self) -> SqlType | None:
        """The type that a decimal starts with if DuckDB has none of its size."""
        precision = self.precision or 0
        is_wide = self.data_type == "decimal" and precision > MAX_DIGITS
        return wide_decimal(precision, self.scale or 0) if is_wide else None

    @property
    def exact_places(self) -> int | None:
        """MariaDB gives a quotient of a DECIMAL(65,30) 34 places, and fills them if it rounds."""
        return _STORED_PLACES if self.scale == _STORED_PLACES + _QUOTIENT_PLACES else None

    @classmethod
    def of_result(cls, column: ResultColumn) -> StoredColumn:
        name = _RESULT_TYPES.get(column.type_code, "blob" if column.binary else "text")
        precision = column.length
        if name == "decimal":  # its length counts a sign and a point, and is generous for sums
            sign = 0 if column.unsigned else 1
            point = 1 if column.scale else 0
            precision -= sign + point
            if (
                precision > MAX_DIGITS
                and wide_decimal(precision, column.scale).scale == column.scale
            ):
                precision = MAX_DIGITS
        spelled = f"{name} unsigned" if column.unsigned else name
        return cls(column.name, name, spelled, True, column.length, precision, column.scale)


@dataclass(frozen=True, eq=False)
class MySqlField(StoredField):
    length: int = 0  # the most characters that it holds


class Reading(NamedTuple):
    """How a stored column is copied. The members are those of `StoredField`."""

    type: SqlType
    read: str = "{0}"
    probe: Probe | None = None
    carried: bool = False


class FieldMaker:
    def __init__(self, collation: str, in_utc: bool, is_mariadb: bool = True) -> None:
        self._collation = collation
        self._views_blur_instants = not (in_utc or is_mariadb)
        self._as_text = f"(CONVERT({{0}} USING utf8mb4) COLLATE {collation})"
        self._in_utc = in_utc

    def field(
        self, table: str, column: StoredColumn, chosen: SqlType | None, in_view: bool = False
    ) -> MySqlField:
        natural = self._natural(table, column)
        if in_view:
            natural = _of_view(natural)
        if in_view and self._views_blur_instants and natural.type is types.TIMESTAMPTZ:
            natural = natural._replace(read=f"IF({_UNLESS_REPEATED}, {_IN_UTC}, NULL)")
        dated = natural.type.family in (Family.DATE, Family.TIMESTAMP, Family.TIMESTAMPTZ)
        field = MySqlField(
            column.name,
            natural.type,
            column.nullable or dated,
            stored_type=column.column_type,
            collation=column.collation,
            read=natural.read,
            table=table,
            probe=natural.probe,
            carried=natural.carried,
            length=column.length or (2**32 if _is_unbounded(column) else 100),
        )
        return self._retyped(field, chosen) if chosen and chosen is not natural.type else field

    def _retyped(self, field: MySqlField, type: SqlType) -> MySqlField:
        retyped = replace(field, type=type, probe=None, carried=False)
        if type is types.BOOLEAN and field.type.family is Family.INTEGER:
            return replace(retyped, read=f"({field.read} <> 0)")
        if type is types.BLOB:
            return replace(retyped, read=f"CAST({field.read} AS BINARY)")
        if type is types.UUID and field.type is types.BLOB:
            return replace(retyped, read="HEX({0})", carried=True)
        if type is types.VARCHAR and field.type is not types.BLOB:  # bytes may not be UTF-8
            stored = field.read if field.type.family in (Family.INTEGER, Family.BOOLEAN) else "{0}"
            return replace(retyped, read=self._as_text.replace("{0}", stored))
        return replace(retyped, carried=True)

    def _natural(self, table: str, column: StoredColumn) -> Reading:
        name, precision = column.data_type, column.precision or 0
        if name in _INTEGERS:
            prefix = "U" if "unsigned" in column.column_type else ""
            return Reading(sql_type(prefix + _INTEGERS[name]))
        if name in _TEXTS:
            return self._text(column)
        if name in _BLOBS:
            return Reading(types.BLOB)
        match name:
            case "decimal" if precision <= MAX_DIGITS:
                return Reading(decimal(precision, column.scale or 0))
            case "decimal":  # the server's own cast would round or clamp what does not fit
                return Reading(wide_decimal(precision, column.scale or 0), carried=True)
            case "float":  # sent as it is, it has six digits
                return Reading(types.FLOAT, "CAST({0} AS DOUBLE)")
            case "double":  # with a scale, it is printed and compared rounded
                return Reading(types.DOUBLE, "CAST({0} AS DOUBLE)" if column.scale else "{0}")
            case "date" | "datetime":
                type = types.DATE if name == "date" else types.TIMESTAMP
                return Reading(type, checked_date(table, column.name), Probe())
            case "timestamp" if self._in_utc:
                return Reading(types.TIMESTAMPTZ, "IF(YEAR({0}), {0}, NULL)", Probe())
            case "timestamp":
                read = f"IF(YEAR({{0}}), {_IN_UTC}, NULL)"
                return Reading(types.TIMESTAMPTZ, read, _WITHIN_A_DAY)
            case "time":  # it may be negative, or past 24 hours
                return Reading(types.TIME, carried=True)
            case "year":  # compared as it is, 24 means 2024
                return Reading(sql_type("SMALLINT"), "({0} + 0)")
            case "bit":
                type = types.BOOLEAN if precision == 1 else sql_type("UBIGINT")
                return Reading(type, "CAST({0} AS UNSIGNED)")
            case "uuid":  # MariaDB sorts them with their segments swapped
                return Reading(types.UUID, self._as_text, Probe(bounds=None, exact=True))
            case "json":
                return Reading(types.JSON, self._as_text)
        text = "ST_AsText({0})" if _SHAPES.fullmatch(name) else "CAST({0} AS CHAR)"
        return Reading(types.VARCHAR, self._as_text.replace("{0}", text))

    def _text(self, column: StoredColumn) -> Reading:
        if column.collation == self._collation and column.data_type == "varchar":
            return Reading(types.VARCHAR)
        # An enum holds an invalid value as '', which its index tells from the label ''.
        blank_label = re.search(r"[(,]''[,)]", column.column_type)
        if column.charset in (None, "binary", *_AMBIGUOUS_CHARSETS) or blank_label:
            return Reading(types.VARCHAR, self._as_text)
        # A character that the column's set lacks becomes "?", which the exact test then rejects.
        value = "{0}" if column.charset == "utf8mb4" else f"CONVERT({{0}} USING {column.charset})"
        probe = Probe(equal=(f"{value} COLLATE {column.collation}",), bounds=None)
        return Reading(types.VARCHAR, self._as_text, probe)


def usual_field(collation: str, table: str, name: str, type: SqlType, indexed: bool) -> MySqlField:
    """For a declared column. Its text is a VARCHAR(255) that ignores case, as by default."""
    stored = _USUAL_TYPES.get(type.family, "varchar")
    if type.bounds is not None:
        stored = {1: "tinyint", 2: "smallint", 4: "int", 8: "bigint"}.get(type.width, "varchar")
    unsigned = type.bounds is not None and type.bounds.start == 0
    spelled = f"{stored} unsigned" if unsigned else stored
    column = StoredColumn(name, stored, spelled, True, 255, type.precision, type.scale)
    if stored == "varchar":
        column = column._replace(charset="utf8mb4", collation="utf8mb4_general_ci")
    return FieldMaker(collation, in_utc=True).field(table, column, type)


def _of_view(reading: Reading) -> Reading:
    type, read, _, carried = reading
    if type is types.VARCHAR and read != "{0}":
        return reading._replace(read=_AFTER_THE_VIEW.format(read))
    if type.scale >= _QUOTIENT_PLACES and not carried:
        near = Probe(equal=(), bounds=("({0} - 0.0001)", "({0} + 0.0001)"))
        return Reading(type, f"CAST({{0}} AS DECIMAL(65, {type.scale}))", near)
    return reading


def _is_unbounded(column: StoredColumn) -> bool:
    return column.data_type in ("json", "vector") or bool(_SHAPES.fullmatch(column.data_type))
