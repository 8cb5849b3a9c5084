"""The rows of `pg_stats`, as the Python values that literals hold."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any
from uuid import UUID

from thalweg.algebra.tables import Statistics
from thalweg.algebra.types import Family, SqlType

_PARSERS: dict[Family, Callable[[Any], Any]] = {
    Family.BOOLEAN: bool,
    Family.INTEGER: int,
    Family.DECIMAL: Decimal,
    Family.FLOAT: float,
    Family.DOUBLE: float,
    Family.TEXT: str,
    Family.DATE: date.fromisoformat,
    Family.TIME: time.fromisoformat,
    Family.TIMESTAMP: datetime.fromisoformat,
    Family.TIMESTAMPTZ: datetime.fromisoformat,
    Family.UUID: UUID,
}
_UNPARSABLE = (ValueError, TypeError, ArithmeticError)


def statistics(row: Mapping[str, Any], type: SqlType, padded: bool, rows: float) -> Statistics:
    common = zip(_values(row["common"], type, padded), row["shares"] or (), strict=False)
    bounds = _values(row["histogram"], type, padded)
    distinct = row["distinct"]
    return Statistics(
        distinct=(distinct if distinct > 0 else -distinct * rows) or None,
        null_fraction=row["nulls"],
        width=row["width"] or None,
        common={value: share for value, share in common if value is not None},
        # The bounds are a fair sample of the values, so in byte order they are bounds again.
        histogram=tuple(sorted(bound for bound in bounds if bound is not None)),
        correlation=row["correlation"] or 0.0,
    )


def _values(listed: str | None, type: SqlType, padded: bool) -> list[Any]:
    """None stands for a value that no literal can hold, such as an infinite date."""
    parse = _PARSERS.get(type.family)
    if listed is None or parse is None:
        return []
    items = json.loads(listed, parse_float=str, parse_int=str)
    if padded:
        items = [item.rstrip(" ") for item in items]
    try:
        values = [*map(parse, items)]
    except _UNPARSABLE:
        values = [_parsed(parse, item) for item in items]
    return [value if value == value else None for value in values]  # NaN has no place in an order


def _parsed(parse: Callable[[Any], Any], item: Any) -> Any:
    try:
        return parse(item)
    except _UNPARSABLE:
        return None
