"""SQL with holes for scalars, as `Verbatim` and `Opaque` hold it."""

from __future__ import annotations

from collections.abc import Callable

from thalweg.algebra.scalars import Call, Column, Literal, Scalar
from thalweg.algebra.spelling import spell_call, spell_literal
from thalweg.recursion import recursive


def escape(sql: str) -> str:
    return sql.replace("{", "{{").replace("}", "}}")


@recursive
def spell(scalar: Scalar, leaf: Callable[[Scalar], str | None]) -> str:
    """A scalar as SQL. `leaf` spells its columns, and any other part that it wants to."""
    if (sql := leaf(scalar)) is not None:
        return sql
    if isinstance(scalar, Literal):
        return spell_literal(scalar)
    assert isinstance(scalar, Call), scalar
    return spell_call(scalar, [spell(arg, leaf) for arg in scalar.args])


class Holes:
    """Numbers the holes in some SQL. They are marked with NUL, which no SQL can hold."""

    def __init__(self, first: int = 0) -> None:
        self._first = first
        self.args: list[Scalar] = []
        self.volatile = False  # whether the SQL around the holes is

    @staticmethod
    def mark(number: int) -> str:
        return f"\0{number}\0"

    def hole(self, scalar: Scalar) -> str:
        self.args.append(scalar)
        return self.mark(self._first + len(self.args) - 1)

    def around(self, scalar: Scalar, names: dict[Column, str]) -> str:
        """A scalar as SQL in which these columns have names, and the others are holes."""
        return spell(
            scalar,
            lambda part: names.get(part) or self.hole(part) if type(part) is Column else None,
        )

    @staticmethod
    def template(sql: str) -> str:
        pieces = escape(sql).split("\0")
        pieces[1::2] = [f"{{{number}}}" for number in pieces[1::2]]
        return "".join(pieces)
