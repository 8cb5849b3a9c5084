"""CSV files as one table: united by column name, without empty rows, and typed."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial

import duckdb

from thalweg.engines.duckdb.files.column_types.inference import Inference, check_named_columns
from thalweg.engines.duckdb.files.column_types.value_formats import DATED, EVERY, TEMPORAL
from thalweg.engines.duckdb.files.options import Options
from thalweg.engines.duckdb.files.storage.listing import hive
from thalweg.engines.duckdb.files.tabular.csv_file import DelimitedFile, Shape
from thalweg.engines.duckdb.instance import Instance, cause_of
from thalweg.engines.duckdb.quoting import constant, identifier
from thalweg.engines.duckdb.sources import Contents
from thalweg.errors import SourceError

SCAN_FACTOR = 8.0
_NO_TEXT = "\x01\x02"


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
    for file in files:
        file.refuse_other_rows()
    keys = options.partitions([file.path for file in files])
    text, rows = _checked(instance, files, keys, options, cleanup)
    types = instance.columns(text)
    check_named_columns(options, names := list(types))
    wanted = options.types if options.all_varchar else names
    inference = Inference(instance, text, options, files[0].dialect.delimiter)
    texts = set.intersection(*(file.text_columns for file in files)) - options.types.keys()
    # An export writes intervals as text cells.
    in_text_cells = TEMPORAL if all(file.is_signed for file in files) else DATED
    typed = inference.conversions(
        {n: in_text_cells if n in texts else EVERY for n in wanted if types[n] == "VARCHAR"}
    )
    if inference.has_late_mismatch:
        for file in files:
            file.refuse_late_header()
    has_words_or_gaps = any(inference.counts.get(name) != rows for name in names)
    for file in files:
        file.refuse_late_subtotals(inference.sizes, instance.run if has_words_or_gaps else None)
    columns = ", ".join(f"{typed.get(n, identifier(n))} AS {identifier(n)}" for n in names)
    return Contents(instance, f"(SELECT {columns} FROM {text})", SCAN_FACTOR, rows)


def _checked(
    instance: Instance,
    files: Sequence[DelimitedFile],
    keys: dict[str, str],
    options: Options,
    cleanup: ExitStack,
) -> tuple[str, int]:
    """Where DuckDB stops at a line, the files are tidied, which mends the line or refuses it."""
    for file in files:
        if not file.readable:
            file.tidy(instance, cleanup)
    with suppress(duckdb.InvalidInputException):
        return _united(instance, files, keys, options)
    for file in files:
        file.tidy(instance, cleanup)
    try:
        return _united(instance, files, keys, options)
    except duckdb.InvalidInputException as error:
        name = next((file.name for file in files if file.path in str(error)), files[0].name)
        raise SourceError(
            f"{name}: {cause_of(error)}\nMend the line, or pass quote=, escape= or max_line_size="
        ) from error


def _united(
    instance: Instance, files: Sequence[DelimitedFile], keys: dict[str, str], options: Options
) -> tuple[str, int]:
    """The files as one relation of text columns, and its size. Every line of them is checked."""
    shapes: dict[Shape, list[DelimitedFile]] = {}
    for file in files:
        if file.layout:
            shapes.setdefault(file.shape(file.layout), []).append(file)
    parts = [_Part(instance, shape, alike, keys, options) for shape, alike in shapes.items()]
    union = " UNION ALL BY NAME ".join(part.query() for part in parts)
    return f"({union})", sum(part.rows for part in parts)


class _Part:
    """The files of one shape."""

    def __init__(
        self,
        instance: Instance,
        shape: Shape,
        files: Sequence[DelimitedFile],
        keys: dict[str, str],
        options: Options,
    ) -> None:
        self._shape, self._keys, self._options = shape, keys, options
        self._fields = [identifier(f"#{at}") for at in range(len(shape.names))]
        read = partial(shape.reader, [file.path for file in files], options, **hive(keys))
        self._source = read()
        # DuckDB lets a row run over by a NULL, which hides a stray delimiter. Here none is NULL.
        is_lenient = len(shape.names) == 1 or any(file.is_padded for file in files)
        strict = self._source if is_lenient else read(nullstr=_NO_TEXT)
        cells = [f"nullif({field}, '')" for field in self._fields]
        nameless = [at for at, name in enumerate(shape.names) if not name]
        counts = [
            "count(*)",
            f"count_if({self._noise()})",
            *(f"count({cells[at]})" for at in nameless),
        ]
        [(rows, self._noisy, *filled)] = instance.run(f"SELECT {', '.join(counts)} FROM {strict}")
        self._margins = {at for at, values in zip(nameless, filled, strict=True) if not values}
        self.rows: int = rows - (self._noisy or 0)

    def query(self) -> str:
        columns = {
            name or f"column{at}": f"nullif(ltrim({field}), '')" if self._shape.spaced else field
            for at, (name, field) in enumerate(zip(self._shape.names, self._fields, strict=True))
            if at not in self._margins
        }
        taken = {name.lower() for name in columns}
        columns |= {key: identifier(key) for key in self._keys if key.lower() not in taken}
        selected = (f"{self._nulled(sql)} AS {identifier(name)}" for name, sql in columns.items())
        where = f" WHERE NOT {self._noise()}" if self._noisy else ""
        return f"SELECT {', '.join(selected)} FROM {self._source}{where}"

    def _nulled(self, text: str) -> str:
        nulls = self._options.nulls
        return f"CASE WHEN {text} NOT IN {constant(nulls)} THEN {text} END" if nulls else text

    def _noise(self) -> str:
        """True of empty rows, and of the header again where files were joined end to end."""
        names, first = self._shape.names, self._fields[0]
        keeps_empty_rows = self._shape.keeps_empty_rows
        if self._shape.is_signed or (keeps_empty_rows and len(names) == 1):
            return "false"
        if len(names) == 1:  # its name may be a value, and `""` is one
            return f"({first} IS NULL OR ({first} <> '' AND {_trimmed(first)} = ''))"
        unwanted = [names] if keeps_empty_rows else [[""] * len(names), names]
        cells = f"list_transform([{', '.join(self._fields)}], lambda cell: {_trimmed('cell')})"
        return (
            f"CASE WHEN {_trimmed(first)} IN ('', {constant(names[0])})"  # seldom, so this is quick
            f" THEN {cells} IN ({', '.join(map(constant, unwanted))}) ELSE false END"
        )


def _trimmed(cell: str) -> str:
    return f"coalesce(trim({cell}, ' \t\ufeff'), '')"
