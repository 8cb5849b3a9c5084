"""Tables and native queries, as the server describes them."""

from __future__ import annotations

import json
import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from thalweg.algebra.spelling import quote
from thalweg.engines.interface import TableName
from thalweg.engines.postgres.catalog import (
    catalog_sql,
    column_lineage,
    numeric_scales,
    partitioning,
    tables,
)
from thalweg.engines.postgres.catalog.fields import (
    UNKNOWN_COLLATION,
    PostgresField,
    stored_type,
    usual_decimal,
)
from thalweg.engines.postgres.catalog.tables import Freshness, Json, PostgresTable, Sampling
from thalweg.engines.postgres.driver.connection import ResultColumn, ServerError
from thalweg.engines.postgres.driver.questions import Inquiry, Question
from thalweg.engines.postgres.driver.server import Server
from thalweg.engines.postgres.literals import string
from thalweg.engines.sql.catalog.inferred_scales import InferredScales
from thalweg.engines.sql.catalog.sizes import FEW_PAGES, FEW_ROWS, SizeRange
from thalweg.engines.sql.catalog.tables import declared_type
from thalweg.engines.sql.driver.inquiries import asking, both, given, succeeded, together
from thalweg.errors import DataError, Error, QueryError, SourceError, StaleCatalog

_COST_PER_ROW = 0.03  # what EXPLAIN charges for scanning a row of an ordinary table
_LONG_NAME = 58  # bytes; the server cuts names at 63
_UNVACUUMED_PAGES = 10  # the least that EXPLAIN assumes of a table that was never counted
_STALE_SHARE = 0.2  # of a table, which is twice what autovacuum lets change
_GONE = ("42P01", "42703", "3F000")  # a table, a column, a schema
_UNREADABLE = "\N{REPLACEMENT CHARACTER}"

_log = logging.getLogger("thalweg")


class _Columns(NamedTuple):
    """A FROM item's columns, with all that decides their types."""

    columns: Sequence[Json]
    plan: Json | None  # for reading them, unless the catalog has the size


