"""The forms in which people write where a database is: a URL, a JDBC URL, or libpq's keywords."""

from __future__ import annotations

import re

JDBC = "jdbc:"

_SCHEME = re.compile(r"([a-z][a-z0-9]*)(?:\+\w+)?://", re.IGNORECASE)
_JDBC_SCHEME = re.compile(rf"{JDBC}(postgresql|mysql|mariadb|sqlite):")
_STARTS_WITH_KEYWORD = re.compile(r"\s*[a-z_]+\s*=")
_NAMES_A_SERVER = re.compile(r"(?<!\S)(host|hostaddr|dbname|service)\s*=")
_PARTITION_PATH = re.compile(r"\w+=(?!/)[^\s/\\]*[/\\*?\[]")  # such as host=web1/*.parquet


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
    found = _SCHEME.match(location) or _JDBC_SCHEME.match(location)
    return found[1].lower() if found else None
