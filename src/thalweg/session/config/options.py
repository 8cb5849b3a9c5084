"""The keywords of `connect`."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from difflib import get_close_matches
from typing import Any, Literal

from thalweg.cascades import Rule
from thalweg.errors import Error
from thalweg.optimizer import CostModel
from thalweg.optimizer.pins import Pin
from thalweg.secrecy import is_harmless, is_plain, shown


@dataclass(frozen=True)
class Options:
    time_zone: str | None = None  # the machine's, by default
    timeout: float | None = None  # seconds for one query, the reading of its result included
    memory_limit: str | None = None  # as DuckDB writes it, such as "2GB"
    threads: int | None = None
    temp_directory: str | os.PathLike[str] | None = None
    database: str | os.PathLike[str] | None = None  # a .duckdb file that keeps local tables

    # For each database, unless `attach` says otherwise
    max_connections: int = 4
    connect_timeout: float = 10.0

    # The optimizer
    pushdown: Literal["cost", "most", "none"] = "cost"
    rules: Sequence[Rule] = ()  # beside the built-in ones
    disabled_rules: Collection[str] = ()
    pin: Pin = None
    cost_model: type[CostModel] = CostModel

    def __post_init__(self) -> None:
        if self.pushdown not in ("cost", "most", "none"):
            given = shown(self.pushdown)
            raise Error(f"pushdown must be 'cost', 'most' or 'none', not {given!r}")


SESSION_OPTIONS = (
    "time_zone",
    "timeout",
    "pushdown",
    "rules",
    "disabled_rules",
    "pin",
    "cost_model",
)
"""Those that each session has for itself. The others belong to what sessions share."""


def known_options(options: Mapping[str, Any], holder: Any) -> dict[str, Any]:
    """The options, once each is known to be a field of the dataclass, with a value that fits."""
    names = [field.name for field in fields(holder)]
    for name, value in options.items():
        if name not in names:
            raise Error(f"There is no option named {shown(name)}. {nearest(name, names)}")
        unset = value is None and getattr(holder, name, False) is None
        if name in _CHECKS and not unset and not _CHECKS[name][1](value):
            raise Error(f"{name} must be {_CHECKS[name][0]}")
    return dict(options)


def nearest(written: str, choices: Iterable[str]) -> str:
    choices = list(choices)
    for choice in get_close_matches(written.lower(), choices, n=1):
        return f"Did you mean {choice}?"
    return f"The choices are {', '.join(choices)}" if choices else "There are none"


def _are_texts(values: Any) -> bool:
    return all(isinstance(value, str) for value in values)


def _is_plain_text(value: Any) -> bool:
    """DuckDB quotes a setting that it refuses."""
    return isinstance(value, str) and is_plain(value.removesuffix("%"))


def _is_database_file(value: Any) -> bool:
    """An address given here would be quoted in DuckDB's error, or become the name of a new file."""
    if not isinstance(value, str | os.PathLike):
        return False
    path = os.fsdecode(value)
    if "://" in path:
        return False
    is_new_file = path.endswith(".duckdb") and is_harmless(os.path.dirname(path))
    return path == ":memory:" or is_new_file or is_harmless(path)


_SECONDS = "a number of seconds above 0", lambda v: type(v) in (int, float) and 0 < v < 1e9
_COUNT = "a whole number, at least 1", lambda v: type(v) is int and v >= 1
_PATH = "a path", lambda v: isinstance(v, str | os.PathLike) and "\0" not in os.fsdecode(v)
_CHECKS: dict[str, tuple[str, Callable[[Any], bool]]] = {
    **dict.fromkeys(("timeout", "connect_timeout"), _SECONDS),
    **dict.fromkeys(("threads", "max_connections"), _COUNT),
    "database": (
        "the path of a .duckdb file. Another database is attached as a source, under a name",
        _is_database_file,
    ),
    "temp_directory": (
        "the path of a folder",
        lambda v: _PATH[1](v) and is_harmless(os.fsdecode(v)),
    ),
    "time_zone": ("the name of a zone, such as 'Europe/Paris'", _is_plain_text),
    "memory_limit": ("a size with its unit, such as '2GB'", _is_plain_text),
    "disabled_rules": (
        "a list of rules' names",
        lambda v: isinstance(v, Collection) and not isinstance(v, str) and _are_texts(v),
    ),
    "rules": (
        "a list of rules, each made with @rule",
        lambda v: isinstance(v, Sequence) and all(isinstance(rule, Rule) for rule in v),
    ),
    "cost_model": (
        "a subclass of CostModel, and not an instance",
        lambda v: isinstance(v, type) and issubclass(v, CostModel),
    ),
    "settings": (
        "a mapping from names to strings",
        lambda v: isinstance(v, Mapping) and _are_texts([*v, *v.values()]),
    ),
    "visible": (
        "a list of folders, or a mapping from each to its name in the cluster",
        lambda v: (
            isinstance(v, list | tuple | Mapping)
            and all(map(_PATH[1], v))
            and (not isinstance(v, Mapping) or _are_texts(v.values()))
        ),
    ),
    "types": (
        'a mapping from "table.column", in quotes, to a DuckDB type',
        lambda v: isinstance(v, Mapping) and _are_texts([*v, *v.values()]),
    ),
}
