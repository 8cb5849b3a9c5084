"""JSON and JSON Lines files as one table."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from shutil import copyfileobj

import duckdb

from thalweg.engines.duckdb.files.inference import Inference, check_named_columns
from thalweg.engines.duckdb.files.listing import literally, partition_keys
from thalweg.engines.duckdb.files.options import Options
from thalweg.engines.duckdb.files.spellings import TEMPORAL
from thalweg.engines.duckdb.files.text import duckdb_decodes, encoding_of, open_text, private_copy
from thalweg.engines.duckdb.instance import Instance
from thalweg.engines.duckdb.quoting import identifier, table_function
from thalweg.engines.duckdb.sources import Contents

SCAN_FACTOR = 12.0
_GUESSED_FROM_TEXT = {"DATE", "TIME", "TIMESTAMP", "TIMESTAMP WITH TIME ZONE"}


def open_json(
    instance: Instance, paths: Sequence[str], options: Options, cleanup: ExitStack
) -> Contents:
    keys = partition_keys(paths) if options.hive_partitioning else []
    readable = literally(_as_utf8(instance, path, options, cleanup) for path in paths)
    try:
        types = _types(instance, readable, options)
    except duckdb.InvalidInputException:
        for path in paths:  # a wrong encoding has a better message than DuckDB's
            with open_text(path, encoding_of(path, options.encoding)) as text:
                while text.read(1 << 20):
                    pass
        raise
    check_named_columns(options, list(types))
    for name, type in types.items():
        if name in options.types or type in _GUESSED_FROM_TEXT:
            types[name] = "VARCHAR"
    source = table_function(
        "read_json",
        readable,
        columns=types,
        format="auto",
        records="auto" if list(types) == ["json"] else "true",
        maximum_object_size=options.max_line_size,
        hive_partitioning=bool(keys),
    )
    texts = {name: TEMPORAL for name, type in types.items() if type == "VARCHAR"}
    if typed := Inference(instance, source, options).conversions(texts):
        replaced = ", ".join(f"{sql} AS {identifier(name)}" for name, sql in typed.items())
        source = f"(SELECT * REPLACE ({replaced}) FROM {source})"
    return Contents(instance, source, SCAN_FACTOR)


def _as_utf8(instance: Instance, path: str, options: Options, cleanup: ExitStack) -> str:
    encoding = encoding_of(path, options.encoding)
    if duckdb_decodes(path, encoding):
        return path
    copy = private_copy(instance, path, "decoded.json", cleanup)
    with open_text(path, encoding) as text, copy.open("w", encoding="utf-8") as out:
        copyfileobj(text, out)
    return str(copy)


def _types(instance: Instance, paths: Sequence[str], options: Options) -> dict[str, str]:
    """From every record of every file. Only ISO dates are recognized, so none is misread."""

    def detect(**extra: object) -> dict[str, str]:
        source = table_function(
            "read_json",
            paths,
            sample_size=-1,
            maximum_sample_files=-1,
            dateformat="%Y-%m-%d",
            timestampformat="iso",
            maximum_object_size=options.max_line_size,
            hive_partitioning=False,
            **extra,
        )
        return instance.columns(source)

    types = detect()
    if list(types) == ["json"] and types["json"].startswith("MAP("):  # many keys, or rare ones
        return detect(map_inference_threshold=-1, field_appearance_threshold=0)
    return types
