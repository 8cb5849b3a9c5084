"""Python values as constants, typed as DuckDB types a prepared statement's parameters."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime
from decimal import Decimal
from math import isfinite
from typing import Any
from uuid import UUID

from thalweg.algebra import types
from thalweg.algebra.parameters import current_trace
from thalweg.algebra.scalars import Literal, Scalar
from thalweg.algebra.spelling import quote
from thalweg.algebra.types import Family, sql_type
from thalweg.binder.scalars.calls import Calls
from thalweg.binder.scalars.literals import BARE_NULL, holds, integer, string, with_fixed_type
from thalweg.binder.scalars.templates import escape
from thalweg.binder.syntax import folded
from thalweg.cancellation import checkpoint

Parameters = Mapping[str, Any] | Sequence[Any] | None

_SAFE_YEARS = range(1900, 9999)  # earlier offsets have seconds, and a later time may overflow
_MAX_DIGITS = 38
_NUMBERS = (Family.INTEGER, Family.DECIMAL, Family.DOUBLE)


def by_key(parameters: Parameters) -> dict[str, Any]:
    """The values under the keys that `Parameter` nodes have."""
    if isinstance(parameters, Mapping):
        return {folded(str(name)): value for name, value in parameters.items()}
    return {str(number): value for number, value in enumerate(parameters or (), 1)}


def parameter(key: str, value: Any, calls: Calls) -> Scalar:
    """Its constant, whose literals are parameters if the plan is to be kept."""
    if (trace := current_trace()) is None:
        return constant(value, calls)
    if key not in trace.given:
        trace.give(key, constant(value, calls))
    return trace.given[key]


def constant(value: Any, calls: Calls) -> Scalar:
    """The commonest kinds of value are typed here, since a list may hold a million of them."""
    checkpoint()
    if value is None:
        return BARE_NULL
    if type(value) is bool:
        return Literal(value, types.BOOLEAN)
    if type(value) is str:
        return string(value)
    if type(value) is int and holds(types.BIGINT, value):
        return with_fixed_type(integer(value))  # unlike a 1 in the text, it never narrows
    if type(value) is date and date.min < value < date.max:
        return Literal(value, types.DATE)
    if type(value) is datetime and not value.tzinfo and datetime.min < value < datetime.max:
        return Literal(value, types.TIMESTAMP)
    if type(value) is datetime and value.utcoffset() is not None and value.year in _SAFE_YEARS:
        return Literal(value.astimezone(UTC), types.TIMESTAMPTZ)
    if type(value) is Decimal and (exact := _decimal(value)):
        return exact
    if type(value) is float and isfinite(value):
        return Literal(value, types.DOUBLE)
    if type(value) is UUID:
        return Literal(value, types.UUID)
    if isinstance(value, list | tuple) and value:
        items = [constant(item, calls) for item in value]
        if _are_alike(items):
            return calls.call("list_value", items)
    name, text = calls.oracle.rows("SELECT typeof($1), CAST($1 AS VARCHAR)", [value])[0]
    if isinstance(value, dict) and name.startswith("STRUCT"):
        fields = ", ".join(f"{escape(quote(str(key)))} := {{}}" for key in value)
        args = [constant(item, calls) for item in value.values()]
        return calls.verbatim(f"struct_pack({fields})", args)
    return calls.cast(Literal(text, types.VARCHAR), sql_type(name))


def _are_alike(items: Sequence[Scalar]) -> bool:
    """Other lists are typed unlike one in the text: `[1, '02']` from Python is a list of text."""
    kinds = {item.type for item in items} - {BARE_NULL.type}
    return len(kinds) <= 1 or all(kind.family in _NUMBERS for kind in kinds)


def _decimal(value: Decimal) -> Literal | None:
    """DuckDB makes 0.5 a DECIMAL(1, 1), but 0.05 a DECIMAL(3, 2)."""
    _, digits, exponent = value.as_tuple()
    if not isinstance(exponent, int) or exponent > 0:
        return None
    scale = -exponent
    precision = len(digits) if len(digits) >= scale else scale + 1
    if precision > _MAX_DIGITS:
        return None
    return Literal(value or value.copy_abs(), types.decimal(precision, scale))
