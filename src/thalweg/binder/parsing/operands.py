"""What operators apply to: constants, names, calls, casts, lists and the like."""

from __future__ import annotations

from collections.abc import Callable
from typing import ClassVar

from sqlglot.tokens import TokenType as T

from thalweg.algebra.scalars import FALSE, TRUE
from thalweg.algebra.spelling import quote
from thalweg.binder.literals import BARE_NULL, number, string
from thalweg.binder.parsing.calls import CallParser
from thalweg.binder.syntax import (
    Cast,
    Columns,
    Form,
    Function,
    Lambda,
    Name,
    Named,
    Nested,
    Node,
    Operation,
    Parameter,
    Position,
    Star,
)
from thalweg.binder.templates import escape

_ENDINGS = frozenset(
    {")", ",", "from", "where", "group by", "having", "window", "qualify", "order by", "limit"}
    | {"offset", "fetch", "union", "except", "intersect", "into", "using", "with"}
)
_CONSTANTS = {"null": BARE_NULL, "true": TRUE, "false": FALSE}
_STRINGS = frozenset({T.STRING, T.HEREDOC_STRING})
_UNITS = frozenset(
    unit + plural
    for unit in (
        *("year", "month", "day", "hour", "minute", "second", "millisecond", "microsecond"),
        *("week", "quarter", "decade", "century", "millennium"),
    )
    for plural in ("", "s")
) | {"centuries", "millennia"}


