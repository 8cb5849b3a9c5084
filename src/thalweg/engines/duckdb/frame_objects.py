"""Whether the type that DuckDB gives some Python objects holds them as they are."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import chain, zip_longest
from numbers import Integral, Number
from typing import Any

from duckdb.sqltypes import DuckDBPyType


def loss(values: list[Any], given: DuckDBPyType) -> str | None:
    """What would change in these values, none of which is missing, or in any that they hold."""
    import numpy as np

    types = set(map(type, values))
    if types == {np.ndarray}:
        dtype, *others = {array.dtype for array in values}
        if dtype.kind != "O" and not others:
            return None
    if given.id in ("list", "struct", "map"):
        losses = (loss(_present(inner), part) for inner, part in _parts(values, given))
        return next(filter(None, losses), None)
    texts = {kind for kind in types if issubclass(kind, str)}
    if texts and texts != types:
        text = next(value for value in values if type(value) in texts)
        other = next(value for value in values if type(value) not in texts)
        return f"it mixes text, such as {text!r:.40}, with values such as {other!r:.40}"
    if given.id == "varchar" and not texts:
        for value in values:
            if isinstance(value, Number | list | tuple | dict | np.ndarray):
                return f"no type but text holds all of its values, such as {value!r:.40}"
    if given.id == "float" and Decimal in types:
        return "a Decimal that is not finite would make 32-bit floats of the others"
    if given.id in ("float", "double") and types != {float}:
        for value in values:
            if isinstance(value, Integral | Decimal) and not _fits_double(value):
                return f"it is read as floats, and {value} would be rounded as one"
    return None


def _parts(values: list[Any], given: DuckDBPyType) -> Iterator[tuple[Iterable[Any], Any]]:
    """The values one level down, by the type that they share."""
    parts = [part for _, part in given.children]
    if given.id == "list":
        yield chain.from_iterable(values), parts[0]
    elif given.id == "struct":  # of dicts with the same keys in the same order
        yield from zip(zip_longest(*(value.values() for value in values)), parts, strict=False)
    else:
        keys, items = zip(*map(_keys_and_items, values), strict=True) if values else ((), ())
        yield chain.from_iterable(keys), parts[0]
        yield chain.from_iterable(items), parts[1]


def _keys_and_items(value: dict[Any, Any]) -> tuple[Iterable[Any], Iterable[Any]]:
    """DuckDB also takes {"key": [...], "value": [...]} for a map."""
    if value.keys() == {"key", "value"} and all(isinstance(v, list) for v in value.values()):
        return value["key"], value["value"]
    return value.keys(), value.values()


def _present(values: Iterable[Any]) -> list[Any]:
    import pandas as pd

    return list(pd.Series(list(values), dtype=object).dropna())


def _fits_double(value: Any) -> bool:
    if isinstance(value, Decimal):
        return Decimal(repr(float(value))) == value
    return int(value).bit_length() < 1024 and float(value) == int(value)
