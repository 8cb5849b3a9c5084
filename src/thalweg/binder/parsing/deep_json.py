"""Reads JSON of any depth. The standard library's reader stops at Python's recursion limit."""

from __future__ import annotations

import json
import re
from typing import Any

from thalweg.cancellation import checkpoint

_LONG = 1_000_000  # characters, which take 10 ms to read
_TOKEN = re.compile(r'[][{}]|"(?:[^"\\]++|\\.)*+"|[^][{}",:\s]+')


def loads(text: str) -> Any:
    try:
        return json.loads(text, object_hook=_cancellable if len(text) > _LONG else None)
    except RecursionError:
        return _loads_with_a_stack(text)


def _cancellable(value: dict[str, Any]) -> dict[str, Any]:
    checkpoint()
    return value


def _loads_with_a_stack(text: str) -> Any:
    unclosed: list[list[Any]] = [[]]  # the items of each; an object's keys and values alternate
    for match in _TOKEN.finditer(text):
        token = match[0]
        if token in ("[", "{"):
            checkpoint()
            unclosed.append([])
        elif token == "]":
            items = unclosed.pop()
            unclosed[-1].append(items)
        elif token == "}":
            items = unclosed.pop()
            unclosed[-1].append(dict(zip(items[::2], items[1::2], strict=True)))
        else:
            unclosed[-1].append(json.loads(token))
    return unclosed[0][0]
