"""Operators, at DuckDB's precedence. sqlglot's own differs, and it rewrites what it reads."""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum, auto

from sqlglot import exp
from sqlglot.tokenizer_core import TokenType as T

from thalweg.algebra.scalars import FALSE, TRUE, Literal
from thalweg.algebra.types import SqlType
from thalweg.binder import limits
from thalweg.binder.literals import negated
from thalweg.binder.parsing.words import WordParser
from thalweg.binder.syntax import Cast, Form, Function, Nested, Node, Operation
from thalweg.binder.templates import escape
from thalweg.cancellation import checkpoint


class Level(IntEnum):
    OR = auto()
    AND = auto()
    NOT = auto()
    IS = auto()
    COMPARISON = auto()
    MEMBERSHIP = auto()
    OTHER = auto()
    BITS = auto()
    SUM = auto()
    PRODUCT = auto()
    POWER = auto()
    COLLATE = auto()
    ZONE = auto()
    SIGN = auto()


_SYMBOLS = {
    Level.COMPARISON: "= == <> != < <= > >=",
    Level.MEMBERSHIP: "~ ~* !~ !~* ~~ ~~* !~~ !~~* ~~~",
    Level.OTHER: "|| -> ->> && @> <@ ^@ <-> <=>",
    Level.BITS: "& | << >>",
    Level.SUM: "+ -",
    Level.PRODUCT: "* / // %",
    Level.POWER: "^ **",
    Level.SIGN: "::",
}
_LEVELS = {symbol: level for level, symbols in _SYMBOLS.items() for symbol in symbols.split()} | {
    "or": Level.OR,
    "and": Level.AND,
    "collate": Level.COLLATE,
    "at": Level.ZONE,
    "operator": Level.OTHER,
    **dict.fromkeys(("is", "isnull", "notnull", "not null"), Level.IS),
    **dict.fromkeys(
        ("not", "in", "between", "like", "ilike", "glob", "similar to"), Level.MEMBERSHIP
    ),
}
_MODELLED = {
    **{name: name for name in ("=", "<>", "<", "<=", ">", ">=", "like", "ilike")},
    **{name: name for name in ("+", "-", "*", "/", "//", "%", "||")},
    "==": "=",
    "!=": "<>",
    "~~": "like",
    "~~*": "ilike",
}
_FUNCTIONS = {
    "^": "pow",
    "**": "pow",
    "^@": "starts_with",
    "->": "json_extract",
    "->>": "json_extract_string",
    "~": "regexp_matches",
    "similar to": "regexp_full_match",
}
_OPPOSITES = {"=": "<>", "<>": "=", "<": ">=", "<=": ">", ">": "<=", ">=": "<"}
_SHORT_LIST = 1_000
_SPLIT = frozenset({"<", ">", "!", "~"})  # sqlglot cuts some operators after these


def negation(node: Node) -> Node:
    return Operation("not", (node,))


def _terms(connective: str, node: Node) -> Sequence[Node]:
    return node.args if type(node) is Operation and node.name == connective else (node,)


