"""The variance of a group, from the count, mean and variance of each of its parts.

The parts' squared deviations add up, and so do those of their means from the mean of all. That one
is found first, so nothing large is subtracted from anything large after squaring.
"""

from __future__ import annotations

from collections.abc import Callable

from thalweg.algebra.scalars import AggregateCall, Column, Scalar, Verbatim
from thalweg.algebra.types import BIGINT, DOUBLE

_MEAN = "sum({count} * {mean}) / sum({count})"
_PARTS = "list(struct_pack(n := {count}, mean := {mean}))"
_BETWEEN = f"list_sum(list_transform({_PARTS}, lambda part: part.n * (part.mean - {_MEAN}) ** 2))"
_WITHIN = "sum({count} * {variance})"
# Means are rounded, so a constant is told by its extremes. Infinities and NaN then give NaN.
_DEVIATIONS = (
    "CASE WHEN sum({count}) = 1 THEN 0"
    " WHEN min({least}) = max({greatest}) THEN min({least})::DOUBLE - max({greatest})::DOUBLE"
    f" ELSE {_WITHIN} + {_BETWEEN} END"
)


def pooled_variance(call: AggregateCall, partial: Callable[[AggregateCall], Column]) -> Scalar:
    """`partial` has the parts compute an aggregate, and gives the column that holds it."""
    own = call.args[0].type
    states = {
        "count": ("count", BIGINT),
        "mean": ("avg", DOUBLE),
        "variance": ("var_pop", DOUBLE),
        "least": ("min", own),
        "greatest": ("max", own),
    }
    columns = [
        partial(AggregateCall(name, call.args, type, detail=False))
        for name, type in states.values()
    ]
    divisor = "nullif(sum({count}) - 1, 0)" if call.name.endswith("_samp") else "sum({count})"
    root = "sqrt" if call.name.startswith("stddev") else ""
    holes = {state: f"{{{position}}}" for position, state in enumerate(states)}
    return Verbatim(f"{root}({_DEVIATIONS} / {divisor})".format_map(holes), columns, DOUBLE)
