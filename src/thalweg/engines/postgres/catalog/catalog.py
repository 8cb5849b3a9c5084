"""Tables and native queries, described by the server one at a time."""

from __future__ import annotations

import json
import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from thalweg.algebra.spelling import quote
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
from thalweg.engines.postgres.driver.connection import PostgresConnection, ServerError
from thalweg.engines.postgres.driver.server import Server
from thalweg.engines.postgres.literals import string
from thalweg.engines.sql.catalog.inferred_scales import InferredScales
from thalweg.engines.sql.catalog.sizes import FEW_PAGES, FEW_ROWS, SizeRange
from thalweg.engines.sql.catalog.tables import declared_type
from thalweg.errors import DataError, QueryError, SourceError

_COST_PER_ROW = 0.03  # what EXPLAIN charges for scanning a row of an ordinary table
_LONG_NAME = 58  # bytes; the server cuts names at 63
_UNVACUUMED_PAGES = 10  # the least that EXPLAIN assumes of a table that was never counted
_STALE_SHARE = 0.2  # of a table, which is twice what autovacuum lets change
_UNREADABLE = "\N{REPLACEMENT CHARACTER}"

_log = logging.getLogger("thalweg")


class PostgresCatalog:
    def __init__(self, server: Server, declared: Mapping[str, str], scales: InferredScales) -> None:
        self._server = server
        self._declared = declared
        self._scales = scales

    def table(self, name: str, schema: str | None) -> PostgresTable | None:
        if any(part == "" or "\0" in part for part in (name, schema) if part is not None):
            return None
        try:
            return self._look_up(name, schema)
        except DataError:
            if self._can_spell(name + (schema or "")):
                raise
            return None

    @contextmanager
    def _borrow(self) -> Iterator[PostgresConnection]:
        """One on which bytes that are not UTF-8 arrive as `_UNREADABLE`, and are no error."""
        with self._server.borrow() as connection:
            if not connection.checks_text:
                connection.execute("SET LOCAL client_encoding = 'SQL_ASCII'")
            yield connection

    def _can_spell(self, name: str) -> bool:
        """Whether the database's encoding has all of its characters."""
        with suppress(DataError), self._server.borrow() as connection:
            connection.execute(f"SELECT {string(name)}")
            return True
        return False

    def _look_up(self, name: str, schema: str | None) -> PostgresTable | None:
        with self._borrow() as connection:
            if not (found := connection.rows(catalog_sql.table(name, schema))):
                return None
            return self._table(connection, json.loads(found[0][0]), name, schema)

    def table_names(self) -> list[tuple[str | None, str]]:
        with self._borrow() as connection:
            paths, are_text = connection.rows(catalog_sql.TABLE_NAMES), connection.checks_text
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
            with self._borrow() as connection:
                return self._native(connection, sql)
        except ServerError as error:
            raise QueryError(f"A native query must be one valid SELECT. {error}") from None

    def _native(self, connection: PostgresConnection, sql: str) -> PostgresTable:
        # What parses alone as one statement cannot close the parentheses that are put around it.
        if not (described := connection.describe(sql)):
            raise ServerError(f"{self._server.name}: it returns no columns")
        names, label = _distinct(c.name for c in described), f"{self._server.name}.native"
        reference = f"(SELECT * FROM ({sql}\n) AS q({', '.join(map(quote, names))}))"
        asking = catalog_sql.result_types(reference, [column.modifier for column in described])
        columns = json.loads(connection.value(asking, (reference,)))
        for number, (name, column) in enumerate(zip(names, columns, strict=True), 1):
            column.update(name=name, number=number)
            column.update(collation=(UNKNOWN_COLLATION, column["bytewise"]))
        columns = column_lineage.mark_foreign(connection, reference, columns)
        columns = column_lineage.mark_inexact(connection, f"({sql}\n)", columns)
        fields = tuple(
            self._field(column, label, reference, ["", "native"], in_view=True)
            for column in columns
        )
        rows, factor, partitions = _estimate(connection, reference, fields)
        return PostgresTable(
            self._server.name,
            label,
            reference,
            fields,
            rows,
            scan_factor=factor,
            partitions=partitions,
        )

    def _table(
        self, connection: PostgresConnection, found: Json, name: str, schema: str | None
    ) -> PostgresTable:
        label = ".".join(
            filter(None, [self._server.name, schema and found["schema"], found["name"]])
        )
        if not found["columns"]:
            raise SourceError(f"{label} has no column that this role has permission to read")
        relation = f"{quote(found['schema'])}.{quote(found['name'])}"
        reference, found = _told_apart(relation, found)
        path = found["schema"], found["name"]
        columns, is_view = found["columns"], found["kind"] == "v"
        if is_view:
            columns = column_lineage.mark_foreign(connection, reference, columns)
            columns = column_lineage.mark_inexact(connection, relation, columns)
        elif found["foreign"]:
            columns = [{**column, "foreign": True} for column in columns]
        else:
            known = found["statistics"] or {}
            for column, numbers in numeric_scales.samples(connection, reference, columns, known):
                self._scales.note_sample(reference, column, numbers)
            if found["kind"] == "m":
                columns = column_lineage.mark_materialized(connection, found["oid"], columns)
        fields = [self._field(column, label, reference, path, is_view) for column in columns]
        plain = found["kind"] in "rm" and not found["inherited"] and reference == relation
        rows, factor, partitions = _size(connection, found, plain, reference, fields)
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
            partition_keys=partitioning.keys(connection, found),
            index_orders=tables.index_orders(fields, found),
            path=path,
            is_view=is_view,
            oid=found["oid"],
            relation=relation,
            definition=(found["oid"], found["fingerprint"]),
            unchanged=_unchanged(found, name, schema),
            same_size=_same_size(found),
            sampling=_sampling(found, rows) if reference == relation else None,
            lockable=found["whole"] and found["kind"] in "rpv",
            self_contained=plain and not found["secured"],
            pages=found["pages"] if plain and found["whole"] and found["heap"] else 0,
            toasted=found["toasted"],
            hashed_by=partitioning.hashed_by(connection, found),
        )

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


