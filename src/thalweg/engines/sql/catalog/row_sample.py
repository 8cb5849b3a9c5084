"""Some rows of a source's table, kept in memory so that conditions can be tried on them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import duckdb
import pyarrow as pa

from thalweg.algebra.scalars import Call, Column, Literal, Scalar, columns_of
from thalweg.algebra.spelling import quote, spell_call, spell_literal, spell_string
from thalweg.algebra.types import Family
from thalweg.cancellation import checkpoint
from thalweg.interrupting import stopping
from thalweg.recursion import recursive
from thalweg.scratch import scratch_cursor

_REMEMBERED_CONDITIONS = 256


class RowSample:
    def __init__(self, columns: Mapping[str, pa.Array], is_whole_table: bool) -> None:
        self._columns = columns
        self._is_whole_table = is_whole_table
        self._aggregate = lru_cache(_REMEMBERED_CONDITIONS)(partial(_aggregate, columns))

    def share(self, conditions: Sequence[Scalar], time_zone: str) -> float | None:
        """The share of the rows that pass, unless a column is missing or a condition fails."""
        hits = self._of_passing("count(*)", (), conditions, time_zone)
        size = len(next(iter(self._columns.values())))
        if hits is None or not size:
            return None
        return float(hits if self._is_whole_table else max(hits, 0.5)) / size

    def passing(self, key: Column, conditions: Sequence[Scalar], time_zone: str) -> set[Any] | None:
        """Likewise, the keys of those rows."""
        keys = self._of_passing(f"list({_spelled(key)})", (key,), conditions, time_zone, "[]")
        return None if keys is None else set(keys)

    def _of_passing(
        self,
        aggregate: str,
        args: Sequence[Column],
        conditions: Sequence[Scalar],
        time_zone: str,
        of_none: str = "0",
    ) -> Any:
        names = {c.field and c.field.name for c in columns_of((*args, *conditions))}
        if not names or not names <= self._columns.keys():
            return None
        read = tuple(name for name in self._columns if name in names)
        parts = (part for condition in conditions for part in condition.walk())
        has_instants = any(part.type.family is Family.TIMESTAMPTZ for part in parts)
        condition = " AND ".join(f"({_spelled(condition)})" for condition in conditions)
        sql = f"coalesce({aggregate} FILTER ({condition}), {of_none})"
        return self._aggregate(sql, read, time_zone if has_instants else None)


def _aggregate(
    columns: Mapping[str, pa.Array], sql: str, read: Sequence[str], time_zone: str | None
) -> Any:
    """The scratch DuckDB has none of a session's own functions, so none is called for a sample."""
    rows = pa.table({name: columns[name] for name in read})
    try:
        with scratch_cursor() as cursor, stopping(cursor):
            if time_zone is not None:
                cursor.execute(f"SET TimeZone = {spell_string(time_zone)}")
            [(value,)] = cursor.from_arrow(rows).aggregate(sql).fetchall()
    except duckdb.Error:
        checkpoint()
        return None
    return value


@recursive
def _spelled(scalar: Scalar) -> str:
    if isinstance(scalar, Column):
        assert scalar.field is not None
        return f"CAST({quote(scalar.field.name)} AS {scalar.type.name})"
    if isinstance(scalar, Literal):
        return spell_literal(scalar)
    assert isinstance(scalar, Call)
    return spell_call(scalar, [_spelled(arg) for arg in scalar.args])
