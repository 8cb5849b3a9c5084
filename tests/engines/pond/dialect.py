"""It compares, counts and joins integers and text, and computes nothing else."""

from thalweg.algebra.scalars import Literal
from thalweg.algebra.spelling import spell_literal
from thalweg.engines.interface import Unshippable
from thalweg.engines.sql.dialect import standard_calls
from thalweg.engines.sql.dialect.allowlist import AllowList
from thalweg.engines.sql.dialect.dialect import Dialect
from thalweg.engines.sql.dialect.standard_calls import INTEGERS, TEXTS


class PondDialect(Dialect):
    comparable = sortable = shippable = INTEGERS | TEXTS
    allow_list = AllowList(
        [
            *standard_calls.logic(),
            *standard_calls.equalities(INTEGERS),
            *standard_calls.equalities(TEXTS),
            *standard_calls.orderings(INTEGERS),
        ]
    )

    def literal(self, literal):
        return spell_literal(literal)

    def inline_table(self, rows, types, alias):
        names = ", ".join(f"c{position}" for position in range(len(types)))
        return f"({self._values(rows, types)}) AS {alias} ({names})"

    def key_filter(self, filter, keys, scope):
        operands = ", ".join(self.scalar(arg, scope) for arg in filter.args)
        return f"({operands}) IN ({self._values(keys, [k.type for k in filter.key_set.keys])})"

    def _values(self, rows, types):
        if not (len(rows) and types):
            raise Unshippable("VALUES needs a row and a column")
        literals = (map(Literal, row.values(), types) for row in rows.to_pylist())
        return "VALUES " + ", ".join(f"({', '.join(map(self.literal, row))})" for row in literals)
