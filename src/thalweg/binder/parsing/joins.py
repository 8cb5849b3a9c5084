"""FROM clauses, which nest by DuckDB's rules and not by sqlglot's."""

from __future__ import annotations

from typing import Any

from sqlglot import exp
from sqlglot.tokenizer_core import TokenType as T

from thalweg.binder import limits
from thalweg.binder.parsing.pivots import PivotParser
from thalweg.binder.syntax import Leaf, Nearest, folded

_SAMPLE_WORDS = ("(", ".", "%", "percent", "rows", "repeatable", "reservoir", "bernoulli", "system")
_JOIN_WORDS = {
    **dict.fromkeys(("asof", "natural", "positional"), "method"),
    **dict.fromkeys(("left", "right", "full"), "side"),
    **dict.fromkeys(("inner", "cross", "outer", "semi", "anti", "mark", "single"), "kind"),
}


class JoinParser(PivotParser):
    joined = 0  # tables so far in the current clause

    def _parse_from(self, *_: Any, **__: Any) -> exp.From | None:
        if not self.take("from"):
            return None
        outside, self.joined = self.joined, 0
        first = self.joined_table()
        while self.take(",") and self.starts_expression() and self.word() != "select":
            first.args["joins"].append(exp.Join(this=self.joined_table(), comma=True))
        self.joined = outside
        return exp.From(this=first)

    def _parse_table_joins(self, this: Any, *_: Any, **__: Any) -> Any:
        """sqlglot looks for more after the FROM clause."""
        return this

    def joined_table(self) -> exp.Expr:
        """A table, and the joins and pivots that apply to it in turn."""
        last = table = self._table()
        table.args["joins"] = joins = []
        while True:
            if pivot := self._parse_pivot():
                last.args.setdefault("pivots", []).append(pivot)
            elif self.word() == "join" or self.word() in _JOIN_WORDS:
                joins.append(last := self._join())
            else:
                return table

    def _table(self) -> exp.Expr:
        self.joined += 1
        limits.JOINED_TABLES.check(self.joined)
        prefix = None
        if self._next.token_type is T.COLON:
            prefix = exp.TableAlias(this=exp.Identifier(this=self.identifier()))
            self._advance()
        self.take("lateral")  # it changes nothing
        table: exp.Expr
        if subquery := self.subquery():
            table = exp.Subquery(this=subquery[0])
        elif self.take("("):
            table = exp.Paren(this=self.joined_table())
            self.expect(")")
        else:
            table = self._parse_derived_table_values() or self._parse_table_parts()
            table.args["ordinality"] = self._match_pair(T.WITH, T.ORDINALITY)
        table.args["alias"] = prefix or self._parse_table_alias()
        table.args["sample"] = self._parse_table_sample()
        return table

    def _parse_derived_table_values(self, *_: Any, **__: Any) -> exp.Values | None:
        if not self._match(T.VALUES):
            return None
        rows = [self._parse_value()]
        while self.take(",") and self.word() == "(":
            rows.append(self._parse_value())
        return exp.Values(expressions=rows)

    def _parse_table_alias(self, alias_tokens: Any = None) -> exp.TableAlias | None:
        named = self._curr.token_type in self.TABLE_ALIAS_TOKENS or self.word() == ""
        if not self.take("as") and (not self._curr or not named or self._at_clause()):
            return None
        alias = exp.TableAlias(this=exp.Identifier(this=self.identifier()))
        alias.args["columns"] = [exp.Identifier(this=name) for name in self.column_names()]
        return alias

    def _at_clause(self) -> bool:
        """Whether a word that might be an alias starts something else."""
        word, following = self.word(), self._next
        if word == "nearest":
            return following.token_type is T.NUMBER or following.text.lower() == "by"
        if word in ("approx", "exact"):
            return following.text.lower() == "nearest"
        return self._curr.token_type in (T.PIVOT, T.UNPIVOT, T.LIMIT, T.OFFSET, T.WINDOW)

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

    def _join(self) -> exp.Expr:
        words = []
        while not self.take("join"):
            words.append(folded(self.identifier()))
        if self._match_text_seq("BY", "(", "TYPE"):
            words = folded(self.identifier()).removesuffix("_join").split("_")
            self.expect(")")
        if not _JOIN_WORDS.keys() >= {*words}:
            self.raise_error("Expected a kind of join")
        join = exp.Join(**{_JOIN_WORDS[word]: word.upper() for word in words})
        if "natural" in words:
            self.names.add("*")
        if {"cross", "natural", "positional"}.isdisjoint(words):
            join.args["this"] = self.joined_table()
            join.args |= self._matching()
        else:
            join.args["this"] = self._table()
        return join

    def _matching(self) -> dict[str, object]:
        if self.take("on"):
            return {"on": self._parse_disjunction()}
        if self.take("using"):
            names = [*map(folded, self.column_names())]
            self.names.update(names)
            self.rowids.update("" for name in names if name == "rowid")
            return {"using": names}
        self._match_texts(("APPROX", "EXACT"))  # every search is exact
        self.expect("nearest")
        count = self._parse_number()
        self.expect("by")
        descending = folded(self.identifier()) == "similarity"
        return {"nearest": Nearest(self.climb(), descending, count.name if count else "1")}
