"""Stored types, the DuckDB types that they are copied as, and the SQL that makes the copy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from thalweg.algebra import types
from thalweg.algebra.scalars import Column, Scalar
from thalweg.algebra.types import VARCHAR, Family, SqlType, decimal, sql_type
from thalweg.engines.postgres.conversion_errors import Place, failure
from thalweg.engines.postgres.literals import type_name
from thalweg.engines.sql.catalog.tables import StoredField
from thalweg.engines.sql.catalog.wide_decimals import ANY_DECIMAL, MAX_DIGITS, wide_decimal

UNKNOWN_COLLATION = "unknown"  # that of a native query's column, or one that the role cannot name

_SAME = {
    "bool": types.BOOLEAN,
    "int2": sql_type("SMALLINT"),
    "int4": types.INTEGER,
    "int8": types.BIGINT,
    "float4": types.FLOAT,
    "float8": types.DOUBLE,
    "text": VARCHAR,
    "varchar": VARCHAR,
    "date": types.DATE,
    "time": types.TIME,
    "timestamp": types.TIMESTAMP,
    "timestamptz": types.TIMESTAMPTZ,
    "interval": types.INTERVAL,
    "uuid": types.UUID,
    "bytea": types.BLOB,
}
_THROUGH_TEXT = {
    "json": types.JSON,
    "jsonb": types.JSON,
    "timetz": sql_type("TIME WITH TIME ZONE"),
}
_EXACT_NUMBERS = ("int2", "int4", "int8", "numeric")
_DISGUISED_NUMBERS = {  # the casts that lead from each to an ordinary number
    "money": ("numeric",),
    "oid": ("int8",),
    "xid": ("text", "int8"),
    "cid": ("text", "int8"),
    "xid8": ("text", "numeric"),
}


class StoredType(NamedTuple):
    """A type with its domains resolved."""

    name: str  # of a built-in type, or "citext", "enum" or "other"
    modifier: int = -1
    dimensions: int = 0  # above zero, this is an array and the rest describes its elements
    labels: tuple[str, ...] = ()
    domain: bool = False


@dataclass(frozen=True, eq=False)
class PostgresField(StoredField):
    stored: StoredType = StoredType("other")  # noqa: RUF009
    prepare: str = "{0}"  # makes a value of the `stored` type out of what the table holds
    bytewise: bool = True  # its collation holds only identical strings equal
    in_view: bool = False  # so that any index may lie beneath it
    # The indexes that it leads: "=" for its value, "@>", "lower", "upper", or a JSON path.
    lookups: frozenset[str] = frozenset()
    index_moves_nulls: bool = False  # some index sorts its nulls before its least value


class Copy(NamedTuple):
    """How a stored column is copied. The members are those of `StoredField`."""

    type: SqlType
    read: str = "{0}"
    carried: bool = False


def field_of(scalar: Scalar) -> PostgresField | None:
    field = scalar.field if type(scalar) is Column else None
    return field if isinstance(field, PostgresField) else None


def stored_type(
    chain: Sequence[tuple[str, str, int, list[str] | None]], dimensions: int
) -> StoredType:
    """Resolve a type, given the kind, name, modifier and labels of it and of what it is made of."""
    kinds = [kind for kind, *_ in chain]
    kind, name, _, labels = chain[-1]
    modifier = max(modifier for _, _, modifier, _ in chain)
    if kinds.count("array") > 1:
        return StoredType("other")
    dimensions = max(dimensions, 1) if "array" in kinds else 0
    name = name if kind == "base" else kind
    return StoredType(name, modifier, dimensions, tuple(labels or ()), "domain" in kinds)


def as_number(stored: StoredType) -> tuple[StoredType, str]:
    """The ordinary type that stands in for one like `money`, and the SQL that converts to it."""
    if not (casts := _DISGUISED_NUMBERS.get(stored.name)):
        return stored, "{0}"
    brackets = "[]" if stored.dimensions else ""
    sql = "{0}" + "".join(f"::{name}{brackets}" for name in casts)
    return stored._replace(name=casts[-1], domain=False), sql


def usual_decimal(stored: StoredType) -> SqlType | None:
    """The type that a `numeric` starts with if DuckDB has none of its size. None for the rest."""
    if stored.name != "numeric":
        return None
    if stored.modifier < 0:
        return ANY_DECIMAL
    precision, scale = _digits(stored.modifier)
    return wide_decimal(precision, scale) if precision > MAX_DIGITS else None


def copy_of(
    stored: StoredType, place: Place, declared: SqlType | None, inferred: SqlType | None
) -> Copy:
    """`inferred` is the type of a number, or of an array's elements, that has a `usual_decimal`."""
    natural = _narrowed(inferred, place) if inferred else _natural(stored)
    if stored.dimensions:
        natural = _array_of(natural, stored, place)
    if declared is None or declared is natural.type:
        return natural
    if not stored.dimensions and stored.name in _EXACT_NUMBERS:
        if declared.family in (Family.INTEGER, Family.DECIMAL):
            return _narrowed(declared, place)
        if declared.family is Family.DOUBLE:
            return Copy(declared, "{0}::float8")
    if stored.dimensions and declared.family is not Family.TEXT:
        return Copy(declared, _as_json(stored), carried=True)
    return Copy(declared, _as_text(stored), declared is not VARCHAR)


