"""Looks tables up. All that a statement names share two round trips, as a rule."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from thalweg.algebra.types import DOUBLE, Family
from thalweg.engines.interface import SourceOptions, TableName
from thalweg.engines.mysql.catalog import statistics
from thalweg.engines.mysql.catalog.definitions import (
    Description,
    IndexColumn,
    Path,
    find,
    is_at,
)
from thalweg.engines.mysql.catalog.fields import FieldMaker, MySqlField, StoredColumn
from thalweg.engines.mysql.driver.connection import MySqlConnection
from thalweg.engines.mysql.driver.questions import Inquiry, Question
from thalweg.engines.mysql.driver.server import UTC, Server
from thalweg.engines.sql.catalog.index_order import IndexKey, usable_orders
from thalweg.engines.sql.catalog.inferred_scales import SCALE_SAMPLE_ROWS, InferredScales
from thalweg.engines.sql.catalog.sampling import NATIVE_ROWS, UNKNOWN_ROWS
from thalweg.engines.sql.catalog.sizes import FEW_ROWS, SizeRange
from thalweg.engines.sql.catalog.tables import StoredTable, declared_type
from thalweg.engines.sql.driver.inquiries import both
from thalweg.engines.sql.quoting import as_subquery, backquoted

_SYSTEM_SCHEMAS = "'information_schema', 'performance_schema', 'mysql', 'sys'"
_ENFORCING = ("InnoDB", "MyISAM", "Aria", "MEMORY")  # others may declare keys and not check them
# The engines that honour WITH CONSISTENT SNAPSHOT. Some others, such as FEDERATED, claim
# transactions and keep no snapshot. A view has no engine, and may read tables of any.
_TRANSACTIONAL = ("InnoDB", "ROCKSDB")

# A column alone, or in one function such as to_days().
_PARTITION_COLUMN = re.compile(r"(?:\w+\()?`((?:[^`]|``)+)`\)?")


@dataclass(frozen=True, eq=False, repr=False)
class MySqlTable(StoredTable):
    usual_rows: SizeRange | None = None  # by the server's own running count, which a view lacks


class MySqlCatalog:
    """MySQL's databases are the schemas. The default is the one that the URL names."""

    def __init__(
        self,
        source: str,
        server: Server,
        options: SourceOptions,
        database: str | None,
        scales: InferredScales,
    ) -> None:
        self._source = source
        self._server = server
        self._scales = scales
        self._database = database
        self._types = options.types
        self._maker = FieldMaker(server.byte_collation, options.time_zone in UTC, server.is_mariadb)

    def table(self, name: TableName) -> Inquiry[StoredTable | None]:
        """Look a table up, ignoring case, with its statistics."""
        schema = name.schema or self._database
        if schema is None or (found := (yield from find(schema, name.name))) is None:
            return None
        if not found.definition.columns:  # the server says why, as for a view of a dropped table
            yield [attempt := Question(f"SELECT * FROM {found.reference} WHERE FALSE LIMIT 0")]
            attempt.rows()
            return None
        # A wide decimal is not in the sample, so its scale can be learnt at the same time.
        sampling = statistics.sample(self._server, self._described(found))
        details = both(_partitioning(found), self._sample_wide_decimals(found))
        sample, (partitioning, _) = yield from both(sampling, details)
        return sample.describe(self._described(found, *partitioning), found.distinct)

    def table_names(self) -> Inquiry[list[tuple[str | None, str]]]:
        listing = Question(
            "SELECT table_schema, table_name FROM information_schema.tables"
            f" WHERE table_schema NOT IN ({_SYSTEM_SCHEMAS}) OR table_schema = database()"
        )
        yield [listing]
        return [
            (None if schema == self._database else schema, name)
            for schema, name in sorted(listing.rows())
        ]

    def _described(
        self, found: Description, partitions: int = 1, ways: Sequence[tuple[str, int]] = ()
    ) -> StoredTable:
        path, reference, defined, rows = found.path, found.reference, found.definition, found.rows
        shown = ".".join([self._source, *(path[1:] if path[0] == self._database else path)])
        storage, is_view = defined.storage, defined.storage is None
        fields = {c.name: self._field(shown, reference, path, c, is_view) for c in defined.columns}
        # The server trusts a MERGE table's keys, though each holds only within one of its parts.
        merged = (storage or "").upper() == "MRG_MYISAM"
        hidden = {part.column for part in defined.indexes if merged and part.unique}
        fields |= {name: _unkeyed(field) for name, field in fields.items() if name in hidden}
        indexes: defaultdict[str, list[IndexColumn]] = defaultdict(list)
        for part in defined.indexes:
            indexes[part.name].append(part)
        names = {index: [part.column or "" for part in parts] for index, parts in indexes.items()}
        leading = (
            tuple(takewhile(fields.__contains__, names[index]))
            for index, parts in indexes.items()
            if parts[0].ordered and parts[0].column not in hidden
        )
        keys = (
            tuple(names[index])
            for index, parts in indexes.items()
            if parts[0].unique and all(_stays_distinct(fields.get(name)) for name in names[index])
        )
        return MySqlTable(
            self._source,
            shown,
            reference,
            tuple(fields.values()),
            UNKNOWN_ROWS if rows is None else rows,
            keys=tuple(keys) if storage in _ENFORCING else (),
            indexes=tuple(dict.fromkeys(filter(None, leading))),
            transactional=storage in _TRANSACTIONAL,
            partitions=partitions,
            partition_keys=tuple(item for item in ways if item[0] in fields),
            path=path,
            definition=defined,
            is_view=is_view,
            usual_rows=None if rows is None else SizeRange.around(rows, FEW_ROWS),
            index_orders=usable_orders(
                [_index_key(part, fields.get(part.column or "")) for part in parts]
                for parts in indexes.values()
            ),
        )

    def native(self, connection: MySqlConnection, sql: str) -> StoredTable:
        source, query = self._source, as_subquery(sql)
        described = connection.describe(f"SELECT * FROM {query} AS t")
        shown, columns = f"{source}.native", map(StoredColumn.of_result, described)
        fields = tuple(self._field(shown, query, ("", "native"), c, True) for c in columns)
        return StoredTable(
            source, shown, query, fields, NATIVE_ROWS, transactional=False, is_view=True
        )

    def _sample_wide_decimals(self, found: Description) -> Inquiry[None]:
        names = [column.name for column in found.definition.columns if column.usual_decimal]
        if not names or found.definition.storage is None:
            return
        texts = ", ".join(f"CAST({backquoted(name)} AS CHAR)" for name in names)
        yield [
            sample := Question(f"SELECT {texts} FROM {found.reference} LIMIT {SCALE_SAMPLE_ROWS}")
        ]
        for position, name in enumerate(names):
            values = (row[position] or "" for row in sample.rows())
            self._scales.note_sample(found.reference, name, values)

    def _field(
        self, shown: str, reference: str, path: Path, column: StoredColumn, in_view: bool
    ) -> MySqlField:
        names = (column.column_type, column.data_type)
        chosen = declared_type(self._types, (*path, column.name), names)
        if chosen or not (usual := column.usual_decimal):
            return self._maker.field(shown, column, chosen, in_view)
        if self._scales.is_quotient(reference, column.name):
            return self._maker.field(shown, column, DOUBLE, in_view)
        inferred = self._scales.type_of(reference, column.name, usual)
        field = self._maker.field(shown, column, inferred, in_view)
        return replace(field, inferred=True, exact_places=column.exact_places if in_view else None)


