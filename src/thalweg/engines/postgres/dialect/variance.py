"""Allow-list entries for variances and correlations.

The server's are exact over integers and decimals, and free of cancellation over doubles. But there
it raises on overflow, and rounding can give a constant a variance just above 0.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from thalweg.algebra.scalars import Call
from thalweg.algebra.types import DOUBLE, Family
from thalweg.engines.postgres.dialect.floats import NUMBERS
from thalweg.engines.postgres.dialect.nan_guards import unless_nan
from thalweg.engines.postgres.dialect.numbers import converted, converts
from thalweg.engines.sql.dialect import standard_calls
from thalweg.engines.sql.dialect.allowlist import AllowedCall
from thalweg.engines.sql.dialect.standard_calls import EXACT_NUMBERS

_HUGE = "1e140"  # the server can square and add up anything smaller
_SCALE = "2 ^ 600"
_LARGEST_SCALED = "2 ^ (-176)"  # of variances: times the scale squared, it is 2 ^ 1024


def _variance(call: Call, sql: str, is_sample: bool) -> str:
    operand, name = call.args[0], "var_samp" if is_sample else "var_pop"
    kind = operand.type
    if kind.family is Family.DECIMAL or (kind.family is Family.INTEGER and kind.width <= 4):
        return f"{unless_nan(operand, f'{name}({sql})', f'{name}({sql})')}::float8"
    value = converted(operand, sql, DOUBLE)
    least, greatest = f"min({value})", f"max({value})"
    varying = f"{name}({value})"
    if kind is DOUBLE:
        # Beside a huge value, those under 1 count for nothing, and scaling them could underflow.
        scaled = f"{name}(CASE WHEN abs({value}) < 1 THEN 0 ELSE {value} / {_SCALE} END)"
        restoring = f"CASE WHEN {scaled} < {_LARGEST_SCALED} THEN {_SCALE} ELSE 'inf' END"
        varying = (
            f"CASE WHEN {least} > -{_HUGE} AND {greatest} < {_HUGE}"
            f" THEN {varying} FILTER (WHERE abs({value}) < {_HUGE})"
            f" ELSE {scaled} * {restoring} * {_SCALE} END"
        )
    return (
        f"(CASE WHEN count({value}) = 1 THEN {'NULL' if is_sample else 0}"
        f" WHEN {least} = {greatest} THEN {least} - {greatest} ELSE {varying} END)"
    )


def _correlation(call: Call, args: Sequence[str]) -> str:
    """That of a constant is NaN in DuckDB, and null on the server."""
    values = [converted(arg, sql, DOUBLE) for arg, sql in zip(call.args, args, strict=True)]
    is_constant = " OR ".join(
        f"min({own}) FILTER (WHERE {other} IS NOT NULL)"
        f" = max({own}) FILTER (WHERE {other} IS NOT NULL)"
        for own, other in (values, values[::-1])
    )
    return f"(CASE WHEN {is_constant} THEN 'nan' ELSE corr({', '.join(values)}) END)"


def _is_plain(call: Call) -> bool:
    return not call.detail and all(converts(arg, DOUBLE) for arg in call.args)


def entries() -> Iterator[AllowedCall]:
    yield from standard_calls.variances(NUMBERS, _variance, "sqrt({0})", _is_spellable)
    pair = (EXACT_NUMBERS, EXACT_NUMBERS)
    yield AllowedCall("corr", pair, _correlation, when=_is_plain, note="up to 18 digits")


def _is_spellable(call: Call) -> bool:
    """A double is written many times, and each of its own guards repeats its operands again."""
    operand = call.args[0]
    if operand.type is DOUBLE:
        return operand.depth <= 2
    return operand.type.family is Family.DECIMAL or converts(operand, DOUBLE)
