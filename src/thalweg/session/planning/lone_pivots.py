"""A statement that is only a PIVOT with no list of values. It reads its tables once.

The aggregate that gives its cells is the same whatever the values are. So that runs first, and
the values are found among the cells.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from itertools import count

from thalweg.algebra.relations import Opaque, Query, Read, Relation, Sort, With, walk
from thalweg.algebra.scalars import Buffer, Column
from thalweg.algebra.sharing import replaced
from thalweg.binder import Statement, parse
from thalweg.binder.parsing.tokens import Words, code_tokens
from thalweg.binder.tables.pivots import with_first_values
from thalweg.engines.duckdb.dialect import DuckDbDialect
from thalweg.engines.sql.writing.writer import FromItem, write
from thalweg.errors import QueryError
from thalweg.execution.pivot_values import VALUES_OF
from thalweg.session.running.run import Run

Bind = Callable[[Statement], Query]

_serial = count()  # the queries of one explicit transaction share a connection


class LonePivot:
    def __init__(self, statement: Statement, draft: Query, pivot: Opaque, bind: Bind) -> None:
        """The `draft` is the statement with any values at all, and holds the `pivot`."""
        self._statement = statement
        self._bind = bind
        columns = _cell_columns(pivot)
        self._key_positions = [columns.index(key) for key in pivot.pivot_keys]
        relation = replaced(draft.relation, {_without_ctes(draft.relation): pivot.operands[0]})
        self.cells = Query(relation, columns, tuple([f"c{n}" for n in range(len(columns))]))

    @classmethod
    def of(cls, statement: Statement, bind: Bind) -> LonePivot | None:
        if not _is_alone(statement):
            return None
        _, end = statement.open_pivots[0].pivot_span
        try:
            (clause,) = parse(statement.text[:end])
            draft = bind(reduce(with_first_values, [[("",)]] * len(clause.open_pivots), clause))
        except QueryError:
            return None  # it is reported, if it is the user's, when the whole statement is bound
        pivot = _topmost_pivot(draft.relation)
        if len(pivot.pivot_keys) != len(statement.open_pivots):
            return None
        return cls(statement, draft, pivot, bind)

    def lay_out(self, run: Run) -> None:
        """Make a run that is about to give the cells give the statement's result instead."""
        table = f"thalweg_cells_{next(_serial)}"
        [(rows,)] = run.cursor.execute(f"CREATE TEMP TABLE {table} AS {run.sql}").fetchall()
        keys = (f"SELECT c{position} AS c0 FROM {table}" for position in self._key_positions)
        values = [run.cursor.execute(VALUES_OF.format(key)).fetchall() for key in keys]
        query = self._bind(reduce(with_first_values, values, self._statement))
        pivot, buffer = _topmost_pivot(query.relation), Buffer(table)
        columns = _cell_columns(pivot)
        stored = {pivot.operands[0]: Read(buffer, columns, columns)}
        relation = replaced(_without_ctes(query.relation), stored)
        buffers = {buffer: FromItem.named(table, columns)}
        sql = write(relation, query.columns, DuckDbDialect(), buffers, query.names)
        run.go_on_with(sql, query, rows)


def _is_alone(statement: Statement) -> bool:
    """It may have CTEs before it, and a plain ORDER BY or LIMIT after it."""
    text, spans = statement.text, {pivot.pivot_span for pivot in statement.open_pivots}
    has_subquery = any(text[slice(*p.span)] != p.column for p in statement.open_pivots)
    if len(spans) != 1 or has_subquery:
        return False
    [(start, end)] = spans
    before, after = (Words(part, code_tokens(part)) for part in (text[:start], text[end:]))
    is_first = not before or (before.at("with") and before.tokens[-1].text == ")")
    if not is_first or after.mentions("select", "from", "in", "union", "except", "intersect"):
        return False
    return not after or after.peek() in ("order", "limit", "offset")


def _without_ctes(relation: Relation) -> Relation:
    if isinstance(relation, Sort):
        return relation.replace(input=_without_ctes(relation.input))
    while isinstance(relation, With):
        relation = relation.right
    return relation


def _topmost_pivot(relation: Relation) -> Opaque:
    operators = walk(_without_ctes(relation))
    return next(o for o in operators if isinstance(o, Opaque) and o.label == "pivot")


def _cell_columns(pivot: Opaque) -> tuple[Column, ...]:
    return tuple(dict.fromkeys(column for _, column in pivot.arguments[0]))
