"""Its tables, each with a sample of its first rows."""

from dataclasses import dataclass

import pyarrow as pa

from thalweg.algebra.spelling import quote
from thalweg.algebra.types import sql_type
from thalweg.engines.sql.catalog.sampling import sample_statement, with_statistics
from thalweg.engines.sql.catalog.tables import StoredField, StoredTable
from thalweg.engines.sql.pooled import SourceCatalog
from thalweg.engines.sql.quoting import as_subquery


@dataclass(frozen=True, eq=False)
class PondField(StoredField):
    default: str | None = None


def usual_field(table, name, type, indexed):
    return PondField(name, type, table=table)


class PondCatalog(SourceCatalog):
    def __init__(self, connection):
        self._connection = connection

    def table(self, name, schema):
        for known_schema, known in self.table_names():
            if (known_schema, known.lower()) == (schema, name.lower()):
                return self._described(known, quote(known), ("main", known))
        return None

    def table_names(self):
        return [(None, name) for (name,) in self._connection.rows("SHOW TABLES")]

    def native(self, sql):
        return self._described("native", as_subquery(sql), None)

    def is_current(self, table):
        return self._definition(table.reference) == table.definition

    def _definition(self, reference):
        return tuple(self._connection.rows(f"DESCRIBE FROM {reference}"))

    def _described(self, name, reference, path):
        source, definition = self._connection.name, self._definition(reference)
        shown = f"{source}.{name}"
        fields = tuple(
            PondField(column, sql_type(type), table=shown, default=default)
            for column, type, _, _, default, _ in definition
        )
        [(rows,)] = self._connection.rows(f"SELECT count(*) FROM {reference}")
        table = StoredTable(
            source, shown, reference, fields, rows, path=path, definition=definition
        )
        batches = self._connection.stream(sample_statement(table, quote, "TRUE"))
        sample = pa.Table.from_batches(batches, batches.schema).columns
        return with_statistics(table, rows, sample, distinct={})
