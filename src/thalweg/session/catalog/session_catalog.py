"""What each name means to one session: its own temporary objects first, then what is shared."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from copy import copy
from difflib import get_close_matches
from functools import cache
from typing import Any

import duckdb

from thalweg.algebra.spelling import quote
from thalweg.algebra.tables import LOCAL, Table
from thalweg.binder import Resolved, Statement, View, parse, views
from thalweg.binder.catalog import SHAPES, Resolution
from thalweg.binder.parsing.tokens import tokens as tokens_of
from thalweg.binder.syntax import Reference
from thalweg.binder.views import Definition
from thalweg.engines.duckdb.local_session import LocalSession
from thalweg.engines.duckdb.tables import LocalTable
from thalweg.engines.interface import Engine, TableName
from thalweg.errors import QueryError, SourceError
from thalweg.scratch import scratch_cursor
from thalweg.session.catalog.remote_lookup import RemoteLookup, RemoteName
from thalweg.session.catalog.session_views import SessionViews
from thalweg.session.catalog.shadows import Shadows
from thalweg.session.catalog.shared_catalog import SharedCatalog
from thalweg.session.catalog.view_stores import DeferredView

Rows = Callable[[str], list[tuple[Any, ...]]]

SYSTEM_PREFIXES = ("duckdb_", "pg_", "pragma_", "sqlite_")
_SYSTEM_SCHEMAS = ("information_schema", "pg_catalog")
# These would list our stand-ins for tables, and no table that a query has yet to name.
_LISTINGS = re.compile(r"(duckdb_|pg_)?(tables|columns|views)|pg_(class|attribute)|sqlite_\w+")
_FILE_SUFFIXES = (".parquet", ".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".xlsx")


class SessionCatalog:
    """Safe to share between threads."""

    def __init__(
        self, shared: SharedCatalog, local_session: LocalSession, rows: Rows | None = None
    ) -> None:
        self.shared = shared
        self.local = shared.local
        self.local_session = local_session
        self.views = SessionViews(shared, local_session)
        self._rows = rows
        self._writes_shadow = False
        self._gives_own_stand_ins = True

    @property
    def engines(self) -> Mapping[str, Engine]:
        """The attached databases in the session's time zone, by the names that tables carry."""
        time_zone = self.local_session.time_zone
        attached = self.shared.databases.values()
        return {database.name: database.engine(time_zone) for database, _ in attached}

    def shape(self, table: Table, name: str, roughly: bool = False) -> str | None:
        return self.shared.shapes.of(table, name, roughly)

    def stores_rowid(self, table: Table) -> bool:
        if isinstance(table, LocalTable) and table.is_stored:
            return True
        return any(field.name.lower() == "rowid" for field in table.fields)

    def cursor(self) -> duckdb.DuckDBPyConnection:
        return self.local_session.cursor()

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        if self._rows is None:
            raise QueryError("This PIVOT needs its values listed with IN (...)")
        return self._rows(sql)

    def duckdb_can_run(self, resolution: Resolution) -> bool:
        """Whether DuckDB, given the statement with no plan, would read the same tables."""
        tables = resolution.tables
        if resolution.numbers_rows or any(table.engine != LOCAL for table in tables):
            return False
        reads_views = any(isinstance(found.target, View) for found in resolution)
        if transaction := self.local_session.transaction:  # its snapshot may lack their shadows
            on_shapes = any((found.stand_in or "").startswith(SHAPES) for found in resolution)
            return not (reads_views or on_shapes or any(map(transaction.renames, tables)))
        return not (reads_views and self._hides_shared_name(resolution))

    def _hides_shared_name(self, resolution: Resolution) -> bool:
        """Whether it reads a temporary object in place of a shared one, which a shadow would not.

        Say that `v` is `SELECT * FROM t`, and one session has a temporary `t` of its own. To that
        session `FROM v` means its own rows, but DuckDB would look in the view's schema first.
        """
        temporary = self.views.temporary.names + self.local_session.temporary_table_names()
        read = {found.target.name.lower() for found in resolution if found.target is not None}
        hiding = read.intersection(map(str.lower, temporary))
        return any(name in self.shared.views or self.local.table(name) for name in hiding)

    # Transactions

    def begin(self, read_only: bool) -> None:
        self.views.begin(self.local_session.begin_transaction(read_only))

    def commit(self) -> None:
        transaction = self.local_session.transaction
        assert transaction is not None
        self.views.require_no_conflict()
        may_redefine = transaction.macros_and_types.may_differ
        with self.local.macros_and_types.changing() if may_redefine else nullcontext():
            transaction.commit()
        self.views.commit()

    def require_plannable(self, statement: Statement, resolution: Resolution) -> None:
        """Refuse a macro or a type that planning cannot see as the transaction does."""
        transaction = self.local_session.transaction
        if transaction is None:
            return
        _, names, callers = transaction.macros_and_types.differences()
        if not names:
            return
        read = [found.target.query for found in resolution if isinstance(found.target, View)]
        tokens = [token for query in (statement, *read) for token in tokens_of(query.text)]
        words = " ".join((token.name or token.text).lower() for token in tokens)
        for kind, schema, name in names:
            if schema != "main" and f" {schema} . {name} " in f"{words} ":
                raise QueryError(
                    f"The {kind} {schema}.{name} has changed since BEGIN, so this query cannot"
                    " be planned in the transaction. Keep it in the schema main"
                )
            if schema == "main" and kind == "macro" and f" {name} ( " in words.replace(". ", "."):
                raise QueryError(f"There is no macro named {name} in this transaction")
        for caller, (kind, schema, name) in callers.items():
            if f" {caller} ( " in words:
                raise QueryError(
                    f"The macro {caller} uses the {kind} {schema}.{name}, which has changed since"
                    " BEGIN, so this query cannot be planned in the transaction"
                )

    def end_transaction(self) -> None:
        self.views.end_transaction()
        self.local_session.end_transaction()

    # Definitions

    def require_no_temporary(self, source: object) -> None:
        """A source of that name would be hidden from the session that attaches it."""
        if not isinstance(source, str):
            return
        if source in self.views.temporary:
            raise QueryError(f"Cannot attach {source}: a view has that name")
        if source.lower() in map(str.lower, self.local_session.temporary_table_names()):
            raise SourceError(f"Cannot attach {source}: a local table has that name")

    def create_view(self, statement: Statement, temporary: bool = False) -> None:
        """Run a CREATE VIEW. Its bare names keep the meaning that they have now."""
        # Unless it is temporary or uncommitted, its shadow will serve every session.
        is_own = temporary or self.local_session.transaction is not None
        self.views.create(views.definition(statement, self._for_shadow(is_own)), temporary)

    def _define_deferred(self, sql: str, is_own: bool) -> Definition:
        [statement] = parse(sql)
        return views.definition(statement, self._for_shadow(is_own))

    def _for_shadow(self, is_own: bool) -> SessionCatalog:
        """Unless it `is_own`, a shadow must name nothing of this session's or transaction's."""
        other = copy(self)
        other._writes_shadow, other._gives_own_stand_ins = True, is_own
        return other

    # Names

    def look_ahead(self, statement: Statement) -> None:
        """Each deferred view would look up its own tables as it is defined."""
        named = (self.views.peek(reference.parts[-1]) for reference in statement.references)
        if not any(isinstance(view, DeferredView) for view in named):
            return
        try:
            names = self._remote_names(statement)
            lookup = RemoteLookup(self.shared, self.local_session.time_zone, list(names))
        except (QueryError, SourceError):  # it is raised again where the view can be blamed
            return
        for name, naming_view in names.items():  # one that is down is not waited for a second time
            with naming_view.blaming() if naming_view else nullcontext():
                lookup.tables(name)

    def _remote_names(self, statement: Statement) -> dict[RemoteName, DeferredView | None]:
        """Each with the deferred view that first names it, if any."""
        names: dict[RemoteName, DeferredView | None] = {}
        pending: list[tuple[Statement, DeferredView | None]] = [(statement, None)]
        seen: set[str] = set()
        while pending:
            query, naming_view = pending.pop()
            for reference in query.references:
                *path, name = reference.parts
                is_remote = bool(path) and path[0].lower() in self.shared.databases
                view = None if is_remote else self.views.peek(name)
                if reference.native_sql is not None or (view and name.lower() in seen):
                    continue
                if view is not None:
                    seen.add(name.lower())
                    pending.append((view.query, view if isinstance(view, DeferredView) else None))
                elif self.resolve(reference) is None:
                    names.setdefault(_remote_name(reference), naming_view)
        return names

    def resolve(self, reference: Reference) -> Resolved | None:
        *path, name = reference.parts
        if reference.native_sql is not None:
            return self._native(name, reference.native_sql)
        if path and path[0].lower() in self.shared.databases:
            return None
        found = self._local(path, name) or self._unaided(path, name)
        if found is None and path:
            raise self._unknown(".".join(reference.parts))
        return found

    def resolve_in_databases(self, references: Sequence[Reference]) -> list[Resolved]:
        names = [_remote_name(reference) for reference in references]
        lookup = RemoteLookup(self.shared, self.local_session.time_zone, names)
        meanings = []
        for reference, name in zip(references, names, strict=True):
            written, found = ".".join(reference.parts), lookup.tables(name)
            if not found:
                raise self._unknown(written)
            if len(found) > 1:
                choices = " or ".join(f"{database}.{written}" for database in found)
                raise QueryError(f"The table name {written} is ambiguous: write {choices}")
            [(database, table)] = found.items()
            meanings.append(Resolved(table, database=None if name.database else database))
        return meanings

    def _local(self, path: list[str], name: str) -> Resolved | None:
        qualifiers = [part.lower() for part in path]
        if qualifiers in (["temp"], ["temp", "main"]) and (found := self._temporary(name, True)):
            return found
        if qualifiers[:1] == ["memory"]:
            qualifiers = qualifiers[1:]
            if qualifiers in ([], ["main"]) and (found := self._hidden_by_temporary(name)):
                return found
        schema = ".".join(qualifiers) or "main"
        if schema == "main" and (found := self._temporary(name, bool(path)) or self._view(name)):
            return found
        table = self.local_session.shared_table(name, schema)
        if table is None:
            return None
        if schema == "main" or not isinstance(table, LocalTable):
            return Resolved(table)
        # A transaction's own tables get temporary stand-ins, but those can only be in `main`.
        in_transaction = self.local_session.transaction is not None and self._gives_own_stand_ins
        if in_transaction and not table.is_defined_as(self.local.table(name, schema)):
            return Resolved(table, stand_in=self.shape(table, name, roughly=True))
        # A shadow is in memory, so it would not look for the schema in the `database` file.
        return Resolved(table, stand_in=table.reference if self._writes_shadow else None)

    def _hidden_by_temporary(self, name: str) -> Resolved | None:
        """With no `database` file, `memory.t` is the shared `t`, even beside a temporary one."""
        if self.shared.has_file or not self._temporary(name, True):
            return None
        if view := self._view(name):
            return view._replace(stand_in=self.views.shared.shadow_name(name))
        table = self.local_session.shared_table(name)
        return Resolved(table, stand_in=table.reference) if table else None

    def _temporary(self, name: str, is_qualified: bool) -> Resolved | None:
        """DuckDB finds it only by a bare name, and only if the `database` file has no such name."""
        view = self.views.find(name, temporary=True, define=self._define_deferred)
        target = view or self.local_session.temporary_table(name)
        if target is None:
            return None
        is_hidden = self.shared.has_file and (
            name in self.shared.views or ("main", name.lower()) in self.local.stored_names()
        )
        if not (is_hidden and self._gives_own_stand_ins):
            stand_in = quote(name) if is_qualified else None
        elif isinstance(target, Table) and self.local_session.transaction:
            stand_in = self.shape(target, name, roughly=True)
        else:
            stand_in = self.views.temporary.shadow_name(name)
        return Resolved(target, stand_in=stand_in)

    def _view(self, name: str) -> Resolved | None:
        """DuckDB must check its shadow, and not the plain view that the `database` file has."""
        view = self.views.find(name, temporary=False, define=self._define_deferred)
        if view is None:
            return None
        needs_stand_in = self.shared.has_file or self.views.shared.has_stand_in(name)
        stand_in = self.views.shared.shadow_name(name) if needs_stand_in else None
        return Resolved(view, stand_in=stand_in)

    def _unaided(self, path: list[str], name: str) -> Resolved | None:
        """What DuckDB reads by its name alone."""
        if _is_file(file := ".".join((*path, name))):
            return self._file(file)
        if path:
            return _system_view(name) if path[-1].lower() in _SYSTEM_SCHEMAS else None
        return _system_view(name) if _is_system_view(name.lower()) else None

    def _file(self, path: str) -> Resolved:
        """DuckDB's own defaults misread many text files in silence."""
        if path.lower().endswith(".parquet"):
            return Resolved(None, path=path)
        table = self.local.file(path)
        return Resolved(self.local_session.readable(table), table.reference)

    def _native(self, database: str, sql: str) -> Resolved:
        engine, shadows = self._database(database)
        table = engine.native(sql)
        with self.shared.lock:
            return Resolved(table, shadows.define_native(table, sql))

    def _database(self, name: str) -> tuple[Engine, Shadows]:
        if found := self.shared.databases.get(name.lower()):
            database, shadows = found
            return database.engine(self.local_session.time_zone), shadows
        suggestion = _suggestion(name, {known.lower(): known for known in self.engines})
        raise QueryError(f"There is no database named {name}{suggestion}")

    def _unknown(self, written: str) -> QueryError:
        if self.views.is_being_defined(written):
            return QueryError(f"The view {written} reads itself")
        known = {name.lower(): name for name in self._table_names()}
        if "." not in written:
            known = {key.rpartition(".")[2]: name for key, name in reversed(known.items())}
        return QueryError(f"There is no table named {written}{_suggestion(written, known)}")

    def _table_names(self) -> Iterator[str]:
        yield from self.views.names
        listings = {"": self.local_session.table_names}
        listings |= {name: engine.table_names for name, engine in self.engines.items()}
        for prefix, table_names in listings.items():
            with suppress(SourceError):  # a suggestion is no reason to fail in another way
                yield from (".".join(filter(None, (prefix, *path))) for path in table_names())


