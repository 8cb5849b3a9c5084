"""thalweg.toml: a project's sources, views and options."""

from __future__ import annotations

import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from thalweg.binder import Statement, parse
from thalweg.engines.duckdb.quoting import identifier
from thalweg.engines.locations import JDBC, has_keywords
from thalweg.errors import Error
from thalweg.secrecy import shown
from thalweg.session.catalog.session_catalog import Deferred
from thalweg.session.config import settings
from thalweg.session.config.options import Options, known_options, nearest
from thalweg.session.sql_text.error_positions import concealing

if TYPE_CHECKING:
    from thalweg.session.session import Session

_SECTIONS = ("sources", "views", "options")
_VARIABLE = re.compile(r"\$\$(?=\{)|\$\{(\w+)(?::-([^}]*))?\}")


class Project:
    """Every mistake in the file is reported with its key."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = Path(path)
        try:
            self._sections = tomllib.loads(self._path.read_text("utf-8-sig"))
        except OSError as error:
            raise Error(f"Cannot read {shown(path)}: {error.strerror}") from None
        except ValueError as error:
            raise Error(f"{path}: {error}") from None
        for name, section in self._sections.items():
            with self.blaming(name):
                if name not in _SECTIONS:
                    raise Error(f"There is no such section. {nearest(name, _SECTIONS)}")
                if not isinstance(section, dict):
                    raise Error(f"It must be a section: [{name}]")

    @contextmanager
    def blaming(self, *key: str) -> Iterator[None]:
        try:
            yield
        except Error as error:
            raise type(error)(f"{self._path}: {'.'.join(map(shown, key))}: {error}") from None

    @contextmanager
    def _blaming_view(self, name: str, sql: str) -> Iterator[None]:
        with self.blaming("views", name), concealing(sql):
            yield

    def options(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for name, written in self._sections.get("options", {}).items():
            with self.blaming("options", name):
                if name in ("rules", "cost_model"):
                    raise Error("It can only be given in Python")
                found |= known_options({name: _expanded(written)}, Options)
                if name in ("database", "temp_directory"):
                    found[name] = self._located(found[name])
                Options(**found)
                if name in ("time_zone", "memory_limit"):
                    settings.check(name, found[name])
        return found

    def apply(self, session: Session) -> None:
        """Add its sources and views, except those whose names the session has already."""
        for name, location, options in self._sources(session):
            with self.blaming("sources", name):
                session.attach(name, location, **options)
        for name, definition in self._views():
            if not session.source_named(name):
                blaming = partial(self._blaming_view, name, definition.text)
                session.catalog.defer(Deferred(name, definition, blaming))
            elif name in self._sections.get("sources", {}):
                with self.blaming("views", name):
                    raise Error("A source has that name")

    def _sources(self, session: Session) -> Iterator[tuple[str, object, dict[str, Any]]]:
        for name, written in self._sections.get("sources", {}).items():
            if session.source_named(name):
                continue
            options = {}
            for key, value in (written if isinstance(written, dict) else {"": written}).items():
                with self.blaming("sources", name, *filter(None, [key])):
                    options[key or "location"] = _expanded(value)
            with self.blaming("sources", name):
                location = self._located(options.pop("location", None))
            yield name, location, options

    def _views(self) -> Iterator[tuple[str, Statement]]:
        """Each one's CREATE VIEW."""
        for name, query in self._sections.get("views", {}).items():
            with self._blaming_view(name, str(query)):
                found = parse(query) if isinstance(query, str) else []
                if [statement.kind for statement in found] != ["query"]:
                    raise Error("It must be one query, in quotes")
                yield name, parse(f"CREATE VIEW {identifier(name)} AS {found[0].text}")[0]

    def _located(self, location: object) -> object:
        """A path starts from the file's own folder."""
        if isinstance(location, list) and location:
            return [self._located(item) for item in location]
        if not isinstance(location, str):
            raise Error('It needs a URL or a path in quotes, alone or as location = "..."')
        if "://" in location or location.startswith(JDBC):
            return location
        path = str(self._path.absolute().parent / os.path.expanduser(location))
        return location if has_keywords(location) and not os.path.exists(path) else path


def _expanded(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _expanded(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_expanded(item) for item in value]
    return _VARIABLE.sub(_variable, value) if isinstance(value, str) else value


def _variable(found: re.Match[str]) -> str:
    name, default = found.groups()
    if name is None:
        return "$"
    value = os.environ.get(name, default)
    if value is None:
        raise Error(f"The environment variable {name} is not set")
    before, after = found.string[: found.start()], found.string[found.end() :]
    if has_keywords(found.string) and before.endswith(("=", "='")):
        escaped = re.sub(r"[\s'\\]", r"\\\g<0>", value)
        return escaped or ("''" if before.endswith("=") else "")
    in_login = "://" in before and "@" not in before and "@" in after
    in_query = "://" in before and "?" in before and before.endswith("=")
    return quote(value, safe="") if in_login or in_query else value
