"""JSON and JSON Lines files as one table."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import compress

import duckdb

from thalweg.cancellation import checkpoint
from thalweg.engines.duckdb.files.inference import Inference, check_named_columns
from thalweg.engines.duckdb.files.listing import hive, literally
from thalweg.engines.duckdb.files.options import Options
from thalweg.engines.duckdb.files.spellings import NUMBERS, TEMPORAL, Spelling
from thalweg.engines.duckdb.files.text import duckdb_decodes, encoding_of, open_text, private_copy
from thalweg.engines.duckdb.instance import Instance
from thalweg.engines.duckdb.quoting import identifier, table_function
from thalweg.engines.duckdb.sources import Contents
from thalweg.errors import SourceError

SCAN_FACTOR = 12.0
_DETECTION = {  # from every record of every file, knowing only ISO dates so that none is misread
    "sample_size": -1,
    "maximum_sample_files": -1,
    "dateformat": "%Y-%m-%d",
    "timestampformat": "iso",
}
_NO_MAPS = {"map_inference_threshold": -1, "field_appearance_threshold": 0}
_NAIVE = re.compile(r"\bTIMESTAMP(?=[,)\[])")
_ZONED = r':\d\d(\.\d+)?(Z|[+-]\d\d(:?\d\d)?)"'
_FROM_TEXT = {"VARCHAR", "DATE", "TIME", "TIMESTAMP", "TIMESTAMP WITH TIME ZONE"}


def open_json(
    instance: Instance, paths: Sequence[str], options: Options, cleanup: ExitStack
) -> Contents:
    read = partial(
        table_function,
        "read_json",
        literally(_as_utf8(instance, path, options, cleanup) for path in paths),
        maximum_object_size=options.max_line_size,
        **hive(keys := options.partitions(paths)),
    )
    try:
        source = read(**_DETECTION)
        types = instance.columns(source)
    except duckdb.InvalidInputException as error:
        if "maximum_object_size" in str(error):
            raise SourceError("a record is too long. Pass max_line_size= in bytes") from None
        _decode(paths, options)  # a wrong encoding has a better message than DuckDB's
        raise
    if types.get("json", "").startswith("MAP(") and types.keys() - keys == {"json"}:
        source = read(**_DETECTION, **_NO_MAPS)  # the records have many keys, or rare ones
        types = instance.columns(source)

    check_named_columns(options, list(types))
    stored = {name: type for name, type in types.items() if name not in keys}
    texts = [n for n, type in stored.items() if n in options.types or type in _FROM_TEXT]
    offered: dict[str, Sequence[Spelling]] = dict.fromkeys([*texts, *options.types], TEMPORAL)
    if _has_renamed_keys(stored):
        source = _replacing(source, {name: f"{identifier(name)}::VARCHAR" for name in texts})
    else:  # so that no query detects them again
        records = "auto" if list(stored) == ["json"] else "true"
        read = partial(read, format="auto", records=records)
        long_numbers = _with_long_numbers(instance, read(columns=stored), stored)
        stored |= dict.fromkeys([*texts, *long_numbers], "VARCHAR")
        source = read(columns=stored | _with_nested_zones(instance, read, stored))
        offered |= dict.fromkeys(long_numbers, NUMBERS)
    typed = Inference(instance, source, options).conversions(offered)
    return Contents(instance, _replacing(source, typed), SCAN_FACTOR)


def _with_long_numbers(instance: Instance, source: str, types: dict[str, str]) -> list[str]:
    """DuckDB reads an integer past 64 bits as a DOUBLE, which rounds it."""
    doubles = [name for name, type in types.items() if type == "DOUBLE"]
    return _where_any(instance, source, doubles, f"abs({{0}}) >= {2**53}")


def _with_nested_zones(
    instance: Instance, read: Callable[..., str], types: dict[str, str]
) -> dict[str, str]:
    """Other types for the columns inside which DuckDB would drop the zone of an instant."""
    nested = [name for name, type in types.items() if _NAIVE.search(type)]
    as_text = read(columns=types | dict.fromkeys(nested, "JSON"))
    zoned = _where_any(instance, as_text, nested, f"regexp_matches({{0}}, '{_ZONED}')")
    return {name: _NAIVE.sub("TIMESTAMPTZ", types[name]) for name in zoned}


def _where_any(instance: Instance, source: str, names: list[str], test: str) -> list[str]:
    """The columns that have a value, {0}, which passes the test."""
    if not names:
        return []
    tests = ", ".join(f"bool_or({test.replace('{0}', identifier(name))})" for name in names)
    [passed] = instance.run(f"SELECT {tests} FROM {source}")
    return [*compress(names, passed)]


def _replacing(source: str, values: dict[str, str]) -> str:
    replaced = ", ".join(f"{sql} AS {identifier(name)}" for name, sql in values.items())
    return f"(SELECT * REPLACE ({replaced}) FROM {source})" if values else source


def _has_renamed_keys(types: dict[str, str]) -> bool:
    """Whether detection may have renamed a key: "A" beside "a" becomes A_1.

    Under its new name, a reader that is given the columns would not find it.
    """
    names = " ".join([*types, *types.values()]).replace('"', " ").replace("(", " ").split()
    stems = {found[1].lower() for name in names if (found := re.fullmatch(r"(.+)_\d+", name))}
    return any(name.lower() in stems for name in names)


def _decode(paths: Sequence[str], options: Options) -> None:
    for path in paths:
        with open_text(path, encoding_of(path, options.encoding)) as text:
            while text.read(1 << 20):
                checkpoint()


def _as_utf8(instance: Instance, path: str, options: Options, cleanup: ExitStack) -> str:
    encoding = encoding_of(path, options.encoding)
    if duckdb_decodes(path, encoding):
        return path
    copy = private_copy(instance, path, "decoded.json", cleanup)
    with open_text(path, encoding) as text, copy.open("w", encoding="utf-8") as out:
        while piece := text.read(1 << 20):
            checkpoint()
            out.write(piece)
    return str(copy)
