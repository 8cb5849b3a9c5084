"""A sample of a table's `numeric` columns whose scale must be inferred."""

from __future__ import annotations

import json
from collections.abc import Sequence

from thalweg.algebra.spelling import quote
from thalweg.engines.postgres.catalog.fields import stored_type, usual_decimal
from thalweg.engines.postgres.catalog.tables import Json
from thalweg.engines.postgres.driver.questions import Inquiry, Question
from thalweg.engines.sql.catalog.inferred_scales import SCALE_SAMPLE_ROWS
from thalweg.engines.sql.driver.inquiries import asking


def samples(
    reference: str, columns: Sequence[Json], statistics: Json
) -> Inquiry[dict[str, list[str]]]:
    """Each such column's values in the first rows and in the statistics, by its name."""
    if not (names := [column["name"] for column in columns if _needs_sample(column)]):
        return {}
    quoted = [*map(quote, names)]
    lists = ", ".join(f"json_agg(s.{name})::text" for name in quoted)
    rows = f"SELECT {', '.join(quoted)} FROM {reference} AS t LIMIT {SCALE_SAMPLE_ROWS}"
    question = yield from asking(Question(f"SELECT to_json(ARRAY[{lists}]) FROM ({rows}) AS s"))
    if not (found := question.value_if_allowed()):
        return {}
    numbers = {}
    for name, first in zip(names, json.loads(found), strict=True):
        known = statistics.get(name, {})
        arrays = filter(None, (first, known.get("common"), known.get("histogram")))
        parsed = (json.loads(array, parse_float=str, parse_int=str) for array in arrays)
        numbers[name] = [value for values in parsed for value in values if value]
    return numbers


def _needs_sample(column: Json) -> bool:
    stored = stored_type(column["chain"], column["dimensions"])
    return usual_decimal(stored) is not None and not stored.dimensions
