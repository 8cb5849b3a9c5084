"""Build fragments by hand, and run them on an engine with no optimizer in between."""

from contextlib import closing

import duckdb
import pyarrow as pa

from thalweg.algebra.relations import Read, Scan
from thalweg.algebra.scalars import Buffer, Column, KeyFilter, KeySet
from thalweg.algebra.types import BOOLEAN, TIMESTAMPTZ
from thalweg.engines.interface import Request

_DECODER = duckdb.connect()


def scan_of(table):
    """A scan of every column, and those columns by name."""
    columns = {field.name: Column(field.name, field.type, field) for field in table.fields}
    return Scan(table, tuple(columns.values())), columns


def key_filter(*args):
    keys = tuple(Column("key", arg.type) for arg in args)
    return KeyFilter("keys", args, BOOLEAN, detail=KeySet(Buffer("keys"), keys))


def read_of(*types):
    columns = tuple(Column("shipped", type) for type in types)
    return Read(Buffer("shipped"), columns, columns)


def run(engine, relation, columns, tables=(), **request):
    """The rows, which must arrive as the types of their columns."""
    with closing(engine.snapshot(tables)) as snapshot:
        snapshot.verify()
        fetch = snapshot.fetch(Request(relation, tuple(columns), **request))
        batches = [batch for part in fetch.parts for batch in part.batches()]
    arrived = _DECODER.from_arrow(pa.Table.from_batches(batches, fetch.schema))
    decoded = arrived.project(
        ", ".join(decoder.replace("{0}", f"c{i}") for i, decoder in enumerate(fetch.decoders))
    )
    assert [str(type) for type in decoded.types] == [column.type.name for column in columns]
    return rows_of(decoded)


def rows_of(result):
    """Instants come as naive times in UTC, since Python's local ones may be ambiguous."""
    values = (
        f"timezone('UTC', #{number})" if str(type) == TIMESTAMPTZ.name else f"#{number}"
        for number, type in enumerate(result.types, 1)
    )
    return result.project(", ".join(values)).fetchall()


def contents(engine, name, schema=None):
    return everything(engine, engine.table(name, schema))


def everything(engine, table):
    scan, _ = scan_of(table)
    return run(engine, scan, scan.columns, [table])


def statement(engine, relation, columns, **request):
    """The SQL that would be sent."""
    with closing(engine.snapshot(())) as snapshot:
        [part] = snapshot.fetch(Request(relation, tuple(columns), **request)).parts
    return part.text


def engine_of(db):
    return db.catalog.engines["src"]


def sent(db, sql):
    """The statements that a query sends."""
    result = db.sql(sql)
    result.fetchall()
    return [text for record in result.stats.transfers for text in record.statements]