def _as_json(stored: StoredType) -> str:
    return f"to_json({_elements(stored)}::text[])::text"


def _elements(stored: StoredType) -> str:
    """An array, ready to be cast. The cast of an address would add a mask, as `_as_text` says."""
    return "{0}::text" if stored.name == "inet" else "{0}"


def _as_text(stored: StoredType) -> str:
    # The cast of an address adds a mask that the server does not otherwise show.
    return "abbrev({0})" if stored.name == "inet" and not stored.dimensions else "{0}::text"


def _natural(stored: StoredType) -> Copy:
    if same := _SAME.get(stored.name):
        return Copy(same)
    if stored.name == "numeric":
        return Copy(decimal(*_digits(stored.modifier)))
    type = _THROUGH_TEXT.get(stored.name, VARCHAR)
    return Copy(type, _as_text(stored), type.family is Family.OTHER)


def _array_of(elements: Copy, stored: StoredType, place: Place) -> Copy:
    element, read, _ = elements
    type = sql_type(element.name + "[]" * stored.dimensions)
    # PostgreSQL lets any array column hold any number of dimensions.
    unfit = f"array_ndims({{0}}) > {stored.dimensions}"
    if element.family is Family.DECIMAL and read != "{0}":
        unfit += f" OR {{0}}::numeric[] <> {{0}}::numeric(1000,{element.scale})[]"
    fails = f"{failure(place, type, 'int4')}::text"
    if carried := stored.dimensions > 1 or element.family is Family.OTHER:
        values = _as_json(stored)
    else:  # the slice counts from 1, whatever the array did
        name = f"{type_name(element)}[]"
        fails, values = f"ARRAY[{fails}]::{name}", f"({_elements(stored)}::{name})[:]"
    return Copy(type, f"(CASE WHEN {unfit} THEN {fails} ELSE {values} END)", carried)


def _digits(modifier: int) -> tuple[int, int]:
    """PostgreSQL's scale may be negative, or exceed the precision."""
    packed = modifier - 4  # the precision, and below it the scale as a signed 11-bit number
    precision, scale = packed >> 16, packed & 0x7FF
    if scale >= 0x400:
        scale -= 0x800
    return max(precision, scale, precision - scale), max(scale, 0)


def _narrowed(type: SqlType, place: Place) -> Copy:
    """A number as `type`, failing where digits would be lost. NaN is above every bound."""
    if type.bounds is None:
        name = f"numeric({type.precision},{type.scale})"
        fits = f"abs({{0}}::numeric) < 1e{type.precision - type.scale}"
    else:
        name = "numeric(39)" if type_name(type) == "numeric" else str(type_name(type))
        fits = f"{{0}} BETWEEN {type.bounds.start} AND {type.bounds.stop - 1}"
    fits += f" AND {{0}} = trunc({{0}}::numeric, {type.scale})"
    fails = failure(place, type, name)
    return Copy(type, f"(CASE WHEN {fits} THEN {{0}}::{name} ELSE {fails} END)")
