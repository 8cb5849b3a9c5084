"""CSV files as one table: united by column name, without empty rows, and typed."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack

import duckdb

from thalweg.engines.duckdb.files.delimited import DelimitedFile, Shape
from thalweg.engines.duckdb.files.inference import Inference, check_named_columns
from thalweg.engines.duckdb.files.listing import literally, partition_keys
from thalweg.engines.duckdb.files.options import Options
from thalweg.engines.duckdb.files.spellings import EVERY
from thalweg.engines.duckdb.instance import Instance
from thalweg.engines.duckdb.quoting import constant, identifier, table_function
from thalweg.engines.duckdb.sources import Contents
from thalweg.errors import SourceError

SCAN_FACTOR = 8.0


def open_csv(
    instance: Instance, paths: Sequence[str], options: Options, cleanup: ExitStack
) -> Contents:
    files = [DelimitedFile(instance, path, options) for path in paths]
    return open_grids(instance, files, options, cleanup)


def open_grids(
    instance: Instance, files: Sequence[DelimitedFile], options: Options, cleanup: ExitStack
) -> Contents:
    if not any(file.layout for file in files):
        raise SourceError(f"{files[0].name} is empty, so it has no columns")
    keys = partition_keys([file.path for file in files]) if options.hive_partitioning else []
    for file in files:
        if not file.readable:
            file.tidy(cleanup)
    try:
        text, rows = _united(instance, files, keys, options)
    except duckdb.InvalidInputException:  # a line of spaces, mixed line ends, a ragged row
        for file in files:
            file.tidy(cleanup)
        text, rows = _united(instance, files, keys, options)

    names = list(instance.columns(text))
    check_named_columns(options, names)
    inference = Inference(instance, text, options, files[0].dialect.delimiter)
    typed = inference.conversions(
        {name: () if options.all_varchar and name not in options.types else EVERY for name in names}
    )
    columns = ", ".join(f"{typed.get(n, identifier(n))} AS {identifier(n)}" for n in names)
    return Contents(instance, f"(SELECT {columns} FROM {text})", SCAN_FACTOR, rows)


def _united(
    instance: Instance, files: Sequence[DelimitedFile], keys: Sequence[str], options: Options
) -> tuple[str, int]:
    """The files as one relation of text columns, and its size. Every line of them is checked."""
    shapes: dict[Shape, list[str]] = {}
    for file in files:
        if file.layout:
            shapes.setdefault(file.shape(file.layout), []).append(file.path)
    parts = [_part(instance, shape, paths, keys, options) for shape, paths in shapes.items()]
    union = " UNION ALL BY NAME ".join(query for query, _ in parts)
    return f"({union})", sum(rows for _, rows in parts)


def _part(
    instance: Instance, shape: Shape, paths: Sequence[str], keys: Sequence[str], options: Options
) -> tuple[str, int]:
    fields = {f"#{at}": name for at, name in enumerate(shape.names)}
    source = table_function(
        "read_csv",
        literally(paths),
        auto_detect=False,
        columns=dict.fromkeys(fields, "VARCHAR"),
        header=shape.header,
        delim=shape.dialect.delimiter,
        quote=shape.dialect.quote,
        escape=shape.dialect.escape,
        max_line_size=options.max_line_size,
        hive_partitioning=bool(keys),
        hive_types_autocast=False,
    )
    noise = _noise(fields)
    [(rows, noisy, *filled)] = instance.run(
        f"SELECT count(*), count_if({noise}),"
        f" {', '.join(f'count({identifier(field)})' for field in fields)} FROM {source}"
    )
    columns = {
        name or f"column{at}": identifier(field)
        for at, (field, name) in enumerate(fields.items())
        if name or filled[at]  # a margin has neither name nor values
    }
    taken = {name.lower() for name in columns}
    columns |= {key: identifier(key) for key in keys if key.lower() not in taken}
    if nulls := [options.null] if isinstance(options.null, str) else options.null:
        columns = {
            name: f"CASE WHEN {sql} NOT IN {constant(nulls)} THEN {sql} END"
            for name, sql in columns.items()
        }
    selected = ", ".join(f"{sql} AS {identifier(name)}" for name, sql in columns.items())
    where = f" WHERE NOT ({noise})" if noisy else ""
    return f"SELECT {selected} FROM {source}{where}", rows - (noisy or 0)


def _noise(fields: dict[str, str]) -> str:
    """A condition for empty rows, and for the header again where files were joined end to end."""
    cells = [f"coalesce(trim({identifier(field)}, ' \t\ufeff'), '')" for field in fields]
    empty = " AND ".join(f"{cell} = ''" for cell in cells)
    named = zip(cells, fields.values(), strict=True)
    header = " AND ".join(f"{cell} = {constant(name)}" for cell, name in named)
    return f"CASE WHEN {empty} THEN true WHEN {header if len(cells) > 1 else 'false'} THEN true ELSE false END"
