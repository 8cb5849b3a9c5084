"""How users name a source."""

from __future__ import annotations

import os
import re
from pathlib import PurePath
from typing import Any, NamedTuple

from thalweg.algebra.tables import LOCAL
from thalweg.engines.duckdb import File
from thalweg.engines.duckdb.instance import PRIVATE, TEMPORARY_PREFIX
from thalweg.engines.locations import JDBC, trimmed
from thalweg.errors import Error
from thalweg.secrecy import is_harmless, is_harmless_source, shown, shown_in_repr, shown_source

_ENDS_WITH_DATABASE = re.compile(r"[\w+]+://(?:.*@)?[^/@:;=]*(?::\d+)?/[^@;=]+")
_RESERVED = (LOCAL, "memory", "main", "temp", "system", "thalweg_database")
_RESERVED_PREFIXES = (PRIVATE, TEMPORARY_PREFIX)


class Database:
    """A database's URL or SQLite file, with the options to reach it by.

    >>> Database("postgresql://reader:secret@db/shop", max_connections=2)
    Database('postgresql://***', max_connections=...)
    """

    def __init__(self, location: str | os.PathLike[str], **options: Any) -> None:
        self.location = location
        self.options = options

    def __repr__(self) -> str:
        options = "".join(f", {shown(name)}=..." for name in self.options)
        return f"Database({shown_in_repr(self.location)!r}{options})"


class Attached(NamedTuple):
    name: str
    kind: str


def local_kind(source: object) -> str:
    """The kind of a source that is no database."""
    return "file" if isinstance(source, File | str | os.PathLike | list | tuple) else "frame"


def unwrapped(source: object) -> object:
    """A URL as bare text, and any other source as it is. SQLAlchemy's `str` lacks the password."""
    if isinstance(source, str):
        return trimmed(source)
    if not (render := getattr(type(source), "render_as_string", None)):
        return source
    start, mark, query = render(source, hide_password=False).partition("?")
    return start + mark + query.replace("+", "%20")


def require_attachable(name: object, source: object) -> None:
    if not isinstance(name, str) or not name or "\0" in name:
        raise Error("A source's name must be a string that is not empty")
    if "://" in name or (not is_harmless(name) and _is_bare_name(source)):
        raise Error("The name of a source comes first, and its URL second")
    if name.lower() in _RESERVED or name.lower().startswith(_RESERVED_PREFIXES):
        raise Error(f"The name {name} is reserved. Give the source another")


def _is_bare_name(source: object) -> bool:
    return isinstance(source, str) and source.isidentifier() and not os.path.exists(source)


def default_name(location: str) -> str:
    """A file's name with no suffix, or a URL's database."""
    address = location.removeprefix(JDBC).partition("?")[0]
    name = PurePath(address).name.partition(".")[0]
    # In a mistyped URL, what looks like the database may be a part of the password.
    ends_with_database = _ENDS_WITH_DATABASE.fullmatch(address)
    if not re.fullmatch(r"[\w -]+", name) or not (
        ends_with_database or is_harmless_source(location)
    ):
        raise Error(f"The source {shown_source(location)} needs a name: add AS and one")
    return name
