"""Errors without the names of the catalogs and schemas that only Thalweg uses."""

from __future__ import annotations

import re

from thalweg.binder.catalog import SHAPES
from thalweg.engines.duckdb.instance import MEMORY, PRIVATE, STORED, TEMPORARY_PREFIX

_TEMPORARY = re.compile(rf'(?:(?:"{MEMORY}"|{MEMORY})\.)?("?)({TEMPORARY_PREFIX}\d+)\1')
_STORED = re.compile(rf'("?){STORED}\1\.')
_SUGGESTION = re.compile(r"\nDid you mean [^\n]*")


def without_internal_names(message: str, script: str, temporary_schema: str) -> str:
    """A name that the user's own `script` has is left as it is.

    >>> without_internal_names('Did you mean "memory.thalweg_temp_4.m"?', "", "thalweg_temp_4")
    'Did you mean "temp.m"?'
    """

    def if_in_reach(suggestion: re.Match[str]) -> str:
        text = suggestion[0]
        of_another_session = any(m[2] != temporary_schema for m in _TEMPORARY.finditer(text))
        return "" if of_another_session or PRIVATE in text or SHAPES in text else text

    message = _SUGGESTION.sub(if_in_reach, message)
    if TEMPORARY_PREFIX not in script.lower():
        message = _TEMPORARY.sub("temp", message)
    return message if STORED in script.lower() else _STORED.sub("", message)
