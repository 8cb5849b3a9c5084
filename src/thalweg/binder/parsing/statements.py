"""SQL text to statements. sqlglot reads the clauses, and hands each expression to our grammar."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby
from typing import Any, ClassVar

from sqlglot import exp
from sqlglot.dialects.duckdb import DuckDB
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.tokenizer_core import Token
from sqlglot.tokenizer_core import TokenType as T

from thalweg.binder import limits
from thalweg.binder.parsing.ctes import CteParser
from thalweg.binder.parsing.operators import Level
from thalweg.binder.parsing.tokenizing import sqlglot_tokens
from thalweg.binder.parsing.validity import require_valid
from thalweg.binder.syntax import (
    MODIFIERS,
    Leaf,
    OpenPivot,
    Reference,
    Scoped,
    folded,
    spliced,
)
from thalweg.cancellation import checkpoint
from thalweg.errors import QueryError

_DIALECT = DuckDB()
_SUMMARIES = frozenset({T.DESCRIBE, T.DESC, T.SHOW, T.SUMMARIZE})
_QUERY_STARTS = _SUMMARIES | {T.SELECT, T.FROM, T.WITH, T.VALUES, T.PIVOT, T.UNPIVOT, T.TABLE}
_DIRECTIONS = {"ascending": T.ASC, "descending": T.DESC}
_QUERY_CONTINUES = frozenset(
    {T.UNION, T.EXCEPT, T.INTERSECT, T.ORDER_BY, T.LIMIT, T.OFFSET, T.FETCH, T.R_PAREN}
)


@dataclass(frozen=True, eq=False)
class Statement:
    """One statement. `kind` is "query", "create view", "drop view" or "other"."""

    kind: str
    text: str
    tree: exp.Expr | None = None
    references: tuple[Reference, ...] = ()  # CTEs are not among them
    names: frozenset[str] = frozenset()  # a column that is not named here is unused, unless "*" is
    open_pivots: tuple[OpenPivot, ...] = ()  # innermost first
    surplus: tuple[tuple[int, int], ...] = ()  # spans of long IN lists, which decide no type
    queries: int = 0  # itself and those inside it


def parse(sql: str, as_typed: bool = False) -> list[Statement]:
    """Unless `as_typed`, calls such as `query_table('t')` become the queries that they mean."""
    limits.CHARACTERS.check(len(sql))
    sql = sql.removeprefix("\ufeff")
    if "\0" in sql:
        raise QueryError(f"The SQL holds a NUL character at offset {sql.index(chr(0))}")
    with limits.deep_recursion():
        try:
            tokens = sqlglot_tokens(sql, _DIALECT)
            runs = groupby(tokens, lambda token: token.token_type is T.SEMICOLON)
            return [
                _Parser(dialect=_DIALECT).read(list(run), sql, as_typed)
                for gap, run in runs
                if not gap
            ]
        except SqlglotError as error:
            raise _refusal(sql, error) from None


def _refusal(sql: str, error: SqlglotError) -> QueryError:
    """DuckDB explains bad SQL best. What it accepts, and we cannot read, is refused as such."""
    require_valid(sql)
    if isinstance(error, ParseError) and error.errors:
        place = error.errors[0]
        return QueryError(
            f"Unsupported syntax at line {place['line']}, column {place['col']}, "
            f"near {place['highlight']!r}"
        )
    return QueryError(f"Unsupported syntax: {error}")


def _at(level: int) -> Callable[..., exp.Expr | None]:
    return lambda parser, *_, **__: parser.leaf(level)


class _Parser(CteParser):
    MODIFIABLES: ClassVar[Any] = (*CteParser.MODIFIABLES, exp.Pivot, exp.Values, Scoped)

    query_depth = queries = 0

    def read(self, tokens: list[Token], sql: str, as_typed: bool) -> Statement:
        checkpoint()
        self.offset = tokens[0].start
        self.names, self.columns, self.stars = set(), [], []
        self.visible = []
        self.tables = {}
        self.rowids = set()
        self.pivots = {}
        self.dynamic = {}
        self.surplus = {}
        marks = [token.start for token in tokens if token.token_type is T.PLACEHOLDER]
        self.positions = {start: number for number, start in enumerate(marks, 1)}
        text = sql[self.offset : tokens[-1].end + 1]
        self.prepare(tokens)
        kind = _kind(tokens)
        if kind == "other":
            require_valid(text)
            return Statement(kind, text)
        (tree,) = self.parse(tokens, sql)
        if self.dynamic and not as_typed:
            return parse(spliced(text, [(*span, new) for span, new in self.dynamic.items()]))[0]
        limits.TABLE_REFERENCES.check(len(self.tables))
        references, pivots = tuple(self.references()), tuple(self.pivots.values())
        if pivots:
            require_valid(text)  # DuckDB allows no parameter in what decides the columns
        surplus = tuple((a - self.offset, b - self.offset) for a, b in self.surplus.items())
        names = frozenset(self.names)
        return Statement(kind, text, tree, references, names, pivots, surplus, self.queries)

    def as_query(self, sql: str) -> str | None:
        found = parse(sql)
        return found[0].text if [each.kind for each in found] == ["query"] else None

    # Expressions

    def leaf(self, level: int) -> exp.Expr | None:
        if not self.starts_expression():
            return None
        start, outer, self.columns = self._curr.start, self.columns, []
        leaf = Leaf(node=self.climb(level), text=self.text_from(start), columns=self.columns)
        self.columns = outer
        return leaf

    _parse_assignment = _parse_disjunction = _at(Level.OR)
    _parse_bitwise = _parse_term = _at(Level.OTHER)

    def _parse_alias(self, this: exp.Expr | None, explicit: bool = False) -> exp.Expr | None:
        """After AS, even a reserved word is a name."""
        if self.take("as"):
            return exp.Alias(this=this, alias=exp.Identifier(this=self.identifier()))
        return super()._parse_alias(this, explicit)

    def _parse_named_window(self) -> exp.Expr | None:
        if self._next.token_type is not T.ALIAS:  # the list ends with a comma
            return None
        name = folded(self.identifier())
        self.expect("as")
        return Leaf(node=self.window(), text=name)

    def _parse_limit(self, this: Any = None, top: bool = False, *_: Any, **__: Any) -> Any:
        if top or not self.take("limit"):
            return None if top else super()._parse_limit(this)
        if self.take("all"):
            return exp.Limit()
        count = self.leaf(Level.OR)
        return exp.Limit(expression=count, limit_options=self._parse_limit_options())

    def _parse_ordered(self, parse_method: Any = None) -> exp.Ordered | None:
        def key() -> exp.Expr | None:
            found = (parse_method or self._parse_disjunction)()
            if direction := _DIRECTIONS.get(self.word()):  # elsewhere these words are names
                self._curr.token_type = direction
            return found

        return super()._parse_ordered(key)

    def _can_parse_limit_or_offset(self) -> bool:
        return self._curr.token_type in (T.LIMIT, T.OFFSET)

    def _parse_field(self, *_: Any, **__: Any) -> exp.Expr | None:
        """The count of FETCH FIRST."""
        return self.leaf(Level.OR)

    def _parse_grouping_element(self) -> exp.Expr | None:
        return self._parse_grouping_sets() or self.leaf(Level.OR)

    _parse_grouping_set = _parse_grouping_element

    # Queries

    def query_at(self, index: int) -> bool:
        """Whether a query starts here. `(SELECT 1) + 2` is an expression."""
        kinds = self.kinds
        while kinds[index] is T.L_PAREN:
            if kinds[self.closers[index] + 1] not in _QUERY_CONTINUES:
                return False
            index += 1
        if kinds[index] is T.VALUES:
            index += 1
            while kinds[index] is T.L_PAREN or kinds[index] is T.COMMA:
                index = self.closers.get(index, index) + 1
            return kinds[index] in _QUERY_CONTINUES  # or else it is a table, with more to come
        return kinds[index] in _QUERY_STARTS

    def subquery(self) -> tuple[exp.Expr, str] | None:
        if self._curr.token_type is not T.L_PAREN or not self.query_at(self._index + 1):
            return None
        self._advance()
        start = self._curr.start
        found = self._query(), self.text_from(start)
        self.expect(")")
        return found

    def _query(self) -> exp.Expr:
        query = self._parse_select(nested=True, parse_subquery_alias=False)
        if query is None:
            self.raise_error("Expected a query")
        assert query is not None
        query = self._parse_set_operations(query) or query
        while type(query) is exp.Subquery and not any(map(query.this.args.get, MODIFIERS)):
            query = query.this  # what follows the parentheses then belongs to the query in them
        return self._parse_query_modifiers(query)

    def _parse_lateral(self) -> None:
        """DuckDB has no LATERAL VIEW."""

    def _parse_wrapped_select(self, table: bool = False) -> exp.Expr | None:
        return self._query()

    def _parse_statement(self) -> exp.Expr | None:
        if self.take("drop"):
            self.expect("view")
            drop = exp.Drop(exists=self._parse_exists(), name=self.identifiers("."))
            self._match_texts(("CASCADE", "RESTRICT"))
            return drop
        return self._create_view() if self.take("create") else self._query()

    def _create_view(self) -> exp.Expr:
        create = exp.Create(replace=self._match_pair(T.OR, T.REPLACE))
        self._match(T.TEMPORARY)
        self.expect("view")
        create.args |= {"exists": self._parse_exists(not_=True), "name": self.identifiers(".")}
        create.args["columns"] = self.column_names()
        self.expect("as")
        start = self._curr.start
        self._query()
        create.args["query"] = self.text_from(start)
        return create

    def _parse_select_query(self, *args: Any, **options: Any) -> exp.Expr | None:
        kind = self._curr.token_type
        outside = self.query_depth
        self.query_depth += kind is not T.L_PAREN
        self.queries += kind is not T.L_PAREN
        limits.QUERY_NESTING.check(self.query_depth)
        query: exp.Expr | None
        if kind is T.WITH:
            query = self._scoped()
        elif kind is T.PIVOT or kind is T.UNPIVOT:
            query = self.pivot_statement()
        elif kind in _SUMMARIES:
            query = self._summary()
        else:
            query = super()._parse_select_query(*args, **options)
            if kind is T.FROM or kind is T.TABLE:
                self.names.add("*")
        self.query_depth = outside
        return query

    def _summary(self) -> exp.Expr:
        keyword = "SUMMARIZE" if self.identifier().lower() == "summarize" else "DESCRIBE"
        self.names.add("*")
        subject = self._query() if self.query_at(self._index) else self._parse_table_parts()
        return exp.Summarize(this=subject, table=keyword)

    def _values_to_select(self, values: exp.Values) -> exp.Select:
        return exp.Select(expressions=[exp.Star()], from_=exp.From(this=values))


def _kind(tokens: list[Token]) -> str:
    first = tokens[0].token_type
    if first in _QUERY_STARTS - {T.DESC, T.SHOW} or first is T.L_PAREN:
        return "query"
    rest = (t.token_type for t in tokens[1:5] if t.token_type not in (T.OR, T.REPLACE, T.TEMPORARY))
    if first in (T.CREATE, T.DROP) and next(rest, None) is T.VIEW:
        return f"{tokens[0].text.lower()} view"
    return "other"
