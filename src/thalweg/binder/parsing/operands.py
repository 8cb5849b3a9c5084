"""What operators apply to: constants, names, calls, casts, lists and the like."""

from __future__ import annotations

from collections.abc import Callable
from typing import ClassVar

from sqlglot.tokenizer_core import TokenType as T

from thalweg.algebra.scalars import FALSE, TRUE
from thalweg.binder.literals import BARE_NULL, number, string
from thalweg.binder.parsing.composites import CompositeParser
from thalweg.binder.syntax import (
    Cast,
    Form,
    Function,
    Name,
    Nested,
    Node,
    Operation,
    Parameter,
    Position,
    Star,
    folded,
)
from thalweg.binder.templates import escape

_ENDINGS = frozenset(
    {")", "]", ",", "from", "where", "group by", "having", "window", "qualify", "order by", "limit"}
    | {"offset", "fetch", "union", "except", "intersect", "into", "using", "with"}
)
_CONSTANTS = {"null": BARE_NULL, "true": TRUE, "false": FALSE}
_STRINGS = frozenset({T.STRING, T.HEREDOC_STRING})


class OperandParser(CompositeParser):
    positions: dict[int, int]  # the number of each `?`, by where it stands

    def starts_expression(self) -> bool:
        return bool(self._curr) and self.word() not in _ENDINGS

    def operand(self) -> Node:
        node = self._primary()
        while (word := self.word()) in ("::", ".", "[", "!"):
            if word == "!" and self._next.text.startswith("~"):
                break
            self.deepen()
            self._advance()
            if word == "::":
                node = Cast(node, self.type_name())
            elif word == "[":
                node = self._subscript(node)
            elif word == "!":
                node = Function("factorial", (node,))
            else:
                node = self._member(node)
        return node

    def _primary(self) -> Node:
        token = self._curr
        kind = token.token_type
        if kind is T.NUMBER:
            return number(self._digits()) or Form(token.text)
        if kind in _STRINGS:
            return self._string()
        if kind is T.BYTE_STRING or kind is T.NATIONAL_STRING:
            self._advance()
            while self._curr.token_type is T.STRING:  # it goes on in the next line
                self._advance()
            return Operation("string", (self._prefixed_string(token.start),))
        opener = self._OPENERS.get(self.word())
        if opener and (node := opener(self)):
            return node
        return self._typed_string() or self._name()

    def _string(self) -> Node:
        text = ""
        while self._curr.token_type in _STRINGS and (not text or self._curr.line > self._prev.line):
            text += self._curr.text
            self._advance()
        return string(text)

    def _prefixed_string(self, start: int) -> Node:
        return Form(escape(self.text_from(start)))

    def _typed_string(self) -> Node | None:
        """`DATE '2024-01-01'`, `DECIMAL(5, 2) '1.5'`, or `x'41'`."""
        token, following = self._curr, self._next
        adjacent = following.token_type is T.STRING and token.end + 1 == following.start
        if adjacent and token.text.lower() in ("x", "b"):
            self._advance(2)
            return self._prefixed_string(token.start)
        kinds, at = self.kinds, self._index + 1
        while kinds[at] is T.DOT:
            at += 2
        at = self.closers.get(at, at - 1) + 1
        while kinds[at] is T.L_BRACKET and kinds[at + 1] is T.R_BRACKET:
            at += 2
        zoned = kinds[at + 1] is T.TIME and self._tokens[at].text.lower() in ("with", "without")
        if kinds[at] not in _STRINGS and not zoned:
            return None
        type = self.type_name()
        return Cast(self._string(), type)

    def _name(self) -> Node:
        parts = [self.identifier()]
        while self._curr.token_type is T.DOT:
            self._advance()
            if self.take("*"):
                return self.star_options(Star(tuple(parts)))
            parts.append(self.identifier())
        self.names.update(path := [*map(folded, parts)])
        if "rowid" in path:
            self.rowids.add(["", *path][path.index("rowid")])
        if self.word() == "(":
            self.names.update(part + "." for part in path[-2:-1])
            return self.call(path[-1], tuple(parts[:-1]))
        self.names.add(path[-1] + ".")  # may be a whole row
        return Name(tuple(parts))

    def _member(self, operand: Node) -> Node:
        name = self.identifier()
        if self._curr.token_type is not T.L_PAREN:
            return Operation("member", (operand, string(name)))
        return self.call(folded(name), receiver=operand)

    def _subscript(self, operand: Node) -> Node:
        inside, args = "", [operand]
        while not self.take("]"):
            word = self.word()
            if word in (":", "::") or (word == "-" and self._next.text == ":"):
                inside += " ".join(word)
                self._advance()
            else:
                inside += " {} "
                args.append(self.climb())
        return Form(f"(({{}})[{inside}])", args)

    # Each of these starts at its keyword, and returns None if that is a plain name after all.

    def _constant(self) -> Node:
        self._advance()
        return _CONSTANTS[self._prev.text.lower()]

    def _fraction(self) -> Node:
        self._advance()
        if "." in (digits := self._digits()):
            self.raise_error("Expected a number")
        return number("." + digits) or Form("." + digits)

    def _digits(self) -> str:
        if self._curr.token_type is not T.NUMBER or self._curr.text[-1] in "eE+-":
            self.raise_error("Expected a number")
        self._advance()
        return self._prev.text

    def _parameter(self) -> Node:
        token = self._curr
        self._advance()
        if token.text == "$" or (self._curr.token_type is T.NUMBER and self._is_connected()):
            numbered = self._curr.token_type is T.NUMBER
            return Parameter(self._digits() if numbered else folded(self.identifier()))
        return Parameter(str(self.positions[token.start]))

    def _position(self) -> Node:
        self._advance()
        self.names.add("*")
        if not self._curr.text.isdecimal():
            self.raise_error("Expected a position")
        return Position(int(self._digits()))

    def _parenthesized(self) -> Node:
        if subquery := self.subquery():
            return Nested("scalar", *subquery)
        self._advance()
        nodes = self.expressions_until(")")
        if len(nodes) == 1 and self._tokens[self._index - 2].token_type is not T.COMMA:
            return nodes[0]
        return Function("row", nodes)

    def _exists(self) -> Node | None:
        self._advance()
        if subquery := self.subquery():
            return Nested("exists", *subquery)
        self._advance(-1)
        return None

    def _case(self) -> Node:
        self._advance()
        args = [] if self.word() == "when" else [self.climb()]
        name = "simple case" if args else "case"
        while self.take("when"):
            args.append(self.climb())
            self.expect("then")
            args.append(self.climb())
        args.append(self.climb() if self.take("else") else BARE_NULL)
        self.expect("end")
        return Operation(name, args)

    def _cast(self) -> Node | None:
        if self._next.token_type is not T.L_PAREN:
            return None
        name = self.word()
        self._advance()
        self.expect("(")
        operand = self.climb()
        self.expect("as")
        cast = Cast(operand, self.type_name(), name)
        self.expect(")")
        return cast

    def _interval(self) -> Node | None:
        if self._next.token_type not in (T.STRING, T.NUMBER, T.L_PAREN, T.PARAMETER, T.PLACEHOLDER):
            return None
        self._advance()
        amount = self._primary()
        words = self.units()
        if not words:
            return Cast(amount, "INTERVAL")
        return Form(f"(INTERVAL ({{}}) {' '.join(words)})", (amount,))

    _OPENERS: ClassVar[dict[str, Callable[[OperandParser], Node | None]]] = {
        **dict.fromkeys(_CONSTANTS, _constant),
        ".": _fraction,
        "$": _parameter,
        "?": _parameter,
        "#": _position,
        "*": CompositeParser.star_operand,
        "(": _parenthesized,
        "[": CompositeParser.list_operand,
        "{": CompositeParser.struct_operand,
        "array": CompositeParser.array_operand,
        "map": CompositeParser.map_operand,
        "case": _case,
        "cast": _cast,
        "try_cast": _cast,
        "exists": _exists,
        "interval": _interval,
        "lambda": CompositeParser.lambda_operand,
        "all": CompositeParser.all_operand,
    }
