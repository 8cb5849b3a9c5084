"""JSON and JSON Lines files as one table."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import compress

import duckdb

from thalweg.cancellation import checkpoint
from thalweg.engines.duckdb.files.column_types.ambiguous_columns import failing
from thalweg.engines.duckdb.files.column_types.inference import Inference, check_named_columns
from thalweg.engines.duckdb.files.column_types.nested_fields import NestedField, flattened
from thalweg.engines.duckdb.files.column_types.value_formats import (
    DECIMAL_DIGITS,
    IS_ROUNDED,
    NUMBERS,
    PRICE,
    TEMPORAL,
)
from thalweg.engines.duckdb.files.options import Options
from thalweg.engines.duckdb.files.storage.listing import hive, literally
from thalweg.engines.duckdb.files.storage.text_encoding import (
    duckdb_decodes,
    encoding_of,
    open_text,
    private_copy,
)
from thalweg.engines.duckdb.instance import Instance
from thalweg.engines.duckdb.quoting import identifier, table_function
from thalweg.engines.duckdb.sources import Contents
from thalweg.errors import SourceError

SCAN_FACTOR = 12.0
_NO_DATE = "no date %Y"  # a format that nothing fits, so that strings reach `Inference` as written
_DETECTION = {  # from every record of every file
    "sample_size": -1,
    "maximum_sample_files": -1,
    "dateformat": _NO_DATE,
    "timestampformat": _NO_DATE,
}
_NO_MAPS = {"map_inference_threshold": -1, "field_appearance_threshold": 0}
_FROM_TEXT = {"VARCHAR", "DATE", "TIME", "TIMESTAMP", "TIMESTAMP WITH TIME ZONE"}
_ROUNDED = f"regexp_full_match({{0}}, '-?[0-9]+') AND abs(TRY_CAST({{0}} AS DOUBLE)) >= {2**53}"
_DIGITS, _LONG = "[0-9.]+", "[0-9.]{17,}"
_CONTAINER = "regexp_matches({0}, '^[[{]')"
_NO_NUMBER = "NOT regexp_full_match({0}, '-?[0-9].*|\"?(NaN|-?Infinity)\"?')"


def open_json(
    instance: Instance, paths: Sequence[str], options: Options, cleanup: ExitStack
) -> Contents:
    files = literally(_as_utf8(instance, path, options, cleanup) for path in paths)
    call = partial(table_function, maximum_object_size=options.max_line_size)
    read = partial(call, "read_json", files, **hive(keys := options.partitions(paths)))
    try:
        source = read(**_DETECTION)
        types = instance.types(source)
    except duckdb.InvalidInputException as error:
        if "maximum_object_size" in str(error):
            raise SourceError("a record is too long. Pass max_line_size= in bytes") from None
        _decode(paths, options)  # a wrong encoding has a better message than DuckDB's
        raise
    if str(types.get("json")).startswith("MAP(") and types.keys() - keys == {"json"}:
        source = read(**_DETECTION, **_NO_MAPS)  # the records have many keys, or rare ones
        types = instance.types(source)

    taken = {name.lower() for name in types}
    columns = [NestedField(name, type, taken) for name, type in types.items() if name not in keys]
    fields = [f for c in columns for f in ([c] if c.name in options.types else c.leaves())]
    check_named_columns(options, list(dict.fromkeys([*types, *(field.name for field in fields)])))
    records = "auto" if [column.name for column in columns] == ["json"] else "true"

    def read_as(types: Mapping[str, str]) -> str:
        """With its columns given, so that no query detects them again."""
        given = {column.name: column.type_with(types) for column in columns}
        return read(format="auto", records=records, columns=given)

    def cast_to(types: Mapping[str, str]) -> str:
        casts = {c.name: f"{identifier(c.name)}::{c.type_with(types)}" for c in columns}
        return _replacing(source, casts)

    declared = [field for field in fields if field.name in options.types]
    texts = [field for field in fields if field.type in _FROM_TEXT or field in declared]
    others = [field for field in fields if field not in texts]
    numbers: list[NestedField]
    if _may_have_renamed_keys(types) and _differ(instance, source, read_as({})):
        reread, settled, numbers = cast_to, {}, []
        typed = _refusing_long_numbers(instance, source, others)
    else:
        reread, typed = read_as, {}
        settled = _declared_decimals(instance, declared, options)
        reals, numbers = _numbers(instance, read_as, others)
        texts = [field for field in texts if field.name not in settled]
        settled |= _typed(reals, "DOUBLE")
        written = call("read_json_objects", files, format="auto", hive_partitioning=False)
        plain = [field for field in reals if field not in numbers]
        settled |= _long_decimals(instance, written, read_as(settled), plain)
    partitions = [NestedField(key, types[key], taken) for key in keys if key in options.types]
    source = reread(settled | _typed([*texts, *numbers], "VARCHAR"))
    typed |= _conversions(instance, source, options, [*texts, *partitions], numbers)
    # A mix that turned out to be no numbers stays JSON.
    numbers = [field for field in numbers if field.name in typed or field.type != "JSON"]
    source = reread(settled | _typed([*texts, *numbers], "VARCHAR"))
    values = {c.name: c.converted(identifier(c.name), typed) for c in [*columns, *partitions]}
    return Contents(instance, _replacing(source, values), SCAN_FACTOR)


def _declared_decimals(
    instance: Instance, fields: list[NestedField], options: Options
) -> dict[str, str]:
    """DuckDB keeps every digit of a fraction only if it reads it straight into a DECIMAL."""
    types = {
        f.name: instance.type_named(options.types[f.name]) for f in fields if f.type == "DOUBLE"
    }
    return {name: type for name, type in types.items() if type.startswith("DECIMAL")}


def _long_decimals(
    instance: Instance, written: str, source: str, reals: list[NestedField]
) -> dict[str, str]:
    """DECIMAL for the fields that a DOUBLE would round. Only the text as `written` shows which."""

    def literals(pattern: str) -> str:
        return f"(SELECT unnest(regexp_extract_all(json, '{pattern}')) AS value FROM {written})"

    if not reals or not instance.run(f"FROM {literals(_LONG)} WHERE {IS_ROUNDED} LIMIT 1"):
        return {}
    types = {}
    for field in reals:
        name = identifier(field.name)
        [(is_rounded, are_plain, whole, scale)] = instance.run(
            f"SELECT bool_or({IS_ROUNDED}), bool_and(value IS NOT NULL),"
            " max(length(split_part(value, '.', 1))), max(length(split_part(value, '.', 2)))"
            f" FROM (SELECT DISTINCT abs({name}) AS number FROM {flattened(source, [field])})"
            f" LEFT JOIN (SELECT DISTINCT value FROM {literals(_DIGITS)})"
            " ON number = TRY_CAST(value AS DOUBLE) WHERE number IS NOT NULL"
        )
        if is_rounded and are_plain and whole + scale <= DECIMAL_DIGITS:
            types[field.name] = f"DECIMAL({DECIMAL_DIGITS},{scale})"
    return types


def _refusing_long_numbers(
    instance: Instance, source: str, fields: list[NestedField]
) -> dict[str, str]:
    """For files whose columns cannot be given, so that DuckDB has rounded them already."""
    doubles = [field for field in fields if field.type == "DOUBLE"]
    cause = "holds numbers that may be rounded, since keys differ only in case. Rename one"
    return {
        field.name: failing(field.name, "DOUBLE", cause, instead="DOUBLE")
        for field in _where_any(instance, source, doubles, f"abs({{0}}) >= {2**53}")
    }


def _numbers(
    instance: Instance, read_as: Callable[[Mapping[str, str]], str], fields: list[NestedField]
) -> tuple[list[NestedField], list[NestedField]]:
    """The fields of real numbers, and those that have to be read as text to find their numbers.

    JSON has no NaN or infinity, so writers put them among the numbers as strings. Other strings
    may be there too, and DuckDB rounds an integer past 64 bits or beside a fraction.
    """
    mixed = [field for field in fields if field.type == "JSON"]
    with_words = _where_any(instance, read_as({}), mixed, _NO_NUMBER)
    keyed = [field for field in with_words if not field.is_item]  # items may differ by design
    containers = _where_any(instance, read_as({}), keyed, _CONTAINER)
    reals = [f for f in fields if f.type in ("DOUBLE", "JSON") and f not in with_words]
    rounded = _where_any(instance, read_as(_typed(reals, "VARCHAR")), reals, _ROUNDED)
    return reals, [*rounded, *(field for field in keyed if field not in containers)]


def _conversions(
    instance: Instance,
    source: str,
    options: Options,
    texts: list[NestedField],
    numbers: list[NestedField],
) -> dict[str, str]:
    def infer(fields: list[NestedField]) -> dict[str, str]:
        offered = {
            f.name: NUMBERS if f in numbers or f.name in options.types else (PRICE, *TEMPORAL)
            for f in fields
        }
        return Inference(instance, flattened(source, fields), options).conversions(offered)

    top_level = [field for field in texts if not field.parent]  # which need no flattening
    return infer(top_level) | infer([*(field for field in texts if field.parent), *numbers])


def _typed(fields: list[NestedField], type: str) -> dict[str, str]:
    return {field.name: type for field in fields}


def _where_any(
    instance: Instance, source: str, fields: list[NestedField], test: str
) -> list[NestedField]:
    """The fields that have a value, {0}, which passes the test."""
    if not fields:
        return []
    tests = ", ".join(f"bool_or({test.replace('{0}', identifier(f.name))})" for f in fields)
    [passed] = instance.run(f"SELECT {tests} FROM {flattened(source, fields)}")
    return [*compress(fields, passed)]


def _replacing(source: str, values: dict[str, str]) -> str:
    replaced = ", ".join(
        f"{sql} AS {identifier(name)}" for name, sql in values.items() if sql != identifier(name)
    )
    return f"(SELECT * REPLACE ({replaced}) FROM {source})" if replaced else source


def _differ(instance: Instance, one: str, other: str) -> bool:
    digest = "SELECT sum(hash(*COLUMNS(*))) FROM "
    return instance.run(digest + one) != instance.run(digest + other)


def _may_have_renamed_keys(types: Mapping[str, object]) -> bool:
    """Whether detection may have renamed a key: "A" beside "a" becomes A_1.

    Under its new name, a reader that is given the columns would not find it.
    """
    names = (
        " ".join([*types, *map(str, types.values())]).replace('"', " ").replace("(", " ").split()
    )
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