class PostgresCatalog:
    def __init__(self, server: Server, declared: Mapping[str, str], scales: InferredScales) -> None:
        self._server = server
        self._declared = declared
        self._scales = scales

    def entries(self, names: Sequence[TableName]) -> Inquiry[dict[TableName, Json | Error]]:
        """What the catalog holds of those that exist."""
        if not (names := [name for name in names if _is_possible(name)]):
            return {}
        question = yield from asking(Question(catalog_sql.tables(names)))
        if question.error is None:
            return {names[int(position)]: json.loads(found) for position, found in question.rows()}
        if len(names) > 1:  # one of them is at fault
            each = yield from together([self.entries([name]) for name in names])
            return {name: found for one in each for name, found in succeeded(one).items()}
        if isinstance(question.error, DataError):
            spelling = yield from asking(Question(f"SELECT {catalog_sql.written(names[0])}"))
            if spelling.error is not None:  # the database's encoding lacks one of its characters
                return {}
        return {names[0]: question.error}

    def table(self, name: TableName, entry: Json) -> Inquiry[PostgresTable]:
        """It takes one round trip at most."""
        try:
            return (yield from self._table(name, entry))
        except ServerError as error:
            if error.sqlstate in _GONE:  # since its entry was read
                raise StaleCatalog(str(error)) from None
            raise

    def table_names(self) -> list[tuple[str | None, str]]:
        paths = self._server.ask(asking(Question(catalog_sql.TABLE_NAMES))).rows()
        are_text = self._server.facts.checks_text
        listed = []
        for schema, name in paths:
            if are_text or _UNREADABLE not in f"{schema}{name}":
                listed.append((schema, name))
            else:  # no query could name it
                _log.warning("%s: %r is left out: its name is not UTF-8", self._server.name, name)
        return listed

    def native(self, sql: str) -> PostgresTable:
        sql = sql.rstrip("; \t\r\n")
        try:
            with self._server.borrow() as connection:
                if not connection.checks_text:
                    connection.execute("SET LOCAL client_encoding = 'SQL_ASCII'")
                described = connection.describe(sql)
            return self._server.ask(self._native(sql, described))
        except ServerError as error:
            raise QueryError(f"A native query must be one valid SELECT. {error}") from None

    def _native(self, sql: str, described: Sequence[ResultColumn]) -> Inquiry[PostgresTable]:
        # What parses alone as one statement cannot close the parentheses that are put around it.
        if not described:
            raise ServerError(f"{self._server.name}: it returns no columns")
        names, label = _distinct(c.name for c in described), f"{self._server.name}.native"
        reference = f"(SELECT * FROM ({sql}\n) AS q({', '.join(map(quote, names))}))"
        types = catalog_sql.result_types(reference, [column.modifier for column in described])
        question, plan = yield from both(
            asking(Question(types, (reference,))), column_lineage.plan(reference, names)
        )
        columns = json.loads(question.value())
        for number, (name, column) in enumerate(zip(names, columns, strict=True), 1):
            column.update(name=name, number=number)
            column.update(collation=(UNKNOWN_COLLATION, column["bytewise"]))
        inexact = yield from column_lineage.inexact_columns(f"({sql}\n)", columns)
        columns = _marked(columns, column_lineage.reads_foreign_table(plan), inexact)
        fields = tuple(
            self._field(column, label, reference, ["", "native"], in_view=True)
            for column in columns
        )
        rows, factor, partitions = _estimate(plan)
        return PostgresTable(
            self._server.name,
            label,
            reference,
            fields,
            rows,
            scan_factor=factor,
            partitions=partitions,
        )

    def _table(self, name: TableName, found: Json) -> Inquiry[PostgresTable]:
        schema = name.schema and found["schema"]
        label = ".".join(filter(None, [self._server.name, schema, found["name"]]))
        if not found["columns"]:
            raise SourceError(f"{label} has no column that this role has permission to read")
        relation = f"{quote(found['schema'])}.{quote(found['name'])}"
        reference, found = _told_apart(relation, found)
        path = found["schema"], found["name"]
        is_view = found["kind"] == "v"
        plain = found["kind"] in "rm" and not found["inherited"] and reference == relation
        (columns, plan), partitioned = yield from both(
            self._columns(found, relation, reference, plain), partitioning.described(found)
        )
        fields = [self._field(column, label, reference, path, is_view) for column in columns]
        rows, factor, partitions = _size(found, plain, plan)
        return PostgresTable(
            self._server.name,
            label,
            reference,
            tuple(tables.completed(fields, found, rows)),
            rows,
            tables.keys(fields, found),
            tables.indexes(found),
            factor,
            transactional=not found["foreign"],
            partitions=partitions,
            partition_keys=partitioned.keys,
            index_orders=tables.index_orders(fields, found),
            path=path,
            is_view=is_view,
            oid=found["oid"],
            relation=relation,
            definition=(found["oid"], found["fingerprint"]),
            unchanged=_unchanged(found, name),
            same_size=_same_size(found),
            sampling=_sampling(found, rows) if reference == relation else None,
            lockable=found["whole"] and found["kind"] in "rpv",
            self_contained=plain and not found["secured"],
            pages=found["pages"] if plain and found["whole"] and found["heap"] else 0,
            toasted=found["toasted"],
            hashed_by=partitioned.hashed_by,
        )

    def _columns(
        self, found: Json, relation: str, reference: str, plain: bool
    ) -> Inquiry[_Columns]:
        columns, is_view = found["columns"], found["kind"] == "v"
        query = relation if is_view else found["query"] and f"({found['query']})"
        is_counted = found["counted_pages"] > 0 and found["tuples"] > 0 and not found["secured"]
        names = [column["name"] for column in columns]
        stored = [] if is_view or found["foreign"] else columns
        plan, (inexact, numbers) = yield from both(
            given(None) if plain and is_counted else column_lineage.plan(reference, names),
            both(
                column_lineage.inexact_columns(query, columns) if query else given(set[str]()),
                numeric_scales.samples(reference, stored, found["statistics"] or {}),
            ),
        )
        for column, sample in numbers.items():
            self._scales.note_sample(reference, column, sample)
        foreign = column_lineage.reads_foreign_table(plan) if is_view and plan else found["foreign"]
        return _Columns(_marked(columns, foreign, inexact), plan)

    def _field(
        self, column: Json, label: str, reference: str, path: Sequence[str], in_view: bool
    ) -> PostgresField:
        """A type may be named without its size, but `numeric` spares those that DuckDB has."""
        names = [column["declared"]]
        if usual := usual_decimal(stored_type(column["chain"], column.get("dimensions", 0))):
            column = {**column, "inferred": self._scales.type_of(reference, column["name"], usual)}
        if usual or not column["declared"].startswith("numeric("):
            names += [re.sub(r"\(.*\)", "", column["declared"]), column["chain"][0][1]]
        declared = declared_type(self._declared, [*path, column["name"]], names)
        return tables.make_field(column, label, declared, in_view)


