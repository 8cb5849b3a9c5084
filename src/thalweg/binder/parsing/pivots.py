"""PIVOT and UNPIVOT. DuckDB will run their clauses, so these are kept as text."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from sqlglot import exp
from sqlglot.tokenizer_core import TokenType as T

from thalweg.binder.parsing.operators import Level
from thalweg.binder.parsing.tables import TableParser
from thalweg.binder.syntax import Form, Leaf, Node, OpenPivot, folded
from thalweg.binder.templates import escape

_QUERY_ENDS = (")", "order by", "limit", "offset", "fetch", "union", "except", "intersect")


class PivotParser(TableParser):
    pivots: dict[int, OpenPivot]

    def joined_table(self) -> exp.Expr:
        raise NotImplementedError

    def _parse_pivot(self) -> Any:
        if self._curr.token_type not in (T.PIVOT, T.UNPIVOT):
            return None
        first = self._index
        while self.word() != "(":
            self.skip()
        self.skip()
        clause = self._clause(first, self._tokens[first].text.lower())
        clause.set("alias", self._parse_table_alias())
        return clause

    def pivot_statement(self) -> exp.Expr:
        keyword, opening = folded(self._curr.token_type.name), self._curr.start
        self._advance()
        start = self._curr.start
        source = self.joined_table()
        text, first = self.text_from(start), self._index
        columns = []
        while (
            keyword == "pivot" and (self.take("on") or self.take(",")) and self.starts_expression()
        ):
            columns.append(self._pivot_column(text))
        self._skip_until(_QUERY_ENDS)
        for column in filter(None, columns):
            self.pivots[column[0][0]] = OpenPivot(*column, self._span_from(opening))
        return exp.Pivot(this=source, clause=self._clause(first, keyword))

    def _skip_until(self, words: Collection[str]) -> None:
        while self._curr and self.word() not in words:
            self.skip()

    def _pivot_column(self, source: str) -> tuple[tuple[int, int], str, str] | None:
        """The column, with the query that finds its values, unless they are listed."""
        start = self._curr.start
        self.climb(Level.OTHER)
        if self.word() != "in":
            self._skip_until((",", "using", "group by", *_QUERY_ENDS))
        value = self.text_from(start)
        query = (
            f"SELECT DISTINCT CAST({value} AS VARCHAR) FROM {source} "
            f"WHERE ({value}) IS NOT NULL ORDER BY 1"
        )
        if self.take("in"):
            if not (subquery := self.subquery()):
                self.skip()
                return None
            query = f"SELECT CAST(#1 AS VARCHAR) FROM ({subquery[1]})"
        if ctes := [cte.text for cte in self.visible if cte.text]:
            recursive = "RECURSIVE " * any(cte.recursive for cte in self.visible)
            query = f"WITH {recursive}{', '.join(ctes)} {query}"
        return self._span_from(start), value, query

    def _clause(self, first: int, keyword: str) -> exp.Expr:
        """The tokens from `first` up to here as a template, with holes for parameters."""
        self.names.add("*")
        last, template, words = self._index, "", []
        args: list[Node] = []
        self._retreat(first)
        while self._index < last:
            token = self._curr
            template += " " * (token.start > self._prev.end + 1)
            if self.word() in ("?", "$"):
                args.append(self.operand())
                template += "{}"
                continue
            template += escape(self.sql[token.start : token.end + 1])
            words.append(folded(token.text))
            self._advance()
        return Leaf(node=Form(template, args), text=keyword, words=words)
