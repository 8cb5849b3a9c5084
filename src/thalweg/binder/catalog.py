"""What the binder asks of a catalog."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import duckdb

from thalweg.algebra.tables import Table
from thalweg.binder import limits
from thalweg.binder.parsing.statements import Statement
from thalweg.binder.syntax import Edit, Reference, spliced
from thalweg.lazy import lazy_property

SHAPES = "thalweg_shapes"
_MANY_QUERIES = 50  # DuckDB takes 0.1 seconds to bind as many correlated subqueries

_Key = tuple[Sequence[str], str | None]


class View(NamedTuple):
    name: str
    query: Statement
    columns: tuple[str, ...] = ()  # new names for the first of the query's

    @property
    def renamed(self) -> Reference | None:
        """The one table that it reads, if it passes all of it on as it is."""
        if self.columns or len(self.query.references) != 1:
            return None
        (only,), text = self.query.references, self.query.text
        plain = text[: only.start].lower().split() in (["select", "*", "from"], ["from"])
        return only if plain and not text[only.end :].strip() else None


class Resolved(NamedTuple):
    """What a reference means, and how DuckDB finds its columns while checking a query."""

    target: Table | View | None  # None where DuckDB reads it unaided, as it does 'file.parquet'
    spelling: str | None = None  # what must stand in place of the reference
    database: str | None = None  # what must be on the search path
    path: str | None = None  # of the files that DuckDB reads unaided
    stand_in: str | None = None  # a table of that name and shape, if DuckDB would miss this one


class Catalog(Protocol):
    def look_ahead(self, statement: Statement) -> None:
        """Called first, so that tables which `resolve` would ask for one by one come together."""

    def resolve(self, reference: Reference) -> Resolved | None:
        """None if only the databases can tell. Raises `QueryError` if the name is unknown."""

    def resolve_in_databases(self, references: Sequence[Reference]) -> list[Resolved]:
        """The rest, which are looked up together. Raises if one is unknown or ambiguous."""

    def shape(self, table: Table, name: str, roughly: bool = False) -> str | None:
        """An empty table in `SHAPES`, with this table's columns under this name, if one can be."""

    def stores_rowid(self, table: Table) -> bool:
        """Whether it has a rowid of its own, as DuckDB's tables do, or a column of that name."""

    def cursor(self) -> duckdb.DuckDBPyConnection:
        """A new connection that sees the same tables, and is not closed along with the query's."""

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        """Run a query. A PIVOT needs this where the data decide its columns."""


class Resolution:
    """The meaning of every name in a statement and in its views. Each is looked up once."""

    def __init__(self, statement: Statement, catalog: Catalog) -> None:
        self.statement = statement
        self.catalog = catalog
        catalog.look_ahead(statement)
        meanings: dict[_Key, Resolved | None] = {}
        in_databases: list[Reference] = []
        naming_rowid: list[Reference] = []
        pending, count = [statement], 0
        while pending:
            references = pending.pop().references
            limits.TABLE_REFERENCES.check(count := count + len(references))
            for reference in references:
                if reference.rowid:
                    naming_rowid.append(reference)
                if (key := _key(reference)) not in meanings:
                    meanings[key] = catalog.resolve(reference)
                    if meanings[key] is None:
                        in_databases.append(reference)
                if (meaning := meanings[key]) and isinstance(meaning.target, View):
                    pending.append(meaning.target.query)
        remote = iter(catalog.resolve_in_databases(in_databases) if in_databases else ())
        self._found = {key: meaning or next(remote) for key, meaning in meanings.items()}
        self._statements = [
            statement,
            *(r.target.query for r in self if isinstance(r.target, View)),
        ]
        self._numbered = {
            _key(reference): catalog.shape(table, reference.parts[-1], roughly=True)
            for reference in naming_rowid
            if (table := self.table(reference)) and not catalog.stores_rowid(table)
        }

    @property
    def is_large(self) -> bool:
        """Whether DuckDB may take long to parse and bind it, which nothing can interrupt."""
        queries = sum(statement.queries for statement in self._statements)
        characters = sum(len(statement.text) for statement in self._statements)
        return queries > _MANY_QUERIES or characters > limits.LONG_SQL

    @property
    def numbers_rows(self) -> bool:
        """Whether it may ask for a rowid that only the binder can make."""
        return bool(self._numbered)

    def __getitem__(self, reference: Reference) -> Resolved:
        return self._found[_key(reference)]

    def table(self, reference: Reference) -> Table | None:
        """The table that it names, itself or through views that only give one another name."""
        target = self[reference].target
        while isinstance(target, View) and (renamed := target.renamed) is not None:
            target = self[renamed].target
        return target if isinstance(target, Table) and not self[reference].spelling else None

    def shape(self, reference: Reference) -> str | None:
        table = self.table(reference)
        return self.catalog.shape(table, reference.parts[-1]) if table else None

    def spelling(self, reference: Reference) -> str | None:
        """What must stand in its place. Only a real table has a rowid, so a shadow will not do."""
        numbered = reference.rowid and self._numbered.get(_key(reference))
        return numbered or self[reference].stand_in or self[reference].spelling

    def __iter__(self) -> Iterator[Resolved]:
        return iter(self._found.values())

    def spelled(self, statement: Statement) -> str:
        """The statement's text, with each table named as DuckDB can find it."""
        return spliced(statement.text, self.spellings(statement))

    def spellings(self, statement: Statement) -> list[Edit]:
        return [(r.start, r.end, text) for r in statement.references if (text := self.spelling(r))]

    @lazy_property
    def tables(self) -> list[Table]:
        return list(dict.fromkeys(r.target for r in self if isinstance(r.target, Table)))


def _key(reference: Reference) -> _Key:
    return reference.parts, reference.native_sql