def _is_possible(name: TableName) -> bool:
    return all(part and "\0" not in part for part in name if part is not None)


def _marked(columns: Sequence[Json], foreign: bool, inexact: set[str]) -> list[Json]:
    return [{**c, "foreign": foreign, "inexact": c["name"] in inexact} for c in columns]


def _distinct(names: Iterable[str]) -> list[str]:
    chosen: dict[str, str] = {}
    for position, name in enumerate(names):
        while name.lower() in chosen:
            name = f"{name if len(name.encode()) < _LONG_NAME else name[-12:]}_{position}"
        chosen[name.lower()] = name
    return list(chosen.values())


def _told_apart(relation: str, found: Json) -> tuple[str, Json]:
    """A FROM item and a description in which no two columns differ only in case, as in DuckDB."""
    stored = [column["name"] for column in found["columns"]]
    if (names := _distinct(stored)) == stored and _UNREADABLE not in "".join(stored):
        return relation, found
    # By position, since a statement cannot spell a name that is not UTF-8.
    aliases = ", ".join(f"c{number}" for number in found["numbers"])
    listed = ", ".join(
        f"c{column['number']} AS {quote(name)}"
        for column, name in zip(found["columns"], names, strict=True)
    )
    columns = [{**column, "name": n} for column, n in zip(found["columns"], names, strict=True)]
    return f"(SELECT {listed} FROM {relation} AS t ({aliases}))", {**found, "columns": columns}


def _unchanged(found: Json, name: TableName) -> str:
    oid, enums = str(found["oid"]), ",".join(map(str, found["enums"]))
    labels = catalog_sql.enum_labels(f"'{{{enums}}}'") if enums else catalog_sql.NO_ENUMS
    is_bare = "TRUE" if name.schema is None else "FALSE"
    now = catalog_sql.fingerprint(oid, catalog_sql.written(name), is_bare, labels)
    return f"{now} = {string(found['fingerprint'])}"


def _same_size(found: Json) -> str:
    oid, beneath = str(found["oid"]), found["rows_beneath"]
    if beneath is not None:
        return SizeRange.around(beneath, FEW_ROWS).condition(catalog_sql.rows_beneath(oid))
    return SizeRange.around(found["pages"], FEW_PAGES).condition(catalog_sql.pages(oid))


def _sampling(found: Json, rows: float) -> Sampling | None:
    """TABLESAMPLE cannot read a view, and would read all of a foreign partition."""
    if found["kind"] not in "rmp" or found["foreign"] or found["secured"] or not found["whole"]:
        return None
    pages = found["pages"] if found["rows_beneath"] is None else None
    if pages is not None and pages <= FEW_PAGES:  # not worth a round trip to every first query
        return Sampling(pages, Freshness.CURRENT)
    has_outgrown = pages is not None and pages > found["counted_pages"] * (1 + _STALE_SHARE)
    if has_outgrown or not found["statistics"]:
        return Sampling(pages, Freshness.STALE)
    # Nothing analyzes a parent by itself, nor counts the changes to it.
    if pages is None or (found["changed_rows"] or 0) > rows * _STALE_SHARE:
        return Sampling(pages, Freshness.DOUBTFUL)
    return Sampling(pages, Freshness.CURRENT)


def _size(found: Json, plain: bool, plan: Json | None) -> tuple[float, float, int]:
    """A table's rows, how much dearer they are to scan than is usual, and its partitions."""
    if plan is None:
        return max(found["tuples"] * found["pages"] / found["counted_pages"], 1.0), 1.0, 1
    rows, factor, partitions = _estimate(plan)
    # Before version 14, a table that was never counted looks like an empty one.
    if plain and found["tuples"] <= 0 and found["counted_pages"] == 0:
        rows *= min(found["pages"] / _UNVACUUMED_PAGES, 1)
    return max(rows, 1.0), factor, partitions


def _estimate(plan: Json) -> tuple[float, float, int]:
    rows = max(float(plan["Plan Rows"]), 1.0)
    return rows, max(plan["Total Cost"] / (rows * _COST_PER_ROW), 1.0), partitioning.count(plan)
