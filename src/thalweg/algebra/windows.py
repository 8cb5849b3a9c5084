"""Calls of window functions."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum
from itertools import islice
from typing import Generic, NamedTuple, TypeVar

from thalweg.algebra.scalars import Call, Scalar, SortKey
from thalweg.algebra.types import BIGINT, SqlType

T = TypeVar("T")


class BoundKind(Enum):
    UNBOUNDED_PRECEDING = "UNBOUNDED PRECEDING"
    PRECEDING = "PRECEDING"
    CURRENT_ROW = "CURRENT ROW"
    FOLLOWING = "FOLLOWING"
    UNBOUNDED_FOLLOWING = "UNBOUNDED FOLLOWING"

    @property
    def has_offset(self) -> bool:
        return self in (BoundKind.PRECEDING, BoundKind.FOLLOWING)


class Frame(NamedTuple):
    """The rows of its partition that a call sees. The defaults are SQL's."""

    unit: str = "RANGE"  # or ROWS, or GROUPS
    start: BoundKind = BoundKind.UNBOUNDED_PRECEDING
    end: BoundKind = BoundKind.CURRENT_ROW
    exclusion: str = ""  # or CURRENT ROW, GROUP, or TIES


DEFAULT_FRAME = Frame()


class Direction(NamedTuple):
    descending: bool = False
    nulls_first: bool = False

    def __str__(self) -> str:
        order = "DESC" if self.descending else "ASC"
        return f"{order} NULLS {'FIRST' if self.nulls_first else 'LAST'}"


class WindowSpec(NamedTuple):
    """All of a window call but its function's name and its scalars."""

    arguments: tuple[str, ...] = ()  # the name of each, or "" if it is passed by position
    argument_order: tuple[Direction, ...] = ()  # as in `list(x ORDER BY y) OVER ...`
    distinct: bool = False
    ignore_nulls: bool = False
    filtered: bool = False
    partition_keys: int = 0
    order: tuple[Direction, ...] = ()
    frame: Frame = DEFAULT_FRAME
    schema: tuple[str, ...] = ()  # of the function
    occurrence: int = 0  # tells apart volatile calls that look alike


class WindowOperands(NamedTuple, Generic[T]):
    """The scalars of a window call, or their SQL, by the part that they play."""

    partition: Sequence[T] = ()
    arguments: Sequence[T] = ()
    argument_order: Sequence[T] = ()
    filter: Sequence[T] = ()  # one condition, or none
    order: Sequence[T] = ()
    offsets: Sequence[T] = ()  # of the frame's start and end, for each that has one
    also_read: Sequence[T] = ()  # columns that must not be pruned from its input


class WindowCall(Call):
    """A function with its OVER clause. Its `detail` is a `WindowSpec`, which lays out its args."""

    __slots__ = ()

    @classmethod
    def of(
        cls, function: str, spec: WindowSpec, operands: WindowOperands[Scalar], type: SqlType
    ) -> WindowCall:
        return cls(function, [scalar for part in operands for scalar in part], type, detail=spec)

    @property
    def spec(self) -> WindowSpec:
        spec: WindowSpec = self.detail
        return spec

    @property
    def partition(self) -> tuple[Scalar, ...]:
        return self.args[: self.spec.partition_keys]

    @property
    def operands(self) -> WindowOperands[Scalar]:
        return self.laid_out(self.args)

    def laid_out(self, args: Sequence[T]) -> WindowOperands[T]:
        """Parts a list that has one item for each of the call's args."""
        spec, remaining = self.spec, iter(args)

        def take(count: int) -> list[T]:
            return list(islice(remaining, count))

        return WindowOperands(
            partition=take(spec.partition_keys),
            arguments=take(len(spec.arguments)),
            argument_order=take(len(spec.argument_order)),
            filter=take(1 if spec.filtered else 0),
            order=take(len(spec.order)),
            offsets=take(spec.frame.start.has_offset + spec.frame.end.has_offset),
            also_read=list(remaining),
        )


def row_number(
    partition: Sequence[Scalar] = (),
    order: Sequence[SortKey] = (),
    also_read: Sequence[Scalar] = (),
) -> WindowCall:
    directions = tuple(Direction(key.descending, key.nulls_first) for key in order)
    spec = WindowSpec(partition_keys=len(partition), order=directions)
    keys = [key.column for key in order]
    return WindowCall.of(
        "row_number", spec, WindowOperands(partition, order=keys, also_read=also_read), BIGINT
    )
