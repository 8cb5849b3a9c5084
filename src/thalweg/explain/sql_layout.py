"""Line breaks for a statement. Only the spaces between its words change, so it stays exact."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|<(?:keys|rows) of [^>]*>|[(), ]|[^'"`(), ]+|.""")
_CLAUSE = re.compile(r"FROM|WHERE|GROUP|ORDER|LIMIT|UNION|INTERSECT|EXCEPT|SELECT|JOIN")
_JOIN_KINDS = ("LEFT", "FULL", "SEMI", "ANTI")
_MAX_DEPTH = 12
_INDENT = "  "

Item = str | list["Item"]
"""A token, or all that stands inside a pair of parentheses."""


def laid_out(sql: str, width: int = 96) -> str:
    """A clause to a line. One that is too long breaks after commas, and before AND and OR."""
    return "\n".join(_block(_nested(sql), "", width))


def _nested(sql: str) -> list[Item]:
    open: list[list[Item]] = [[]]
    depth = 0
    for token in _TOKEN.findall(sql):
        if token == "(":
            depth += 1
        if token == "(" and depth <= _MAX_DEPTH:
            open.append([])
        elif token == ")" and 0 < depth <= _MAX_DEPTH:
            inside = open.pop()
            open[-1].append(inside)
        else:
            open[-1].append(token)
        if token == ")":
            depth -= 1
    return open[0] if len(open) == 1 else [sql]


def _flat(items: Sequence[Item]) -> str:
    return "".join(item if isinstance(item, str) else f"({_flat(item)})" for item in items)


def _block(items: list[Item], indent: str, width: int) -> Iterator[str]:
    for clause in _split(items, _clause_starts(items)):
        begins_with_keyword = clause[0] in _JOIN_KINDS or _is_keyword(clause[0])
        further = indent + _INDENT if begins_with_keyword else indent
        line = ""
        for term in _split(clause, _term_starts(clause)):
            text = _flat(term)
            if line and len(line) + 1 + len(text) <= width:
                line += f" {text}"
                continue
            if line:
                yield line
            *done, line = _term(term, further if line else indent, width)
            yield from done
        yield line


def _term(term: list[Item], indent: str, width: int) -> Iterator[str]:
    """One line, or several where a subquery or a long parenthesis opens."""
    line = indent
    for item in term:
        text = _flat([item])
        if isinstance(item, list) and len(line + text) > width and len(text) > width // 3:
            yield f"{line}("
            yield from _block(item, indent + _INDENT, width)
            line = f"{indent})"
        else:
            line += text
    yield line


def _is_keyword(item: Item) -> bool:
    return isinstance(item, str) and _CLAUSE.fullmatch(item) is not None


def _clause_starts(items: list[Item]) -> Iterator[int]:
    for position in range(2, len(items)):
        item, before = items[position], items[position - 2]
        if item in _JOIN_KINDS or (_is_keyword(item) and before not in (*_JOIN_KINDS, "DISTINCT")):
            yield position


def _term_starts(items: list[Item]) -> Iterator[int]:
    for position in range(2, len(items)):
        if items[position] in ("AND", "OR", "WHEN", "ELSE") or items[position - 2] == ",":
            yield position


def _split(items: list[Item], starts: Iterator[int]) -> list[list[Item]]:
    """Cut where a space comes before a start. The space is dropped."""
    cuts = [0, *(start for start in starts if items[start - 1] == " "), len(items) + 1]
    return [items[start : end - 1] for start, end in pairwise(cuts)]
