"""Function calls, with their arguments, their SQL-standard spellings and their windows."""

from __future__ import annotations

from sqlglot.tokenizer_core import TokenType as T

from thalweg.binder.literals import integer, string
from thalweg.binder.parsing.operators import Level, OperatorParser
from thalweg.binder.syntax import (
    Columns,
    Form,
    Function,
    Named,
    Node,
    Ordering,
    Over,
    Star,
    folded,
    orderings,
)

_FRAME_UNITS = ("rows", "range", "groups")
_FRAME_WORDS = frozenset(
    {*_FRAME_UNITS, "between", "and", "preceding", "following", "current", "row"}
    | {"exclude", "no", "others", "group", "ties"}
)
_TRIMS = {"both": "trim", "leading": "ltrim", "trailing": "rtrim"}


class CallParser(OperatorParser):
    names: set[str]  # every part of every name, in lower case
    columns: list[Columns]  # those of the current expression
    stars: list[Star]
    rowids: set[str]  # the tables whose rowid is named, with "" if it stands alone

    def query_at(self, index: int) -> bool:
        raise NotImplementedError

    def call(
        self, name: str, qualifier: tuple[str, ...] = (), receiver: Node | None = None
    ) -> Node:
        """The rest of a call, from its opening parenthesis."""
        self._advance()
        if not qualifier and receiver is None and (special := self._special(name)):
            return special
        call = Function(name, (), qualifier, distinct=self.take("distinct"))
        self.take("all")
        if self.word() == "*" and self._next.token_type is T.R_PAREN:
            self._advance()
        call.args = (
            self._argument_list() if receiver is None else [receiver, *self._argument_list()]
        )
        if self.word() != ")":
            call.order = self._order()
            if self.word() in ("ignore", "respect"):
                call.nulls = f" {self.word().upper()} NULLS"
                self._advance()
                self.expect("nulls")
        self.expect(")")
        self._call_clauses(call)
        return call

    def selection(self, unpacked: bool = False) -> Columns:
        """The argument of COLUMNS or UNPACK, and the closing parenthesis."""
        self.names.add("*")
        before = len(self.stars)
        self.columns.append(found := Columns(self._argument(), unpacked))
        found.stars = self.stars[before:]
        self.expect(")")
        return found

    def _argument_list(self) -> list[Node]:
        args = []
        while self.word() not in (")", "order by"):
            args.append(self._argument())
            if not self.take(","):
                break
        return args

    def _argument(self) -> Node:
        if self._next.token_type in (T.COLON_EQ, T.FARROW):
            name = self.identifier()
            self._advance()
            return Named(name, self.climb())
        return self.climb()

    def _order(self) -> list[Ordering]:
        order = self._parse_order(allow_all=False)
        for key in order.expressions if order else ():
            leaf = key.this.args
            if type(leaf["node"]) is Star:
                self.names.add("*")
                self.columns.append(Columns(leaf["node"]))
                leaf["node"] = self.columns[-1]
            self.columns += leaf["columns"]
        return orderings(order)

    def _call_clauses(self, call: Function) -> None:
        if self._match_text_seq("WITHIN", "GROUP", "("):
            call.within_group = self._order()
            self.expect(")")
        if self._match_pair(T.FILTER, T.L_PAREN):
            self.take("where")
            call.filter = self.climb()
            self.expect(")")
        call.export_state = self.take("export_state")
        if self.take("over"):
            call.over = self.window() if self.word() == "(" else Over(folded(self.identifier()))

    def window(self) -> Over:
        self.expect("(")
        over = Over()
        if self.word() not in (")", "partition by", "order by", *_FRAME_UNITS):
            over.base = folded(self.identifier())
        if self.take("partition by"):
            over.partition = self._argument_list()
        over.order = self._order()
        words, args = [], []
        while not self.take(")"):
            amount = self._next.text.lower() in ("preceding", "following")
            if self.word() == "unbounded" or (self.word() in _FRAME_WORDS and not amount):
                words.append(self.word().upper())
                self._advance()
            else:
                words.append("{}")
                args.append(self.climb(Level.NOT))
        over.frame = Form(" ".join(words), args) if words else None
        return over

    def _special(self, name: str) -> Node | None:
        """Calls whose arguments are set apart by keywords."""
        match name:
            case "columns":
                return self.selection()
            case "unpack":
                before = len(self.columns)
                unpacked = self.selection(unpacked=True)
                unpacked.inner, self.columns[before:] = self.columns[before:-1], [unpacked]
                return unpacked
            case "alias":
                start, argument = self._curr.start, self.climb()
                text = string(self.text_from(start))
                self.expect(")")
                return Function(name, (argument, text))
            case "extract":
                part = string(self.identifier())
                self.expect("from")
                return Function("date_part", (part, *self.expressions_until(")")))
            case "position":
                needle = self.climb(Level.OTHER)
                if self.take("in"):
                    return Function("strpos", (*self.expressions_until(")"), needle))
                self.expect(",")
                return Function("strpos", (needle, *self.expressions_until(")")))
            case "substring" | "overlay":
                return self._substring(name)
            case "trim":
                return self._trim()
        return None

    def _substring(self, name: str) -> Node:
        args = [self.climb()]
        if self.take(","):
            return Function(name, args + self.expressions_until(")"))
        given: dict[str, Node] = {}
        while not self.take(")"):
            keyword = folded(self.identifier())
            given[keyword] = self.climb()
        given.setdefault("from", integer(1))
        return Function(name, args + [given[k] for k in ("placing", "from", "for") if k in given])

    def _trim(self) -> Node:
        name = _TRIMS.get(self.word())
        if name:
            self._advance()
        args = [] if self.word() == "from" else [self.climb()]
        if self.take("from"):
            return Function(name or "trim", self.expressions_until(")") + args)
        self.take(",")
        return Function(name or "trim", args + self.expressions_until(")"))
