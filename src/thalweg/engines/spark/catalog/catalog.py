"""Spark's tables and their statistics."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import pyarrow as pa

from thalweg.algebra.types import Family
from thalweg.engines.sampling import SAMPLE_ROWS
from thalweg.engines.spark.catalog.fields import make_field
from thalweg.engines.sql.catalog.sampling import UNKNOWN_ROWS, sampled_value, with_statistics
from thalweg.engines.sql.catalog.tables import StoredTable
from thalweg.engines.sql.quoting import backquoted
from thalweg.errors import DataError

if TYPE_CHECKING:
    from pyspark.sql.types import StructType

    from thalweg.engines.spark.driver.connection import Session

_MOST_ROWS_READ = 10_000_000  # for a sample; that of a larger table comes from its first files


@dataclass(frozen=True, eq=False, repr=False)
class SparkTable(StoredTable):
    paths: tuple[str, ...] = ()  # if it is Parquet files that the catalog does not list


def definition(session: Session, table: SparkTable) -> str:
    return str(_schema(session, table).json())


def described(
    session: Session, engine: str, name: str, reference: str, paths: Sequence[str] = ()
) -> SparkTable:
    """A table with its columns, and no statistics."""
    table = SparkTable(
        engine, name, reference, (), UNKNOWN_ROWS, paths=tuple(paths), transactional=bool(paths)
    )
    schema = _schema(session, table)
    fields = tuple(make_field(name, column) for column in schema.fields)
    return replace(table, fields=fields, definition=schema.json())


def _schema(session: Session, table: SparkTable) -> StructType:
    reference = session.declare_files(table.paths) if table.paths else table.reference
    return session.schema(f"SELECT * FROM {reference} AS t")


def analyzed(session: Session, table: SparkTable) -> SparkTable:
    """What ANALYZE TABLE recorded is used. Otherwise rows are counted, and values sampled."""
    rows, distinct = _recorded(session, table)
    sample = None
    with suppress(DataError):  # a view may fail on a row or column that no query needs
        if rows is None:
            rows = session.rows(f"SELECT count(*) FROM {table.reference}")[0][0]
        sample = _sample(session, table, rows)
    known = table.rows if rows is None else float(rows)
    return with_statistics(table, known, sample, distinct)


def _recorded(session: Session, table: SparkTable) -> tuple[int | None, dict[str, float]]:
    facts = {row[0]: row[1] for row in session.rows(f"DESCRIBE EXTENDED {table.reference}")}
    if not (counted := re.search(r"(\d+) rows", facts.get("Statistics") or "")):
        return None, {}
    rows, distinct = int(counted[1]), {}
    if rows > SAMPLE_ROWS:
        for field in table.fields:
            describe = f"DESCRIBE EXTENDED {table.reference} {backquoted(field.name)}"
            own = dict(session.rows(describe))
            if (own.get("distinct_count") or "").isdigit():
                distinct[field.name] = float(own["distinct_count"])
    return rows, distinct


def _sample(session: Session, table: SparkTable, rows: int) -> list[pa.Array] | None:
    values = (
        "NULL"
        if field.type.family in (Family.OTHER, Family.INTERVAL)
        else sampled_value(field, backquoted)
        for field in table.stored_fields
    )
    share = SAMPLE_ROWS / max(SAMPLE_ROWS, min(rows, _MOST_ROWS_READ))
    picked = f"{table.reference} TABLESAMPLE ({100 * share:f} PERCENT) REPEATABLE (0) AS t"
    listed = ", ".join(f"{value} AS c{position}" for position, value in enumerate(values))
    parts = list(session.stream(f"SELECT {listed} FROM {picked} LIMIT {SAMPLE_ROWS * 11 // 10}"))
    return [c.combine_chunks() for c in pa.concat_tables(parts).columns] if parts else None


def table_names(session: Session) -> list[tuple[str | None, str]]:
    [(default,)] = session.rows("SELECT current_schema()")
    names = {
        (None if temporary or schema == default else schema, name): None
        for (schema,) in session.rows("SHOW SCHEMAS")
        for _, name, temporary in session.rows(f"SHOW TABLES IN {backquoted(schema)}")
    }
    return list(names)
