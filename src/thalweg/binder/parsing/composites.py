"""Operands made of several values: lists, structs, maps and stars."""

from __future__ import annotations

from collections.abc import Callable

from sqlglot.tokenizer_core import TokenType as T

from thalweg.binder.parsing.calls import CallParser
from thalweg.binder.syntax import Function, Lambda, Name, Named, Nested, Node, Star, folded


class CompositeParser(CallParser):
    def array_operand(self) -> Node:
        self._advance()
        if subquery := self.subquery():
            return Nested("array", *subquery)
        return self.list_operand()

    def list_operand(self) -> Node:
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

    def struct_operand(self) -> Node:
        pairs = self._pairs(lambda: Name((self.identifier(),)))
        return Function("struct_pack", [Named(k.parts[0], v) for k, v in pairs if type(k) is Name])

    def map_operand(self) -> Node | None:
        if self._next.token_type is not T.L_BRACE:
            return None
        self._advance()
        pairs = self._pairs(self.climb)
        return Function("map", [Function("list_value", [p[i] for p in pairs]) for i in (0, 1)])

    def lambda_operand(self) -> Node:
        self._advance()
        parameters = self.identifiers()
        self.expect(":")
        return Lambda(parameters, self.climb())

    def all_operand(self) -> Node:
        """In ORDER BY it means what a star does."""
        self._advance()
        return Star()

    def star_operand(self) -> Node:
        self._advance()
        if self.word() != "columns":
            return self.star_options(Star())
        self._advance()
        self.expect("(")
        return self.selection(unpacked=True)

    def star_options(self, star: Star) -> Star:
        self.names.add("*")
        self.stars.append(star)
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
        return tuple(folded(part) for part in self.identifiers("."))

    def _replacement(self, star: Star) -> None:
        value = self.climb()
        self.expect("as")
        name = self.identifiers(".")[-1]
        star.replace[folded(name)] = name, value

    def _renaming(self, star: Star) -> None:
        path = self._path()
        self.expect("as")
        star.rename[path] = self.identifier()
