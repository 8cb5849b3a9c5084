"""The DuckDB instance, and the places in it that only the engine uses."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb

from thalweg.engines.duckdb.quoting import constant, identifier
from thalweg.errors import Cancelled, DataError, SourceError

StrPath = str | os.PathLike[str]

MEMORY = "memory"
"""The catalog of what lasts for one session. Each attached table is a view in it."""
_STORED = "thalweg_database"
_PRIVATE = "thalweg_private"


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
        self._folder = TemporaryDirectory(prefix="thalweg-", dir=temp_directory)
        self._serial = count()
        self.home = MEMORY if database is None else _STORED  # where users' tables go
        limits = {"memory_limit": memory_limit, "threads": threads}
        self._root = duckdb.connect(
            config={
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "python_enable_replacements": False,  # or SQL could name our own variables
                "temp_directory": os.path.join(self._folder.name, "spill"),
                **{name: value for name, value in limits.items() if value is not None},
            }
        )
        try:
            self._prepare(database, time_zone)
        except BaseException:
            self.close()
            raise

    def _prepare(self, database: StrPath | None, time_zone: str | None) -> None:
        self._root.execute(
            f"SET GLOBAL parquet_metadata_cache = true; ATTACH ':memory:' AS {_PRIVATE};"
            " SET GLOBAL max_expression_depth = 5000"  # our SQL is deeper than the user's
        )
        if time_zone is not None:
            self._root.execute(f"SET GLOBAL TimeZone = {constant(time_zone)}")
        if database is not None:
            self._root.execute(f"ATTACH {constant(os.fspath(database))} AS {_STORED} (TYPE duckdb)")

    def cursor(self) -> duckdb.DuckDBPyConnection:
        cursor = self._root.cursor()
        if self.home != MEMORY:
            cursor.execute(f"SET search_path = '{_STORED}.main,{MEMORY}.main'")
        return cursor

    def run(self, sql: str) -> list[tuple[Any, ...]]:
        with self._root.cursor() as cursor:
            return cursor.execute(sql).fetchall()

    def value(self, sql: str) -> Any:
        return self.run(sql)[0][0]

    def columns(self, reference: str) -> dict[str, str]:
        """The name and type of each column of what follows FROM."""
        return {name: type for name, type, *_ in self.run(f"DESCRIBE FROM {reference}")}

    def type_named(self, name: str) -> str:
        """A type as DuckDB prints it, from the way that a user wrote it."""
        with self._root.cursor() as cursor:
            return str(cursor.sqltype(name))

    def expose(self, rows: Any, cleanup: ExitStack) -> str:
        """A private view of a Python object. Unlike a registered one, every cursor sees it."""
        name = f"frame_{next(self._serial)}"
        with self._root.cursor() as cursor:
            cursor.execute(f"USE {_PRIVATE}")
            scan = cursor.from_df if "pandas.DataFrame" in kinds(rows) else cursor.from_arrow
            scan(rows).create_view(name)
        view = identifier(_PRIVATE, "main", name)
        cleanup.callback(self.run, f"DROP VIEW {view}")
        return view

    def private_table(self) -> str:
        """An unused name for a table that users never see, and that spills like any other."""
        return identifier(_PRIVATE, "main", f"table_{next(self._serial)}")

    def private_view(self, name: str) -> str:
        """An unused full name that ends in `name`, which SQL then takes for the view's alias."""
        schema = identifier(_PRIVATE, f"schema_{next(self._serial)}")
        self.run(f"CREATE SCHEMA {schema}")
        return f"{schema}.{identifier(name)}"

    def private_path(self) -> Path:
        return Path(self._folder.name, str(next(self._serial)))

    def close(self) -> None:
        self._root.close()
        self._folder.cleanup()
