"""The rows of a table that other tables refer to most, fetched by key and kept for estimates."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import closing
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import pyarrow as pa

from thalweg.algebra.relations import Scan
from thalweg.algebra.scalars import Column, Literal, predicate
from thalweg.algebra.tables import Field, Table
from thalweg.algebra.types import Family
from thalweg.cancellation import current
from thalweg.engines.interface import Engine, KeyValues, Request, Unshippable, WantedSample
from thalweg.engines.sql.catalog.row_sample import RowSample
from thalweg.engines.sql.catalog.tables import StoredField
from thalweg.errors import DataError, StaleCatalog

_MOST_KEYS = 5_000
_SHORT_TEXT = 64  # bytes, on average
_FIXED_WIDTH = (
    *(Family.BOOLEAN, Family.INTEGER, Family.DECIMAL, Family.FLOAT, Family.DOUBLE),
    *(Family.DATE, Family.TIMESTAMP, Family.TIMESTAMPTZ),
)


class KeyRequest(NamedTuple):
    table: Table
    key: Field
    values: frozenset[Any]
    request: Request


class _Fetched(NamedTuple):
    values: frozenset[Any] = frozenset()  # that were asked for
    rows: RowSample | None = None


class KeyRows:
    """Those of one source."""

    def __init__(self) -> None:
        self._by_key: WeakKeyDictionary[Field, _Fetched] = WeakKeyDictionary()

    def lacks(self, keys: KeyValues) -> bool:
        key = keys.key.field
        return key is not None and not self._known(key).values.issuperset(keys.values)

    def rows(self, keys: KeyValues) -> RowSample | None:
        key = keys.key.field
        return None if key is None or self.lacks(keys) else self._known(key).rows

    def requests(self, engine: Engine, samples: Iterable[WantedSample]) -> list[KeyRequest]:
        """Earlier keys are kept too, so that queries which take turns ask only once each."""
        wanted: dict[tuple[Table, Field], frozenset[Any]] = {}
        for table, keys in samples:
            if keys is not None and (key := keys.key.field) is not None:
                known = self._known(key).values
                earlier = known if len(known) < _MOST_KEYS else frozenset()
                wanted[table, key] = wanted.get((table, key), earlier).union(keys.values)
        requests = []
        for (table, key), values in wanted.items():
            if request := _request(engine, table, key, sorted(values)):
                requests.append(KeyRequest(table, key, values, request))
            else:
                self._by_key[key] = _Fetched(values)
        return requests

    def keep(self, asked: KeyRequest, arrays: Sequence[pa.Array] | None) -> None:
        """With None, they could not be had, and are not asked for again."""
        names = [column.name for column in asked.request.columns]
        rows = None if arrays is None else RowSample(dict(zip(names, arrays, strict=True)), False)
        self._by_key[asked.key] = _Fetched(asked.values, rows)

    def fetch(self, engine: Engine, requests: Sequence[KeyRequest]) -> None:
        """On one snapshot. A failure ends that, so the remaining requests get another."""
        pending = list(requests)
        while pending:
            snapshot = engine.snapshot([asked.table for asked in pending])
            try:
                with closing(snapshot), current().on_cancel(snapshot.cancel):
                    snapshot.verify()
                    while pending:
                        fetch = snapshot.fetch(pending[-1].request)
                        batches = [batch for part in fetch.parts for batch in part.batches()]
                        columns = pa.Table.from_batches(batches, fetch.schema).columns
                        self.keep(pending.pop(), columns)
            except StaleCatalog:
                raise
            except (DataError, Unshippable):  # the query itself may read no such value
                self.keep(pending.pop(), None)

    def _known(self, key: Field) -> _Fetched:
        return self._by_key.get(key, _Fetched())


def _request(engine: Engine, table: Table, key: Field, values: list[Any]) -> Request | None:
    """None unless an index finds the rows."""
    fields = [key, *(field for field in table.fields if field is not key and _is_small(field))]
    columns = tuple(Column(field.name, field.type, field) for field in fields)
    condition = predicate("in", columns[0], *(Literal(value, key.type) for value in values))
    if not (engine.indexed(table, columns[0]) and engine.evaluates(condition)):
        return None
    return Request(Scan(table, columns, (condition,)), columns, rows=len(values))


def _is_small(field: Field) -> bool:
    """A column whose type was inferred is left out: one of its values could change that type."""
    if isinstance(field, StoredField) and (field.carried or field.inferred):
        return False
    if field.type.family is Family.TEXT:
        return 0 < (field.statistics.width or 0) <= _SHORT_TEXT
    return field.type.family in _FIXED_WIDTH