class OperatorParser(WordParser):
    """Precedence climbing over sqlglot's tokens."""

    depth = 0
    surplus: dict[int, int]  # the end of each span, by its start

    def operand(self) -> Node:
        raise NotImplementedError

    def subquery(self) -> tuple[exp.Expr, str] | None:
        raise NotImplementedError

    def expressions_until(self, closer: str) -> list[Node]:
        nodes = []
        while not self.take(closer):
            nodes.append(self.climb())
            if self.word() != closer:
                self.expect(",")
        return nodes

    def climb(self, lowest: int = Level.OR, left: Node | None = None) -> Node:
        """An expression whose operators all bind at least as tightly as `lowest`."""
        checkpoint()
        outside = self.depth
        try:
            self.deepen()
            left = left or self._prefixed()
            while True:
                symbol, width = self._symbol()
                level = _LEVELS.get(symbol)
                if level is Level.COMPARISON and self._next.token_type in (T.ANY, T.SOME, T.ALL):
                    level = Level.OTHER
                if level is None or level < lowest:
                    return left
                self.deepen()
                self._advance(width)
                left = self._infix(left, symbol, level)
        finally:
            self.depth = outside

    def deepen(self) -> None:
        self.depth += 1
        limits.NESTING.check(self.depth)

    def _symbol(self) -> tuple[str, int]:
        """The operator that comes next, and how many tokens it takes."""
        symbol = self.word()
        if symbol in _SPLIT:
            joined = self.sql[self._curr.start : self._next.end + 1]
            if self._next and joined in _LEVELS:
                return joined, 2
        elif symbol == "not" and self._next.token_type is T.NULL:
            return "not null", 2
        elif symbol == "%" and (not self._next or self._next.token_type in (T.OFFSET, T.R_PAREN)):
            return "", 0  # LIMIT 10%
        elif (symbol == "at" and self._next.text.lower() != "time") or (
            symbol == "operator" and self._next.token_type is not T.L_PAREN
        ):
            return "", 0
        return symbol, 1

    def _prefixed(self) -> Node:
        symbol = self.word()
        if symbol == "operator" and self._next.token_type is T.L_PAREN:
            self._advance()
            return Form(f"({self._named_operator()} {{}})", (self.climb(Level.SIGN),))
        if symbol not in ("not", "-", "+", "~", "@"):
            return self.operand()
        self._advance()
        if symbol == "not":
            return negation(self.climb(Level.NOT))
        if symbol in "~@":
            return Form(f"({symbol} {{}})", (self.climb(Level.SUM),))
        operand = self.climb(Level.SIGN)
        if symbol == "+":
            return Form("(+ {})", (operand,))
        return (type(operand) is Literal and negated(operand)) or Operation("negate", (operand,))

    def _named_operator(self) -> str:
        start = self._prev.start
        self.skip()
        return escape(self.text_from(start))

    def _infix(self, left: Node, symbol: str, level: Level) -> Node:
        if level is Level.AND or level is Level.OR:
            terms = [left, self.climb(level + 1)]
            while self.take(symbol):
                terms.append(self.climb(level + 1))
            return Operation(symbol, [inner for term in terms for inner in _terms(symbol, term)])
        if level is Level.IS:
            return self._test(left, symbol)
        if level is Level.MEMBERSHIP:
            return self._membership(left, symbol)
        if level is Level.COLLATE:
            start = self._curr.start
            self.identifiers(".")
            return Form(f"({{}} COLLATE {escape(self.text_from(start))})", (left,))
        if level is Level.ZONE:
            self._advance()
            self.expect("zone")
            return Function("timezone", (self.climb(level + 1), left))
        if level is Level.SIGN:
            return Cast(left, self.type_name())
        if symbol == "operator":
            symbol = self._named_operator()
        if self.word() in ("any", "some", "all"):
            return self._quantified(left, _MODELLED.get(symbol, symbol))
        right = self.climb(level + 1)
        if symbol == "->" and self.word() not in ("->", "->>"):
            right = self.climb(left=right)  # it was once the arrow of a lambda, and takes the rest
        return self._binary(symbol, left, right)

    def _binary(self, symbol: str, left: Node, right: Node) -> Node:
        if symbol in _MODELLED:
            return Operation(_MODELLED[symbol], (left, right))
        if symbol in _FUNCTIONS:
            return Function(_FUNCTIONS[symbol], (left, right))
        if symbol in ("!~", "!~~", "!~~*"):
            return negation(self._binary(symbol[1:], left, right))
        return Form(f"({{}} {symbol} {{}})", (left, right))

    def _test(self, left: Node, symbol: str) -> Node:
        if symbol != "is":
            return Operation("is null" if symbol == "isnull" else "is not null", (left,))
        negative = self.take("not")
        if self.take("null") or self.take("unknown"):
            return Operation("is not null" if negative else "is null", (left,))
        if self.take("distinct"):
            self.expect("from")
            name = "is not distinct from" if negative else "is distinct from"
            return Operation(name, (left, self.climb(Level.COMPARISON)))
        truth = TRUE if self.take("true") else FALSE
        if truth is FALSE:
            self.expect("false")
        name = "is distinct from" if negative else "is not distinct from"
        return Operation(name, (Cast(left, "BOOLEAN"), truth))

    def _membership(self, left: Node, symbol: str) -> Node:
        if symbol == "not":
            symbol = self.word()
            if _LEVELS.get(symbol) is not Level.MEMBERSHIP:
                self.raise_error("Expected IN, BETWEEN or a pattern")
            self._advance()
            return negation(self._membership(left, symbol))
        if symbol == "in":
            if subquery := self.subquery():
                return Nested("any", *subquery, left)
            if self.take("("):
                return Operation("in", [left, *self._in_list()])
            return Operation("in list", (left, self.climb(Level.OTHER)))
        if self.word() in ("any", "some", "all"):
            self.raise_error("ANY and ALL need a comparison")
        self.take("asymmetric")
        right = self.climb(Level.OTHER)
        if symbol == "between":
            self.expect("and")
            return Operation("between", (left, right, self.climb(Level.OTHER)))
        if symbol in _MODELLED and self.take("escape"):
            return Function(f"{_MODELLED[symbol]}_escape", (left, right, self.climb(Level.OTHER)))
        return self._binary(symbol, left, right)

    def _in_list(self) -> list[Node]:
        """Notes the literals at the end of a long list whose types have all been seen before."""
        items: list[Node] = []
        seen: set[SqlType] = set()
        needed_until = last_end = 0
        while not self.take(")"):
            items.append(item := self.climb())
            last_end = self._prev.end + 1
            if type(item) is not Literal or item.type not in seen or len(items) <= _SHORT_LIST:
                needed_until = last_end
            if type(item) is Literal:
                seen.add(item.type)
            if self.word() != ")":
                self.expect(",")
        if needed_until < last_end:
            self.surplus[needed_until] = last_end
        return items

    def _quantified(self, left: Node, comparison: str) -> Node:
        """`x < ALL (...)` is `NOT x >= ANY (...)`."""
        if comparison not in _OPPOSITES:
            self.raise_error("ANY and ALL need a comparison")
        every = self.word() == "all"
        self._advance()
        comparison = _OPPOSITES[comparison] if every else comparison
        node: Node
        if subquery := self.subquery():
            node = Nested("any", *subquery, left, comparison)
        else:
            node = Operation(f"{comparison} any", (left, self.climb(Level.BITS)))
        return negation(node) if every else node
