"""The variance of a group, from the count, sum and variance of each of its parts.

The parts' squared deviations add up, and so do those of their means from the mean of all. Means are
measured from the group's least value, which is taken off the exact sums before anything is rounded.
"""

from __future__ import annotations

from collections.abc import Callable

from thalweg.algebra.scalars import AggregateCall, Column, Scalar, Verbatim
from thalweg.algebra.types import BIGINT, DOUBLE, Family, SqlType

_MAX_DIGITS = 26  # so that the sum of 10^12 values fits a DECIMAL

_ORIGIN = "min({least})::{sum_type}"
_MEAN = f"(sum({{total}}) - sum({{count}})::BIGINT * {_ORIGIN})::DOUBLE / sum({{count}})"
_PART_MEAN = f"(part.total - part.n * {_ORIGIN})::DOUBLE / part.n"
_PARTS = "list(struct_pack(n := {count}, total := {total}))"
_BETWEEN = (
    f"list_sum(list_transform({_PARTS}, lambda part: part.n * ({_PART_MEAN} - {_MEAN}) ** 2))"
)
_WITHIN = "sum({count} * {variance})"
# DuckDB gives even a lone NaN no variance.
_DEVIATIONS = f"CASE WHEN sum({{count}}) = 1 THEN 0 ELSE {_WITHIN} + {_BETWEEN} END"


def can_pool(type: SqlType) -> bool:
    """Whether close values have an exact sum. Floats do, as a double, but doubles do not."""
    if type.family is Family.DECIMAL:
        return type.precision <= _MAX_DIGITS
    return type.family is Family.FLOAT or (type.family is Family.INTEGER and type.width <= 8)


def pooled_variance(
    call: AggregateCall, sum_type: SqlType, partial: Callable[[AggregateCall], Column]
) -> Scalar:
    """`partial` has the parts compute an aggregate, and gives the column that holds it."""
    states = {
        "count": ("count", BIGINT),
        "total": ("sum", sum_type),
        "variance": ("var_pop", DOUBLE),
        "least": ("min", call.args[0].type),
    }
    columns = [
        partial(AggregateCall(name, call.args, type, detail=False))
        for name, type in states.values()
    ]
    divisor = "nullif(sum({count}) - 1, 0)" if call.name.endswith("_samp") else "sum({count})"
    root = "sqrt" if call.name.startswith("stddev") else ""
    holes = {state: f"{{{position}}}" for position, state in enumerate(states)}
    template = f"{root}({_DEVIATIONS} / {divisor})".format(sum_type=sum_type.name, **holes)
    return Verbatim(template, columns, DOUBLE)
