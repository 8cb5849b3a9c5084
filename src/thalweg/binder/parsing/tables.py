"""What FROM reads. Names are noted here, and the clauses that DuckDB will run are kept as text."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any

from sqlglot import exp
from sqlglot.tokenizer_core import TokenType as T

from thalweg.algebra.scalars import Literal
from thalweg.binder import limits
from thalweg.binder.parsing import dynamic
from thalweg.binder.parsing.operands import OperandParser
from thalweg.binder.parsing.operators import Level
from thalweg.binder.syntax import (
    Cte,
    Form,
    Function,
    Leaf,
    Name,
    Node,
    OpenPivot,
    Reference,
    folded,
    node_of,
)
from thalweg.binder.templates import escape
from thalweg.errors import QueryError

_SAMPLE_WORDS = ("(", ".", "%", "percent", "rows", "repeatable", "reservoir", "bernoulli", "system")
_MATCHING = ("on", "using", "method", "nearest")
_QUERY_ENDS = (")", "order by", "limit", "offset", "union", "except", "intersect")


class TableParser(OperandParser):
    offset: int  # of the statement in the text
    visible: list[Cte]
    tables: dict[int, exp.Table]  # by where they start, since sqlglot may read a part twice
    pivots: dict[int, OpenPivot]
    dynamic: dict[tuple[int, int], str]  # what must replace each span

    def as_query(self, sql: str) -> str | None:
        raise NotImplementedError

    def _parse_function(self, *_: Any, **__: Any) -> exp.Expr | None:
        """A table function."""
        if self._next.token_type is not T.L_PAREN or self.word() in ("(", "values"):
            return None
        name = folded(self.identifier())
        start = self._curr.start
        return Leaf(node=self.call(name), text=self.text_from(start))

    def _parse_unnest(self, with_alias: bool = True) -> None:
        """It is a table function like any other."""

    def _parse_lateral(self) -> None:
        """The keyword changes nothing."""
        self.take("lateral")

    def _parse_derived_table_values(self, allow_value_synonym: bool = False) -> exp.Values | None:
        """Parentheses around VALUES are read as those of any query, with no second try."""
        return super()._parse_derived_table_values() if self.word() == "values" else None

    def _parse_table_parts(self, *args: Any, **options: Any) -> Any:
        named = self._curr.token_type in (T.VAR, T.IDENTIFIER)
        if options.get("fast") and (not named or self._next.token_type is T.L_PAREN):
            return None
        if not self.starts_expression():  # the list ends with a comma
            self.raise_error("Expected a table")
        start, first = self._curr.start, self._index
        parts: list[str] = []
        while not (function := self._parse_function()):
            parts.append(self.identifier())
            if not self.take("."):
                break
        table = exp.Table(this=function or exp.Identifier(this=parts[-1]))
        reference = Reference(tuple(parts), *self._span_from(start))
        if function:
            call = node_of(function)
            assert type(call) is Function
            call.qualifier = tuple(parts)
            self._note_native(table, call, reference)
            self._note_tables(table, call, first)
        elif cte := self._cte(parts):
            cte.readers.add(start)
            table.args["cte"] = cte, len(parts) == 2
        else:
            table.args["reference"] = reference
            self.tables[start] = table
        return table

    def references(self) -> Iterator[Reference]:
        """Those of the whole statement, once it is known whose rowid it may read."""
        for table in self.tables.values():
            if self.rowids and not self.rowids.isdisjoint(("", folded(table.alias or table.name))):
                table.args["reference"] = table.args["reference"]._replace(rowid=True)
            yield table.args["reference"]

    def _cte(self, parts: list[str]) -> Cte | None:
        if len(parts) == 1 or (len(parts) == 2 and folded(parts[0]) == "recurring"):
            for cte in reversed(self.visible):
                if folded(cte.name) == folded(parts[-1]) and cte.since <= self._prev.start:
                    return cte
        return None

    def _note_native(self, table: exp.Table, call: Function, reference: Reference) -> None:
        if call.name != "native":
            return
        texts = [arg.value for arg in call.args if type(arg) is Literal]
        if len(call.args) != 2 or [type(text) for text in texts] != [str, str]:
            raise QueryError("native() takes two string literals: a source's name and a query")
        reference = reference._replace(parts=(texts[0],), native_sql=texts[1])
        table.args["reference"] = reference
        self.tables[reference.start + self.offset] = table

    def _note_tables(self, table: exp.Table, call: Function, first: int) -> None:
        """The tables that a function's arguments may name."""
        tokens = self._tokens[first : self._index]
        rest = next((t.start for t in tokens if t.token_type is T.COMMA), self._prev.start)
        span = self._span_from(tokens[0].start)
        if query := dynamic.written_out(call, self.text_from(rest), self.as_query):
            self.dynamic[span] = f"({query})"
        table.args["ctes"] = ctes = {}
        for arg in call.args:
            name = arg.parts[-1] if type(arg) is Name else type(arg) is Literal and arg.value
            if type(name) is str and (cte := self._cte([name])) and cte.text:
                cte.readers.add(tokens[0].start)
                ctes[cte] = arg

    def _parse_table_alias(self, alias_tokens: Any = None) -> exp.TableAlias | None:
        if self._curr.token_type in (T.PIVOT, T.UNPIVOT):
            return None
        alias = None if self._at_nearest() else super()._parse_table_alias(alias_tokens)
        self._at_nearest()
        return alias

    def _at_nearest(self) -> bool:
        """Whether NEAREST BY comes next. Every search is exact, whichever is asked for."""
        if self._next.text.lower() == "nearest" and self.word() in ("approx", "exact"):
            self._advance()
        return self.word() == "nearest" and (
            self._next.token_type is T.NUMBER or self._next.text.lower() == "by"
        )

    def _parse_number(self) -> exp.Expr | None:
        implied = self._prev.text.lower() == "nearest"
        return super()._parse_number() or (exp.Literal.number(1) if implied else None)

    def _parse_join(self, *args: Any, **options: Any) -> exp.Join | None:
        first = self._curr.token_type
        join = super()._parse_join(*args, **options)
        if join:
            if first not in (T.COMMA, T.CROSS) and not any(map(join.args.get, _MATCHING)):
                self.raise_error("Expected ON or USING")  # or sqlglot tries every nesting
            join.args["comma"] = first is T.COMMA
            self.names.update(folded(name.name) for name in join.args.get("using") or ())
            if join.method == "NATURAL":
                self.names.add("*")
        return join

    def _parse_joins(self, *args: Any, **options: Any) -> Iterator[exp.Join]:
        for tables, join in enumerate(super()._parse_joins(*args, **options), 2):
            limits.JOINED_TABLES.check(tables)
            yield join

    def _parse_using_identifiers(self) -> list[exp.Expr]:
        self.expect("(")
        names = self.identifiers()
        self.expect(")")
        if "rowid" in map(folded, names):
            self.rowids.add("")
        return [exp.Identifier(this=name) for name in names]

    def _parse_table_sample(self, as_modifier: bool = False) -> Any:
        if self._curr.token_type is T.TABLE_SAMPLE or (
            as_modifier and self._match_text_seq("USING", "SAMPLE", advance=False)
        ):
            self._advance(1 if self._curr.token_type is T.TABLE_SAMPLE else 2)
            start = self._curr.start
            while self.word() in _SAMPLE_WORDS or self._curr.token_type is T.NUMBER:
                self.skip()
            return Leaf(node=None, text=self.text_from(start))
        return None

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
        source = self._parse_table(joins=True)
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

    def _span_from(self, start: int) -> tuple[int, int]:
        return start - self.offset, self._prev.end + 1 - self.offset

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
