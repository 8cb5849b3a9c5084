"""The DuckDB instance, and the places in it that only the engine uses."""

from __future__ import annotations

import os
import re
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from hashlib import sha256
from itertools import count
from pathlib import Path
from shutil import rmtree
from tempfile import mkdtemp
from threading import Lock, Timer
from typing import Any

import duckdb
from duckdb.sqltypes import DuckDBPyType

from thalweg.cancellation import POLL_SECONDS
from thalweg.engines.duckdb.quoting import constant, identifier
from thalweg.errors import Cancelled, DataError, SourceError
from thalweg.forking import never_free
from thalweg.interrupting import interruptible

StrPath = str | os.PathLike[str]

MEMORY = "memory"
"""The catalog of what is in no file. Each attached table is a view in it."""
TEMPORARY_PREFIX = "thalweg_temp_"
"""Of the schemas in `MEMORY` that each hold one session's temporary objects."""
PRIVATE = "thalweg_private"
"""The catalog of frames, samples and other things that users never name."""
STORED = "thalweg_database"
"""The catalog of the `database` file."""


def cause_of(error: Exception) -> str:
    """The message, without our own SQL and without advice on options that users cannot pass."""
    return re.split(r"\n+(?:LINE \d+:|Possible fixes|Possible Solution|Try )", str(error))[
        0
    ].strip()


@contextmanager
def reading(what: object) -> Iterator[None]:
    """Report a failure of ours, DuckDB, Arrow or the file system as one to read `what`."""
    try:
        yield
    except (SourceError, DataError) as error:
        raise type(error)(f"Cannot read {what}: {error}") from error.__cause__
    except duckdb.InterruptException as error:
        raise Cancelled(f"Interrupted while reading {what}") from error
    except (duckdb.Error, OSError, ValueError, TypeError) as error:
        raise SourceError(f"Cannot read {what}: {cause_of(error)}") from error


def kinds(value: object) -> set[str]:
    """Its classes, as "library.Class": asking `isinstance` would import each library."""
    return {f"{kind.__module__.split('.')[0]}.{kind.__name__}" for kind in type(value).__mro__}


