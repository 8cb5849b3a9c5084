"""DuckDB's SQL, in which every operator and scalar can be written."""

from __future__ import annotations

from collections.abc import Sequence

from thalweg.algebra.scalars import Call, Literal
from thalweg.algebra.spelling import spell_call, spell_literal
from thalweg.engines.sql.dialect.dialect import Grammar


class DuckDbDialect(Grammar):
    semi_join_syntax = True

    def call(self, call: Call, args: Sequence[str]) -> str:
        return spell_call(call, args)

    def literal(self, literal: Literal) -> str:
        return spell_literal(literal)
