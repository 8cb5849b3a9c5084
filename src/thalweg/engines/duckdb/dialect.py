"""DuckDB's SQL, in which every operator and scalar can be written."""

from __future__ import annotations

from collections.abc import Sequence

from thalweg.algebra.scalars import COMPARISONS, AggregateCall, Call, Interval, Literal, Verbatim
from thalweg.algebra.types import Family
from thalweg.engines.sql.allowlist import Spelling, spelled
from thalweg.engines.sql.dialect import Grammar
from thalweg.engines.sql.entries import function, infix, spell_case, spell_in

_INFIX = (
    *COMPARISONS,
    *("is distinct from", "is not distinct from", "and", "or", "like", "ilike"),
    *("+", "-", "*", "/", "//", "%", "||"),
)
SYNTAX: dict[str, Spelling] = {
    **{name: infix(name.upper()) for name in _INFIX},
    "not": "(NOT {0})",
    "negate": "(- {0})",
    "is null": "({0} IS NULL)",
    "is not null": "({0} IS NOT NULL)",
    "in": spell_in,
    "case": spell_case,
    "coalesce": function("coalesce"),
    "grouping": function("grouping"),
    "cast": lambda call, args: f"CAST({args[0]} AS {call.type.name})",
    "try_cast": lambda call, args: f"TRY_CAST({args[0]} AS {call.type.name})",
}


class DuckDbDialect(Grammar):
    semi_join_syntax = True

    def call(self, call: Call, args: Sequence[str]) -> str:
        if isinstance(call, Verbatim):
            return call.name.format(*args)
        if isinstance(call, AggregateCall) and call.name == "count" and not args:
            return "count(*)"
        return spelled(SYNTAX.get(call.name) or function(self.quote(call.name)), call, args)

    def literal(self, literal: Literal) -> str:
        value, type = literal.value, literal.type
        if value is None:
            sql = "NULL"
        elif isinstance(value, bool):
            return "TRUE" if value else "FALSE"
        elif isinstance(value, int):
            sql = str(value) if value >= 0 else f"({value})"
        elif isinstance(value, bytes):
            sql = f"from_hex('{value.hex()}')"
        elif isinstance(value, Interval):
            sql = "'{} months {} days {} microseconds'".format(*value)
        else:
            sql = string(format(value, "f") if type.family is Family.DECIMAL else str(value))
        return sql if literal.bare or type.family is Family.NULL else f"CAST({sql} AS {type.name})"


def string(text: str) -> str:
    """Text as a DuckDB constant, which cannot hold a NUL character as it is."""
    quoted = "'" + text.replace("'", "''") + "'"
    return "(" + quoted.replace("\0", "' || chr(0) || '") + ")" if "\0" in text else quoted
