"""Comparisons of `lower` or `upper` with constants, and ILIKE.

The server folds ASCII as DuckDB does. In other text, only the letters that bear on the constants
need be folded, and those are few enough to replace one by one.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from thalweg.algebra.scalars import Call, Literal, Scalar
from thalweg.algebra.types import VARCHAR
from thalweg.engines.mysql.literals import string
from thalweg.engines.sql.dialect.letter_case import FOLDS, changes_about, lowered
from thalweg.engines.sql.dialect.standard_calls import constant

CASELESS = re.compile(
    r"utf8\w*_(general|unicode|unicode_520|(0900|uca1400)_ai)_ci|latin1_swedish_ci"
)
"""Collations that hold each ASCII letter equal to its capital. Those of some languages do not."""

_TESTS = frozenset({"=", "<>", "in", "like", "contains", "starts_with", "ends_with"})
_MAX_REPLACEMENTS = 64  # each is a level of the expression, and takes some of the server's stack


class FoldedTest(NamedTuple):
    test: Call  # its first argument is the text before it is folded
    fold: str
    replacements: dict[str, str]

    def folded(self, sql: str) -> str:
        replaced = sql
        for old, new in self.replacements.items():
            replaced = f"REPLACE({replaced}, {string(old)}, {string(new)})"
        return f"IF(LENGTH({sql}) = CHAR_LENGTH({sql}), {self.fold.upper()}({sql}), {replaced})"


def folded_test(scalar: Scalar) -> FoldedTest | None:
    if type(scalar) is not Call or (scalar.name != "ilike" and scalar.name not in _TESTS):
        return None
    operand, *others = scalar.args
    is_fold = type(operand) is Call and operand.name in FOLDS
    if not (is_fold or scalar.name == "ilike"):
        return None
    texts = [
        o.value for o in others if isinstance(o, Literal) and constant(o) and o.type is VARCHAR
    ]
    if len(texts) < len(others):
        return None
    if scalar.name == "ilike":
        fold, texts = "lower", [lowered(texts[0])]
        test = Call("like", (operand, Literal(texts[0], VARCHAR)), scalar.type)
    else:
        assert isinstance(operand, Call)
        fold, test = operand.name, scalar.with_args([*operand.args, *others])
    replacements = changes_about(fold, set("".join(texts)))
    if len(replacements) > _MAX_REPLACEMENTS or test.args[0].type is not VARCHAR:
        return None
    return FoldedTest(test, fold, replacements)
