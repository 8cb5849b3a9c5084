"""The one thing that may pass a full join: a test of the key that its two sides share."""

from __future__ import annotations

from thalweg.algebra.equality import join_keys
from thalweg.algebra.relations import Join
from thalweg.algebra.scalars import Call, Column, Scalar, is_call


def on_each_side(scalar: Scalar, join: Join) -> tuple[Scalar, Scalar] | None:
    """A scalar over the left and over the right, if it reads only `coalesce` of equated keys.

    Rows that match agree on it, and a row that has no match keeps its own value.
    """
    left, right = join.left.props.columns, join.right.props.columns
    keys = [
        pair
        for pair in join_keys(join.conditions, left, right)
        if type(pair[0]) is type(pair[1]) is Column
    ]

    def over(part: Scalar, side: int) -> Scalar:
        for pair in keys if is_call(part, "coalesce") else ():
            if part.args in (pair, pair[::-1]):
                key = pair[side]
                return key if key.type is part.type else Call("cast", (key,), part.type)
        return part.with_args([over(arg, side) for arg in part.args]) if part.columns else part

    first, second = over(scalar, 0), over(scalar, 1)
    return (first, second) if first.columns <= left and second.columns <= right else None
