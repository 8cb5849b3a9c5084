"""Table functions that take a table's name or a query as text, written out as subqueries."""

from __future__ import annotations

import re

from thalweg.algebra.scalars import TRUE, Literal
from thalweg.algebra.spelling import quote
from thalweg.binder.parsing.serialization import query_tree
from thalweg.binder.parsing.tokens import split
from thalweg.binder.syntax import Function, Name, Node

FUNCTIONS = frozenset({"query", "query_table", "histogram", "histogram_values"})

_PART = r'[^\W\d][\w$]*|"(?:[^"]|"")+"'
_PATH = re.compile(rf"(?:{_PART})(?:\.(?:{_PART}))*")
_SOURCE = "thalweg_source"


def written_out(call: Function, other_arguments: str) -> str | None:
    """The query that a call stands for. The other arguments come with a comma before them."""
    if not call.args:
        return None
    first = call.args[0]
    if call.name == "query" and type(first) is Literal and type(first.value) is str:
        texts = [str(words) for words in split(first.value)]
        return texts[0] if len(texts) == 1 and query_tree(texts[0]) else None
    if call.name == "query_table":
        listed = first.args if type(first) is Function and first.name == "list_value" else [first]
        paths = [_path(item) for item in listed]
        if all(paths) and all(type(arg) is Literal for arg in call.args[1:]):
            union = " UNION ALL BY NAME " if TRUE in call.args[1:] else " UNION ALL "
            return union.join(f"FROM {path}" for path in paths)
    table = _path(first)
    if call.name.startswith("histogram") and table and table != quote(_SOURCE):
        return f"WITH {_SOURCE} AS (FROM {table}) FROM {call.name}({_SOURCE}{other_arguments})"
    return None


def _path(node: Node) -> str | None:
    if type(node) is Name:
        return ".".join(map(quote, node.parts))
    if type(node) is Literal and type(node.value) is str and _PATH.fullmatch(node.value):
        parts = re.findall(_PART, node.value)
        return ".".join(part if part[0] == '"' else quote(part) for part in parts)
    return None
