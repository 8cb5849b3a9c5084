"""Whether a numeric expression of a plan has no exact value, so that the server rounds it.

Each part of its text is replaced by a word for its kind, from the inside out:

    COALESCE((t.price / (t.qty)::numeric), '0'::numeric)
    COALESCE((t.price / EXACT::numeric), CONSTANT)
    COALESCE(INEXACT, CONSTANT)
    INEXACT

What is in doubt counts as exact, since such a column is then read with all its digits.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

_EXACT, _INEXACT, _CONSTANT, _POWER_OF_TEN = "EXACT", "INEXACT", "CONSTANT", "TEN"

_QUOTED_NAME = r'"(?:[^"]|"")*"'
_LITERAL = r"(?P<value>'(?:[^']|'')*'|\b\d[\d.]*|\bNULL\b)(?:::numeric\b(?!\())?"
_NAME_OR_LITERAL = re.compile(f"{_QUOTED_NAME}|{_LITERAL}")
_INNERMOST = re.compile(
    r"\bCASE (?P<branches>(?:(?!\bCASE\b)[^()])*?) END\b"
    r"|(?P<function>[\w.]*)\((?P<inside>(?:(?!\bCASE\b)[^()])*)\)"
)
_BRANCH_RESULT = re.compile(r"\b(?:THEN|ELSE) (.*?)(?= WHEN | ELSE |$)")
_AGGREGATE_CLAUSE = re.compile(r" (FILTER|OVER) \w+")
_OPERATOR = re.compile(r"(?:^| )([-+*/^]) ")
_ROUNDING_FUNCTION = re.compile(
    r"avg|stddev(_pop|_samp)?|var_pop|var_samp|variance|sqrt|exp|ln|log(10)?|pow(er)?"
)
# `sum` is absent: the plan does not tell a sum of quotients from one of integer divisions.
_CHOOSING_FUNCTIONS = ("COALESCE", "GREATEST", "LEAST", "min", "max", "abs")


def is_inexact(expression: str) -> bool:
    text, replaced = _NAME_OR_LITERAL.sub(_kind_of_word, expression), 1
    while replaced:
        text, replaced = _INNERMOST.subn(_kind_of_part, text)
    return _bare(text) == _INEXACT


def _kind_of_word(word: re.Match[str]) -> str:
    if word["value"] is None:
        return "name"
    return _POWER_OF_TEN if re.fullmatch(r"'?10*(\.0*)?'?", word["value"]) else _CONSTANT


def _kind_of_part(part: re.Match[str]) -> str:
    if part["branches"] is not None:
        return _kind_of_choice(_BRANCH_RESULT.findall(part["branches"]))
    function, inside = part["function"], part["inside"]
    if not function:
        return _kind_of_arithmetic(inside)
    if function in _CHOOSING_FUNCTIONS:
        return _kind_of_choice(inside.split(", "))
    return _INEXACT if _ROUNDING_FUNCTION.fullmatch(function) else _EXACT


def _kind_of_choice(choices: Iterable[str]) -> str:
    kinds = {*map(_bare, choices)} - {_CONSTANT, _POWER_OF_TEN}
    return _INEXACT if kinds == {_INEXACT} else _EXACT


def _kind_of_arithmetic(text: str) -> str:
    """The plan puts each operator in parentheses of its own."""
    match _OPERATOR.split(_bare(text)):
        case [left, operator, right]:
            rounds = operator == "^" or (operator == "/" and right != _POWER_OF_TEN)
            return _INEXACT if rounds or _INEXACT in (left, right) else _EXACT
        case [alone] if alone == _INEXACT:
            return _INEXACT
    return _EXACT


def _bare(text: str) -> str:
    return _AGGREGATE_CLAUSE.sub("", text)