class OperandParser(CallParser):
    names: set[str]  # every part of every name, in lower case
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
            self._advance()
            return number(token.text) or Form(token.text)
        if kind in _STRINGS:
            return self._string()
        if kind is T.BYTE_STRING or kind is T.NATIONAL_STRING:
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
        """`DATE '2024-01-01'`, or `x'41'`."""
        token, following = self._curr, self._next
        if following.token_type in _STRINGS:
            self._advance()
            if token.text.lower() in ("x", "b") and token.end + 1 == following.start:
                self._advance()
                return self._prefixed_string(token.start)
            return Cast(self._string(), self.sql[token.start : token.end + 1])
        if token.token_type in self.TYPE_TOKENS and following.text.lower() in ("with", "without"):
            type = self.type_name()
            return Cast(self._string(), type)
        return None

    def _name(self) -> Node:
        parts = [self.identifier()]
        while self._curr.token_type is T.DOT:
            self._advance()
            if self.take("*"):
                return self._star_options(Star(tuple(parts)))
            parts.append(self.identifier())
        self.names.update(map(str.lower, parts))
        if self._curr.token_type is T.L_PAREN:
            return self.call(parts[-1].lower(), tuple(parts[:-1]))
        self.names.add(parts[-1].lower() + ".")  # may be a whole row
        return Name(tuple(parts))

    def _member(self, operand: Node) -> Node:
        name = self.identifier()
        if self._curr.token_type is not T.L_PAREN:
            return Form(f"(({{}}).{escape(quote(name.lower()))})", (operand,))
        return self.call(name.lower(), receiver=operand)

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
        self._advance(2)
        return number("." + self._prev.text) or Form("." + self._prev.text)

    def _parameter(self) -> Node:
        token = self._curr
        self._advance()
        if token.text == "$" or (self._curr.token_type is T.NUMBER and self._is_connected()):
            self._advance()
            return Parameter(self._prev.text.lower())
        return Parameter(str(self.positions[token.start]))

    def _position(self) -> Node:
        self._advance(2)
        self.names.add("*")
        return Position(int(self._prev.text))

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

    def _cast(self) -> Node:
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
        amount, words = self._primary(), []
        while self.word() in _UNITS or (words and self.word() == "to"):
            words.append(self.word())
            self._advance()
            if "to" not in (words[-1], self.word()):
                break
        if not words:
            return Cast(amount, "INTERVAL")
        return Form(f"(INTERVAL ({{}}) {' '.join(words)})", (amount,))

    def _array(self) -> Node:
        self._advance()
        if subquery := self.subquery():
            return Nested("array", *subquery)
        return self._list()

    def _list(self) -> Node:
        self.expect("[")
        if self.take("]"):
            return Function("list_value", ())
        first = self.climb()
        if self.take("for"):
            return self._comprehension(first)
        self.take(",")
        return Function("list_value", [first, *self.expressions_until("]")])

    def _comprehension(self, element: Node) -> Node:
        """Each element is paired with its verdict first, since a filter would shift positions."""
        variables = self.identifiers()
        self.expect("in")
        source = self.climb()
        verdict = self.climb() if self.take("if") else None
        self.expect("]")
        if verdict is None:
            return Function("list_transform", (source, Lambda(variables, element)))
        if len(variables) == 1:
            source = Function("list_filter", (source, Lambda(variables, verdict)))
            return Function("list_transform", (source, Lambda(variables, element)))
        pair = Function("struct_pack", (Named("keep", verdict), Named("value", element)))
        source = Function("list_transform", (source, Lambda(variables, pair)))
        source = Function("list_filter", (source, Lambda(["pair"], Name(("pair", "keep")))))
        return Function("list_transform", (source, Lambda(["pair"], Name(("pair", "value")))))

    def _pairs(self, key: Callable[[], Node]) -> list[tuple[Node, Node]]:
        self.expect("{")
        pairs = []
        while not self.take("}"):
            first = key()
            self.expect(":")
            pairs.append((first, self.climb()))
            self.take(",")
        return pairs

    def _struct(self) -> Node:
        pairs = self._pairs(lambda: Name((self.identifier(),)))
        return Function("struct_pack", [Named(k.parts[0], v) for k, v in pairs if type(k) is Name])

    def _map(self) -> Node | None:
        if self._next.token_type is not T.L_BRACE:
            return None
        self._advance()
        pairs = self._pairs(self.climb)
        return Function("map", [Function("list_value", [p[i] for p in pairs]) for i in (0, 1)])

    def _all(self) -> Node:
        """In ORDER BY it means what a star does."""
        self._advance()
        return Star()

    def _star(self) -> Node:
        self._advance()
        if self.word() != "columns":
            return self._star_options(Star())
        self._advance(2)
        self.columns.append(Columns(self.arguments()[0], unpacked=True))
        return self.columns[-1]

    def _star_options(self, star: Star) -> Star:
        self.names.add("*")
        if self.take("exclude") or self._take_except():
            self._each(lambda: star.exclude.append(self._path()))
        if self.take("replace"):
            self._each(lambda: self._replacement(star))
        if self.take("rename"):
            self._each(lambda: self._renaming(star))
        return star

    def _take_except(self) -> bool:
        return (
            self.word() == "except" and not self.query_at(self._index + 1) and self.take("except")
        )

    def _each(self, parse: Callable[[], None]) -> None:
        if not self.take("("):
            parse()
            return
        while not self.take(")"):
            parse()
            self.take(",")

    def _path(self) -> tuple[str, ...]:
        return tuple(part.lower() for part in self.identifiers("."))

    def _replacement(self, star: Star) -> None:
        value = self.climb()
        self.expect("as")
        name = self.identifier()
        star.replace[name.lower()] = name, value

    def _renaming(self, star: Star) -> None:
        path = self._path()
        self.expect("as")
        star.rename[path] = self.identifier()

    _OPENERS: ClassVar[dict[str, Callable[[OperandParser], Node | None]]] = {
        **dict.fromkeys(_CONSTANTS, _constant),
        ".": _fraction,
        "$": _parameter,
        "?": _parameter,
        "#": _position,
        "*": _star,
        "(": _parenthesized,
        "[": _list,
        "{": _struct,
        "array": _array,
        "map": _map,
        "case": _case,
        "cast": _cast,
        "try_cast": _cast,
        "exists": _exists,
        "interval": _interval,
        "all": _all,
    }
