"""The keywords of `connect`."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from difflib import get_close_matches
from typing import Any, Literal, NamedTuple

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
    remember: bool = True  # whether actual rows and times inform later plans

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
    """Check that each option is a field of the dataclass `holder`, and that its value is valid."""
    names = [field.name for field in fields(holder)]
    for name, value in options.items():
        if name not in names:
            raise Error(f"There is no option named {shown(name)}. {nearest(name, names)}")
        is_default_none = value is None and getattr(holder, name, False) is None
        check = _CHECKS.get(name)
        if check and not is_default_none and not check.accepts(value):
            raise Error(f"{name} must be {check.expected}")
    return dict(options)


def nearest(written: str, choices: Iterable[str]) -> str:
    """A sentence for an error: the choice that was probably meant, or else all of them."""
    choices = list(choices)
    if close := get_close_matches(written.lower(), choices, n=1):
        return f"Did you mean {close[0]}?"
    return f"The choices are {', '.join(choices)}" if choices else "There are none"


def _are_texts(values: Any) -> bool:
    return all(isinstance(value, str) for value in values)


def _is_plain_text(value: Any) -> bool:
    """DuckDB repeats a refused setting in its error, so the value must not look like a secret."""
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


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike) and "\0" not in os.fsdecode(value)


class _Check(NamedTuple):
    expected: str  # completes "The option must be ..."
    accepts: Callable[[Any], bool]


_SECONDS = _Check("a number of seconds above 0", lambda v: type(v) in (int, float) and 0 < v < 1e9)
_COUNT = _Check("a whole number, at least 1", lambda v: type(v) is int and v >= 1)
_CHECKS = {
    "timeout": _SECONDS,
    "connect_timeout": _SECONDS,
    "threads": _COUNT,
    "remember": _Check("True or False", lambda v: type(v) is bool),
    "max_connections": _COUNT,
    "database": _Check(
        "the path of a .duckdb file. Another database is attached as a source, under a name",
        _is_database_file,
    ),
    "temp_directory": _Check(
        "the path of a folder",
        lambda v: _is_path(v) and is_harmless(os.fsdecode(v)),
    ),
    "time_zone": _Check("the name of a zone, such as 'Europe/Paris'", _is_plain_text),
    "memory_limit": _Check("a size with its unit, such as '2GB'", _is_plain_text),
    "disabled_rules": _Check(
        "a list of rules' names",
        lambda v: isinstance(v, Collection) and not isinstance(v, str) and _are_texts(v),
    ),
    "rules": _Check(
        "a list of rules, each made with @rule",
        lambda v: isinstance(v, Sequence) and all(isinstance(rule, Rule) for rule in v),
    ),
    "cost_model": _Check(
        "a subclass of CostModel, and not an instance",
        lambda v: isinstance(v, type) and issubclass(v, CostModel),
    ),
    "settings": _Check(
        "a mapping from names to strings",
        lambda v: isinstance(v, Mapping) and _are_texts([*v, *v.values()]),
    ),
    "visible": _Check(
        "a list of folders, or a mapping from each to its name in the cluster",
        lambda v: (
            isinstance(v, list | tuple | Mapping)
            and all(map(_is_path, v))
            and (not isinstance(v, Mapping) or _are_texts(v.values()))
        ),
    ),
    "types": _Check(
        'a mapping from "table.column", in quotes, to a DuckDB type',
        lambda v: isinstance(v, Mapping) and _are_texts([*v, *v.values()]),
    ),
}
