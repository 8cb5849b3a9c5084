"""What a user may say about a file."""

from __future__ import annotations

import codecs
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from thalweg.engines.duckdb.files.storage.listing import partition_types
from thalweg.errors import SourceError
from thalweg.secrecy import shown, shown_in_repr

_SUFFIXES = {
    "parquet": (".parquet", ".parq", ".pq"),
    "csv": (".csv", ".tsv", ".tab", ".psv", ".txt"),
    "json": (".json", ".jsonl", ".ndjson"),
    "excel": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
    "duckdb": (".duckdb", ".ddb"),
}
_COMPRESSED = (".gz", ".zst", ".bz2")

_ANY_TABLE = {"hive_partitioning", "filesystem", "storage_options"}
_TYPED = _ANY_TABLE | {"types", "date_format"}
_GRID = _TYPED | {"header", "skip", "footer", "null", "all_varchar", "decimal_separator"}
_DIALECT = {"delimiter", "quote", "escape", "comment", "null_padding"}
_APPLICABLE = {
    "parquet": _ANY_TABLE,
    "csv": _GRID | _DIALECT | {"encoding", "max_line_size", "keep_empty_rows"},
    "json": _TYPED | {"encoding", "max_line_size"},
    "excel": _GRID | {"sheet"},
    "duckdb": set[str](),
}


class File:
    """A path, a glob or a list of paths, with the options to read it by.

    >>> File("returns.csv", date_format="%d/%m/%Y")
    File('returns.csv', date_format=...)
    """

    def __init__(
        self, path: str | os.PathLike[str] | Sequence[str | os.PathLike[str]], **options: Any
    ) -> None:
        self.path = path
        self.options = options

    def __eq__(self, other: object) -> bool:
        return isinstance(other, File) and vars(self) == vars(other)

    def __repr__(self) -> str:
        """Values are left out, since some are secrets."""
        path: object = shown_in_repr(self.path)
        if isinstance(self.path, list | tuple):
            path = list(map(shown_in_repr, self.path))
        return f"File({path!r}{''.join(f', {shown(name)}=...' for name in self.options)})"


@dataclass(frozen=True, repr=False)
class Options:
    format: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    quote: str = '"'
    escape: str | None = None
    comment: str | None = None
    max_line_size: int | None = None
    sheet: str | int | None = None
    skip: int | None = None
    footer: int | None = None
    header: bool | None = None
    null_padding: bool = False
    keep_empty_rows: bool | None = None
    null: str | Sequence[str] = ()
    all_varchar: bool = False
    types: Mapping[str, str] = field(default_factory=dict)
    decimal_separator: str | None = None
    date_format: str | Mapping[str, str] | None = None
    hive_partitioning: bool = True
    filesystem: Any = None
    storage_options: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Options:
        known = [option.name for option in fields(cls)]
        for name, value in given.items():
            if name not in known:
                raise SourceError(
                    f"no reader option is named {shown(name)}. Try {', '.join(known)}"
                )
            expected, holds = _CHECKS[name]
            if not holds(value):
                raise SourceError(f"the reader option {name} must be {expected}")
        return cls(**given)

    @property
    def nulls(self) -> Sequence[str]:
        return [self.null] if isinstance(self.null, str) else self.null

    def partitions(self, paths: Sequence[str]) -> dict[str, str]:
        """The type to read each partition column in. A declared type is reached from text."""
        found = partition_types(paths) if self.hive_partitioning else {}
        return {
            key: "VARCHAR" if self.all_varchar or key in self.types else type
            for key, type in found.items()
        }

    def format_of(self, path: str) -> str:
        """The format to read a file in, once every option that was set is known to apply to it."""
        format = self.format or format_by_name(path)
        if format is None:
            raise SourceError(f"the name {path} shows no format. Pass format={_FORMATS}")
        for name, default in vars(Options(self.format)).items():
            if getattr(self, name) != default and name not in _APPLICABLE[format]:
                raise SourceError(f"the option {name} does not apply to {format} files")
        return format


def format_by_name(path: str) -> str | None:
    stem, suffix = os.path.splitext(path.lower())
    if suffix in _COMPRESSED:
        suffix = os.path.splitext(stem)[1]
    return next((format for format, suffixes in _SUFFIXES.items() if suffix in suffixes), None)


def _is_encoding(name: Any) -> bool:
    try:
        return bool(codecs.lookup(name))
    except (LookupError, TypeError):
        return False


def _are_texts(values: Any) -> bool:
    return isinstance(values, list | tuple) and all(isinstance(value, str) for value in values)


def _is_text_by_column(value: Any) -> bool:
    return isinstance(value, Mapping) and _are_texts([*value, *value.values()])


_FORMATS = " or ".join(map(repr, _SUFFIXES))
_CHARACTER = "one character", lambda v: isinstance(v, str) and len(v) == 1 and v not in "\r\n"
_FLAG = "True or False", lambda v: isinstance(v, bool)
_COUNT = "a whole number", lambda v: type(v) is int and v >= 0
_CHECKS: dict[str, tuple[str, Any]] = {
    **dict.fromkeys(("delimiter", "escape", "comment"), _CHARACTER),
    **dict.fromkeys(("header", "null_padding", "all_varchar", "hive_partitioning"), _FLAG),
    **dict.fromkeys(("skip", "footer", "max_line_size"), _COUNT),
    "keep_empty_rows": _FLAG,
    "format": (_FORMATS, lambda v: v in list(_SUFFIXES)),
    "encoding": ("the name of an encoding, such as 'cp1252'", _is_encoding),
    "quote": ("one character, or '' for none", lambda v: v == "" or _CHARACTER[1](v)),
    "sheet": ("a name, or a position from 0", lambda v: isinstance(v, str) or _COUNT[1](v)),
    "null": ("a string or a list of strings", lambda v: isinstance(v, str) or _are_texts(v)),
    "types": ("a dict from column names to DuckDB types", _is_text_by_column),
    "decimal_separator": ("'.' or ','", lambda v: v in (".", ",")),
    "date_format": (
        "a strptime format, or a dict of them by column",
        lambda v: isinstance(v, str) or _is_text_by_column(v),
    ),
    "filesystem": (
        "a pyarrow or fsspec file system",
        lambda v: hasattr(v, "open_input_file") or hasattr(v, "cat_file"),
    ),
    "storage_options": ("a dict", lambda v: isinstance(v, Mapping)),
}
