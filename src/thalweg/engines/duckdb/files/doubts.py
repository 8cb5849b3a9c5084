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
_QUOTED = "'.*'"


def refusal(
    instance: Instance, reference: str, name: str, offered: Sequence[Spelling], head: Sequence[str]
) -> str | None:
    """SQL that fails in the column's place, unless it is plainly text. `head` is its first values.

    It is text if most values are words, or if one is a code: digits that read as nothing.
    """
    readable = _readable(offered)
    values = [text for value in head if (text := value.strip()) not in MISSING]
    is_quoted = bool(values) and all(re.fullmatch(_QUOTED, value) for value in values)
    with_digits = [value for value in values if re.search("[0-9]", value)]
    if not is_quoted and not all(re.fullmatch(readable, value) for value in with_digits):
        return None
    if not is_quoted and values and not with_digits:
        return None
    fits = f"regexp_full_match(v, {constant(_QUOTED if is_quoted else readable)})"
    trimmed = f"SELECT trim({identifier(name)}) AS v FROM {reference}"
    [(count, fitting, codes, word, example)] = instance.run(
        "SELECT count(*), count(*) FILTER (fits),"
        " count(*) FILTER (NOT fits AND regexp_matches(v, '[0-9]')),"
        " min(v) FILTER (NOT fits), max(v) FILTER (fits)"
        f" FROM (SELECT v, {fits} AS fits FROM ({trimmed}))"
        f" WHERE v NOT IN {constant(MISSING)}"
    )
    if codes or fitting * 2 <= count or (is_quoted and fitting < count):
        return None
    if is_quoted:
        cause = f'holds {example}, and all its values are in single quotes. Pass quote="\'"'
    elif word is not None:
        cause = f"holds {word!r} among values such as {example!r}. Pass null={word!r}"
    else:
        cause = (
            f"holds values such as {example!r}, but no one spelling fits them all."
            " Pass date_format= or decimal_separator="
        )
    message = f"Column {name} {cause}, or types={{{name!r}: 'VARCHAR'}} to read it as text"
    failure = f"error({constant(message)})::VARCHAR"
    return f"(CASE WHEN {identifier(name)} IS NOT NULL THEN {failure} END)"


def _readable(offered: Sequence[Spelling]) -> str:
    """What is a number or a time by itself, in a spelling that is known or nearly so."""
    known = [spelling for spelling in offered if spelling.pattern != ANYTHING]
    days = [_SHORT_DATE, *(s.pattern for s in known if s.type == "DATE")]
    others = (s.pattern for s in known if s.type not in ("DATE", "BOOLEAN"))
    return "|".join([f"({'|'.join(days)}){_ANY_CLOCK}", *others])
