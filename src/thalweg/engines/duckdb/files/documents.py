"""JSON and JSON Lines files as one table."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial

import duckdb

from thalweg.cancellation import checkpoint
from thalweg.engines.duckdb.files.inference import Inference, check_named_columns
from thalweg.engines.duckdb.files.listing import hive, literally
from thalweg.engines.duckdb.files.options import Options
from thalweg.engines.duckdb.files.spellings import TEMPORAL
from thalweg.engines.duckdb.files.text import duckdb_decodes, encoding_of, open_text, private_copy
from thalweg.engines.duckdb.instance import Instance
from thalweg.engines.duckdb.quoting import identifier, table_function
from thalweg.engines.duckdb.sources import Contents

SCAN_FACTOR = 12.0
_DETECTION = {  # from every record of every file, knowing only ISO dates so that none is misread
    "sample_size": -1,
    "maximum_sample_files": -1,
    "dateformat": "%Y-%m-%d",
    "timestampformat": "iso",
}
_NO_MAPS = {"map_inference_threshold": -1, "field_appearance_threshold": 0}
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
    except duckdb.InvalidInputException:
        _decode(paths, options)  # a wrong encoding has a better message than DuckDB's
        raise
    if types.get("json", "").startswith("MAP(") and types.keys() - keys == {"json"}:
        source = read(**_DETECTION, **_NO_MAPS)  # the records have many keys, or rare ones
        types = instance.columns(source)

    check_named_columns(options, list(types))
    stored = {name: type for name, type in types.items() if name not in keys}
    texts = [n for n, type in stored.items() if n in options.types or type in _FROM_TEXT]
    if _has_renamed_keys(stored):
        source = _replacing(source, {name: f"{identifier(name)}::VARCHAR" for name in texts})
    else:  # so that no query detects them again
        records = "auto" if list(stored) == ["json"] else "true"
        source = read(
            columns=stored | dict.fromkeys(texts, "VARCHAR"), format="auto", records=records
        )
    offered = dict.fromkeys([*texts, *options.types], TEMPORAL)
    typed = Inference(instance, source, options).conversions(offered)
    return Contents(instance, _replacing(source, typed), SCAN_FACTOR)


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