class Instance:
    def __init__(
        self,
        database: StrPath | None,
        time_zone: str | None,
        memory_limit: str | None,
        threads: int | None,
        temp_directory: StrPath | None,
    ) -> None:
        self._folder = mkdtemp(prefix="thalweg-", dir=temp_directory)
        self._remove_folder = weakref.finalize(self, rmtree, self._folder, ignore_errors=True)
        self._serial = count()
        self.home = MEMORY if database is None else STORED  # where users' tables go
        # Of macros, types and sequences, by the schema that has had them: `main`, or a session's.
        self._defined_names: dict[str, frozenset[str]] = {}
        self._naming = Lock()
        limits = {"memory_limit": memory_limit, "threads": threads}
        self._root = duckdb.connect(
            config={
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "python_enable_replacements": False,  # or SQL could name our own variables
                "temp_directory": os.path.join(self._folder, "spill"),
                **{name: value for name, value in limits.items() if value is not None},
            }
        )
        try:
            self._prepare(database, time_zone)
        except BaseException:
            self.close()
            raise

    def _prepare(self, database: StrPath | None, time_zone: str | None) -> None:
        # parquet_metadata_cache stays off: it misses a rewrite that keeps the file's time.
        self._root.execute(
            f"ATTACH ':memory:' AS {PRIVATE};"
            " SET GLOBAL parquet_can_have_nan = true;"  # most writers' statistics leave NaN out
            f" SET GLOBAL pandas_analyze_sample = {2**62};"  # a type must hold every value
            " SET GLOBAL max_expression_depth = 5000"  # our SQL is deeper than the user's
        )
        if time_zone is not None:
            self._root.execute(f"SET GLOBAL TimeZone = {constant(time_zone)}")
        if database is not None:
            self._root.execute(f"ATTACH {constant(os.fspath(database))} AS {STORED} (TYPE duckdb)")

    def cursor(self) -> duckdb.DuckDBPyConnection:
        cursor = self._root.cursor()
        if self.home != MEMORY:
            cursor.execute(f"SET search_path = {self.search_path()}")
        return cursor

    def search_path(self, temporary_schema: str | None = None) -> str:
        """As a SQL string. DuckDB looks for `schema.t` only in the catalog of the first entry.

        So a `database` file is first, unless it would hide a temporary object. Its other schemas
        must then be listed.
        """
        first = [] if self.home == MEMORY else [f"{self.home}.main"]
        last = [f"{MEMORY}.main"]
        if temporary_schema is None:
            return constant(",".join([*first, *last]))
        temporary = f"{MEMORY}.{temporary_schema}"
        if not self._would_hide(temporary_schema):
            return constant(",".join([*first, temporary, *last]))
        others = self.run(
            "SELECT schema_name FROM duckdb_schemas()"
            f" WHERE database_name = '{self.home}' AND schema_name <> 'main'"
        )
        last += [identifier(self.home, name) for (name,) in others]
        return constant(",".join([temporary, *first, *last]))

    def note_definition(self, name: str, schema: str) -> None:
        """Take note of a macro, type or sequence in the file's `main`, or in a session's schema."""
        with self._naming:
            self._defined_names[schema] = self._names_in(schema) | {name.lower()}

    def _names_in(self, schema: str) -> frozenset[str]:
        return self._defined_names.get(schema, frozenset())

    def _would_hide(self, temporary_schema: str) -> bool:
        return not self._names_in(temporary_schema).isdisjoint(self._names_in("main"))

    def using(self, temporary_schema: str | None) -> str:
        """Statements that make a cursor find a session's names."""
        statements = f"SET search_path = {self.search_path(temporary_schema)}"
        if temporary_schema and (self.home == MEMORY or self._would_hide(temporary_schema)):
            # It is first on the path.
            statements += "; CREATE OR REPLACE TEMP MACRO current_schema() AS 'main'"
        return statements

    def run(self, sql: str) -> list[tuple[Any, ...]]:
        with interruptible(self._root.cursor()) as cursor:
            return cursor.execute(sql).fetchall()

    def tidy_up(self, sql: str) -> None:
        """Run a short statement that frees something, even for a statement that was cancelled."""
        with self._root.cursor() as cursor:
            cursor.execute(sql)

    def value(self, sql: str) -> Any:
        return self.run(sql)[0][0]

    def columns(self, reference: str) -> dict[str, str]:
        """The name and type of each column of what follows FROM."""
        return {name: type for name, type, *_ in self.run(f"DESCRIBE FROM {reference}")}

    def types(self, reference: str) -> dict[str, DuckDBPyType]:
        """The same, as objects that give the parts of a nested type."""
        with interruptible(self._root.cursor()) as cursor:
            described = cursor.execute(f"FROM {reference} LIMIT 0").description
            return {name: type for name, type, *_ in described}

    def type_named(self, name: str) -> str:
        """A type as DuckDB prints it, from the way that a user wrote it."""
        with self._root.cursor() as cursor:
            return str(cursor.sqltype(name))

    def expose(self, rows: Any, cleanup: ExitStack) -> str:
        """A private view of a Python object. Unlike a registered one, every cursor sees it."""
        name = f"frame_{next(self._serial)}"
        with self._root.cursor() as cursor:
            cursor.execute(f"USE {PRIVATE}")
            scan = cursor.from_df if "pandas.DataFrame" in kinds(rows) else cursor.from_arrow
            scan(rows).create_view(name)
        view = identifier(PRIVATE, "main", name)
        cleanup.callback(self.tidy_up, f"DROP VIEW {view}")
        return view

    def keep(self, reference: str, cleanup: ExitStack) -> str:
        """A private table with a copy of these rows."""
        table = self.private_table()
        self.run(f"CREATE TABLE {table} AS FROM {reference}")
        cleanup.callback(self.tidy_up, f"DROP TABLE {table}")
        return table

    def private_table(self) -> str:
        """An unused name for a table that users never see, and that spills like any other."""
        return identifier(PRIVATE, "main", f"table_{next(self._serial)}")

    def private_schema(self, key: object) -> str:
        """The name of a schema that users never see. It is the same for the same key."""
        return identifier(PRIVATE, f"schema_{sha256(ascii(key).encode()).hexdigest()[:16]}")

    def private_catalog(self) -> str:
        """A new catalog in memory, for the caller to detach."""
        name = f"{PRIVATE}_{next(self._serial)}"
        self.run(f"ATTACH ':memory:' AS {name}")
        return name

    def private_path(self) -> Path:
        return Path(self._folder, str(next(self._serial)))

    def close(self) -> None:
        """DuckDB refuses while a cursor is busy. One that was interrupted is not for long."""
        try:
            self._root.close()
        except duckdb.ResourceInUseException:
            again = Timer(POLL_SECONDS, self.close)
            again.daemon = True
            again.start()
        else:
            self._remove_folder()

    def leave_to_parent(self) -> None:
        """In a forked child, it has none of its threads, and its files are still in use."""
        self._remove_folder.detach()
        never_free(self._root)