def _partitioning(found: Description) -> Inquiry[tuple[int, list[tuple[str, int]]]]:
    """The number of partitions, and how many ways the column of each level divides them."""
    if not found.is_partitioned:
        return 1, []
    question = Question(
        "SELECT count(*), count(DISTINCT partition_name),"
        " max(partition_expression), max(subpartition_expression)"
        f" FROM information_schema.partitions WHERE {is_at(found.path)}"
    )
    yield [question]
    [(total, parts, *levels)] = question.rows()
    ways: dict[str, int] = {}
    for expression, count in zip(levels, (parts, total // max(parts, 1)), strict=True):
        if column := _PARTITION_COLUMN.fullmatch(expression or ""):
            name = column[1].replace("``", "`")
            ways[name] = ways.get(name, 1) * count
    return max(total, 1), list(ways.items())


def _index_key(part: IndexColumn, field: MySqlField | None) -> IndexKey | None:
    """A column that is read through an expression, as dates and most text are, must be sorted."""
    if field is None or field.read != "{0}" or part.direction is None:
        return None
    descending = part.direction == "D"
    return IndexKey(field.name, descending, nulls_first=not descending)


def _unkeyed(field: MySqlField) -> MySqlField:
    """The field, read through an expression that the server links with no index."""
    return replace(field, read=f"COALESCE({field.read})", probe=None)


def _stays_distinct(field: MySqlField | None) -> bool:
    if field is None or field.carried or field.type.family in (Family.FLOAT, Family.DOUBLE):
        return False
    return field.read == "{0}" or field.probe is not None
