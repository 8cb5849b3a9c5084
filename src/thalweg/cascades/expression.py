"""Expressions: an operator, its arguments and its inputs.

Write an operator as a `@dataclass(eq=False)` on `Expression` (no input), `Unary`, `Binary` or
`Nary`. An input is another expression; inside the memo it is a group or a subset, which are
expressions too. Expressions are never changed once made.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cache
from operator import attrgetter
from typing import Any, ClassVar, Generic, Self, TypeVar, cast

P = TypeVar("P")


@dataclass(eq=False)
class Expression(Generic[P]):
    """An operator over its inputs. `P` is the type of its logical properties."""

    input_fields: ClassVar[tuple[str, ...]] = ()
    _props = cast("P | None", None)  # not annotated, or it would be a field

    @property
    def inputs(self) -> tuple[Expression[P], ...]:
        return ()

    @property
    def props(self) -> P:
        """What holds of the result however it is computed, derived on first use."""
        props = self._props
        if props is None:
            for input in self.inputs:
                if input._props is None:
                    input._derive_from_the_leaves()
            props = self._props = self.derive()
        return props

    def _derive_from_the_leaves(self) -> None:
        """With a stack of its own, since a tree may be deeper than Python's recursion limit."""
        pending = [self]
        while pending:
            if underived := [input for input in pending[-1].inputs if input._props is None]:
                pending += underived
            else:
                expression = pending.pop()
                expression._props = expression.props

    def derive(self) -> P:
        """Compute the logical properties from those of the inputs."""
        raise NotImplementedError(f"{type(self).__name__} derives no properties")

    def signature(self) -> Hashable:
        """The arguments that tell this from another operator of its class on the same inputs."""
        return _argument_getter(type(self))(self)  # type: ignore[arg-type]

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        copy = object.__new__(type(self))
        copy.__dict__ = {**self.__dict__, **changes, "_props": None}
        return copy

    def alike(self, inputs: Sequence[Expression[P]], changes: Mapping[str, Any]) -> Self:
        """A copy with other inputs and fields, which the caller knows to have its properties."""
        copy = self.with_inputs(inputs) if inputs else self.replace()
        copy.__dict__.update(changes, _props=self.props)
        return copy

    def with_inputs(self, inputs: Sequence[Expression[P]]) -> Self:
        """The same operator over other inputs."""
        return self


@dataclass(eq=False)
class Unary(Expression[P]):
    input: Expression[P]
    input_fields = ("input",)

    @property
    def inputs(self) -> tuple[Expression[P], ...]:
        return (self.input,)

    def with_inputs(self, inputs: Sequence[Expression[P]]) -> Self:
        return self.replace(input=inputs[0])


@dataclass(eq=False)
class Binary(Expression[P]):
    left: Expression[P]
    right: Expression[P]
    input_fields = ("left", "right")

    @property
    def inputs(self) -> tuple[Expression[P], ...]:
        return (self.left, self.right)

    def with_inputs(self, inputs: Sequence[Expression[P]]) -> Self:
        return self.replace(left=inputs[0], right=inputs[1])


@dataclass(eq=False)
class Nary(Expression[P]):
    operands: tuple[Expression[P], ...]
    input_fields = ("operands",)

    @property
    def inputs(self) -> tuple[Expression[P], ...]:
        return self.operands

    def with_inputs(self, inputs: Sequence[Expression[P]]) -> Self:
        return self.replace(operands=tuple(inputs))


@cache
def _argument_getter(operator: type[Expression[Any]]) -> Callable[[Any], Hashable]:
    names = [f.name for f in fields(operator) if f.compare and f.name not in operator.input_fields]
    return attrgetter(*names) if names else lambda _: ()
