"""Values to take the place of a user's: of the same type and in the same order, and no more."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

import duckdb

from thalweg.errors import QueryError

# Past any position in a select list or precision of a decimal, so that a stand-in for one of those
# fails to bind, where a small number would silently mean something else.
_FIRST_NUMBER = 100
_FIRST_MOMENT = datetime(2000, 1, 1)
_INTEGER_LIMITS = (2**127, 2**63, 2**31)  # from which DuckDB takes a wider type
_TEXT_TYPES = ("DOUBLE", "UUID", "TIMESTAMP", "TIME", "INTERVAL", "BOOLEAN", "VARCHAR[]", "JSON")


class StandIns:
    """Equal values get equal stand-ins, and the two ends of a range stay in their order."""

    def __init__(self, values: Iterable[Any], cursor: duckdb.DuckDBPyConnection) -> None:
        leaves = [leaf for value in values for leaf in _leaves(value)]
        self._text_types = _text_types({leaf for leaf in leaves if isinstance(leaf, str)}, cursor)
        keys = sorted(set(map(self._sort_key, leaves)))
        self._ranks = {key: rank for rank, key in enumerate(keys, 1)}

    def of(self, value: Any) -> Any:
        if value is None:
            return None
        if isinstance(value, Mapping):  # keys that are text name the fields of a struct
            return {k if isinstance(k, str) else self.of(k): self.of(v) for k, v in value.items()}
        if isinstance(value, list | tuple):
            return [self.of(item) for item in value]
        rank = self._ranks[self._sort_key(value)]
        if isinstance(value, str):
            return _text(value, self._text_types[value], rank)
        return _scalar(value, rank)

    def _sort_key(self, value: Any) -> tuple[int, float, str]:
        """Numbers come first, by size. Dates and times are in order as text."""
        is_numeric_text = isinstance(value, str) and self._text_types[value] == "DOUBLE"
        if is_numeric_text or isinstance(value, int | float | Decimal):
            try:
                size = float(value)
            except (ValueError, OverflowError):
                size = 0.0
            return 0, size, str(value)
        return 1, 0.0, str(value)


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, Mapping):
        value = [*(key for key in value if not isinstance(key, str)), *value.values()]
    if isinstance(value, list | tuple):
        for item in value:
            yield from _leaves(item)
    elif value is not None:
        yield value


def _text_types(texts: set[str], cursor: duckdb.DuckDBPyConnection) -> dict[str, str | None]:
    """The first type that each can be read as, since a query may use it as that."""
    cases = (f"WHEN TRY_CAST(text AS {type}) IS NOT NULL THEN '{type}'" for type in _TEXT_TYPES)
    query = f"SELECT text, CASE {' '.join(cases)} END FROM unnest($1::VARCHAR[]) AS t(text)"
    return dict(cursor.execute(query, [list(texts)]).fetchall())


def _text(text: str, type: str | None, rank: int) -> str:
    match type:
        case "DOUBLE":
            return str(_FIRST_NUMBER + rank)
        case "UUID":
            return str(UUID(int=rank))
        case "TIMESTAMP":
            return str(_scalar(date.min, rank))
        case "TIME":
            return str(_scalar(time.min, rank))
        case "INTERVAL":
            return f"{rank} days"
        case "BOOLEAN":
            return "true"
        case "VARCHAR[]":
            return "[]"
        case "JSON":
            return "{}"
    # Where a pattern's wildcards are decides whether an index can serve it.
    before = "%" if text.startswith("%") else ""
    after = "%" if text.endswith("%") else ""
    return f"{before}value {rank:04}{after}"


def _scalar(value: Any, rank: int) -> Any:
    number = _FIRST_NUMBER + rank
    match value:
        case bool():
            return True
        case int():
            return number + next((limit for limit in _INTEGER_LIMITS if abs(value) >= limit), 0)
        case float():
            return float(number)
        case Decimal():
            scale = len(f"{value:f}".partition(".")[2])
            return Decimal(f"{number}.{'0' * scale}")
        case datetime():
            return (_FIRST_MOMENT + timedelta(days=rank)).replace(tzinfo=value.tzinfo and UTC)
        case date():
            return (_FIRST_MOMENT + timedelta(days=rank)).date()
        case time():
            return (
                (_FIRST_MOMENT + timedelta(seconds=rank))
                .time()
                .replace(tzinfo=value.tzinfo and UTC)
            )
        case timedelta():
            return timedelta(days=rank)
        case UUID():
            return UUID(int=rank)
        case bytes():
            return str(number).encode()
    raise QueryError(f"A dump cannot hold a value of type {type(value).__name__}")
