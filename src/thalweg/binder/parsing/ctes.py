"""WITH clauses."""

from __future__ import annotations

from sqlglot import exp
from sqlglot.tokenizer_core import TokenType as T

from thalweg.binder import limits
from thalweg.binder.parsing.joins import JoinParser
from thalweg.binder.syntax import Cte, Scoped
from thalweg.cancellation import checkpoint


class CteParser(JoinParser):
    def _query(self) -> exp.Expr:
        raise NotImplementedError

    def _scoped(self) -> exp.Expr:
        self._advance()
        recursive, outside = self.take("recursive"), len(self.visible)
        self._define(recursive)
        while self.take(",") and not self.query_at(self._index):
            self._define(recursive)
        scoped = Scoped(this=self._query(), ctes=tuple(self.visible[outside:]))
        while len(self.visible) > outside:
            if not (cte := self.visible.pop()).readers:
                self._forget(cte.span)
        return scoped

    def _forget(self, span: range) -> None:
        """DuckDB never looks at a CTE that nothing reads, so its tables need not exist."""
        checkpoint()
        self.tables = {at: table for at, table in self.tables.items() if at not in span}
        for cte in self.visible:
            if cte.readers:
                cte.readers = {at for at in cte.readers if at not in span}

    def _define(self, recursive: bool) -> None:
        start = self._curr.start
        cte = Cte(self.identifier(), self.column_names())
        if self._match_text_seq("USING", "KEY"):
            key = self._curr.start
            self.skip()
            cte.key = self.text_from(key)
        self.expect("as")
        if self.word() != "(":
            cte.materialized = not self.take("not")
            self.expect("materialized")
        self.expect("(")
        cte.since = self._last_union() if recursive else len(self.sql)
        self.visible.append(cte)
        limits.CTES.check(len(self.visible))
        cte.query = self._query()
        self.expect(")")
        cte.text, cte.span = self.text_from(start), range(start, self._prev.end)
        union = _union_in(cte.query) if recursive else None
        cte.recursive = bool(cte.readers or (union and cte.key))
        cte.readers, cte.since = set(), 0
        if union:
            union.args["anchored"] = True

    def _last_union(self) -> int:
        """Where the recursive step of the query ahead begins, if it has one."""
        depth, best = 0, (-len(self.sql), len(self.sql))
        for token in self._tokens[self._index : self.closers[self._index - 1]]:
            depth += (token.token_type is T.L_PAREN) - (token.token_type is T.R_PAREN)
            if token.token_type is T.UNION:
                best = max(best, (-depth, token.start))
        return best[1]


def _union_in(query: exp.Expr) -> exp.Expr | None:
    """What DuckDB treats as recursive, even if it does not read itself."""
    while isinstance(query, exp.Subquery | Scoped):
        query = query.this
    return query if type(query) is exp.Union and not query.args.get("by_name") else None
