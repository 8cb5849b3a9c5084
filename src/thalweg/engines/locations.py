"""The forms in which people write where a database is: URLs, libpq's keywords and paths."""

from __future__ import annotations

import os
import re
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import unquote

JDBC = "jdbc:"

_SCHEME = re.compile(r"([a-z][a-z0-9]*)(?:\+\w+)?://", re.IGNORECASE)
_JDBC_SCHEME = re.compile(rf"{JDBC}(postgresql|mysql|mariadb):")
_SQLITE_SCHEME = re.compile(rf"({JDBC})?sqlite3?(\+\w+)?:", re.IGNORECASE)
_FILE_SCHEME = re.compile(r"file:(//(localhost)?(?=/))?", re.IGNORECASE)
_STARTS_WITH_KEYWORD = re.compile(r"\s*[a-z_]+\s*=")
_NAMES_A_SERVER = re.compile(r"(?<!\S)(host|hostaddr|dbname|service)\s*=")
_PARTITION_PATH = re.compile(r"\w+=(?!/)[^\s/\\]*[/\\*?\[]")  # such as host=web1/*.parquet
_SQLITE_SUFFIXES = (".sqlite", ".sqlite3", ".db", ".db3")


def has_keywords(location: str) -> bool:
    """Whether it is written as libpq's `host=db dbname=shop`. So may a folder's name be.

    >>> has_keywords("host=/run/postgresql"), has_keywords("host=web1/*.parquet")
    (True, False)
    """
    if not (_STARTS_WITH_KEYWORD.match(location) and _NAMES_A_SERVER.search(location)):
        return False
    return len(location.split()) > 1 or not _PARTITION_PATH.match(location)


def trimmed(location: str) -> str:
    """A URL without the white space that was copied with it. In a path, that is part of a name."""
    return location.strip() if scheme_of(location.strip()) else location


def scheme_of(location: str) -> str | None:
    """That of a URL or a JDBC URL, without a driver's name."""
    if _SQLITE_SCHEME.match(location):
        return "sqlite"
    found = _SCHEME.match(location) or _JDBC_SCHEME.match(location)
    return found[1].lower() if found else None


def sqlite_file(location: str) -> str:
    """The path in a SQLite address. Options after a file's name are for a driver, and are left out.

    >>> sqlite_file("sqlite:///app.db"), sqlite_file("sqlite:////app.db")  # SQLAlchemy
    ('app.db', '/app.db')
    >>> sqlite_file("sqlite3:///app.db"), sqlite_file("sqlite3:db/app.db")  # Rails
    ('/app.db', 'db/app.db')
    >>> sqlite_file("file:./dev.db")  # Prisma
    './dev.db'
    """
    path = location
    if scheme := _SQLITE_SCHEME.match(location):
        is_sqlalchemy = not location.lower().startswith("sqlite3")
        path = location[scheme.end() :]
        if not scheme[1]:  # JDBC has no slashes of its own
            path = re.sub("^///?" if is_sqlalchemy else "^//", "", path)
    if os.path.exists(os.path.expanduser(path)):  # a file's own name may have `?` or `file:`
        return path
    if uri := _FILE_SCHEME.match(path):
        path = unquote(path[uri.end() :])
    file = path.partition("?")[0]
    return file if (scheme or uri) and os.path.exists(os.path.expanduser(file)) else path


def _is_sqlite(location: str) -> bool:
    """SQLite reads the header, since closing the file ourselves would drop its locks."""
    if location.lower().endswith(_SQLITE_SUFFIXES):
        return True
    path = os.path.abspath(os.path.expanduser(location))
    if os.path.isfile(path) and os.path.getsize(path) >= 512:  # the smallest page
        uri = f"{Path(path).as_uri()}?mode=ro&immutable=1"
        with suppress(sqlite3.Error), closing(sqlite3.connect(uri, uri=True)) as file:
            return bool(file.execute("PRAGMA schema_version").fetchall())
    return False


def implied_scheme(location: str) -> str:
    """The scheme of the URL that says the same. It is empty for a file that DuckDB reads."""
    if location.lower().startswith("file:") and _is_sqlite(sqlite_file(location)):
        return "sqlite"
    if scheme := scheme_of(location):
        return scheme
    if has_keywords(location) and not os.path.exists(location):
        return "postgresql"
    return "sqlite" if _is_sqlite(location) else ""