def _unchanged(found: Json, name: str, schema: str | None) -> str:
    oid, enums = str(found["oid"]), ",".join(map(str, found["enums"]))
    labels = catalog_sql.enum_labels(f"'{{{enums}}}'") if enums else catalog_sql.NO_ENUMS
    return f"{catalog_sql.fingerprint(oid, name, schema, labels)} = {string(found['fingerprint'])}"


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


def _size(
    connection: PostgresConnection,
    found: Json,
    plain: bool,
    reference: str,
    fields: list[PostgresField],
) -> tuple[float, float, int]:
    """A table's rows, how much dearer they are to scan than is usual, and its partitions."""
    if plain and found["counted_pages"] > 0 and found["tuples"] > 0 and not found["secured"]:
        return max(found["tuples"] * found["pages"] / found["counted_pages"], 1.0), 1.0, 1
    rows, factor, partitions = _estimate(connection, reference, fields)
    # Before version 14, a table that was never counted looks like an empty one.
    if plain and found["tuples"] <= 0 and found["counted_pages"] == 0:
        rows *= min(found["pages"] / _UNVACUUMED_PAGES, 1)
    return max(rows, 1.0), factor, partitions


def _estimate(
    connection: PostgresConnection, reference: str, fields: Iterable[PostgresField]
) -> tuple[float, float, int]:
    listed = ", ".join(quote(field.name) for field in fields)
    explain = f"EXPLAIN (FORMAT JSON) SELECT {listed} FROM {reference} AS t"
    plan = json.loads(connection.value(explain, (reference,)))[0]["Plan"]
    rows = max(float(plan["Plan Rows"]), 1.0)
    return rows, max(plan["Total Cost"] / (rows * _COST_PER_ROW), 1.0), partitioning.count(plan)
