"""The one thing that may pass a full join: a test of the key that its two sides share."""

from __future__ import annotations

from thalweg.algebra.equality import join_keys
from thalweg.algebra.relations import Join
from thalweg.algebra.scalars import Call, Column, Scalar, is_call


def on_each_side(scalar: Scalar, join: Join) -> tuple[Scalar, Scalar] | None:
    """A scalar over the left and over the right, if it reads only `coalesce` of equated keys.

        FROM a FULL JOIN b USING (id) WHERE id = 7

    That `id` is `coalesce(a.id, b.id)`. Rows that match agree on it, and a row that has no match
    keeps its own value. So `a.id = 7` may filter `a`, and `b.id = 7` may filter `b`.
    """
    left, right = join.left.props.columns, join.right.props.columns
    keys = [
        pair
        for pair in join_keys(join.conditions, left, right)
        if all(type(key) is Column for key in pair)
    ]

    def over(part: Scalar, side: int) -> Scalar:
        if is_call(part, "coalesce"):
            for pair in keys:
                if part.args in (pair, pair[::-1]):
                    key = pair[side]
                    return key if key.type is part.type else Call("cast", (key,), part.type)
        return part.with_args([over(arg, side) for arg in part.args]) if part.columns else part

    first, second = over(scalar, 0), over(scalar, 1)
    return (first, second) if first.columns <= left and second.columns <= right else None
