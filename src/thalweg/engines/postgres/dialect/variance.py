"""Allow-list entries for variances and correlations.

The server's aggregates over doubles take each mean from a running sum, whose rounding swamps the
spread of large values that are close. So integers and decimals are summed exactly, and doubles are
not sent. A float has 29 bits to spare in a double, so close ones add up with no rounding.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from thalweg.algebra.scalars import Call
from thalweg.algebra.types import DOUBLE, Family
from thalweg.engines.postgres.dialect.nan_guards import unless_nan
from thalweg.engines.postgres.dialect.numbers import converts
from thalweg.engines.sql.dialect import standard_calls
from thalweg.engines.sql.dialect.allowlist import AllowedCall
from thalweg.engines.sql.dialect.standard_calls import EXACT_NUMBERS


def _variance(call: Call, sql: str, is_sample: bool) -> str:
    operand, name = call.args[0], "var_samp" if is_sample else "var_pop"
    variance = f"{name}({sql})"
    if operand.type.family is Family.FLOAT:  # DuckDB gives even a lone NaN no variance
        return f"(CASE WHEN count({sql}) = 1 THEN {'NULL' if is_sample else 0} ELSE {variance} END)"
    return f"{unless_nan(operand, variance, variance)}::float8"


def _correlation(call: Call, args: Sequence[str]) -> str:
    """From exact sums over the rows that have both values. That of a constant is NaN."""
    x, y = args
    paired = f"FILTER (WHERE {x} IS NOT NULL AND {y} IS NOT NULL)"
    are_narrow = all(a.type.family is Family.INTEGER and a.type.width <= 4 for a in call.args)
    product_type = "int8" if are_narrow else "numeric"

    def comoment(left: str, right: str) -> str:
        products = f"sum(({left})::{product_type} * {right}) {paired}"
        sums = f"(sum({left}) {paired})::numeric * sum({right}) {paired}"
        return f"(count(*) {paired} * {products} - {sums})"

    spreads = [
        f"{unless_nan(arg, f'sum({sql}) {paired}', comoment(sql, sql))}::float8"
        for arg, sql in zip(call.args, args, strict=True)
    ]
    scale = f"sqrt({' * '.join(spreads)})"
    return f"(CASE WHEN {scale} = 0 THEN 'nan' ELSE {comoment(x, y)}::float8 / {scale} END)"


def _is_plain(call: Call) -> bool:
    return not call.detail and all(converts(arg, DOUBLE) for arg in call.args)


def _is_spellable(call: Call) -> bool:
    operand = call.args[0]
    return operand.type.family is Family.DECIMAL or converts(operand, DOUBLE)


def entries() -> Iterator[AllowedCall]:
    operands = EXACT_NUMBERS | {Family.FLOAT}
    yield from standard_calls.variances(operands, _variance, "sqrt({0})", _is_spellable)
    pair = (EXACT_NUMBERS, EXACT_NUMBERS)
    yield AllowedCall("corr", pair, _correlation, when=_is_plain, note="up to 18 digits")
