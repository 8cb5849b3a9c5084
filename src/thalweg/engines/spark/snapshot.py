"""One query's session on a cluster."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa

from thalweg.algebra.relations import Relation, Scan, Sort, Write, map_inputs
from thalweg.algebra.tables import Table
from thalweg.algebra.types import SqlType
from thalweg.cancellation import abandonable
from thalweg.engines.interface import Batches, Fetch, Part, Request, Snapshot
from thalweg.engines.spark import literals
from thalweg.engines.spark.catalog import catalog
from thalweg.engines.spark.catalog.catalog import SparkTable
from thalweg.engines.spark.dialect.dialect import SparkDialect
from thalweg.engines.spark.driver import arrow_conversion
from thalweg.engines.sql.caching import CachingEngine
from thalweg.engines.sql.driver import arrow_decoding
from thalweg.engines.sql.quoting import backquoted
from thalweg.engines.sql.writing.requests import RequestWriter
from thalweg.engines.visibility import seen_as
from thalweg.errors import DataError, QueryError

if TYPE_CHECKING:
    from thalweg.engines.spark.driver.connection import Session


_TIMESTAMP_FORMATS = {
    "timestampFormat": "yyyy-MM-dd HH:mm:ss.SSSSSSXXXXX",
    "timestampNTZFormat": "yyyy-MM-dd HH:mm:ss.SSSSSS",
}
_AS_DUCKDB_WRITES = {
    "parquet": {},
    "json": _TIMESTAMP_FORMATS | {"ignoreNullFields": "false"},
    "csv": {
        **_TIMESTAMP_FORMATS,
        "header": "true",
        "escape": '"',
        "ignoreLeadingWhiteSpace": "false",
        "ignoreTrailingWhiteSpace": "false",
    },
}


class SparkSnapshot(Snapshot):
    """A request is one statement, which Spark itself shares out among its executors."""

    def __init__(self, engine: CachingEngine, session: Session, tables: Sequence[Table]) -> None:
        self._engine = engine
        # The tables to verify. Files are left out, since the client has just listed them itself.
        self._tables = [t for t in tables if isinstance(t, SparkTable) and not t.paths]
        self._session = session
        self._dialect = SparkDialect(self._upload)

    def verify(self) -> None:
        if stale := [table for table in self._tables if not self._is_current(table)]:
            raise self._engine.forget(stale)

    def fetch(self, request: Request) -> Fetch:
        request = replace(request, relation=self._with_files_named(request.relation))
        writer = RequestWriter(self._dialect, request)
        schema = arrow_conversion.schema_of([column.type for column in request.columns])
        if isinstance(write := request.relation, Write):
            rows = Sort(write.input, write.order) if write.order else write.input
            sql = _typed(writer.statement(rows, write.columns), write)
            batches = partial(self._write, sql, write, schema)
        else:
            sql = writer.text()
            batches = partial(self._read, sql, schema)
        decoders = tuple(arrow_decoding.cast_decoder(column.type) for column in request.columns)
        return Fetch(schema, decoders, [Part(sql, batches)])

    def cancel(self) -> None:
        self._session.close()

    def close(self) -> None:
        self._session.close()

    def _is_current(self, table: SparkTable) -> bool:
        try:
            return catalog.definition(self._session, table) == table.definition
        except QueryError:
            return False

    def _with_files_named(self, node: Relation) -> Relation:
        """Give each scan's files a name in this session, by which the SQL can read them."""
        if isinstance(node, Scan) and isinstance(node.table, SparkTable) and node.table.paths:
            name = self._session.declare_files(node.table.paths)
            return node.replace(table=replace(node.table, reference=name))
        return map_inputs(node, self._with_files_named)

    def _upload(self, rows: pa.Table, types: Sequence[SqlType]) -> str:
        return abandonable(partial(self._session.upload, arrow_conversion.outgoing(rows, types)))

    def _read(self, sql: str, schema: pa.Schema) -> Batches:
        try:
            for rows in self._session.stream(sql):
                yield from arrow_conversion.conformed(rows, schema).to_batches()
        except pa.ArrowInvalid as error:
            message = f"{self._engine.name} gave a value that does not fit its type: {error}"
            raise DataError(message) from None

    def _write(self, sql: str, write: Write, schema: pa.Schema) -> Batches:
        path = seen_as(self._engine.options.visible, write.destination.path)
        assert path is not None
        options = _AS_DUCKDB_WRITES[write.destination.format] | dict(write.destination.options)
        rows_written = self._session.write(sql, path, write.destination, options)
        yield pa.record_batch([[rows_written]], schema)


def _typed(sql: str, write: Write) -> str:
    """The columns under their names, with numbers narrowed to the types that DuckDB gives them."""
    items = (
        f"{_narrowed(f'c{position}', column.type)} AS {backquoted(name)}"
        for position, (column, name) in enumerate(zip(write.columns, write.names, strict=True))
    )
    return f"SELECT {', '.join(items)} FROM ({sql}) AS written"


def _narrowed(sql: str, type: SqlType) -> str:
    is_decimal, is_integer = bool(type.precision), bool(type.bounds)
    if is_decimal or type.name in ("TINYINT", "SMALLINT", "INTEGER"):  # Spark has the same names
        return f"CAST({sql} AS {type.name})"
    return f"CAST({sql} AS {literals.type_name(type)})" if is_integer else sql
