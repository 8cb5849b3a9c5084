"""Local tables, whose statistics are worked out only when the optimizer asks for them."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from threading import Lock
from typing import Any, NamedTuple

import duckdb

from thalweg.algebra.tables import LOCAL, Field, Statistics, Table
from thalweg.algebra.types import sql_type
from thalweg.cancellation import holding
from thalweg.engines.duckdb.instance import reading
from thalweg.engines.duckdb.quoting import constant, identifier
from thalweg.engines.duckdb.sources import Contents, Watch
from thalweg.interrupting import interruptible
from thalweg.lazy import lazy_property

# Outside DuckDB, a sample of large values would be held whole in memory.
_SHORTENED = {"VARCHAR": "left({0}, 1024)", "JSON": "left({0}, 1024)", "BLOB": "{0}[:1024]"}
_REMEMBERED_CONDITIONS = 256
_QUICKLY_SCANNED = 200_000  # rows


class Sample:
    """Seeded rows of one version of a table, kept in DuckDB. Columns are read as needed."""

    def __init__(self, contents: Contents, columns: Mapping[str, str]) -> None:
        self._contents = contents
        self._instance = contents.instance
        self._types = columns
        self._unread = list(columns)
        self._dropped = False
        self._table: str | None = None
        self._lock = Lock()
        self._answers: dict[str, Any] = {}  # by query

    def statistics(self, column: str) -> Statistics:
        from thalweg.engines.sampling import column_statistics

        with holding(self._lock), interruptible(self._instance.cursor()) as cursor:
            value = _SHORTENED.get(self._types[column], "{0}").format(identifier(column))
            sampled = cursor.sql(f"SELECT {value} FROM {self._holding([column])}")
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
            with holding(self._lock):
                table = self._holding(columns)
            hits = self._answer(f"SELECT count(*) FROM {table} WHERE {condition}")
        except (duckdb.Error, OSError):
            return None
        if self._size >= self._contents.rows:
            return float(hits / max(self._size, 1))
        return float(max(hits, 0.5) / max(self._size, 1))

    def passing(
        self, key: str, values: Sequence[Any], condition: str, columns: Collection[str]
    ) -> set[Any] | None:
        """Those of some keys whose rows pass, unless it would take long to find them."""
        contents = self._contents
        try:
            with holding(self._lock):
                table = self._holding({key, *columns})
            if self._size < contents.rows:
                if contents.scan_factor > 1 or contents.rows > _QUICKLY_SCANNED:
                    return None
                table = contents.reference
            listed = ", ".join(constant(v) if isinstance(v, str) else str(v) for v in values)
            wanted = f"{identifier(key)} IN (SELECT unnest([{listed}]))"
            keys = f"list({identifier(key)}) FILTER ({condition})"
            return set(self._answer(f"SELECT {keys} FROM {table} WHERE {wanted}") or ())
        except (duckdb.Error, OSError):
            return None

    def _answer(self, query: str) -> Any:
        with suppress(KeyError):
            return self._answers[query]
        if len(self._answers) >= _REMEMBERED_CONDITIONS:
            self._answers.clear()
        answer = self._answers[query] = self._instance.value(query)
        return answer

    def drop(self) -> None:
        """It does not wait for a sample that is being taken. That one drops itself."""
        self._dropped = True
        if self._table:
            with suppress(duckdb.TransactionException):
                self._instance.tidy_up(f"DROP TABLE IF EXISTS {self._table}")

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
        if self._dropped:
            self.drop()
        self._unread = [name for name in self._unread if name not in wanted]
        return table


class LocalField(Field):
    _sample: Sample

    def __init__(self, name: str, type: str, nullable: bool, sample: Sample) -> None:
        vars(self).update(
            name=name, type=sql_type(type), nullable=nullable, stored_type=type, _sample=sample
        )

    @lazy_property
    def statistics(self) -> Statistics:
        with suppress(duckdb.Error, OSError):  # a column that cannot be read may yet not be needed
            return self._sample.statistics(self.name)
        return Statistics()

    def __repr__(self) -> str:
        return f"{self.name} {self.type}"


class Definition(NamedTuple):
    """How DuckDB is asked for a table's CREATE TABLE, and what it answered."""

    query: str
    rows: list[tuple[Any, ...]]


class LocalTable(Table):
    sample: Sample
    watch: Watch | None
    retired = False  # its reference may now lead to other rows
    _contents: Contents
    definition: Definition | None

    def __init__(
        self,
        name: str,
        reference: str,
        contents: Contents,
        columns: Mapping[str, str],
        required: Collection[str] = (),
        keys: tuple[tuple[str, ...], ...] = (),
        watch: Watch | None = None,
        definition: Definition | None = None,
    ) -> None:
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
            watch=watch,
            _contents=contents,
            definition=definition,
        )

    @property
    def is_stored(self) -> bool:
        """Whether it is a table of DuckDB's own, and not a view, a file or a frame."""
        return self.definition is not None and bool(self.definition.rows)

    @property
    def is_attachment(self) -> bool:
        """Whether it is a file or a frame."""
        return self.definition is None

    @property
    def from_item(self) -> str:
        """What follows FROM to read its rows without going through its `reference`."""
        return self._contents.reference

    def read_through(self, reference: str) -> LocalTable:
        """The same table, for SQL that must name it in another way."""
        other = copy(self)
        vars(other)["reference"] = reference
        return other

    def retire(self) -> None:
        vars(self)["retired"] = True

    def is_defined_as(self, other: Table | None) -> bool:
        return isinstance(other, LocalTable) and other.definition == self.definition

    def is_defined_alike(self, cursor: duckdb.DuckDBPyConnection) -> bool:
        """Whether the cursor's transaction finds it with the columns and keys that it has here."""
        known = self.definition
        return known is None or cursor.execute(known.query).fetchall() == known.rows

    @lazy_property
    def rows(self) -> float:
        with reading(self.name):
            return float(self._contents.rows)
