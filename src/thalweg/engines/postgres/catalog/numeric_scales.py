"""The places that a table's `numeric` of no declared size needs, going by a sample.

The sample only picks the type. Every value is still checked against it as it is read.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence

from thalweg.algebra.types import SqlType, decimal
from thalweg.engines.postgres.catalog.fields import stored_type
from thalweg.engines.postgres.catalog.tables import Json
from thalweg.engines.postgres.driver.connection import Connection
from thalweg.engines.postgres.literals import identifier
from thalweg.engines.sql.catalog.wide_decimals import MAX_DIGITS, USUAL_SCALE

_SAMPLE_ROWS = 1_000
_QUOTIENT_SCALE = 20  # the server gives a quotient 16 places, and 20 if it is below 1


def sampled(
    connection: Connection, reference: str, columns: Sequence[Json], statistics: Json
) -> list[Json]:
    """The columns, with a `sampled` type for each that the usual one would not hold."""
    if not (names := [column["name"] for column in columns if _is_unsized(column)]):
        return list(columns)
    quoted = [*map(identifier, names)]
    lists = ", ".join(f"json_agg(s.{name})::text" for name in quoted)
    rows = f"SELECT {', '.join(quoted)} FROM {reference} AS t LIMIT {_SAMPLE_ROWS}"
    found = connection.value_if_allowed(f"SELECT to_json(ARRAY[{lists}]) FROM ({rows}) AS s")
    types = {}
    for name, first in zip(names, json.loads(found), strict=True) if found else ():
        known = statistics.get(name, {})
        samples = filter(None, (first, known.get("common"), known.get("histogram")))
        parsed = (json.loads(sample, parse_float=str, parse_int=str) for sample in samples)
        types[name] = _holding(value for values in parsed for value in values if value)
    return [{**column, "sampled": types.get(column["name"])} for column in columns]


def _is_unsized(column: Json) -> bool:
    stored = stored_type(column["chain"], column["dimensions"])
    return stored.name == "numeric" and stored.modifier < 0 and not stored.dimensions


def _holding(numbers: Iterable[str]) -> SqlType | None:
    """None if the usual type holds them all, or if none does."""
    parts = [number.lstrip("-0").partition(".") for number in numbers]
    room = MAX_DIGITS - max((len(whole) for whole, _, _ in parts), default=0)
    places = max((len(fraction.rstrip("0")) for _, _, fraction in parts), default=0)
    if not USUAL_SCALE < places <= room:
        return None
    return decimal(MAX_DIGITS, min(max(places, _QUOTIENT_SCALE), room))