def _remote_name(reference: Reference) -> RemoteName:
    *path, name = reference.parts
    database = path[0].lower() if path else None
    return RemoteName(database, TableName(name, ".".join(path[1:]) or None))


def _suggestion(written: str, names: Mapping[str, str]) -> str:
    """`names` gives the spelling to suggest for each lower-case name."""
    nearest = get_close_matches(written.lower(), names, n=1)
    return f". Did you mean {names[nearest[0]]}?" if nearest else ""


def _is_file(name: str) -> bool:
    return name.lower().removesuffix(".gz").removesuffix(".zst").endswith(_FILE_SUFFIXES)


def _system_view(name: str) -> Resolved:
    if _LISTINGS.fullmatch(name.lower()):
        raise QueryError(f"The system view {name} is not supported. Use SHOW TABLES or DESCRIBE")
    return Resolved(None)


def _is_system_view(name: str) -> bool:
    """Listing them takes longer than a small query, so the name's start is tried first."""
    return name.startswith(SYSTEM_PREFIXES) and name in system_views()


@cache
def system_views() -> frozenset[str]:
    with scratch_cursor() as connection:
        query = "SELECT view_name FROM duckdb_views() WHERE schema_name <> 'information_schema'"
        return frozenset(name for (name,) in connection.execute(query).fetchall())
