"""A way to run requests on the engine alone, with DuckDB only decoding."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import duckdb
import pyarrow as pa
import pytest

from thalweg.algebra.relations import Scan
from thalweg.algebra.scalars import Column
from thalweg.engines.interface import Request, SourceOptions
from thalweg.engines.postgres import PostgresEngine


class Source(PostgresEngine):
    def scan(self, name, *names, schema=None):
        table = self.table(name, schema) if isinstance(name, str) else name
        fields = {field.name: field for field in table.fields}
        return Scan(table, tuple(Column(n, fields[n].type, fields[n]) for n in names or fields))

    def begin(self, *scans):
        snapshot = self.snapshot([scan.table for scan in scans])
        try:
            snapshot.verify()
        except BaseException:
            snapshot.close()
            raise
        return closing(snapshot)

    def rows(self, scan, as_text=False, **details):
        """Every row of a scan, or of a table given by name, in order."""
        scan = self.scan(scan) if isinstance(scan, str) else scan
        with self.begin(scan) as snapshot:
            return self.read(snapshot, Request(scan, scan.columns, **details), as_text)

    @staticmethod
    def read(snapshot, request, as_text=False):
        fetch = snapshot.fetch(request)
        with ThreadPoolExecutor(len(fetch.parts)) as threads:
            parts = list(threads.map(lambda part: list(part.batches()), fetch.parts))
        batches = [batch for part in parts for batch in part]
        decoded = [decoder.replace("{0}", f"c{i}") for i, decoder in enumerate(fetch.decoders)]
        with DUCKDB.cursor() as cursor:
            cursor.execute("SET TimeZone = 'UTC'")
            result = cursor.from_arrow(pa.Table.from_batches(batches, fetch.schema))
            result = result.project(", ".join(f"{sql} AS d{i}" for i, sql in enumerate(decoded)))
            if request.columns:
                assert [*map(str, result.types)] == [c.type.name for c in request.columns]
            result = result.order("ALL")
            return (result.project("COLUMNS(*)::VARCHAR") if as_text else result).fetchall()


DUCKDB = duckdb.connect()


@pytest.fixture
def open_source():
    sources = []

    def open(url, **options):
        sources.append(Source("src", url, SourceOptions(**options)))
        return sources[-1]

    yield open
    for source in sources:
        source.close()


@pytest.fixture
def source(postgres, open_source):
    return open_source(postgres.url)
