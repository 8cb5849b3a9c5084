"""The FROM clauses of DuckDB's tree, as syntax nodes. Each name is found to be a CTE or a table."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import ClassVar, NamedTuple

from thalweg.algebra.samples import SampleClause
from thalweg.algebra.scalars import Literal
from thalweg.binder import limits
from thalweg.binder.parsing import dynamic, pivots
from thalweg.binder.parsing.expressions import ExpressionReader, unsupported
from thalweg.binder.parsing.query_text import QueryText
from thalweg.binder.parsing.serialization import Json
from thalweg.binder.syntax import (
    Cte,
    CteTable,
    Derived,
    FromItem,
    Function,
    Joined,
    Name,
    NamedTable,
    Nearest,
    Node,
    Query,
    Reference,
    Span,
    Summary,
    TableFunction,
    ValuesList,
    folded,
)
from thalweg.errors import QueryError
from thalweg.recursion import recursive

_JOIN_TYPES = {  # as a side, and a kind
    "INNER": ("", ""),
    **{side: (side, "") for side in ("LEFT", "RIGHT", "FULL")},
    **{kind: ("", kind) for kind in ("SEMI", "ANTI", "MARK", "SINGLE")},
    **{f"RIGHT_{kind}": ("RIGHT", kind) for kind in ("SEMI", "ANTI")},
}


class VisibleCte(NamedTuple):
    name: str  # in lower case
    cte: Cte
    definition: Json | None  # None inside the CTE itself


class TableReader:
    """Reads the FROM clauses of one statement, and notes the tables that they name."""

    def __init__(
        self, source: QueryText, expressions: ExpressionReader, read_query: Callable[[Json], Query]
    ) -> None:
        self._source = source
        self._expressions = expressions
        self._read_query = read_query
        self._named: list[NamedTable] = []
        self._joined = 0  # tables so far in the current clause
        self.ctes: list[VisibleCte] = []  # innermost last
        self.dynamic: dict[Span, str] = {}  # the subquery that each such call stands for
        self.pivot_queries: dict[str, str] = {}  # what finds the values that each marker stands for

    def references(self) -> tuple[Reference, ...]:
        """Those of the whole statement, once it is known whose rowid it may read."""
        rowids = self._expressions.rowids
        for table in self._named if rowids else ():
            if "" in rowids or folded(table.alias or table.reference.parts[-1]) in rowids:
                table.reference = table.reference._replace(rowid=True)
        by_start = {table.reference.start: table.reference for table in self._named}
        return tuple(by_start[start] for start in sorted(by_start))

    # CTEs

    def declare(self, cte: Cte, definition: Json) -> None:
        self.ctes.append(VisibleCte(folded(cte.name), cte, definition))
        limits.CTES.check(len(self.ctes))

    @contextmanager
    def seeing_itself(self, cte: Cte, own_ctes: int) -> Iterator[None]:
        """In the step of a recursive CTE. The CTEs of its own WITH clause still come first."""
        position = len(self.ctes) - own_ctes
        self.ctes.insert(position, VisibleCte(folded(cte.name), cte, None))
        yield
        del self.ctes[position]

    def _cte_named(self, name: str) -> VisibleCte | None:
        name = folded(name)
        return next((visible for visible in reversed(self.ctes) if visible.name == name), None)

    # Items

    def from_clause(self, tree: Json) -> FromItem | None:
        if tree["type"] == "EMPTY":
            return None
        outside, self._joined = self._joined, 1
        item = self._item(tree)
        self._joined = outside
        return item

    @recursive
    def _item(self, tree: Json) -> FromItem:
        read = self._READERS.get(tree["type"])
        if read is None:
            raise unsupported(tree["type"])
        item = read(self, tree)
        item.alias = tree["alias"]
        item.renames = tree.get("column_name_alias", ())
        item.sample = sample_clause(tree["sample"])
        return item

    def _table(self, tree: Json) -> FromItem:
        if tree["at_clause"]:
            raise unsupported("AT after a table's name")
        path = tuple(tree["qualified_name"]["path"])
        recurring = len(path) == 2 and folded(path[0]) == "recurring"
        if (len(path) == 1 or recurring) and (visible := self._cte_named(path[-1])):
            visible.cte.readers += 1
            return CteTable(visible.cte, recurring)
        return self._noted(Reference(path, *self._source.name_span(tree, path)))

    def _noted(self, reference: Reference) -> NamedTable:
        self._named.append(NamedTable(reference))
        limits.TABLE_REFERENCES.check(len(self._named))
        return self._named[-1]

    def _subquery(self, tree: Json) -> FromItem:
        return Derived(self._read_query(tree["subquery"]["node"]))

    def _values(self, tree: Json) -> FromItem:
        return ValuesList([self._expressions.nodes(row) for row in tree["values"]])

    def _summary(self, tree: Json) -> FromItem:
        if not tree["query"]:
            raise unsupported("SHOW in a query. Use DESCRIBE")
        keyword = "SUMMARIZE" if tree["show_type"] == "SUMMARY" else "DESCRIBE"
        return Summary(keyword, self._read_query(tree["query"]))

    def _join(self, tree: Json) -> FromItem:
        self._joined += 1
        limits.JOINED_TABLES.check(self._joined)
        if tree["join_type"] not in _JOIN_TYPES:
            raise unsupported(f"{tree['join_type']} JOIN")
        side, kind = _JOIN_TYPES[tree["join_type"]]
        left, right = self._item(tree["left"]), self._item(tree["right"])
        join = Joined(left, right, side, kind, tree["ref_type"])
        if tree["condition"]:
            join.on = self._expressions.node(tree["condition"])
        join.using = [folded(name) for name in tree["using_columns"]]
        for name in join.using:
            self._expressions.note_column([name])
        if join.method == "NATURAL":
            self._expressions.names.add("*")
        elif join.method == "NEAREST":  # APPROX is ignored: every search is exact
            rank = self._expressions.node(tree["ranking_expression"])
            descending = tree["nearest_order_type"] == "DESCENDING"
            join.nearest = Nearest(rank, descending, tree["nearest_count"])
        return join

    def _pivot(self, tree: Json) -> FromItem:
        self._expressions.names.add("*")
        source = self._item(tree["source"])
        definitions = [visible.definition for visible in self.ctes if visible.definition]
        for marker, query, subquery in pivots.value_queries(tree, definitions):
            if subquery:
                self._read_query(subquery)  # for the tables that it names
            self.pivot_queries[marker] = self._source.query_sql(query)
        # To read a long list would confirm it, though the clause's SQL holds only its marker.
        read = None if self._source.unconfirmed_runs else self._expressions.node
        return pivots.clause(tree, source, read)

    # Table functions

    def _function(self, tree: Json) -> FromItem:
        call = self._expressions.node(tree["function"])
        if not isinstance(call, Function):
            raise unsupported("an operator in place of a table function")
        if call.name == "native":
            return self._native(call, tree)
        if call.name in dynamic.FUNCTIONS:
            span, other_arguments = self._source.call_span(tree)
            if query := dynamic.written_out(call, other_arguments):
                self.dynamic[span] = f"({query})"
        return TableFunction(
            call,
            partial(self._source.expression_sql, tree["function"]),
            self._ctes_passed(call.args),
            ordinality=tree["with_ordinality"] == "WITH_ORDINALITY",
        )

    def _native(self, call: Function, tree: Json) -> FromItem:
        match call.args:
            case [Literal(value=str(source)), Literal(value=str(sql))]:
                span, _ = self._source.call_span(tree)
                return self._noted(Reference((source,), *span, native_sql=sql))
        raise QueryError("native() takes two string literals: a source's name and a query")

    def _ctes_passed(self, args: Sequence[Node]) -> dict[Cte, Node]:
        """A table macro may be given the name of a CTE, bare or as a string."""
        passed: dict[Cte, Node] = {}
        for arg in args:
            match arg:
                case Name(parts=[*_, name]) | Literal(value=str(name)):
                    if (visible := self._cte_named(name)) and visible.definition:
                        visible.cte.readers += 1
                        passed[visible.cte] = arg
        return passed

    _READERS: ClassVar[dict[str, Callable[[TableReader, Json], FromItem]]] = {
        "BASE_TABLE": _table,
        "EXPRESSION_LIST": _values,
        "JOIN": _join,
        "PIVOT": _pivot,
        "SHOW_REF": _summary,
        "SUBQUERY": _subquery,
        "TABLE_FUNCTION": _function,
    }


def sample_clause(tree: Json | None) -> SampleClause | None:
    if tree is None:
        return None
    size, seed = tree["sample_size"]["value"], tree["seed"] if tree["seed"] >= 0 else None
    return SampleClause(tree["method"].lower(), size, tree["is_percentage"], seed)
