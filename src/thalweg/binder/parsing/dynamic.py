"""Table functions that take a table's name or a query as text, written out as subqueries."""

from __future__ import annotations

import re
from collections.abc import Callable

from thalweg.algebra.scalars import TRUE, Literal
from thalweg.algebra.spelling import quote
from thalweg.binder.syntax import Function, Name, Node

_PART = r'[^\W\d][\w$]*|"(?:[^"]|"")+"'
_PATH = re.compile(rf"(?:{_PART})(?:\.(?:{_PART}))*")
_SOURCE = "thalweg_source"


def written_out(call: Function, rest: str, as_query: Callable[[str], str | None]) -> str | None:
    """The query that a call stands for. `rest` is the text after its first argument."""
    if not call.args:
        return None
    first = call.args[0]
    if call.name == "query" and type(first) is Literal and type(first.value) is str:
        return as_query(first.value)
    if call.name == "query_table":
        listed = first.args if type(first) is Function and first.name == "list_value" else [first]
        paths = [_path(item) for item in listed]
        if all(paths) and all(type(arg) is Literal for arg in call.args[1:]):
            union = f" UNION ALL {'BY NAME ' * (TRUE in call.args[1:])}"
            return union.join(f"FROM {path}" for path in paths)
    if call.name in ("histogram", "histogram_values") and _path(first) not in (
        None,
        quote(_SOURCE),
    ):
        return f"WITH {_SOURCE} AS (FROM {_path(first)}) FROM {call.name}({_SOURCE}{rest}"
    return None


def _path(node: Node) -> str | None:
    if type(node) is Name:
        return ".".join(map(quote, node.parts))
    if type(node) is Literal and type(node.value) is str and _PATH.fullmatch(node.value):
        parts = re.findall(_PART, node.value)
        return ".".join(part if part[0] == '"' else quote(part) for part in parts)
    return None
