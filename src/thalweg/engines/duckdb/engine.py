"""The engine that holds files, DataFrames and local tables, and runs what no source can."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from threading import RLock
from typing import Any, NamedTuple
from weakref import WeakSet

import duckdb

from thalweg.algebra.relations import Operator, Scan
from thalweg.algebra.scalars import Scalar, columns_of
from thalweg.algebra.tables import LOCAL, Table
from thalweg.algebra.types import SqlType
from thalweg.cancellation import holding
from thalweg.engines.duckdb.attachments import Attachment
from thalweg.engines.duckdb.dialect import DuckDbDialect
from thalweg.engines.duckdb.files.options import File
from thalweg.engines.duckdb.files.source import Files
from thalweg.engines.duckdb.frames import Frame
from thalweg.engines.duckdb.instance import Instance, StrPath, reading
from thalweg.engines.duckdb.quoting import identifier
from thalweg.engines.duckdb.sources import Contents, Source
from thalweg.engines.duckdb.stored import DatabaseFile, Definitions, StoredCatalog
from thalweg.engines.duckdb.tables import LocalTable
from thalweg.engines.interface import CostProfile, Engine, KeyValues, Snapshot
from thalweg.engines.sql.dialect.dialect import Scope
from thalweg.errors import SourceError
from thalweg.lazy import lazy_property
from thalweg.recent import Recent

_RECENT_PATHS = 32
_NEVER = -1


class _SequenceCheck(NamedTuple):
    """Whether the database had any sequences, as of one version of its definitions."""

    version: int
    found: bool


class _Limits(NamedTuple):
    memory: int  # bytes
    threads: int


class LocalEngine(Engine):
    kind = "duckdb"

    def __init__(
        self,
        database: StrPath | None = None,
        time_zone: str | None = None,
        memory_limit: str | None = None,
        threads: int | None = None,
        temp_directory: StrPath | None = None,
    ) -> None:
        super().__init__(LOCAL)
        try:
            self.instance = Instance(database, time_zone, memory_limit, threads, temp_directory)
        except (duckdb.Error, OSError) as error:
            raise SourceError(f"Cannot start the local engine: {error}") from error
        self._stored = StoredCatalog(self.instance, self.instance.home)
        self._opened: WeakSet[Table] = WeakSet()  # the files and frames that DuckDB has a view of
        self.abandoned_schemas: list[str] = []  # of sessions that were dropped without `close`
        self._attached: dict[str, Attachment] = {}
        self._databases: dict[str, DatabaseFile] = {}
        self._by_path: Recent[tuple[Attachment, str]] = Recent(_RECENT_PATHS, self._drop_path)
        self.is_forked = False
        self.definitions = Definitions()
        self.macros_and_types = Definitions()  # counts only the statements that may change those
        # A new database in memory has no sequences. A file must be asked.
        checked_at = self.definitions.version if database is None else _NEVER
        self._sequences = _SequenceCheck(checked_at, found=False)
        self._lock = RLock()

    @lazy_property
    def time_zone(self) -> str:
        """The zone that it was opened with. A session may have another."""
        return str(self.instance.value("SELECT current_setting('TimeZone')"))

    @property
    def memory_limit(self) -> int:
        """In bytes."""
        return self._limits.memory

    @lazy_property
    def _limits(self) -> _Limits:
        memory = "parse_formatted_bytes(current_setting('memory_limit'))"
        [limits] = self.instance.run(f"SELECT {memory}, current_setting('threads')")
        return _Limits(*limits)

    @lazy_property
    def profile(self) -> CostProfile:
        """Measured on one thread, scanning Parquet and taking in Arrow."""
        return CostProfile(
            statement=3e-4,
            scan_row=2e-9,
            scan_byte=5e-10,
            columnar=True,
            join_row=8e-9,
            aggregate_row=3e-9,
            group=4e-8,
            sort_row=1.2e-9,
            operation=5e-10,
            decimal_operation=1.1e-9,
            zone_operation=1e-7,
            fetch_row=1e-8,
            fetch_value=1.2e-8,
            ship_value=6e-10,
            workers=self._limits.threads,
            memory=self.memory_limit,
        )

    def source(self, name: str, source: Any, options: dict[str, Any]) -> Source:
        """Files or a frame, ready to be attached."""
        with reading(name):
            return _source(source, options)

    def attach(self, name: str, source: Any, /, **options: Any) -> None:
        """Give a name to files or a frame, in place of whatever was attached under it."""
        found = source if isinstance(source, Source) else self.source(name, source, options)
        with holding(self._lock):
            if ("main", name.lower()) in self._stored.names():
                raise SourceError(f"Cannot attach {name}: a local table has that name")
            self.detach(name)
            if isinstance(found, Files) and found.format == "duckdb":
                database = DatabaseFile(self.instance, name, found)
                database.refresh()
                self._databases[name.lower()] = database
            else:
                self._attached[name.lower()] = Attachment(self.instance, name, found)

    def detach(self, name: str) -> None:
        with self._lock:
            key = name.lower()
            if found := self._attached.pop(key, None) or self._databases.pop(key, None):
                found.close()

    def file(self, path: str) -> Table:
        """Files that a query names by their path, read as they would be if attached."""
        key = os.getcwd(), path

        def attach() -> tuple[Attachment, str]:
            with reading(path):
                files = Files(File(path))
            schema = self.instance.private_schema(key)  # a user's view may name it
            self.instance.run(f"CREATE SCHEMA IF NOT EXISTS {schema}")
            alias = os.path.basename(path).partition(".")[0] or path
            return Attachment(self.instance, path, files, f"{schema}.{identifier(alias)}"), schema

        attachment, _ = self._by_path.get(key, attach)
        return self._open(attachment)

    def _drop_path(self, dropped: tuple[Attachment, str]) -> None:
        attachment, schema = dropped
        attachment.close()
        self.instance.tidy_up(f"DROP SCHEMA {schema}")

    def limits_changed(self) -> None:
        """Take note that its threads or its memory limit may have changed."""
        vars(self).pop("profile", None)
        vars(self).pop("_limits", None)

    def changed(self) -> None:
        """Take note that a statement may have created, filled, altered or dropped a table."""
        with self._lock:
            self._stored.forget()

    def cursor(self, tables: Sequence[Table] = ()) -> duckdb.DuckDBPyConnection:
        """A connection that sees what all sessions share."""
        return self.instance.cursor()

    def has_sequences(self) -> bool:
        version, found = self._sequences
        if self.definitions.changed_since(version):
            version = self.definitions.version
            found = bool(self.instance.run("FROM duckdb_sequences() LIMIT 1"))
            self._sequences = _SequenceCheck(version, found)
        return found

    def table(self, name: str, schema: str | None = None) -> Table | None:
        return self.table_beside(self._stored, name, schema)

    def table_beside(self, stored: StoredCatalog, name: str, schema: str | None) -> Table | None:
        """Look among the `stored` tables, which may be a transaction's, and the attached ones.

        For an attached `.duckdb` file, `schema` is its name, or "name.schema".
        """
        schema = (schema or "main").lower()
        with holding(self._lock):
            for alias, database in self._databases.items():
                if schema == alias or schema.startswith(f"{alias}."):
                    return database.table(name, schema[len(alias) + 1 :])
            if table := stored.table(name, schema):
                return table
            attachment = self._attached.get(name.lower()) if schema == "main" else None
        return self._open(attachment) if attachment else None

    def _open(self, attachment: Attachment) -> Table:
        table = attachment.table()
        with self._lock:
            self._opened.add(table)
        return table

    def opened_tables(self) -> set[Table]:
        with self._lock:
            return set(self._opened)

    def stored_names(self) -> set[tuple[str, str]]:
        """The schema and name of each table that users created and share, in lower case."""
        with holding(self._lock):
            return set(self._stored.names())

    def table_names(self) -> list[tuple[str | None, str]]:
        return self.table_names_beside(self._stored)

    def table_names_beside(self, stored: StoredCatalog) -> list[tuple[str | None, str]]:
        with self._lock:
            names: list[tuple[str | None, str]] = []
            names += [(None, attachment.name) for attachment in self._attached.values()]
            for catalog in (stored, *self._databases.values()):
                names += [(catalog.qualifier(s), name) for s, name in catalog.names().values()]
            return names

    def runs(self, operator: Operator) -> bool:
        return True

    def evaluates(self, scalar: Scalar) -> bool:
        return True

    def accepts(self, type: SqlType) -> bool:
        return True

    def snapshot(self, tables: Sequence[Table]) -> Snapshot:
        raise TypeError("Local SQL runs on a cursor, not through a snapshot")

    def selectivity(self, scan: Scan, predicates: Iterable[Scalar]) -> float | None:
        if not isinstance(scan.table, LocalTable):
            return None
        written = _written(scan, tuple(predicates))
        return scan.table.sample.share(*written) if written else None

    def rows_pass(
        self, scan: Scan, predicates: Iterable[Scalar], rows: KeyValues
    ) -> Sequence[bool] | None:
        key = rows.key
        if not isinstance(scan.table, LocalTable) or key.field is None:
            return None
        if (written := _written(scan, tuple(predicates))) is None:
            return None
        passing = scan.table.sample.passing(key.field.name, rows.values, *written)
        return None if passing is None else [value in passing for value in rows.values]

    def close(self) -> None:
        self.instance.close()

    # Forks

    def after_fork(self) -> None:
        self.instance.leave_to_parent()

    def take_over(self, inherited: LocalEngine) -> None:
        """Attach what a parent process had attached. No call reaches the parent's DuckDB."""
        self.is_forked = True
        for key, attachment in inherited._attached.items():
            source = _RemoteInParent() if attachment.source.is_remote else attachment.source
            self._attached[key] = Attachment(self.instance, attachment.name, source)
        for key, database in inherited._databases.items():
            self._databases[key] = DatabaseFile(self.instance, database.name, database.file)


class _RemoteInParent(Source):
    def open(self, instance: Instance, cleanup: ExitStack) -> Contents:
        raise SourceError(
            "its file system's connections belong to the process that this one was forked from."
            " Attach it again here, or use the spawn start method"
        )


def _written(scan: Scan, predicates: Sequence[Scalar]) -> tuple[str, set[str]] | None:
    """Conditions as SQL over the table's own names, and the names that they use."""
    names = {column: column.field.name for column in scan.columns if column.field}
    used = columns_of(predicates)
    if not used <= names.keys():
        return None
    scope = Scope({column: identifier(names[column]) for column in used})
    condition = " AND ".join(DuckDbDialect().scalar(term, scope) for term in predicates)
    return condition or "true", {names[column] for column in used}


def _source(source: Any, options: dict[str, Any]) -> Source:
    if isinstance(source, File):
        source, options = source.path, source.options | options
    if isinstance(source, str | os.PathLike | list | tuple):
        return Files(File(source, **options))
    if options:
        raise SourceError("reader options apply only to files")
    return Frame(source)
