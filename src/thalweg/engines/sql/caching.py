"""An engine that looks tables up as they are named, and remembers them until they change."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from typing import Self
from weakref import WeakSet

from thalweg.algebra.relations import Scan
from thalweg.algebra.scalars import Scalar
from thalweg.algebra.tables import Field, Table
from thalweg.algebra.types import sql_type
from thalweg.cancellation import Cancellation
from thalweg.engines.interface import (
    KeyValues,
    Rescaled,
    Resized,
    SourceOptions,
    TableName,
    WantedSample,
)
from thalweg.engines.sql.catalog.conversion_errors import ConversionError, conversion_error
from thalweg.engines.sql.catalog.inferred_scales import InferredScales
from thalweg.engines.sql.catalog.row_sample import RowSample
from thalweg.engines.sql.catalog.tables import (
    StoredField,
    StoredTable,
    require_declared_columns,
)
from thalweg.engines.sql.catalog.wide_decimals import Digits
from thalweg.engines.sql.engine import SqlEngine
from thalweg.engines.sql.key_rows import KeyRows
from thalweg.errors import Error, StaleCatalog


class CachingEngine(SqlEngine):
    def __init__(self, name: str, options: SourceOptions | None) -> None:
        super().__init__(name)
        self.options = options or SourceOptions()
        self._tables: dict[TableName, Table] = {}
        self.scales = InferredScales()
        self._told_of_sizes: WeakSet[Cancellation] = WeakSet()
        self.key_rows = KeyRows()

    def look_up(self, name: str, schema: str | None) -> Table | None:
        """Ask the source about one table. An engine has this, or its own `look_up_all`."""
        raise NotImplementedError

    def look_up_all(self, names: Sequence[TableName]) -> Mapping[TableName, Table | Error | None]:
        """Ask about several. An error that concerns one table is given in its place."""
        return {name: self.look_up(*name) for name in names}

    def table(self, name: str, schema: str | None = None) -> Table | None:
        asked = TableName(name, schema)
        return self.tables_named([asked]).get(asked)

    def must_ask_for(self, name: TableName) -> bool:
        return name not in self._tables

    def tables_named(self, names: Sequence[TableName]) -> Mapping[TableName, Table]:
        found = {name: table for name in names if (table := self._tables.get(name)) is not None}
        unknown = [name for name in dict.fromkeys(names) if name not in found]
        if not unknown:
            return found
        failures: list[Error] = []
        for name, outcome in self.look_up_all(unknown).items():
            if isinstance(outcome, Error):
                failures.append(outcome)
            elif outcome is not None:
                require_declared_columns(self.options.types, outcome, _names(outcome, *name))
                found[name] = self._tables.setdefault(name, outcome)
        if failures:
            raise failures[0]
        return found

    def sample(self, table: Table) -> RowSample | None:
        return table.sample if isinstance(table, StoredTable) else None

    def lacks(self, sample: WantedSample) -> bool:
        return sample.keys is not None and self.key_rows.lacks(sample.keys)

    def fetch_samples(self, samples: Sequence[WantedSample]) -> None:
        self.key_rows.fetch(self, self.key_rows.requests(self, samples))

    def selectivity(self, scan: Scan, predicates: Iterable[Scalar]) -> float | None:
        sample = self.sample(scan.table)
        return sample.share(tuple(predicates), self.options.time_zone) if sample else None

    def rows_pass(
        self, scan: Scan, predicates: Iterable[Scalar], rows: KeyValues
    ) -> Sequence[bool] | None:
        known = self.key_rows.rows(rows)
        if known is None or not scan.owns_columns:
            return None
        passing = known.passing(rows.key, tuple(predicates), self.options.time_zone)
        return None if passing is None else [value in passing for value in rows.values]

    def _copy_for_time_zone(self, time_zone: str) -> Self:
        """A start for `in_time_zone`: a copy that shares the pool and the tables looked up."""
        other = copy(self)
        other.options = replace(self.options, time_zone=time_zone)
        vars(other).pop("dialect", None)  # its allow-list may depend on the zone
        return other

    def can_price_fetch(self, table: Table) -> bool:
        """The size of a view or a native query is a guess."""
        return isinstance(table, StoredTable) and table.path is not None and not table.is_view

    def forget(self, tables: Iterable[Table]) -> StaleCatalog:
        """Drop tables from the cache, and return the error that has the query planned again."""
        stale = set(tables)
        for key, table in list(self._tables.items()):
            if table in stale:
                self._tables.pop(key, None)
        names = ", ".join(sorted({table.name for table in stale}))
        return StaleCatalog(f"{names} changed while the query was being planned")

    def checks_sizes_for(self, statement: Cancellation) -> bool:
        """Only until it has once been told, or a table that never settles would hold it up."""
        return statement not in self._told_of_sizes

    def resized(self, tables: Iterable[Table], statement: Cancellation) -> Resized:
        """Like `forget`, for tables that have only grown or shrunk."""
        self._told_of_sizes.add(statement)
        return Resized(str(self.forget(tables)))

    @contextmanager
    def learning_scales(self, tables: Sequence[Table]) -> Iterator[None]:
        """Have the query planned again if it meets a value that another inferred type holds."""
        try:
            yield
        except ConversionError as error:
            blamed = [(t, f) for t in tables for f in t.fields if _blames_inferred_field(error, f)]
            digits = Digits.of(str(error.value))
            if not blamed or digits.fit(sql_type(error.type.rstrip("[]"))):  # as for a NaN
                raise
            if not all(self._learn(table, field, digits) for table, field in blamed):
                inexact = "DOUBLE" + "[]" * error.type.count("[]")
                raise conversion_error(
                    error.table, error.column, error.type, error.value, inexact
                ) from None
            self.forget(table for table, _ in blamed)
            raise Rescaled(
                f"Column {error.column} of {error.table} holds {error.value!r}, which does not fit"
                f" {error.type}. It now has a type that holds this value. Run the query again"
            ) from None

    def _learn(self, table: Table, field: Field, digits: Digits) -> bool:
        assert isinstance(field, StoredField)
        if field.exact_places is not None and digits.places > field.exact_places:
            self.scales.note_quotient(table.reference, field.name)
            return True
        return self.scales.widen(table.reference, field.name, digits)


def _blames_inferred_field(error: ConversionError, field: Field) -> bool:
    if not (isinstance(field, StoredField) and field.inferred):
        return False
    return (field.table, field.name, field.type.name) == (error.table, error.column, error.type)


def _names(table: Table, name: str, schema: str | None) -> list[str]:
    """How `types` may name it. A name without a schema may be meant for the default one's table."""
    names = [name if schema is None else f"{schema}.{name}"]
    if isinstance(table, StoredTable) and table.path:
        names.append(".".join(table.path))
    return names
