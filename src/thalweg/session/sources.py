"""How users name a source."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any, NamedTuple

from thalweg.algebra.tables import LOCAL
from thalweg.engines.duckdb import File
from thalweg.engines.interface import Engine
from thalweg.errors import Error

_SECRET = re.compile(
    r"""(://[^:/@'\s]*:) (?:[^\n']|'')* (?=@)             # before a URL's host
    | (password= | [?&]\w*(?:passw|secret|token|key)\w*=  # among its options
       | '\w*(?:passw|secret|token)\w*'\s*:\s*'           # in a struct
      ) [^'&\s]+""",
    re.IGNORECASE | re.VERBOSE,
)
_RESERVED = (LOCAL, "memory", "main", "temp", "system", "thalweg_database", "thalweg_private")


class Database:
    """A database's URL or SQLite file, with the options to reach it by.

    >>> Database("postgresql://reader:secret@db/shop", max_connections=2)
    Database('postgresql://reader:***@db/shop', max_connections=...)
    """

    def __init__(self, location: str | os.PathLike[str], **options: Any) -> None:
        self.location = location
        self.options = options

    def __repr__(self) -> str:
        options = "".join(f", {name}=..." for name in self.options)
        return f"Database({redacted(os.fspath(self.location))!r}{options})"


class Attached(NamedTuple):
    name: str
    kind: str
    database: Database | None  # with which it can be opened again

    @classmethod
    def of(
        cls, name: str, source: object, options: Mapping[str, Any], engine: Engine | None
    ) -> Attached:
        if engine is None:
            files = isinstance(source, File | str | os.PathLike | list | tuple)
            return cls(name, "file" if files else "frame", None)
        again = Database(source, **options) if isinstance(source, str | os.PathLike) else None
        return cls(name, engine.kind, again)


def require_attachable(name: object, source: object) -> None:
    if not isinstance(name, str) or not name or "\0" in name:
        raise Error("A source's name must be a string that is not empty")
    if "://" in name:
        raise Error("The name of a source comes first, and its URL second")
    if name.lower() in _RESERVED:
        raise Error(f"The name {name} is reserved. Give the source another")
    if isinstance(source, str) and re.match(r"(host|dbname|user|password|port)=\S*\s+\w+=", source):
        raise Error(
            f"Write the address of {name} as a URL: postgresql://user:password@host/database"
        )


def redacted(text: str) -> str:
    return _SECRET.sub(lambda found: f"{found[1] or found[2]}***", text)


def default_name(location: str) -> str:
    """A file's name with no suffix, or a URL's database."""
    name = PurePath(location.rpartition("@")[2].partition("?")[0]).name.partition(".")[0]
    if not re.fullmatch(r"[\w -]+", name):
        raise Error(f"The source {redacted(location)} needs a name")
    return name
