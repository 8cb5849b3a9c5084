"""Columns that no type fits, but that would sort and compare wrongly as text.

Only a query that reads such a column fails, so the rest of the file stays usable.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from thalweg.engines.duckdb.files.spellings import ANYTHING, MISSING, Spelling
from thalweg.engines.duckdb.instance import Instance
from thalweg.engines.duckdb.quoting import constant, identifier

_MONTH, _DAY = "(0[1-9]|1[0-2])", "(0[1-9]|[12][0-9]|3[01])"
_SHORT_DATE = f"({_DAY}[-/.]{_MONTH}|{_MONTH}[-/.]{_DAY}|[0-9]{{2}}[-/.]{_MONTH})[-/.][0-9]{{2}}"
_ANY_CLOCK = "([ T,]+[0-9]{1,2}[:.][0-9]{2}[^,]{0,24})?"
_FRACTION = "-?[0-9]+[.,][0-9]+"
_QUOTED = "'.*'"
_CODES_ONE_IN = 10  # fewer codes than this among whole numbers are slips


def refusal(
    instance: Instance, reference: str, name: str, offered: Sequence[Spelling], head: Sequence[str]
) -> str | None:
    """SQL that fails in the column's place, unless it is text. `head` is its first values."""
    values = [text for value in head if (text := value.strip()) not in MISSING]
    column = identifier(name)
    texts = f"FROM (SELECT trim({column}) AS v FROM {reference}) WHERE v NOT IN {constant(MISSING)}"
    cause = _quotes(instance, texts, values) or _misfit(instance, texts, values, _readable(offered))
    if cause is None:
        return None
    return failing(name, _apparent_type(offered, values), cause)


def failing(name: str, type: str, cause: str, instead: str = "VARCHAR") -> str:
    """SQL that fails on any value. It has a type, so that a query gets as far as that error."""
    message = f"Column {name} {cause}, or pass types={{{name!r}: {instead!r}}}"
    return f"(CASE WHEN {identifier(name)} IS NOT NULL THEN error({constant(message)})::{type} END)"


def _apparent_type(offered: Sequence[Spelling], values: Sequence[str]) -> str:
    known = [spelling for spelling in offered if spelling.pattern != ANYTHING]
    fitting = (s for value in values for s in known if re.fullmatch(s.pattern, value))
    if spelling := next(fitting, None):
        return spelling.type
    is_dated = any(re.match(_SHORT_DATE, value) for value in values)
    return "TIMESTAMP" if is_dated else "VARCHAR"


def _quotes(instance: Instance, texts: str, head: Sequence[str]) -> str | None:
    if not head or not all(re.fullmatch(_QUOTED, value) for value in head):
        return None
    if instance.run(f"{texts} AND NOT regexp_full_match(v, {constant(_QUOTED)}) LIMIT 1"):
        return None
    return f'holds {head[0]}, and all its values are in single quotes. Pass quote="\'"'


def _misfit(instance: Instance, texts: str, head: Sequence[str], readable: str) -> str | None:
    """It is text if most values are words, or if it holds codes: digits that read as nothing.

    Among fractions those are slips. So are a few among whole numbers, unless all the numbers have
    one length, as ids do, and so sort alike as text.
    """
    with_digits = [value for value in head if re.search("[0-9]", value)]
    reading = sum(bool(re.fullmatch(readable, value)) for value in with_digits)
    if head and (not reading or reading * 2 < len(with_digits)):
        return None
    [(count, fitting, codes, fractions, lengths, distinct_codes, odd, example)] = instance.run(
        "SELECT count(*), count(*) FILTER (fits),"
        " count(*) FILTER (NOT fits AND regexp_matches(v, '[0-9]')),"
        f" count(*) FILTER (regexp_full_match(v, '{_FRACTION}')),"
        " count(DISTINCT length(v)) FILTER (fits),"
        " count(DISTINCT v) FILTER (NOT fits AND regexp_matches(v, '[0-9]')),"
        " min(v) FILTER (NOT fits), max(v) FILTER (fits)"
        f" FROM (SELECT v, regexp_full_match(v, {constant(readable)}) AS fits FROM ({texts}))"
    )
    are_many = distinct_codes > 1 and codes * _CODES_ONE_IN >= count
    holds_codes = codes and fractions * 2 <= count and (lengths == 1 or are_many)
    if fitting * 2 <= count or holds_codes:
        return None
    if odd is not None:
        return f"holds {odd!r} among values such as {example!r}. Mend it, or pass null={odd!r}"
    return (
        f"holds values such as {example!r}, but no one spelling and type fit them all exactly."
        " Pass date_format=, decimal_separator= or a type in types="
    )


def _readable(offered: Sequence[Spelling]) -> str:
    """What is a number or a time by itself, in a spelling that is known or nearly so."""
    known = [spelling for spelling in offered if spelling.pattern != ANYTHING]
    days = [_SHORT_DATE, *(s.pattern for s in known if s.type == "DATE")]
    others = (s.pattern for s in known if s.type not in ("DATE", "BOOLEAN"))
    return "|".join([f"({'|'.join(days)}){_ANY_CLOCK}", *others])
