"""JSON of any depth. The standard library's reader and writer stop at Python's recursion limit."""

from __future__ import annotations

import json
import re
from typing import Any

from thalweg.cancellation import checkpoint
from thalweg.recursion import recursive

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


def dumps(value: Any) -> str:
    try:
        return json.dumps(value, separators=(",", ":"))
    except RecursionError:
        return _dumps_level_by_level(value)


@recursive
def _dumps_level_by_level(value: Any) -> str:
    if isinstance(value, dict):
        members = [f"{json.dumps(key)}:{_dumps_level_by_level(v)}" for key, v in value.items()]
        return "{" + ",".join(members) + "}"
    if isinstance(value, list):
        return "[" + ",".join([_dumps_level_by_level(item) for item in value]) + "]"
    return json.dumps(value)
