"""Columns that no type fits, but that would sort and compare wrongly as text.

Only a query that reads such a column fails, so the rest of the file stays usable.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from thalweg.engines.duckdb.files.column_types.value_formats import (
    ANYTHING,
    MISSING,
    MONTH_NAME,
    PERIOD,
    PRICE,
    WEEKDAY,
    Spelling,
)
from thalweg.engines.duckdb.instance import Instance
from thalweg.engines.duckdb.quoting import constant, identifier

_MONTH, _DAY = "(0[1-9]|1[0-2])", "(0[1-9]|[12][0-9]|3[01])"
_SHORT_DATE = f"({_DAY}[-/.]{_MONTH}|{_MONTH}[-/.]{_DAY}|[0-9]{{2}}[-/.]{_MONTH})[-/.][0-9]{{2}}"
_NUMBER = "[0-9]{1,4}(st|nd|rd|th)?"
_NAMED_DATE = (  # Jan-26, Fri 1st May 2026
    f"({WEEKDAY},? )?({_NUMBER}[-/. ]*{MONTH_NAME}([-/., ]*{_NUMBER})?"
    f"|{MONTH_NAME}([-/., ]+{_NUMBER}){{1,2}})"
)
_ANY_CLOCK = r"([ T,]+[0-9]{1,2}[:.][0-9]{2}[^,]{0,24})?"
_LONG_CLOCK = "[0-9]{1,4}:[0-5][0-9]( ?[AaPp][Mm])?"  # 38:30 may count hours or minutes
_SURE_CODE = "0[0-9]+|[A-Z]+-?[0-9][-A-Z0-9 ]*"  # 007, SW1A 1AA
_CODE = ".*[0-9].*|[A-Z]{1,2}|X+[SL]"  # 12a, M
_FRACTION = "-?[0-9]+[.,][0-9]+"
_QUOTED = "'.*'"
_CODES_ONE_IN = 10  # fewer codes than this among whole numbers are slips


def refusal(
    instance: Instance,
    reference: str,
    name: str,
    offered: Sequence[Spelling],
    head: Sequence[str],
    is_delimited: bool,
) -> str | None:
    """SQL that fails in the column's place, unless it is text. `head` is its first values."""
    values = [text for value in head if (text := value.strip()) not in MISSING]
    column = identifier(name)
    texts = f"FROM (SELECT trim({column}) AS v FROM {reference}) WHERE v NOT IN {constant(MISSING)}"
    cause = _quotes(instance, texts, values) if is_delimited else None
    cause = cause or _unreadable_value(instance, texts, values, _readable(offered))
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
    if any(re.fullmatch(_LONG_CLOCK, value) for value in values):
        return "INTERVAL"
    is_dated = any(re.match(f"{_SHORT_DATE}|{_NAMED_DATE}", value) for value in values)
    return "TIMESTAMP" if is_dated else "VARCHAR"


def _quotes(instance: Instance, texts: str, head: Sequence[str]) -> str | None:
    if not head or not all(re.fullmatch(_QUOTED, value) for value in head):
        return None
    if instance.run(f"{texts} AND NOT regexp_full_match(v, {constant(_QUOTED)}) LIMIT 1"):
        return None
    return f'holds {head[0]}, and all its values are in single quotes. Pass quote="\'"'


def _unreadable_value(
    instance: Instance, texts: str, head: Sequence[str], readable: str
) -> str | None:
    """It is text if most values are words, or if it holds codes, such as `12a` or `M`.

    Among fractions those are slips. So are a few among whole numbers, unless one is surely a code,
    or all the numbers have one length, as ids do, and so sort alike as text.
    """
    with_digits = [value for value in head if re.search("[0-9]", value)]
    reading = sum(bool(re.fullmatch(readable, value)) for value in with_digits)
    if head and (not reading or reading * 2 < len(with_digits)):
        return None
    if _are_sure_codes(head):
        return None
    [
        (count, fitting, codes, fractions, lengths, distinct_codes, odd, example, sure, has_digits)
    ] = instance.run(
        "SELECT count(*), count(*) FILTER (fits), count(*) FILTER (is_code),"
        f" count(*) FILTER (regexp_full_match(v, '{_FRACTION}')),"
        " count(DISTINCT length(v)) FILTER (fits), count(DISTINCT v) FILTER (is_code),"
        " min(v) FILTER (NOT fits), max(v) FILTER (fits),"
        f" min(v) FILTER (is_code AND regexp_full_match(v, '{_SURE_CODE}')),"
        " bool_or(is_code AND regexp_matches(v, '[0-9]'))"
        f" FROM (SELECT v, regexp_full_match(v, {constant(readable)}) AS fits,"
        f" NOT fits AND regexp_full_match(v, '{_CODE}') AS is_code FROM ({texts}))"
    )
    are_many = distinct_codes > 1 and codes * _CODES_ONE_IN >= count
    if fitting * 2 <= count:
        return None
    are_ids = has_digits and lengths == 1
    are_sure = sure and example.isdigit()
    are_terms = odd and odd[:1].isalpha() and re.fullmatch(PERIOD, example)  # 30 days, Prepaid
    if fractions * 2 <= count and (are_many or are_ids or are_sure or are_terms):
        return None
    if odd is not None:
        return f"holds {odd!r} among values such as {example!r}. Mend it, or pass null={odd!r}"
    return (
        f"holds values such as {example!r}, but no one spelling and type fit them all exactly."
        " Pass date_format=, decimal_separator= or a type in types="
    )


def _are_sure_codes(head: Sequence[str]) -> bool:
    """Whether the first values settle it, as they do for zip codes."""
    others = [value for value in head if not re.fullmatch(_SURE_CODE, value)]
    return len(others) < len(head) and all(map(str.isdigit, others))


def _readable(offered: Sequence[Spelling]) -> str:
    """What is a number or a time by itself, in a spelling that is known or nearly so."""
    known = [spelling for spelling in offered if spelling.pattern != ANYTHING and spelling != PRICE]
    days = [_SHORT_DATE, _NAMED_DATE, *(s.pattern for s in known if s.type == "DATE")]
    others = (s.pattern for s in known if s.type not in ("DATE", "BOOLEAN"))
    clocks = [_LONG_CLOCK] if any(s.type == "INTERVAL" for s in known) else []
    return "|".join([f"({'|'.join(days)}){_ANY_CLOCK}", *clocks, *others])
