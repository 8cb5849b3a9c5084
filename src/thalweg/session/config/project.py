"""thalweg.toml: a project's sources, views and options."""

from __future__ import annotations

import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

from thalweg.engines.locations import JDBC, has_keywords, trimmed
from thalweg.errors import Error
from thalweg.secrecy import shown
from thalweg.session.config import settings
from thalweg.session.config.options import Options, known_options, nearest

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

    @property
    def source_names(self) -> list[str]:
        return list(self._sections.get("sources", {}))

    def source(self, name: str) -> tuple[object, dict[str, Any]]:
        """Its location and its options. Only now must its environment variables be set."""
        written = self._sections["sources"][name]
        options = {}
        if isinstance(written, dict):
            for key, value in written.items():
                with self.blaming("sources", name, key):
                    options[key] = _expanded(value)
        with self.blaming("sources", name):
            location = (
                options.pop("location", None) if isinstance(written, dict) else _expanded(written)
            )
            return self._located(location), options

    @property
    def views(self) -> Mapping[str, object]:
        """The query of each view, as it was written."""
        views: Mapping[str, object] = self._sections.get("views", {})
        return views

    def _located(self, location: object) -> object:
        """A path starts from the file's own folder."""
        if isinstance(location, list) and location:
            return [self._located(item) for item in location]
        if not isinstance(location, str):
            raise Error('It needs a URL or a path in quotes, alone or as location = "..."')
        if "://" in location or trimmed(location).startswith(JDBC):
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
