"""Tables, statistics and parameters as JSON. Reading builds only the classes listed here."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from math import isfinite
from typing import Any
from uuid import UUID

from thalweg.algebra.scalars import Interval
from thalweg.algebra.tables import Field, Statistics, Table
from thalweg.algebra.types import NULL, SqlType, sql_type
from thalweg.engines.declared.declarations import type_named
from thalweg.engines.declared.variants import sql_engines
from thalweg.engines.interface import CostProfile
from thalweg.engines.sql.catalog.tables import Probe, StoredField
from thalweg.errors import QueryError

FORMAT, VERSION = "thalweg-dump", 1

_RECORDS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        *(Table, Field, Statistics, CostProfile, Interval),
        *(StoredField, Probe),
        *(kind for engine in sql_engines() for kind in engine.field_classes),
    )
}


def _type(name: str) -> SqlType:
    """A type's name goes into SQL, so DuckDB must read it as a type and nothing more."""
    plain = name == NULL.name or re.fullmatch(r"VARCHAR COLLATE [\w.]+", name)
    return sql_type(name) if plain else type_named(name)


_MICROSECOND = timedelta(microseconds=1)
_ATOMS: dict[type, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    float: (str, float),
    Decimal: (str, Decimal),
    UUID: (str, UUID),
    bytes: (bytes.hex, bytes.fromhex),
    date: (date.isoformat, date.fromisoformat),
    time: (time.isoformat, time.fromisoformat),
    datetime: (datetime.isoformat, datetime.fromisoformat),
    timedelta: (lambda span: span // _MICROSECOND, lambda count: count * _MICROSECOND),
    SqlType: (str, _type),
}
_READERS = {kind.__name__: read for kind, (_, read) in _ATOMS.items()}


def encode(value: Any) -> Any:
    """A tuple is an array. What JSON lacks is an object whose one key names its class."""
    if value is None or isinstance(value, bool | int | str):
        return value
    if isinstance(value, float) and isfinite(value):
        return value
    for kind in type(value).__mro__:
        if kind in _ATOMS:
            return {kind.__name__: _ATOMS[kind][0](value)}
        if _RECORDS.get(kind.__name__) is kind:
            return {kind.__name__: {name: encode(getattr(value, name)) for name in _names(kind)}}
    if isinstance(value, Mapping):
        return {"dict": [encode(item) for item in value.items()]}
    if isinstance(value, frozenset):
        return {"frozenset": sorted(value)}
    if isinstance(value, tuple | list):
        items = [encode(item) for item in value]
        return items if isinstance(value, tuple) else {"list": items}
    raise QueryError(f"A dump cannot hold a value of type {type(value).__name__}")


def decode(data: Any) -> Any:
    if isinstance(data, list):
        return tuple(map(decode, data))
    if not isinstance(data, dict):
        return data
    [(name, content)] = data.items()
    if name in _RECORDS:
        return _RECORDS[name](**{key: decode(value) for key, value in content.items()})
    if name in _READERS:
        return _READERS[name](content)
    return {"dict": dict, "frozenset": frozenset, "list": list}[name](decode(content))


def plain(record: Any, **changes: Any) -> Any:
    """A copy as the nearest listed class, without whatever else a subclass remembers."""
    kind = next(k for k in type(record).__mro__ if _RECORDS.get(k.__name__) is k)
    return kind(**{n: changes[n] if n in changes else getattr(record, n) for n in _names(kind)})


def _names(kind: Any) -> list[str]:
    return [field.name for field in fields(kind)] if is_dataclass(kind) else list(kind._fields)
