"""A result as a stream of CSV or JSON text. DuckDB spells each line."""

from __future__ import annotations

import re
from collections.abc import Iterator

from thalweg.algebra.spelling import spell_string
from thalweg.algebra.types import Family
from thalweg.session.output.rows import RowSource

_MAY_BE_BLANK = (Family.TEXT, Family.BLOB, Family.JSON, Family.OTHER)
_NOT_JSON = re.compile(r'"(?:[^"\\]|\\.)*"|(NaN|-?Infinity)')


def csv(result: RowSource) -> Iterator[str]:
    """As DuckDB writes it: NULL is an empty field, and the empty string is quoted."""
    from thalweg.session.output.csv_signing import with_header  # which needs the whole reader

    # A row with a number or a time in it is neither empty nor the header again.
    is_filled = any(type.family not in _MAY_BE_BLANK for type in result.not_null_types())
    return with_header(result.columns, csv_lines(result), signs_unseen_rows=not is_filled)


def csv_lines(result: RowSource) -> Iterator[str]:
    fields = (_csv_field(f"#{n}::VARCHAR") for n in range(1, len(result.columns) + 1))
    for rows in result.projected(" || ',' || ".join(fields)):
        yield "".join([f"{line}\n" for (line,) in rows])


def json_lines(result: RowSource) -> Iterator[str]:
    for objects in _objects(result):
        yield "\n".join(objects) + "\n"


def json(result: RowSource) -> Iterator[str]:
    before = "[\n"
    for objects in _objects(result):
        yield before + ",\n".join(objects)
        before = ",\n"
    yield "[]\n" if before == "[\n" else "\n]\n"


TEXT_FORMATS = {"csv": csv, "json": json, "jsonl": json_lines}


def _csv_field(text: str) -> str:
    special = rf"""regexp_matches({text}, '^$|[,"\r\n]')"""
    quoted = f"""'"' || replace({text}, '"', '""') || '"'"""
    return f"(CASE WHEN {special} THEN {quoted} ELSE coalesce({text}, '') END)"


def _objects(result: RowSource) -> Iterator[list[str]]:
    pairs = (f"{spell_string(key)}, #{n}" for n, key in enumerate(_distinct(result.columns), 1))
    for rows in result.projected(f"json_object({', '.join(pairs)})"):
        yield [_valid(text) if "NaN" in text or "Infinity" in text else text for (text,) in rows]


def _distinct(names: list[str]) -> list[str]:
    """Readers keep only one value for a repeated key."""
    keys: dict[str, None] = {}
    for name in names:
        key, number = name, 0
        while key in keys or (number and key in names):
            key = f"{name}_{(number := number + 1)}"
        keys[key] = None
    return list(keys)


def _valid(text: str) -> str:
    """JSON has no such numbers, so they become strings."""
    return _NOT_JSON.sub(lambda found: f'"{found[1]}"' if found[1] else found[0], text)
