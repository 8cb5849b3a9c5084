"""The queries of DuckDB's tree, as syntax nodes."""

from __future__ import annotations

from collections.abc import Sequence

from thalweg.algebra.spelling import quote
from thalweg.binder import limits
from thalweg.binder.parsing import pivots
from thalweg.binder.parsing.expressions import ExpressionReader, direction, unsupported
from thalweg.binder.parsing.query_text import QueryText
from thalweg.binder.parsing.serialization import Json
from thalweg.binder.parsing.tables import TableReader, sample_clause
from thalweg.binder.syntax import (
    Compound,
    Cte,
    Expression,
    Modifiers,
    Ordering,
    Query,
    Select,
    SelectItem,
    Star,
)
from thalweg.cancellation import checkpoint
from thalweg.errors import QueryError
from thalweg.recursion import recursive

_QUERIES = ("SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE")
_TABLES_WITH_OWN_COLUMNS = ("SUBQUERY", "EXPRESSION_LIST")
_MATERIALIZED = {"CTE_MATERIALIZE_ALWAYS": True, "CTE_MATERIALIZE_NEVER": False}


class QueryReader:
    """Reads one statement."""

    def __init__(self, source: QueryText) -> None:
        self._source = source
        self.expressions = ExpressionReader(source, self.query)
        self.tables = TableReader(source, self.expressions, self.query)
        self.selects = 0
        self._depth = 0

    @recursive
    def query(self, tree: Json, defines: Cte | None = None) -> Query:
        checkpoint()
        definitions = tree["cte_map"]["map"]
        ctes = [self._declare(definition) for definition in definitions]
        query: Query
        if tree["type"] == "SELECT_NODE":
            query = self._select(tree)
        elif tree["type"] == "SET_OPERATION_NODE":
            query = self._compound(tree)
        else:
            assert defines is not None
            query = self._recursive_union(tree, defines, len(ctes))
        query.modifiers = self._modifiers(tree["modifiers"])
        # A CTE reads only those before it, so going backwards finds all its readers first. DuckDB
        # never looks at one that nothing reads, so its tables need not exist, except to find
        # the values of a PIVOT.
        for cte, definition in reversed(list(zip(ctes, definitions, strict=True))):
            self.tables.ctes.pop()
            if cte.readers or (self._source.has_open_pivots and pivots.holds_marker(definition)):
                cte.query = self._cte_query(definition["value"]["query_node"], cte)
        query.ctes = ctes
        return query

    def _cte_query(self, tree: Json, cte: Cte) -> Query:
        self._depth += 1
        query = self.query(tree, cte)
        self._depth -= 1
        return query

    # WITH

    def _declare(self, definition: Json) -> Cte:
        clauses = definition["value"]
        if clauses["query_node"]["type"] not in _QUERIES:
            raise QueryError("A CTE must be a query: it cannot change a table")
        cte = Cte(definition["key"], clauses["aliases"], _MATERIALIZED.get(clauses["materialized"]))
        self.tables.declare(cte, definition)
        return cte

    def _recursive_union(self, tree: Json, cte: Cte, own_ctes: int) -> Compound:
        """Any UNION under WITH RECURSIVE comes as this. Only its right side sees the CTE itself."""
        start, readers = self.query(tree["left"]), cte.readers
        with self.tables.seeing_itself(cte, own_ctes):
            step = self.query(tree["right"])
        cte.key = ", ".join(map(self._key, tree["key_targets"]))
        cte.recursive = cte.readers > readers or bool(cte.key)
        cte.readers = readers
        return Compound("UNION", [start, step], distinct=not tree["union_all"], anchored=True)

    def _key(self, target: Json) -> str:
        """One item of USING KEY."""
        sql = self._source.expression_sql(target)
        return f"{sql} AS {quote(target['alias'])}" if target["alias"] else sql

    # Set operations

    def _compound(self, tree: Json) -> Compound:
        operator = tree["setop_type"]
        return Compound(
            operator.removesuffix("_BY_NAME"),
            [self.query(branch) for branch in tree["children"]],
            distinct=not tree["setop_all"],
            by_name=operator.endswith("_BY_NAME"),
        )

    # SELECT

    def _select(self, tree: Json) -> Select:
        self.selects += 1
        self._depth += 1
        limits.QUERY_NESTING.check(self._depth)
        select = Select(
            self._items(tree),
            self.tables.from_clause(tree["from_table"]),
            sample=sample_clause(tree["sample"]),
            where=self._condition(tree["where_clause"]),
            group_keys=self.expressions.nodes(tree["group_expressions"]),
            group_sets=tree["group_sets"],
            groups_by_all=tree["aggregate_handling"] == "FORCE_AGGREGATES",
            having=self._condition(tree["having"]),
            qualify=self._condition(tree["qualify"]),
        )
        for modifier in tree["modifiers"]:
            if modifier["type"] == "DISTINCT_MODIFIER":
                select.distinct = True
                keys = modifier["distinct_on_targets"]
                select.distinct_on = [self._sort_key(key) for key in keys]
        self._depth -= 1
        return select

    def _items(self, select: Json) -> list[SelectItem]:
        items = []
        for item in select["select_list"]:
            if _is_bare_star(item) and select["from_table"]["type"] in _TABLES_WITH_OWN_COLUMNS:
                expression = Expression.of(Star())  # it asks no stored table for more columns
            else:
                expression = self.expressions.expression(item)
            items.append(SelectItem(expression, item["alias"]))
        return items

    def _condition(self, tree: Json | None) -> Expression | None:
        return self.expressions.expression(tree) if tree else None

    # ORDER BY and LIMIT

    def _modifiers(self, trees: Sequence[Json]) -> list[Modifiers]:
        """`(SELECT ... ORDER BY a LIMIT 9) ORDER BY b` comes as one query with three modifiers."""
        rounds: list[Modifiers] = []
        for tree in trees:
            if tree["type"] == "ORDER_MODIFIER":
                rounds.append(Modifiers(self._order(tree["orders"])))
            elif tree["type"] == "LIMIT_MODIFIER":
                if not rounds or rounds[-1].limits_rows:
                    rounds.append(Modifiers())
                last, read = rounds[-1], self.expressions.node
                last.limit = read(tree["limit"]) if tree["limit"] else None
                last.offset = read(tree["offset"]) if tree["offset"] else None
                last.percent = tree["limit_type"] == "PERCENTAGE"
            elif tree["type"] != "DISTINCT_MODIFIER":
                raise unsupported(tree["type"])
        return rounds

    def _order(self, keys: Sequence[Json]) -> list[Ordering[Expression]]:
        first = keys[0]["expression"]
        if len(keys) == 1 and first["class"] == "STAR" and not _narrows(first):  # ORDER BY ALL
            return [Ordering(Expression.of(Star()), *direction(keys[0]))]
        return [Ordering(self._sort_key(key["expression"]), *direction(key)) for key in keys]

    def _sort_key(self, tree: Json) -> Expression:
        return self.expressions.expression(tree, star_is_columns=True)


def _narrows(star: Json) -> bool:
    """The test by which DuckDB tells `ORDER BY COLUMNS(...)` from `ORDER BY ALL`."""
    return bool(star["expr"] or star["exclude_list"] or star["replace_list"])


def _is_bare_star(tree: Json) -> bool:
    if tree["class"] != "STAR" or _narrows(tree):
        return False
    options = ("columns", "relation_name", "qualified_exclude_list", "rename_list")
    return not any(tree[option] for option in options)
