"""Local tables, whose statistics are worked out only when the optimizer asks for them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from threading import Lock

import duckdb

from thalweg.algebra.tables import LOCAL, Field, Statistics, Table
from thalweg.algebra.types import sql_type
from thalweg.engines.duckdb.instance import reading
from thalweg.engines.duckdb.quoting import identifier
from thalweg.engines.duckdb.sources import Contents


class Sample:
    """Seeded rows of one version of a table, kept in DuckDB. Columns are read as needed."""

    def __init__(self, contents: Contents, columns: Iterable[str]) -> None:
        self._contents = contents
        self._instance = contents.instance
        self._unread = list(columns)
        self._table: str | None = None
        self._lock = Lock()

    def statistics(self, column: str) -> Statistics:
        from thalweg.engines.sampling import column_statistics

        with self._lock, self._instance.cursor() as cursor:
            query = f"SELECT {identifier(column)} FROM {self._holding([column])}"
            sampled = cursor.sql(query)
            values, is_uuid = sampled.to_arrow_table().column(0), sampled.types == ["UUID"]
        rows, reached = self._contents.rows, self._contents.sampled_from
        if is_uuid:  # they arrive as text, unlike their literals
            return replace(column_statistics(values, rows), common={}, histogram=())
        if reached < rows:
            found = column_statistics(values, reached)
            if found.distinct and not found.common and abs(found.correlation) > 0.95:
                # In a sorted column, the stretches that were skipped hold other values.
                return replace(found, distinct=found.distinct * rows / reached)
        return column_statistics(values, rows)

    def share(self, condition: str, columns: Collection[str]) -> float | None:
        """The share of the rows that pass, or None if the condition fails on one of them."""
        try:
            with self._lock:
                table = self._holding(columns)
            hits = self._instance.value(f"SELECT count(*) FROM {table} WHERE {condition}")
        except (duckdb.Error, OSError):
            return None
        if self._size >= self._contents.rows:
            return float(hits / max(self._size, 1))
        return float(max(hits, 0.5) / max(self._size, 1))

    def drop(self) -> None:
        with self._lock:
            if self._table:
                self._instance.run(f"DROP TABLE IF EXISTS {self._table}")

    def _holding(self, columns: Collection[str]) -> str:
        """The sample's table, once it has these columns."""
        wanted = [name for name in self._unread if name in columns]
        if self._table and not wanted:
            return self._table
        if self._contents.scan_factor > 1:
            wanted = self._unread
        wanted = wanted or self._unread[:1]
        query = self._contents.sample(wanted)
        if self._table:
            query = f"FROM {self._table} POSITIONAL JOIN ({query})"
        table = self._table or self._instance.private_table()
        self._size: int = self._instance.value(f"CREATE OR REPLACE TABLE {table} AS {query}")
        self._table = table
        self._unread = [name for name in self._unread if name not in wanted]
        return table


class LocalField(Field):
    _sample: Sample

    def __init__(self, name: str, type: str, nullable: bool, sample: Sample) -> None:
        vars(self).update(
            name=name, type=sql_type(type), nullable=nullable, stored_type=type, _sample=sample
        )

    @cached_property
    def statistics(self) -> Statistics:
        with suppress(duckdb.Error, OSError):  # a column that cannot be read may yet not be needed
            return self._sample.statistics(self.name)
        return Statistics()

    def __repr__(self) -> str:
        return f"{self.name} {self.type}"


class LocalTable(Table):
    sample: Sample
    _contents: Contents

    def __init__(
        self,
        name: str,
        reference: str,
        contents: Contents,
        required: Collection[str] = (),
        keys: tuple[tuple[str, ...], ...] = (),
        columns: Mapping[str, str] | None = None,
    ) -> None:
        columns = columns or contents.instance.columns(reference)
        sample = Sample(contents, columns)
        fields = [LocalField(n, type, n not in required, sample) for n, type in columns.items()]
        vars(self).update(
            engine=LOCAL,
            name=name,
            reference=reference,
            fields=tuple(fields),
            keys=keys,
            scan_factor=contents.scan_factor,
            files=contents.files,
            sample=sample,
            _contents=contents,
        )

    @cached_property
    def rows(self) -> float:
        with reading(self.name):
            return float(self._contents.rows)
